"""Laps of the main agent within one turn, and the view of them."""

import secrets
import time
from dataclasses import dataclass, field

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Work
from agent_tui._agent.meter import Tally
from agent_tui._agent.subagents import spending
from agent_tui._ledger.effect_index import Effect
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.errors import BudgetError
from agent_tui._protocol.events import ProgressView, Row, RowState
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_DIFF_CHARACTERS = 20_000
_STATUSES = {"end": "DONE", "error": "ERROR", "cancelled": "STOPPED", "max_time": "STOPPED"}
FATAL = ("error", "refusal", "context_exceeded", "cancelled", "max_time")
"""The ends of a lap that another lap would not mend."""


def diff_of(context: FeatureContext, effects: list[Effect]) -> str:
    ledger = context.main.tool_runner.ledger
    changing = (effect for effect in effects if worth_naming(entry.original for entry in effect.entries.values()))
    diff = "\n".join(ledger.diff(effect, context.redactor.file, 20) for effect in changing)
    return diff[:_DIFF_CHARACTERS] + "\n[The rest of the diff is left out.]" * (len(diff) > _DIFF_CHARACTERS)


@dataclass
class Lap:
    turn_end: TurnEnd = field(default_factory=lambda: TurnEnd("cancelled"))
    said: str = ""
    effects: list[Effect] = field(default_factory=list)

    @property
    def files(self) -> set[str]:
        changes = (entry.original for effect in self.effects for entry in effect.entries.values())
        return {change.path for change in worth_naming(changes)}


@dataclass
class Laps:
    """`noun` is what a lap is called."""

    context: FeatureContext
    title: str
    noun: str = "lap"
    all: list[Lap] = field(default_factory=list)
    _rows: list[Row] = field(default_factory=list)
    _start: tuple[float, Tally] = (0, Tally())

    async def work(self, note: str) -> Lap:
        """Let the agent work, after a note that is for it alone."""
        loop, effect_index = self.context.main.loop, self.context.changes
        if self._rows:
            self.context.show(
                ProgressView(secrets.token_hex(4), self.title, (self._rows[-1],), "Going on.", finished=True)
            )
        self._start, known, loop.said = (time.monotonic(), loop.meter.session), effect_index.last_effect, ""
        if note:
            self.context.note(note)
        goal = next((unit.text for unit in reversed(loop.history.units) if unit.kind == "user"), "")
        message = note if self.all and note else f"{goal}\n\n{note}".strip()
        self.all.append(lap := Lap())
        try:
            lap.turn_end = await loop.pursue(message)
            await self.context.sync_changes()
        finally:
            lap.said, lap.effects = loop.said or "", effect_index.after(known)
        return lap

    def rule(self, state: RowState, verdict: str, evidence: str) -> None:
        """Enter the verdict on the latest lap, beside what the agent claimed."""
        lap, (began, before), now = self.all[-1], self._start, self.context.meter
        spent = spending(now.session - before, now.has_price)
        claim = f"the agent said “{one_line(' '.join(lap.said.split()), 80)}”" if lap.said else lap.turn_end.detail
        text = " · ".join(filter(None, [f"{self.noun.capitalize()} {len(self.all)}: {verdict}", claim]))
        facts = f"{count(len(lap.files), 'file')} · {spent} · {time.monotonic() - began:.1f} s"
        diff = diff_of(self.context, lap.effects)
        self._rows.append(Row(state, text, facts, 0, evidence[-2000:], diff, has_verdict=True))

    async def summed_up(self, work: Work) -> TurnEnd:
        """Show all laps when the work ends, however that comes. One that has no verdict is shown as that."""
        status = "STOPPED"
        try:
            try:
                turn_end = await work()
            except BudgetError as error:
                turn_end = self.context.overspent() or TurnEnd("budget", str(error))
            status = _STATUSES.get(turn_end.stop, "HALT")
            return turn_end
        except Exception:
            status = "ERROR"
            raise
        finally:
            if len(self._rows) < len(self.all):
                self.rule("cancelled", "no verdict", "")
            summary = f"{status} after {count(len(self.all), self.noun)}"
            self.context.show(ProgressView(secrets.token_hex(4), self.title, tuple(self._rows), summary, finished=True))
