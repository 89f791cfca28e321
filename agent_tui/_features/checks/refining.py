"""A turn in which the main agent revises its work until a judge is satisfied."""

from agent_tui._agent.limits import TurnEnd
from agent_tui._features.checks.driver import Ruling
from agent_tui._features.checks.judges import Judge
from agent_tui._features.checks.laps import FATAL, Halted, Laps, diff_of
from agent_tui._features.checks.refine import refine
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_CRITIQUE_CHARACTERS = 600


def work_of(context: FeatureContext, said: str, turn: int) -> str:
    """Describe a turn for a judge: the agent's answer, and what it really changed."""
    diff = diff_of(context, context.changes.of_turn(turn))
    changes = f"Its changes, in order:\n{diff}" if diff else "It changed no file."
    return f"The agent's answer:\n{said}\n\n{changes}"


class Refining:
    """The work of /refine. With `sees_changes`, the judge gets the turn's diffs beside the answer."""

    def __init__(
        self, context: FeatureContext, goal: str, judge: Judge, *, rounds: int, sees_changes: bool, rubric: str = ""
    ) -> None:
        self._context = context
        self._goal = goal
        self._judge = judge
        self._rounds = rounds
        self._sees_changes = sees_changes
        self._rubric = rubric
        self._laps = Laps(context, f"Refine: {goal}", noun="round")

    async def run(self) -> TurnEnd:
        return await self._laps.run_and_show(self._run)

    async def _run(self) -> TurnEnd:
        refined = await refine(self._goal, self._generate, self._judge, self._rounds, on_ruling=self._record)
        critique = one_line(refined.detail, _CRITIQUE_CHARACTERS)
        match refined.status:
            case "satisfied":
                return TurnEnd("end")
            case "broken":
                self._laps.add_verdict("cancelled", "not judged, since the judge is broken", refined.detail)
                return TurnEnd("error", refined.detail)
            case "failed":
                return TurnEnd("stuck", f"The judge is not satisfied and sees no way to fix it: {critique}")
        return TurnEnd("max_steps", f"The judge is not satisfied after {count(refined.rounds, 'round')}: {critique}")

    async def _generate(self, critique: str | None) -> str:
        lap = await self._laps.work(self._note(critique))
        if lap.turn_end.stop in (*FATAL, "budget"):
            raise Halted(lap.turn_end)
        if self._sees_changes:
            return work_of(self._context, lap.said, self._context.turn)
        return lap.said

    def _note(self, critique: str | None) -> str:
        if critique is not None:
            return f"[A judge found your work wanting. Revise it, and give the whole answer again.]\n{critique}"
        if self._rubric:
            return f"[Your work will be judged by this standard: {self._rubric}]"
        return ""

    def _record(self, ruling: Ruling) -> None:
        if ruling.passed:
            self._laps.add_verdict("done", "satisfied", ruling.output)
        else:
            self._laps.add_verdict("failed", "failed for good" if ruling.hopeless else "needs revision", ruling.output)
