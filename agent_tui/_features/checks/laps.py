"""Laps of the main agent within one turn, and the view that lists them."""

import secrets
import time
from dataclasses import dataclass, field

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Work
from agent_tui._agent.meter import Tally
from agent_tui._agent.subagents import spending
from agent_tui._ledger.effect_index import Effect
from agent_tui._protocol.changes import listed, worth_naming
from agent_tui._protocol.errors import BudgetError
from agent_tui._protocol.events import ProgressView, Row, RowState
from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count, one_line, without_markdown
from agent_tui._session.feature_context import FeatureContext

_DIFF_CHARACTERS = 20_000
_DIFF_FILES = 20
_OUTPUT_CHARACTERS = 2000
_NAMED_FILES = 8
_SAID_CHARACTERS = 300
_STATUSES = {"end": "DONE", "error": "ERROR", "cancelled": "STOPPED", "max_time": "STOPPED"}
FATAL = ("error", "refusal", "context_exceeded", "cancelled", "max_time")
"""The ends of a lap that another lap would not fix."""


class Halted(Exception):
    """Ends the laps, and with them the turn."""

    def __init__(self, turn_end: TurnEnd) -> None:
        super().__init__(turn_end.detail)
        self.turn_end = turn_end


def diff_of(context: FeatureContext, effects: list[Effect]) -> str:
    """Join the diffs of these effects, up to a limit. An effect that only touched caches is left out."""
    diff = "\n".join(context.store.diff(effect, _DIFF_FILES) for effect in effects if _is_worth_showing(effect))
    if len(diff) > _DIFF_CHARACTERS:
        return diff[:_DIFF_CHARACTERS] + "\n[The rest of the diff is left out.]"
    return diff


def _is_worth_showing(effect: Effect) -> bool:
    return bool(worth_naming(entry.original for entry in effect.entries.values()))


@dataclass
class Lap:
    """One stretch of the agent's work. `began` and `spent_before` are the clock and the meter at its start."""

    began: float
    spent_before: Tally
    turn_end: TurnEnd = field(default_factory=lambda: TurnEnd("cancelled"))
    said: str = ""
    verdict: str = "no verdict"
    effects: list[Effect] = field(default_factory=list)

    @property
    def files(self) -> set[str]:
        changes = (entry.original for effect in self.effects for entry in effect.entries.values())
        return {change.path for change in worth_naming(changes)}


@dataclass
class Laps:
    """The laps of one turn: runs each, and shows its verdict. `noun` is what the view calls a lap."""

    context: FeatureContext
    title: str
    noun: str = "lap"
    all: list[Lap] = field(default_factory=list)
    _rows: list[Row] = field(default_factory=list)

    async def work(self, note: str) -> Lap:
        """Let the agent work until it stops, after a note that the user does not see."""
        context = self.context
        if self._rows:
            self._show([self._rows[-1]], "Going on.")
        lap = Lap(time.monotonic(), context.meter.session)
        last_effect = context.changes.last_effect
        context.set_answer("")  # what it said in the lap before is no claim about this one
        if note:
            context.note(note)
        message = note if self.all and note else f"{self._goal()}\n\n{note}".strip()
        self.all.append(lap)
        try:
            lap.turn_end = await context.pursue(message)
            await context.sync_changes()
        finally:
            lap.said = context.answer
            lap.effects = context.changes.after(last_effect)
        return lap

    def add_verdict(self, state: RowState, verdict: str, output: str = "") -> None:
        """Enter the verdict on the latest lap, beside what the agent claimed."""
        lap = self.all[-1]
        lap.verdict = verdict
        text = f"{self.noun.capitalize()} {len(self.all)}: {verdict}"
        if lap.said:
            text += f" · the agent said “{one_line(without_markdown(lap.said), 80)}”"
        elif lap.turn_end.detail:
            text += f" · {lap.turn_end.detail}"
        meter = self.context.meter
        spent = spending(meter.session - lap.spent_before, meter.has_price)
        sources = [name for name in lap.files if not generated(name)]
        facts = f"{count(len(sources), 'file')} · {spent} · {time.monotonic() - lap.began:.1f} s"
        diff = diff_of(self.context, lap.effects)
        self._rows.append(Row(state, text, facts, detail=output[-_OUTPUT_CHARACTERS:], diff=diff, has_verdict=True))

    @property
    def awaits_verdict(self) -> bool:
        return len(self._rows) < len(self.all)

    def account(self) -> list[str]:
        """List the laps as Markdown: what each changed, how it was judged, and what the agent said."""
        lines = []
        for number, lap in enumerate(self.all, 1):
            changes = [entry.original for effect in lap.effects for entry in effect.entries.values()]
            lines.append(f"{number}. The agent {listed(changes, _NAMED_FILES, '`')}, and the check {lap.verdict}.")
            if lap.said:
                lines.append(f"   - It said: {one_line(' '.join(lap.said.split()), _SAID_CHARACTERS)}")
        return lines

    async def run_and_show(self, work: Work) -> TurnEnd:
        """Run `work`, and show all its laps when it ends, in whatever way."""
        status = "STOPPED"
        try:
            turn_end = await self._run(work)
            status = _STATUSES.get(turn_end.stop, "HALT")
            return turn_end
        except Exception:
            status = "ERROR"
            raise
        finally:
            if self.awaits_verdict:
                self.add_verdict("cancelled", "no verdict")
            self._show(self._rows, f"{status} after {count(len(self.all), self.noun)}")

    async def _run(self, work: Work) -> TurnEnd:
        try:
            return await work()
        except Halted as halted:
            return halted.turn_end
        except BudgetError as error:
            return self.context.overspent() or TurnEnd("budget", str(error))

    def _goal(self) -> str:
        for unit in reversed(self.context.history.units):
            if unit.kind == "user":
                return unit.text
        return ""

    def _show(self, rows: list[Row], summary: str) -> None:
        self.context.show(ProgressView(secrets.token_hex(4), self.title, tuple(rows), summary, finished=True))
