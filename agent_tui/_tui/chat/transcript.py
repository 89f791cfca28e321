"""The conversation: one widget, however long it grows. Only blocks that changed are drawn again."""

from bisect import bisect_right
from dataclasses import dataclass

from textual import events
from textual.message import Message

from agent_tui._protocol.events import Event
from agent_tui._tui.chat.blocks import Block, CallRow, Thought
from agent_tui._tui.chat.story import Story
from agent_tui._tui.lines import Lines, palette_of
from agent_tui._tui.theme import Palette

_FRAME_SECONDS = 0.04


class Transcript(Lines, can_focus=False):
    @dataclass
    class EvidenceChosen(Message):
        evidence: str

    def __init__(self) -> None:
        super().__init__()
        self.story = Story()
        self._starts: list[int] = []
        self._look: tuple[Palette, int] | None = None
        self._frame_is_due = False

    def on_mount(self) -> None:
        self.anchor()

    def apply(self, event: Event) -> None:
        self.story.apply(event)
        self._request_frame()

    def add(self, block: Block) -> None:
        self.story.add(block)
        self._request_frame()

    def clear(self) -> None:
        self.story = Story()
        self._request_frame()

    def _request_frame(self) -> None:
        if not self._frame_is_due:
            self._frame_is_due = True
            self.set_timer(_FRAME_SECONDS, self.redraw)

    def redraw(self) -> None:
        self._frame_is_due = False
        if not self.size.width:
            return
        story, look = self.story, (palette_of(self), self.line_width)
        first = min(story.stale, len(self._starts)) if look == self._look else 0
        if first < len(self._starts):
            del self.lines[self._starts[first] :], self._starts[first:]
        for position in range(first, len(story.blocks)):
            self._starts.append(len(self.lines))
            close = position and all(isinstance(block, CallRow) for block in story.blocks[position - 1 : position + 1])
            self.lines += [[]] * (not close) + story.blocks[position].draw(*look)
        story.stale, self._look = len(story.blocks), look
        self.lines_changed()

    def on_click(self, event: events.Click) -> None:
        y = self.scroll_offset.y + event.y
        position = bisect_right(self._starts, y) - 1
        if self.text_selection or y >= len(self.lines) or not 0 <= position < len(self.story.blocks):
            return
        block = self.story.blocks[position]
        if isinstance(block, CallRow) and block.result:
            self.post_message(self.EvidenceChosen(block.result.evidence))
        elif isinstance(block, Thought):
            block.open, self.story.stale = not block.open, min(self.story.stale, position)
            self.redraw()
