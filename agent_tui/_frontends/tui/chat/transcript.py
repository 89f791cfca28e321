"""The conversation: one widget, however long it grows. It hands Textual finished strips, where they changed."""

import asyncio
import time
from dataclasses import dataclass
from itertools import takewhile
from textwrap import dedent
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.blocks import Block
from agent_tui._frontends.shared.cursor import Stop
from agent_tui._frontends.shared.finding import Hit
from agent_tui._frontends.shared.layout import Line, clip, marked, spread, text_of
from agent_tui._frontends.shared.links import button, spans
from agent_tui._frontends.shared.places import Place
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.scroll import Scroll
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._frontends.tui.driver import paint
from agent_tui._frontends.tui.keys import keymap_of
from agent_tui._frontends.tui.lines import WHEEL_ROWS, palette_of, to_strip
from agent_tui._protocol.events import Event, Replied

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_FRAME_SECONDS = 0.02
"""The least time between two redraws. It is shorter than the pause between two reads of a stream, so each is drawn."""
_LONGEST_FRAME_SECONDS = 0.5
_USUAL_COST_SECONDS = 0.005
_MOST_DRAWING = 0.08
"""The share of the time that costlier frames may take, so that it does not hold up a flood of text."""
_ROWS_COMPARED = 4
_LINE_END = 1 << 30
_MARGIN = Segment(" ")
_BAR = "▌"
_EMPTY: Line = []
_Point = tuple[Place, int]
"""A line, and a character in it."""


