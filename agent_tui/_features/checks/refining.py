"""Refining the main agent's work under a judge, as a turn."""

from agent_tui._agent.limits import TurnEnd
from agent_tui._features.checks.judges import Judge, Judgement
from agent_tui._features.checks.laps import FATAL, Laps, diff_of
from agent_tui._features.checks.refine import refine
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_VERDICTS = {"satisfied": "satisfied", "needs_revision": "needs revision", "failed": "failed for good"}


class _Halted(Exception):
    def __init__(self, turn_end: TurnEnd) -> None:
        self.turn_end = turn_end


def work_of(context: FeatureContext, said: str, turn: int) -> str:
    """An answer, with what its turn really changed."""
    diff = diff_of(context, context.changes.of_turn(turn))
    return f"The agent's answer:\n{said}\n\n" + (f"Its changes, in order:\n{diff}" if diff else "It changed no file.")


class Refining:
    """With `sees_changes`, the judge gets the turn's diffs beside the answer."""

    def __init__(
        self, context: FeatureContext, goal: str, judge: Judge, rounds: int, sees_changes: bool, standard: str = ""
    ) -> None:
        self.laps = Laps(context, f"Refine: {goal}", "round")
        self._context, self._goal, self._judge, self._rounds = context, goal, judge, rounds
        self._sees_changes, self._standard = sees_changes, standard

    async def run(self) -> TurnEnd:
        return await self.laps.summed_up(self._run)

    async def _run(self) -> TurnEnd:
        try:
            refined = await refine(self._goal, self._generate, self._judge, self._rounds, self._heard)
        except _Halted as halted:
            return halted.turn_end
        critique = one_line(refined.detail, 600)
        match refined.status:
            case "satisfied":
                return TurnEnd("end")
            case "broken":
                self.laps.rule("cancelled", "not judged, since the judge is broken", refined.detail)
                return TurnEnd("error", refined.detail)
            case "failed":
                return TurnEnd("stuck", f"The judge is not satisfied and sees no way to mend it: {critique}")
        return TurnEnd("max_steps", f"The judge is not satisfied after {count(refined.rounds, 'round')}: {critique}")

    async def _generate(self, critique: str | None) -> str:
        first = f"[Your work will be judged by this standard: {self._standard}]" * bool(self._standard)
        again = f"[A judge found your work wanting. Revise it, and give the whole answer again.]\n{critique}"
        lap = await self.laps.work(first if critique is None else again)
        if lap.turn_end.stop in (*FATAL, "budget"):
            raise _Halted(lap.turn_end)
        return work_of(self._context, lap.said, self._context.turn) if self._sees_changes else lap.said

    def _heard(self, judgement: Judgement) -> None:
        self.laps.rule(
            "done" if judgement.status == "satisfied" else "failed", _VERDICTS[judgement.status], judgement.critique
        )
