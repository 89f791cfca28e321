"""The ledger: every change under its turn's prompt, with its diff, to undo and redo."""

import asyncio
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar, Literal

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from agent_tui._frontends.shared.layout import Line, clip, hard_wrap, indent, width_of
from agent_tui._frontends.shared.review import Part, Review, Scope
from agent_tui._frontends.shared.text_views import EMPTY_LEDGER
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.changes import ChangesPanel
from agent_tui._frontends.tui.panels.diff_view import draw_figures
from agent_tui._frontends.tui.panels.panel import WIDE, bindings
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.text import one_line
from agent_tui._session.store import Effect

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat

_LISTED_FILES = 15
_READ_FILES = 200
_READ_AROUND = 40
"""How many changes on each side of the cursor get their counts."""
_ID_WIDTH = 5
_ROOMY_LIST = 70
_LIST_MARGIN = 26
"""What a row of the list and its border take besides a file's name."""


class _Entries(Rows[Effect]):
    """The changes. The first of each turn has the turn's prompt above it, outside the cursor."""

    prompts: dict[str, str]

    def lines(self, position: int, palette: Palette, width: int) -> list[Line]:
        effect = self.items[position]
        lines = super().lines(position, palette, width)
        if effect.id not in self.prompts:
            return lines
        prompt = [Segment(f"t{effect.turn} ", palette.key), Segment(self.prompts[effect.id], palette.strong)]
        gap: list[Line] = [[]] if position else []
        return [*gap, clip(prompt, width), *lines]


