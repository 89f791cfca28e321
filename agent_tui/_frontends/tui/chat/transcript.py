"""The conversation: one widget, however long it grows. It hands Textual finished strips, where they changed."""

import asyncio
from dataclasses import dataclass
from itertools import takewhile
from textwrap import dedent

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.blocks import Block
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.layout import Line, marked, spread, text_of
from agent_tui._frontends.shared.scroll import Place, Scroll
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._frontends.tui.lines import palette_of, to_strip
from agent_tui._protocol.events import Event

_FRAME_SECONDS = 0.046
"""The least time between two redraws while events stream in."""
_WHEEL_ROWS = 3
_EVIDENCE_COLUMNS = 8
"""A click this near the right edge of a call is on its evidence id."""
_LINE_END = 1 << 30
_MARGIN = Segment(" ")
_EMPTY: Line = []
_Point = tuple[Place, int]
"""A line, and a character in it."""


class Transcript(Widget, can_focus=False):
    """Shows the part of the conversation that is in view, and handles scrolling, searching and selecting in it."""

    ALLOW_SELECT = False  # Textual's own selection needs the number of every line

    @dataclass
    class EvidenceChosen(Message):
        """The user has clicked on an evidence id."""

        evidence: str

    @dataclass
    class Selected(Message):
        """The user has dragged over this text."""

        text: str

    def __init__(self) -> None:
        super().__init__()
        self.view = Scroll(TranscriptModel())
        self.sought = ""
        self._found: Place | None = None
        self._rows: list[tuple[Place, Line]] = []
        self._shown: list[Line] = []
        self._strips: dict[int, Strip] = {}
        """The finished strip of each shown line, by the line's `id`."""
        self._look: object = None
        self._selection: tuple[_Point, _Point] | None = None
        self._frame: asyncio.Handle | None = None
        self._drawn_at = 0.0

    @property
    def transcript_model(self) -> TranscriptModel:
        return self.view.transcript_model

    def apply(self, event: Event) -> None:
        self.transcript_model.apply(event)
        self._request_frame()

    def add(self, block: Block) -> None:
        self.transcript_model.add(block)
        self._request_frame()

    def clear(self, *, in_memory: bool) -> None:
        """Start an empty transcript. That of an ephemeral session must stay `in_memory`."""
        self.view = Scroll(TranscriptModel(in_memory=in_memory))
        self._selection = None
        self._request_frame()

    def _request_frame(self) -> None:
        if self._frame is None:
            loop = asyncio.get_running_loop()
            self._frame = loop.call_at(max(loop.time(), self._drawn_at + _FRAME_SECONDS), self.redraw)

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips = {}

    def redraw(self) -> None:
        """Lay out what is in view, and refresh the rows that have changed."""
        if self._frame:
            self._frame.cancel()
        self._frame = None
        self._drawn_at = asyncio.get_running_loop().time()
        width, height = self.size
        if not (width and self.is_attached):
            return
        palette = palette_of(self)
        self.view.fit(palette, max(10, width - 2), height)
        self._rows = self.view.rows()
        shown = [self._decorated(*row) for row in self._rows] + [_EMPTY] * (height - len(self._rows))
        if self.view.top is not None and shown:
            shown[-1] = spread([], [Segment("↓ more below · ctrl+end", palette.accent)], width - 2)
        look = (palette, width, height)
        if self._look != look:
            self._look = look
            self._shown = []
            self._strips = {}
        changed = [y for y, line in enumerate(shown) if y >= len(self._shown) or line != self._shown[y]]
        # The old lines are alive until here, so no new one can have the id of one of them.
        self._strips = {id(line): self._strips[id(line)] for line in shown if id(line) in self._strips}
        self._shown = shown
        if changed:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))

    def _decorated(self, place: Place, line: Line) -> Line:
        """The line with the search's matches and the selection marked."""
        if self.sought:
            style = palette_of(self).found if place == self._found else palette_of(self).selection
            text = text_of(line).lower()
            start = text.find(self.sought.lower())
            while start >= 0:
                end = start + len(self.sought)
                line = marked(line, start, end, style)
                start = text.find(self.sought.lower(), end)
        if self._selection:
            (first, first_column), (last, last_column) = sorted(self._selection)
            if first <= place <= last:
                start = first_column if place == first else 0
                end = last_column + 1 if place == last else _LINE_END
                line = marked(line, start, end, palette_of(self).selection)
        return line

    def render_lines(self, crop: Region) -> list[Strip]:
        width = self.size.width
        strips = []
        background = None  # costly, so only looked up if a line is new
        for y in crop.line_range:
            line = self._shown[y] if y < len(self._shown) else _EMPTY
            strip = self._strips.get(id(line))
            if strip is None or strip.cell_length != width:
                background = background or self.rich_style
                strip = to_strip([_MARGIN, *line], background, width)
                if palette_of(self).colourless:
                    for line_filter in self.get_line_filters():
                        strip = strip.apply_filter(line_filter, self.background_colors[1])
                self._strips[id(line)] = strip
            strips.append(strip if crop.width == width else strip.crop(crop.x, crop.right))
        return strips

    def move(self, rows: int) -> None:
        self.redraw()
        self.view.move(rows)
        self.redraw()

    def jump(self, to_end: bool) -> None:
        self.view.top = None if to_end else (0, 0)
        self.redraw()

    def toggle_all(self) -> None:
        self.view.toggle_all()
        self.redraw()

    def find(self, query: str) -> bool:
        """Go to a match. Each call with the same query goes one further up, and an empty one ends the search."""
        self.redraw()
        before = self._found if query == self.sought else None
        self._found = self.view.find(query, before) if query else None
        self.sought = query if self._found else ""
        self.redraw()
        return self._found is not None

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_ROWS)

    def _point(self, event: events.MouseEvent) -> _Point | None:
        """The character under the mouse."""
        if not self._rows:
            return None
        place, line = self._rows[max(0, min(event.y, len(self._rows) - 1))]
        text = text_of(line)
        if cell_len(text) >= event.x:
            text = set_cell_size(text, max(0, event.x - 1))
        return place, len(text)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        point = self._point(event)
        if event.button == 1 and point:
            self._selection = point, point
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is not self or self._selection is None:
            return
        if point := self._point(event):
            self._selection = self._selection[0], point
            if event.y <= 0:
                self.move(-1)
            elif event.y >= self.size.height:
                self.move(1)
            else:
                self.move(0)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        if self._selection:
            start, end = sorted(self._selection)
            self._selection = None
            if start != end:
                self.post_message(self.Selected(self._text_between(start, end)))
            elif event.y < len(self._rows):
                (position, _), _ = start
                self._click(position, event.x)
        self.redraw()

    def _text_between(self, start: _Point, end: _Point) -> str:
        first, first_column = start
        last, last_column = end
        selected = takewhile(lambda row: row[0] <= last, self.view.forwards(first))
        rows = [text_of(line) for _, line in selected] or [""]
        rows[-1] = rows[-1][: last_column + 1]
        rows[0] = " " * first_column + rows[0][first_column:]  # keeps its column, for `dedent`
        return dedent("\n".join(row.rstrip() for row in rows))

    def _click(self, position: int, column: int) -> None:
        """Open or close a block, or open its evidence."""
        if position >= len(self.transcript_model.blocks):
            return
        block = self.transcript_model.blocks[position]
        if isinstance(block, CallRow) and block.result and column >= self.size.width - _EVIDENCE_COLUMNS:
            self.post_message(self.EvidenceChosen(block.result.evidence))
        else:
            self.view.toggle(position)
