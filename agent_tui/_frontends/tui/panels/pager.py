"""A pager that holds one screenful, wherever in a result that is."""

from collections.abc import Callable, Iterator
from itertools import islice

from rich.cells import chop_cells
from rich.segment import Segment
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.layout import Line, fill, hard_wrap
from agent_tui._frontends.shared.searching import Pattern, with_matches
from agent_tui._frontends.tui.lines import WHEEL_ROWS, palette_of, to_strip
from agent_tui._protocol.text import byte_size, reveal
from agent_tui._session.store import Reader

Position = tuple[int, int]
"""The offset of a piece of the result, and a row of it as it is wrapped. A piece is a line, or part of a long one."""


class Pager(Widget, can_focus=True):
    """Shows a result of any size with line numbers, reading only what is in view."""

    ALLOW_SELECT = False

    def __init__(self, title: Content | str) -> None:
        super().__init__()
        self.border_title = title
        self.reader: Reader | None = None
        self.opener: Callable[[], Reader] | None = None
        """Opens the same result again, for a search in a thread."""
        self.top: Position = (0, 0)
        self._revealed = False
        """The user has not moved since `match` was brought into view, so it stays there through a resize."""
        self.match: int | None = None
        self._needle: Pattern | None = None
        self.numbered = True
        """False for text that has the numbers of its lines in it."""
        self._total = 0
        self._rows: list[Line] | None = None

    def load(self, reader: Reader, lines: int, opener: Callable[[], Reader]) -> None:
        """Show another result, which has this many lines. The pager closes its reader."""
        self.on_unmount()
        self.opener = opener
        self._needle = None
        self._revealed = False
        self.reader = reader
        self._total = lines
        self.match = None
        self._go((0, 0))

    def on_unmount(self) -> None:
        if self.reader:
            self.reader.close()

    def on_resize(self) -> None:
        if self._revealed and self.match is not None:
            self.reveal(self.match, self._needle)
        else:
            self._go((self.top[0], 0))

    def reveal(self, offset: int, needle: Pattern | None) -> None:
        """Bring an offset into view, and mark what `needle` matches."""
        if self.reader and offset < self.reader.size:
            self.match = offset
            self._needle = needle
            start = self.reader.piece_around(offset)[0]
            before = _shown(self.reader.read(start, offset - start))
            self.top = start, max(0, len(chop_cells(before + ".", self._text_width)) - 1)
            self.step(-(self.size.height // 3))
            self._revealed = True

    @property
    def _text_width(self) -> int:
        return max(4, self.size.width - len(str(self._total)) - 1)

    def _piece(self, offset: int) -> tuple[int, int, list[Line]]:
        """The start, the end and the rows of the piece at an offset."""
        assert self.reader
        palette = palette_of(self)
        start, end = self.reader.piece_around(offset)
        text = _shown(self.reader.read(start, end - start))
        line = [Segment(text, palette.warning if text.startswith("[Cut: ") else palette.text)]
        return start, end, hard_wrap(with_matches(line, self._needle, palette), self._text_width)

    def _forwards(self) -> Iterator[tuple[Position, Line, int]]:
        """Each row from the top of the view on, with its position and the end of its piece."""
        offset, skip = self.top
        while self.reader and offset < self.reader.size:
            start, offset, rows = self._piece(offset)
            yield from (((start, index), row, offset) for index, row in enumerate(rows) if index >= skip)
            skip = 0

    def _backwards(self, position: Position) -> Iterator[Position]:
        offset, row = position
        while True:
            yield from ((offset, index) for index in reversed(range(row)))
            if offset == 0:
                return
            offset, _, rows = self._piece(offset - 1)
            row = len(rows)

    def _back(self, position: Position, rows: int) -> Position:
        """The position that many rows further up, or the very first."""
        above = list(islice(self._backwards(position), rows))
        return above[-1] if above else position

    def _go(self, position: Position) -> None:
        self.top = position
        self._revealed = False
        self._rows = None
        if self.reader:
            line = self.reader.line_at(position[0]) if self._total else 0
            self.border_subtitle = f"line {line:,} of {self._total:,} · {byte_size(self.reader.size)}"
        self.refresh()

    def step(self, rows: int) -> None:
        if self.reader is None:
            return
        ahead = [position for position, _, _ in islice(self._forwards(), max(0, rows) + self.size.height)]
        if rows > 0:
            self._go(ahead[max(0, len(ahead) - self.size.height)] if ahead else self.top)
        else:
            self._go(self._back(self.top, max(-rows, self.size.height - len(ahead))))

    def page(self, direction: int) -> None:
        self.step(direction * max(1, self.size.height - 1))

    def jump(self, *, to_end: bool) -> None:
        if self.reader:
            self._go(self._back((self.reader.size, 0), self.size.height) if to_end else (0, 0))

    def on_mouse_scroll_down(self) -> None:
        self.step(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.step(-WHEEL_ROWS)

    def _visible(self) -> Iterator[Line]:
        assert self.reader
        palette = palette_of(self)
        digits = len(str(self._total))
        number = self.reader.line_at(self.top[0]) - 1
        for depth, ((start, index), row, end) in enumerate(islice(self._forwards(), self.size.height)):
            opens = depth == 0 or (index == 0 and self.reader.read(start - 1, 1) == b"\n")
            if opens:
                number += 1
            gutter = Segment(f"{number if opens else '':>{digits}} ", palette.muted)
            line = [gutter, *row] if self.numbered else row
            is_match = self.match is not None and start <= self.match < end
            yield fill(line, self.size.width, palette.selection) if is_match else line

    def render_line(self, y: int) -> Strip:
        if self._rows is None:
            self._rows = list(self._visible()) if self.reader else []
        return to_strip(self._rows[y] if y < len(self._rows) else [], self.rich_style, self.size.width)


def _shown(data: bytes) -> str:
    return reveal(data.decode("utf-8", "surrogateescape").removesuffix("\n").removesuffix("\r")).expandtabs(4)