class LedgerPanel(ChangesPanel):
    """The list of changes, beside the diff of the chosen one."""

    HEADING = ("Ledger", "every change of this session, latest first")
    KEYS = (
        ("undo undo_group", "undo it, its turn"),
        ("redo", "redo"),
        ("undo_all", "undo all"),
        ("pane", "pane"),
        ("next previous", "change"),
        ("next_group previous_group", "turn"),
        ("origin", "its call"),
        ("search", "search its diff"),
        ("next_match previous_match", "match"),
        ("columns", "columns"),
    )
    BINDINGS: ClassVar[list[BindingType]] = bindings("undo_turn undo_all")

    def __init__(self, chat: "Chat", chosen: str = "") -> None:
        super().__init__(chat)
        self._chosen = chosen
        self._reviews: dict[str, Review] = {}
        self._list = _Entries(self._draw_effect, self._show, id="list")
        self._list.border_title = "Changes"
        self.panes = [self._list, self.diff]

    def body(self) -> ComposeResult:
        yield Container(self._list, self.diff, id="panes")

    async def on_mount(self) -> None:
        self.set_focus(self._list)
        await self.reload()

    async def reload(self) -> None:
        store = self.session.store
        chosen = self._list.current.id if self._list.current else self._chosen
        effects = sorted(store.effects, key=lambda effect: (effect.turn, effect.number), reverse=True)
        self._list.prompts = {
            next(of_turn).id: one_line(store.prompts.get(turn, ""))
            for turn, of_turn in groupby(effects, lambda effect: effect.turn)
        }
        self._list.show(effects, next((at for at, effect in enumerate(effects) if effect.id == chosen), 0))
        if effects:
            self._show()
        else:
            self.diff.load(Review(store, Scope()), [EMPTY_LEDGER])

    @work(group="show", exclusive=True)
    async def _read(self, chosen: Effect) -> None:
        """Show a change's diff, and then count the lines of those around it."""
        review = await asyncio.to_thread(self._review_of, chosen, _READ_FILES)
        notes = _notes(chosen)
        if len(review.files) > _READ_FILES:
            notes.append(f"The first {_READ_FILES} files are compared here. /diff has them all.")
        self.diff.load(review, notes, stay=False)
        self.on_resize()
        cursor = self._list.cursor
        around = self._list.items[cursor:][:_READ_AROUND] + self._list.items[:cursor][-_READ_AROUND:]
        for effect in around:
            if effect.id not in self._reviews:
                await asyncio.to_thread(self._review_of, effect, _LISTED_FILES)
                self.on_resize()

    def on_resize(self) -> None:
        """Beside the diff, widen the list as far as keeps its names on one line."""
        width = self.app.size.width
        names = (len(part.name) for review in self._reviews.values() for part in review.parts[:_LISTED_FILES])
        needed = max(min(width * 2 // 5, _ROOMY_LIST), max(names, default=0) + _LIST_MARGIN)
        self._list.styles.width = min(needed, width * 2 // 3) if width >= WIDE else "100%"
        self._list.put(self._list.cursor)

    def _show(self) -> None:
        if effect := self._list.current:
            self._list.border_subtitle = f"{self._list.cursor + 1:,} of {len(self._list.items):,}"
            self._read(effect)

    def _review_of(self, effect: Effect, files: int) -> Review:
        review = Review.of(self.session.store, Scope(effect=effect.id), self._reviews.get(effect.id))
        review.read(review.parts[:files])
        if effect.pending is None:
            self._reviews[effect.id] = review
        return review

    def _draw_effect(self, effect: Effect, palette: Palette, width: int) -> list[Line]:
        is_undone = effect.status == "undone"
        parts = self._reviews[effect.id].parts if effect.id in self._reviews else []
        head = [Segment(f"{effect.tool.removesuffix('_file')} ", palette.muted if is_undone else palette.strong)]
        status = []
        if effect.status != "applied":
            status = [Segment(f" {effect.status}", palette.muted if is_undone else palette.warning)]
        room = width - _ID_WIDTH
        ink = palette.muted if is_undone else palette.text
        if len(parts) == 1 and parts[0].name == self.session.store.folder.shortened(effect.subject):
            lines = _named([*head, Segment(parts[0].name, ink)], [*draw_figures(parts[0], palette), *status], room)
        else:
            subject = clip([*head, Segment(one_line(effect.subject), ink)], room - width_of(status))
            lines = [*_named(subject, status, room), *_draw_files(parts, palette, room)]
        return indent(lines, [Segment(f"{effect.id:<{_ID_WIDTH - 1}} ", palette.muted)])

    # Keys.

    def action_next(self) -> None:
        self._list.go(self._list.cursor + 1)

    def action_previous(self) -> None:
        self._list.go(self._list.cursor - 1)

    def action_next_group(self) -> None:
        self._list.go_to_next(lambda effect: effect.id in self._list.prompts, 1)

    def action_previous_group(self) -> None:
        self._list.go_to_next(lambda effect: effect.id in self._list.prompts, -1)

    def open(self) -> None:
        self.set_focus(self.diff)

    def action_origin(self) -> None:
        self.go_to_call(self._list.current)

    async def action_undo(self) -> None:
        await self._revert_chosen("undo")

    async def action_redo(self) -> None:
        await self._revert_chosen("redo")

    async def _revert_chosen(self, direction: Literal["undo", "redo"]) -> None:
        if effect := self._list.current:
            await self.revert(partial(Revert, direction, (effect.id,)))

    async def action_undo_group(self) -> None:
        if effect := self._list.current:
            await self.revert(partial(Revert, "undo", (f"t{effect.turn}",)))

    action_undo_turn = action_undo_group

    async def action_undo_all(self) -> None:
        await self.revert(partial(Revert, "undo", everything=True))


def _named(name: Line, figures: Line, width: int) -> list[Line]:
    """A name in full, on as many lines as it takes, with its figures at the right of the last."""
    lines = hard_wrap(name, width)
    if width_of(lines[-1]) + width_of(figures) > width:
        lines.append([])
    lines[-1] += [Segment(" " * (width - width_of(lines[-1]) - width_of(figures))), *figures]
    return lines


def _draw_files(parts: list[Part], palette: Palette, width: int) -> list[Line]:
    lines = []
    for part in parts[:_LISTED_FILES]:
        name = [Segment(part.name, palette.muted if part.group or part.undone else palette.text)]
        if part.what != "changed":
            name.append(Segment(f" {part.what}", palette.muted))
        lines += _named(name, draw_figures(part, palette), width - 2)
    if len(parts) > _LISTED_FILES:
        lines.append([Segment(f"and {len(parts) - _LISTED_FILES:,} more", palette.muted)])
    return indent(lines, [Segment("  ")])


def _notes(effect: Effect) -> list[str]:
    """What stands above a change's diff."""
    notes = []
    if effect.is_command:
        notes.append(f"$ {effect.subject}")
    if effect.permanent:
        extent = " in full" if effect.todo("undo") else ""
        notes.append(f"Cannot be undone{extent}: {effect.permanent}.")
    if effect.uncertain and effect.entries:
        notes.append("Some of these changes may be your own.")
    return notes
