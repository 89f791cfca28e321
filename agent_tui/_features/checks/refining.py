"""A turn in which the main agent revises its work until a judge is satisfied."""

import json

from agent_tui._agent.context.units import clipped
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.checks.driver import Ruling
from agent_tui._features.checks.judges import Judge
from agent_tui._features.checks.laps import FATAL, Halted, Laps, diff_of
from agent_tui._features.checks.refine import refine
from agent_tui._protocol.events import ToolCalled, ToolResult, TurnStarted, undelegated
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_CRITIQUE_CHARACTERS = 600
_EVIDENCE_CHARACTERS = 60_000
_LEAST_OF_A_RESULT = 500
_SUBJECT_CHARACTERS = 200


def work_of(context: FeatureContext, said: str, turn: int) -> str:
    """Describe a turn for a judge: the agent's answer, what it really changed, and what its calls returned."""
    diff = diff_of(context, context.changes.of_turn(turn))
    changes = f"Its changes, in order:\n{diff}" if diff else "It changed no file."
    evidence = _evidence_of(context, turn)
    calls = f"The evidence, which is what its calls returned:\n{evidence}" if evidence else "It looked at nothing."
    return f"The agent's answer:\n{said}\n\n{changes}\n\n{calls}"


def _evidence_of(context: FeatureContext, turn: int) -> str:
    """Join the results of a turn's calls, its children's too. Where room is short, the longest are cut."""
    subjects: dict[str, str] = {}
    results: dict[tuple[str, str], str] = {}
    current = 0
    for event in context.past():
        if isinstance(event, TurnStarted):
            current = event.turn
        record = undelegated(event)
        if current == turn and isinstance(record, ToolCalled):
            arguments = json.dumps(record.arguments, ensure_ascii=False)
            subjects[record.id] = f"{record.name} {one_line(arguments, _SUBJECT_CHARACTERS)}"
        elif current == turn and isinstance(record, ToolResult):
            results[subjects.get(record.id, ""), record.content] = record.evidence

    # A token is about four characters, so this is about a quarter of a small window.
    room = min(_EVIDENCE_CHARACTERS, context.meter.window or _EVIDENCE_CHARACTERS)
    kept = list(results)[-max(1, room // _LEAST_OF_A_RESULT) :]
    share = _fair_share([len(content) for _, content in kept], room)
    lines = [f"[{results[subject, content]}: {subject}]\n{clipped(content, share)}" for subject, content in kept]
    if len(kept) < len(results):
        lines.insert(0, f"[{count(len(results) - len(kept), 'earlier result')} left out.]")
    return "\n\n".join(lines)


def _fair_share(sizes: list[int], room: int) -> int:
    """Find the length to which the longest texts have to be cut for all to fit."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


class Refining:
    """The work of /refine. With `sees_changes`, the judge gets the turn's diffs and evidence beside the answer."""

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
