"""Laps of the main agent within one turn, and the view of them."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent_tui._engine.bounds import Halt
from agent_tui._engine.meter import Tally
from agent_tui._kit.family import spending
from agent_tui._kit.kit import Kit
from agent_tui._ledger.book import Effect
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.events import Board, Row, RowState
from agent_tui._protocol.text import count, one_line

_DIFF_CHARACTERS = 20_000
FATAL = ("error", "refusal", "context_exceeded", "cancelled", "max_time")
"""The ends of a lap that another lap would not mend."""


def diff_of(kit: Kit, effects: list[Effect]) -> str:
    ledger = kit.main.route.ledger
    changing = (effect for effect in effects if worth_naming(entry.original for entry in effect.entries.values()))
    return "\n".join(ledger.diff(effect, kit.bench.redactor.file, 20) for effect in changing)[:_DIFF_CHARACTERS]


@dataclass
class Lap:
    halt: Halt
    said: str
    effects: list[Effect]

    @property
    def files(self) -> set[str]:
        changes = (entry.original for effect in self.effects for entry in effect.entries.values())
        return {change.path for change in worth_naming(changes)}


@dataclass
class Laps:
    """`noun` is what a lap is called, and `status` how they ended."""

    kit: Kit
    title: str
    noun: str = "lap"
    status: str = "STOPPED"
    all: list[Lap] = field(default_factory=list)
    _rows: list[Row] = field(default_factory=list)
    _start: tuple[float, Tally] = (0, Tally())

    async def work(self, note: str) -> Lap:
        """Let the agent work, after a note that is for it alone."""
        loop, book = self.kit.main.loop, self.kit.main.route.ledger.book
        if self._rows:
            self.kit.show(Board(secrets.token_hex(4), self.title, (self._rows[-1],), "Going on.", finished=True))
        self._start, known, loop.said = (time.monotonic(), loop.meter.session), set(book.effects), ""
        if note:
            self.kit.note(note)
        goal = next((unit.text for unit in reversed(loop.history.units) if unit.kind == "user"), "")
        halt = await loop.pursue(note if self.all else f"{goal}\n\n{note}".strip())
        await self.kit.main.route.settle()
        effects = [effect for name, effect in book.effects.items() if name not in known]
        self.all.append(lap := Lap(halt, loop.said or "", effects))
        return lap

    def rule(self, state: RowState, verdict: str, evidence: str) -> None:
        """Enter the verdict on the latest lap, beside what the agent claimed."""
        lap, (began, before), now = self.all[-1], self._start, self.kit.main.loop.meter
        spent = spending(now.session - before, now.has_price)
        claim = f"the agent said “{one_line(' '.join(lap.said.split()), 80)}”" if lap.said else lap.halt.detail
        text = " · ".join(filter(None, [f"{self.noun.capitalize()} {len(self.all)}: {verdict}", claim]))
        facts = f"{count(len(lap.files), 'file')} · {spent} · {time.monotonic() - began:.1f} s"
        self._rows.append(Row(state, text, facts, 0, evidence[-2000:], diff_of(self.kit, lap.effects)))

    @contextmanager
    def summed_up(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.status = "ERROR"
            raise
        finally:
            summary = f"{self.status} after {count(len(self.all), self.noun)}"
            self.kit.show(Board(secrets.token_hex(4), self.title, tuple(self._rows), summary, finished=True))
