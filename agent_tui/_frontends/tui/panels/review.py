"""The review screen: the changed files and their hunks, to read, comment on and take back."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import BindingType
from textual.containers import Container

from agent_tui._frontends.shared.editor import open_editor
from agent_tui._frontends.shared.layout import Line, shortened_name, spread
from agent_tui._frontends.shared.review import Part, Review, Scope, comment_on
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.changes import ChangesPanel
from agent_tui._frontends.tui.panels.diff_view import Row
from agent_tui._frontends.tui.panels.file_list import FileList
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.text import count, one_line
from agent_tui._session.store import StoreView

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat

_FIRST_READ_SECONDS = 0.08
"""How long diffs are read before the screen opens. The rest follow."""
_READ_SECONDS = 0.5
_READ_AHEAD = 1000
"""How many files below the cursor's are read unasked."""


async def load_review(store: StoreView, scope: Scope, earlier: Review | None = None) -> Review:
    """A review with enough of it read to fill the screen."""

    def load() -> Review:
        review = Review.of(store, scope, earlier)
        review.read(review.parts, _FIRST_READ_SECONDS)
        return review

    return await asyncio.to_thread(load)


class ReviewPanel(ChangesPanel):
    """The screen of `/diff`. It opens on the first hunk or, given a `place`, on that line of that file."""

    KEYS = (
        ("next previous", "hunk"),
        ("undo undo_group", "take back hunk, file"),
        ("comment", "comment"),
        ("redo", "redo"),
        ("next_group previous_group", "file"),
        ("search", "search"),
        ("viewed", "viewed"),
        ("scope", "turn or session"),
        ("edit", "edit"),
        ("origin", "its call"),
        ("pane", "pane"),
        ("columns", "columns"),
        ("next_match previous_match", "match"),
        ("line", "line"),
    )
    BINDINGS: ClassVar[list[BindingType]] = bindings("comment edit viewed scope line")

    def __init__(self, chat: "Chat", review: Review, place: tuple[Part, int | None] | None = None) -> None:
        super().__init__(chat, self._follow_diff)
        self._review = review
        self._place = place
        self._comments = 0
        self._is_reading = False
        self._files = FileList(review.viewed, self._follow_list)
        self.panes = [self.diff, self._files]

    def body(self) -> ComposeResult:
        yield Container(self._files, self.diff, id="panes")

    def on_mount(self) -> None:
        self.set_focus(self.diff)
        self._show(stay=False)
        if self._place:
            part, line = self._place
            self.diff.go_to(part)
            if line is not None:
                self._go_to_line(str(line))

    def on_resize(self) -> None:
        self._files.fit(self.app.size.width)

    # Keeping the list, the diff and the ledger in step.

    async def reload(self) -> None:
        self._review = await load_review(self._review.store, self._review.scope, self._review)
        self._show()

    def _show(self, *, stay: bool = True) -> None:
        review = self._review
        self._files.show(review.parts, self._files.cursor)
        self.diff.load(review, () if review.parts else [review.nothing], stay=stay)
        if review.parts and not stay:
            self.diff.go_to(review.parts[0])
        self.on_resize()
        self._follow_diff()

    def _follow_diff(self) -> None:
        if part := self.diff.row.part:
            self._files.put(self._review.parts.index(part))
        self._files.border_subtitle = f"{self._files.cursor + 1:,} of {len(self._review.parts):,}" if part else ""
        self.head.redraw()
        if self._unread and not self._is_reading:
            self._is_reading = True
            self._read_on()

    def _follow_list(self) -> None:
        if part := self._files.current:
            self.diff.go_to(part)

    @property
    def _unread(self) -> list[Part]:
        ahead = self._review.parts[self._files.cursor :][:_READ_AHEAD]
        return [part for part in ahead if part.pieces is None]

    @work(group="read")
    async def _read_on(self) -> None:
        while unread := self._unread:
            await asyncio.to_thread(self._review.read, unread, _READ_SECONDS)
            self._show()
        self._is_reading = False

    async def search(self, query: str) -> None:
        if any(part.pieces is None for part in self._review.parts):
            await asyncio.to_thread(self._review.read, self._review.parts)
            self._show()
        await super().search(query)

    def draw_heading(self, palette: Palette, width: int) -> list[Line]:
        review = self._review
        left = [Segment("Review", palette.key), Segment(f"  {review.summary}", palette.strong)]
        left.append(Segment(f"  {review.title}", palette.muted))
        if review.scope.turn is not None:
            left.append(Segment(f": {one_line(review.store.prompts.get(review.scope.turn, ''))}", palette.muted))
        files = review.files
        viewed = review.viewed
        progress = f"{sum(part.change in viewed for part in files):,} of {len(files):,} viewed"
        if self._comments:
            progress = f"{count(self._comments, 'comment')} · {progress}"
        return [spread(left, [Segment(progress, palette.muted)], width)]

    # Moving.

    def action_next(self) -> None:
        self.say("")
        part, hunk, *_ = self.diff.row
        later = part.hunks[part.hunks.index(hunk) + 1 :] if part and hunk else []
        if part and later:
            self.diff.go_to(part, later[0])
            return
        if part and part.pieces is not None:
            self._review.viewed.add(part.change)
        self.action_next_group()

    def action_previous(self) -> None:
        self.say("")
        part, hunk, *_ = self.diff.row
        earlier = part.hunks[: part.hunks.index(hunk)] if part and hunk else []
        if part and earlier:
            self.diff.go_to(part, earlier[-1])
        elif before := self._neighbour(-1):
            self.diff.go_to(before, next(reversed(before.hunks), None))

    def action_next_group(self) -> None:
        if part := self._neighbour(1):
            self.diff.go_to(part)

    def action_previous_group(self) -> None:
        if part := self._neighbour(-1):
            self.diff.go_to(part)

    def _neighbour(self, direction: int) -> Part | None:
        """The next part in a direction. At the end there is none, which is said."""
        position = self._files.cursor + direction if self.diff.row.part else 0
        if 0 <= position < len(self._review.parts):
            self.say("")
            return self._review.parts[position]
        self.say("That was the last one." if direction > 0 else "This is the first one.")
        self._follow_diff()
        return None

    def action_line(self) -> None:
        self.ask("Line", "its number", self._go_to_line)

    def _go_to_line(self, text: str) -> None:
        part = self.diff.row.part
        if not (part and text.isdecimal() and self.diff.go_to_line(part, int(text[:12]))):
            self.say(f"No hunk of this file has a line {one_line(text)}.", went_well=False)

    def open(self) -> None:
        part = self.diff.row.part
        if part and part.group:
            self._open_group(part)
        else:
            self.set_focus(self.diff)

    @work(group="open", exclusive=True)
    async def _open_group(self, part: Part) -> None:
        review = await load_review(self._review.store, replace(self._review.scope, paths=part.paths))
        self.app.push_screen(ReviewPanel(self.chat, review))

    def action_viewed(self) -> None:
        part = self.diff.row.part
        if part and part.change in self._review.viewed:
            self._review.viewed.remove(part.change)
            self._follow_diff()
        elif part:
            self._review.viewed.add(part.change)
            self.action_next_group()

    async def action_scope(self) -> None:
        review = self._review
        self._review = await load_review(review.store, review.scope.switched(review.store), review)
        self.say("")
        self._show(stay=False)

    # Acting on what the cursor is on.

    async def action_undo(self) -> None:
        part, hunk, *_ = self.diff.row
        if part and hunk is None and (part.group or part.pieces is None or part.hunks):
            self.say(f"This is no hunk. {self.keys_shown('undo_group')} takes back all of it.", went_well=False)
        elif part:
            await self.revert(partial(self._review.undo_of, part, hunk))

    async def action_undo_group(self) -> None:
        if part := self.diff.row.part:
            await self.revert(partial(self._review.undo_of, part))

    async def action_redo(self) -> None:
        before = {(part.change.path, hunk.old) for part in self._review.parts for hunk in part.hunks}
        await self.revert(partial(Revert, "redo"))
        for part in self._review.parts:
            if back := [hunk for hunk in part.hunks if (part.change.path, hunk.old) not in before]:
                self.diff.go_to(part, back[0])
                return

    def action_comment(self) -> None:
        row = self.diff.row
        if row.part:
            place = f"{row.part.name}:{row.line.number}" if row.line else row.part.name
            label = shortened_name(place, self.size.width // 3)
            self.ask(label, "Your comment, which goes into the draft", partial(self._comment, row))

    def _comment(self, row: Row, text: str) -> None:
        if not (text and row.part):
            return
        self.chat.add_to_draft(comment_on(row.part, row.line, text))
        if row.line:
            self.diff.comments.setdefault((row.part.change.path, row.line.sign, row.line.number), []).append(text)
        self._comments += 1
        self.diff.go(self.diff.cursor)
        self.say(f"The comment is in your draft. {self.keys_shown('close')} goes back to it.")

    def action_edit(self) -> None:
        row = self.diff.row
        part = row.part
        if part is None or part.group:
            return
        try:
            with self.app.suspend():
                problem = open_editor(
                    self._review.store.folder.root / part.change.path, row.line.new if row.line else 1
                )
        except SuspendNotSupported:
            problem = "The editor cannot be opened from this terminal."
        self.say(problem or "The review shows the agent's changes, without those that you make.", not problem)

    async def action_origin(self) -> None:
        row = self.diff.row
        if row.part:
            self.go_to_call(await asyncio.to_thread(self._review.origin, row.part, row.hunk, row.line))