def _scrolled(earlier: list[Line], shown: list[Line]) -> int:
    """By how many rows the lines have moved up, as far as the first few tell."""
    start = shown[:_ROWS_COMPARED]
    for rows in range(len(earlier) // 2):
        if earlier[rows : rows + _ROWS_COMPARED] == start:
            return rows
    return 0


class Transcript(Widget, can_focus=False):
    """Shows the part of the conversation that is in view, and handles scrolling, searching and selecting in it."""

    ALLOW_SELECT = False  # Textual's own selection needs the number of every line

    @dataclass
    class Followed(Message):
        """The user has chosen a link."""

        target: str

    @dataclass
    class Selected(Message):
        """The user wants this text copied."""

        text: str

    def __init__(self) -> None:
        super().__init__()
        self.view = Scroll(TranscriptModel())
        self.cursor: Stop | None = None
        self._session: Session | None = None
        self.sought = ""
        self._found: Place | None = None
        self._rows: list[tuple[Place, Line]] = []
        self._shown: list[Line] = []
        self._strips: dict[int, Strip] = {}
        """The finished strip of each shown line, by the line's `id`."""
        self._look: object = None
        self._ground: Style | None = None
        """The widget's own style, which is costly to look up."""
        self._selection: tuple[_Point, _Point] | None = None
        self._frame: asyncio.Handle | None = None
        self._next_frame_at = 0.0

    @property
    def transcript_model(self) -> TranscriptModel:
        return self.view.transcript_model

    def apply(self, event: Event) -> None:
        self.transcript_model.apply(event)
        if isinstance(event, Replied) and self._frame:  # its last words are not to wait for a frame, or for the checks
            self.redraw()
        else:
            self._request_frame()

    def add(self, block: Block) -> None:
        self.transcript_model.add(block)
        self._request_frame()

    def start(self, session: "Session") -> None:
        """Start an empty transcript, for a session."""
        config = session.config
        model = TranscriptModel(config.folder, in_memory=config.start.ephemeral, shorten=session.store.folder.shortened)
        self.view = Scroll(model, self._draw_receipt_keys)
        self._session = session
        self._selection = self.cursor = None
        self._request_frame()

    def touch(self, position: int) -> None:
        """Have a block drawn again."""
        self.transcript_model.changed.add(position)
        self._request_frame()

    def _draw_receipt_keys(self, palette: Palette, width: int) -> list[Line]:
        label = keymap_of(self).label
        line = [Segment("  "), *button(label("chat.review"), "review", "review", palette)]
        line += [Segment("   "), *button(label("chat.undo"), "undo", "undo", palette)]
        line += [Segment("   "), *button(label("chat.switch"), "go through the calls", "switch", palette)]
        return [clip(line, width)]

    async def _count_lines(self, position: int, session: "Session") -> None:
        """Fill in a receipt's counts, which takes comparing files."""
        receipt = self.transcript_model.blocks.edit(position)
        if isinstance(receipt, Receipt):
            await asyncio.to_thread(receipt.count_lines, session.store.file_diff)
            self.touch(position)

    def _request_frame(self) -> None:
        if self._frame is None:
            loop = asyncio.get_running_loop()
            self._frame = loop.call_at(max(loop.time(), self._next_frame_at), self._draw_frame)

    def _draw_frame(self) -> None:
        began = asyncio.get_running_loop().time()
        used = time.thread_time()
        self.redraw()
        excess = time.thread_time() - used - _USUAL_COST_SECONDS
        self._next_frame_at = began + max(_FRAME_SECONDS, min(_LONGEST_FRAME_SECONDS, excess / _MOST_DRAWING))

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips = {}
        self._ground = None

    def redraw(self) -> None:
        """Lay out what is in view, and refresh the rows that have changed."""
        if self._frame:
            self._frame.cancel()
        self._frame = None
        width, height = self.size
        if not (width and self.is_attached):
            return
        palette = palette_of(self)
        self.view.fit(palette, max(10, width - 2), height)
        self._rows = self.view.rows()
        while self.view.uncounted and self._session:
            self.run_worker(self._count_lines(self.view.uncounted.pop(), self._session), exit_on_error=False)
        is_marked = self.sought or self._selection or self.cursor
        shown = [self._decorated(place, line) if is_marked else line for place, line in self._rows]
        shown += [_EMPTY] * (height - len(shown))
        if self.view.top is not None and shown:
            shown[-1] = spread(
                [], [Segment(f"↓ more below · {keymap_of(self).label('chat.bottom')}", palette.accent)], width - 2
            )
        earlier = self._shown
        self._shown = shown
        if self._look != (palette, width, height):
            self._look = (palette, width, height)
            self._strips = {}
            self._ground = None
            self.refresh()
            return
        # The earlier lines are alive until here, so no new one can have the id of one of them.
        self._strips = {id(line): self._strips[id(line)] for line in shown if id(line) in self._strips}
        scrolled = _scrolled(earlier, shown) if width == self.screen.size.width else 0
        kept = earlier[scrolled:]
        changed = {y: self._strip(y, width) for y, line in enumerate(shown) if y >= len(kept) or line != kept[y]}
        if changed and not paint(self, changed, scrolled):
            self.refresh()

    def _decorated(self, place: Place, line: Line) -> Line:
        """The line with the search's matches, the selection and the cursor marked."""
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
        cursor = self.cursor
        if cursor is None or cursor.position != place[0] or (place[1] == 0 and not text_of(line)):
            return line
        if cursor.span is None:
            return [Segment(_BAR, palette_of(self).accent), *line]
        if cursor.line == place[1]:
            line = marked(line, cursor.span.start, cursor.span.end, palette_of(self).found)
            return [Segment(_BAR, palette_of(self).accent), *line]
        return line

    def _strip(self, y: int, width: int) -> Strip:
        line = self._shown[y] if y < len(self._shown) else _EMPTY
        strip = self._strips.get(id(line))
        if strip is None or strip.cell_length != width:
            self._ground = self._ground or self.rich_style
            has_margin = self.cursor and line and line[0].text == _BAR
            strip = to_strip(line if has_margin else [_MARGIN, *line], self._ground, width)
            if palette_of(self).colourless:
                for line_filter in self.get_line_filters():
                    strip = strip.apply_filter(line_filter, self.background_colors[1])
            self._strips[id(line)] = strip
        return strip

    def render_lines(self, crop: Region) -> list[Strip]:
        width = self.size.width
        strips = [self._strip(y, width) for y in crop.line_range]
        return strips if crop.width == width else [strip.crop(crop.x, crop.right) for strip in strips]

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

    def show_hit(self, hit: Hit | None, query: str) -> None:
        """Go to a match and mark all in view, or with none end the search."""
        self.redraw()
        self._found = self.view.show_hit(hit, query)
        self.sought = query if self._found else ""
        self.redraw()

    def below_view(self) -> Stop:
        """A place for the cursor just past all that is in view."""
        self.redraw()
        if self.view.top is None or not self._rows:
            return Stop(len(self.transcript_model.blocks))
        (position, at), _ = self._rows[-1]
        return Stop(position, at)

    def set_cursor(self, stop: Stop | None) -> None:
        self.cursor = stop
        self.redraw()
        if stop:
            rows = 1 if stop.span else len(self.view.lines(stop.position))
            self.view.reveal((stop.position, stop.line), rows)
            self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self.move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(WHEEL_ROWS)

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
                self._click(*start)
        self.redraw()

    def _text_between(self, start: _Point, end: _Point) -> str:
        first, first_column = start
        last, last_column = end
        selected = takewhile(lambda row: row[0] <= last, self.view.forwards(first))
        rows = [text_of(line) for _, line in selected] or [""]
        rows[-1] = rows[-1][: last_column + 1]
        rows[0] = " " * first_column + rows[0][first_column:]  # keeps its column, for `dedent`
        return dedent("\n".join(row.rstrip() for row in rows))

    def _click(self, place: Place, character: int) -> None:
        """Follow the link or press the button that is there, or else open or close the block."""
        position, _ = place
        line = dict(self._rows).get(place, _EMPTY)
        for span in spans(line):
            if span.start <= character < span.end:
                self.post_message(self.Followed(span.target))
                return
        for span in spans(line, "action"):
            if span.start <= character < span.end:
                self.call_later(self.screen.run_action, span.target)
                return
        if position < len(self.transcript_model.blocks):
            self.view.toggle(position)
