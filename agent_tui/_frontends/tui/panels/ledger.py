"""The ledger: every change with its diff, to undo and redo."""

import asyncio
from typing import ClassVar, Literal

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import OptionList

from agent_tui._frontends.shared.code import MOST_DIFF_LINES, draw_diff
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.layout import Line, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.lines import Lines, palette_of
from agent_tui._frontends.tui.panels.panel import Panel, option_text
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.events import Asked, EffectRecorded, Event, Notice, RevertReported
from agent_tui._protocol.text import one_line, reveal
from agent_tui._session.session import Session
from agent_tui._session.store import Effect


class LedgerPanel(Panel):
    """The list of changes, beside the diff of the chosen one."""

    HEADING = ("Ledger", "every change of this session, latest first")
    KEYS = (("u", "undo"), ("t", "undo its turn"), ("A", "undo all"), ("r", "redo"), ("tab", "diff"))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("u", "revert('undo', 'effect')"),
        Binding("t", "revert('undo', 'turn')"),
        Binding("A", "revert('undo', 'all')"),
        Binding("r", "revert('redo', 'effect')"),
    ]

    def __init__(self, session: Session, controller: SessionController) -> None:
        super().__init__()
        self._session = session
        self._controller = controller
        self._effects: list[Effect] = []
        self._list = OptionList()
        self._diff = Lines()

    def body(self) -> ComposeResult:
        yield Container(self._list, self._diff, id="panes")

    def on_mount(self) -> None:
        self._controller.watchers.append(self._apply)
        self._fill()

    def on_unmount(self) -> None:
        if self._apply in self._controller.watchers:
            self._controller.watchers.remove(self._apply)

    def _apply(self, event: Event) -> None:
        if isinstance(event, RevertReported):
            self.say(" ".join([event.headline, *(f"{text}." for _, text in event.lines[:3])]), event.complete)
        elif isinstance(event, Notice):
            self.say(event.text, went_well=False)
        elif isinstance(event, Asked) and event.card.call is None and self.is_current:
            self.call_later(self.action_dismiss)  # the undo has a question, and its card is on the main screen
        if isinstance(event, RevertReported | EffectRecorded):
            self.call_later(self._fill)

    @property
    def _chosen(self) -> Effect | None:
        return None if self._list.highlighted is None else self._effects[self._list.highlighted]

    def _fill(self) -> None:
        chosen = self._chosen
        palette = palette_of(self)
        self._effects = self._session.store.effects[::-1]
        self._list.set_options([option_text(_row(effect, palette)) for effect in self._effects])
        if self._effects:
            positions = [position for position, effect in enumerate(self._effects) if effect is chosen]
            self._list.highlighted = min(positions, default=0)
        else:
            self._diff.show(lambda palette, _: [[Segment("Nothing has been changed yet.", palette.muted)]])

    def on_option_list_option_highlighted(self) -> None:
        if effect := self._chosen:
            self._show(effect)

    @work(exclusive=True)
    async def _show(self, effect: Effect) -> None:
        rows = (await asyncio.to_thread(self._session.store.diff, effect)).split("\n")
        if len(rows) > MOST_DIFF_LINES:
            rows[MOST_DIFF_LINES:] = ["\\ `agent-tui ledger --diff` prints the rest"]

        def draw(palette: Palette, width: int) -> list[Line]:
            lines: list[Line] = []
            for note in _notes(effect, palette):
                lines += [*wrap(note, width), []]
            return lines + draw_diff("\n".join(rows), "", palette, width)

        self._diff.border_title = f"{effect.id}, in turn {effect.turn}"
        self._diff.show(draw)

    def action_revert(self, direction: Literal["undo", "redo"], extent: str) -> None:
        if self._session.busy:
            self.say("Wait for the turn to end, or go back and stop it.", went_well=False)
        elif effect := self._chosen:
            targets = {"effect": (effect.id,), "turn": (f"t{effect.turn}",), "all": ()}[extent]
            self._session.send(Revert(direction, targets, everything=extent == "all"))


def _notes(effect: Effect, palette: Palette) -> list[Line]:
    """What stands above a change's diff."""
    notes = []
    if effect.is_command:
        notes.append([Segment("$ ", palette.muted), Segment(reveal(effect.subject), palette.text)])
    if effect.permanent:
        extent = " in full" if effect.todo("undo") else ""
        notes.append([Segment(f"Cannot be undone{extent}: {reveal(effect.permanent)}.", palette.warning)])
    if effect.uncertain and effect.entries:
        notes.append([Segment("Some of these changes may be your own.", palette.warning)])
    return notes


def _row(effect: Effect, palette: Palette) -> Line:
    style = {"applied": palette.success, "undone": palette.muted}.get(effect.status, palette.warning)
    return [
        Segment(f"{effect.id:<4}t{effect.turn:<3}", palette.muted),
        Segment(f"{effect.status:<10} ", style),
        Segment(f"{effect.tool.removesuffix('_file')} ", palette.strong),
        Segment(one_line(effect.subject), palette.muted if effect.status == "undone" else palette.text),
    ]
