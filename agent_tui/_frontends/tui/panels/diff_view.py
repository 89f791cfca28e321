"""The diffs of a review as one list with a cursor, in one column or two."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.content import Content

from agent_tui._frontends.shared.code import code_of, draw_diff_line, number_width
from agent_tui._frontends.shared.hunks import DiffLine, Hunk
from agent_tui._frontends.shared.layout import Line, fill, hard_wrap, indent, shortened_name, wrap
from agent_tui._frontends.shared.review import Part, Review, first_change
from agent_tui._frontends.shared.searching import Found, Pattern, next_item, with_matches
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.text import count, reveal

_TWO_COLUMNS = 110
"""The least width at which there are two columns, unless the user chooses."""
_GROUP_NOTE = "Not source, so its files are only listed if you open it."
_TITLE_MARGIN = 6
_NOTHING: Line = []


class Row(NamedTuple):
    """A line of a hunk, on one side or both. Any other row has a `text`, or else is its part's heading."""

    part: Part | None
    hunk: Hunk | None = None
    old: DiffLine | None = None
    new: DiffLine | None = None
    text: str | None = None

    @property
    def line(self) -> DiffLine | None:
        return self.new or self.old

    @property
    def is_heading(self) -> bool:
        return self.line is None and self.text is None


def draw_figures(part: Part, palette: Palette) -> Line:
    """The counts of a part, each in the colour of its sign."""
    inks = {"+": palette.success, "−": palette.error}
    return [Segment(f" {word}", inks.get(word[0], palette.muted)) for word in part.figures.split()]


class DiffView(Rows[Row]):
    """Shows a review. Its border names the file that the cursor is in, and a bar marks the hunk."""

    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(self._draw_row, self._follow, id="diff")
        self.comments: dict[tuple[str, str, int], list[str]] = {}
        """By the line's path, sign and number."""
        self._tell = moved
        self._review: Review | None = None
        self._notes: Sequence[str] = ()
        self._starts: dict[Part, int] = {}
        self._digits: dict[Part, int] = {}
        self._wants_two: bool | None = None
        self._is_split = False
        self._pattern: Pattern | None = None
        self._sought = ""

    @property
    def row(self) -> Row:
        return self.current or Row(None)

    # The rows.

    def load(self, review: Review, notes: Sequence[str] = (), *, stay: bool = True) -> None:
        """Show a review below some notes. With `stay`, the cursor keeps to its place as nearly as it can."""
        was = self.row
        was_at = list(self._starts).index(was.part) if was.part else 0
        self._review = review
        self._notes = notes
        self._is_split = self.size.width >= _TWO_COLUMNS if self._wants_two is None else self._wants_two
        rows = [Row(None, text=note) for note in (*notes, *(f"git: {ref}" for ref in review.refs))]
        self._starts = {}
        for part in review.parts:
            if rows:
                rows.append(Row(rows[-1].part, rows[-1].hunk, text=""))
            self._starts[part] = len(rows)
            rows += self._rows_of(part)
        self._digits = {part: max(3, number_width(part.pieces or [])) for part in review.parts}
        self.items = rows
        if not (stay and was.part and review.parts):
            self.show(rows)
        else:
            same = (part for part in review.parts if part.change.path == was.part.change.path)
            self.show(rows, self._nearest(next(same, review.parts[min(was_at, len(review.parts) - 1)]), was))
        self._name_file()

    def _rows_of(self, part: Part) -> list[Row]:
        pieces = part.pieces  # once, as a thread may be reading them
        hunks = part.hunks if pieces else []
        rows = [Row(part, hunks[0] if hunks else None)]
        if part.group:
            rows.append(Row(part, text=_GROUP_NOTE))
        for piece in ["\\ Not read yet"] if pieces is None else pieces:
            if isinstance(piece, str):
                rows.append(Row(part, rows[-1].hunk, text=piece[1:].strip()))
                continue
            if piece is not hunks[0]:
                previous = rows[-1].hunk or piece
                rows.append(Row(part, piece, text=f"··· {count(piece.new[0] - previous.new[1], 'unchanged line')}"))
            if self._is_split and _has_two_sides(part):
                rows += [Row(part, piece, old, new) for old, new in piece.pairs()]
            else:
                rows += [Row(part, piece, line) for line in piece.lines]
        return rows

    def _span(self, part: Part) -> range:
        """The positions of a part's rows."""
        start = stop = self._starts[part]
        while stop < len(self.items) and self.items[stop].part is part:
            stop += 1
        return range(start, stop)

    def _nearest(self, part: Part, was: Row) -> int:
        """Where the cursor goes after a change. Old line numbers are what taking back a hunk leaves as they were."""
        if was.part is None or was.hunk is None or was.part.change.path != part.change.path:
            return self.start_of(part)
        later = [hunk for hunk in part.hunks if hunk.old[1] > was.hunk.old[0] or hunk.old == was.hunk.old]
        if later and was.line and later[0].old == was.hunk.old:
            return self._position(part, later[0].lines[min(was.line.position, len(later[0].lines) - 1)])
        following = [each for each, start in self._starts.items() if start > self._starts[part] and not each.group]
        if later or not following:
            return self.start_of(part, next(iter(later or part.hunks[-1:]), None))
        return self.start_of(following[0])

    def _position(self, part: Part, line: DiffLine) -> int:
        """Where a line is or, if it was read after the rows were made, its part."""
        found = (at for at in self._span(part) if line is self.items[at].old or line is self.items[at].new)
        return next(found, self._starts[part])

    def start_of(self, part: Part, hunk: Hunk | None = None) -> int:
        """The position of a hunk's first change: by default that of the part's first hunk, or else its heading."""
        hunk = hunk or next(iter(part.hunks), None)
        return self._position(part, first_change(hunk)) if hunk else self._starts[part]

    def on_resize(self) -> None:
        if self._review and self._wants_two is None and self._is_split != (self.size.width >= _TWO_COLUMNS):
            self.load(self._review, self._notes)
        self._name_file()

    def toggle_columns(self) -> None:
        self._wants_two = not self._is_split
        if self._review:
            self.load(self._review, self._notes)

    # Moving.

    def _follow(self) -> None:
        self._name_file()
        self._tell()

    def _name_file(self) -> None:
        part = self.row.part or next(iter(self._starts), None)
        hunks = part.hunks if part else []
        self.border_title = Content(shortened_name(part.name, max(10, self.size.width - _TITLE_MARGIN)) if part else "")
        self.border_subtitle = f"hunk {hunks.index(self.row.hunk) + 1} of {len(hunks)}" if self.row.hunk else ""

    def go_to(self, part: Part, hunk: Hunk | None = None) -> None:
        """Go to a hunk, by default a part's first, and show it from its start."""
        position = self.start_of(part, hunk)
        start = position
        while start > self._starts[part] and self.items[start - 1].hunk is self.items[position].hunk:
            start -= 1
        self.go(position, top=start)

    def go_to_line(self, part: Part, number: int) -> bool:
        """Go to a line of the file as it is now. False if no hunk has it."""
        lines = (line for hunk in part.hunks for line in hunk.lines if line.sign != "-" and line.new == number)
        line = next(lines, None)
        if line:
            position = self._position(part, line)
            self.go(position, top=max(self._starts[part], position - 4))
        return line is not None

    def find(self, direction: int, query: str = "") -> Found:
        """Go to the next line or file name that matches. Without a query, the last one is used."""
        self._sought = query or self._sought
        origin = self.cursor - 1 if query else self.cursor
        found = next_item([_text_of(row) for row in self.items], self._sought, origin, direction)
        self._pattern = found.pattern
        self.go(found.position if found.pattern else self.cursor)
        return found

    # Drawing.

    def lines(self, position: int, palette: Palette, width: int) -> list[Line]:
        row = self.items[position]
        is_in_hunk = row.hunk is not None and row.hunk is self.row.hunk and row.line is not None
        bar = [Segment("┃" if is_in_hunk else " ", palette.accent)]
        cursor = [Segment("❯", palette.key + Style(reverse=self.has_focus))] if position == self.cursor else bar
        return indent(self._draw_row(row, palette, width - 1), cursor, bar)

    def _draw_row(self, row: Row, palette: Palette, width: int) -> list[Line]:
        if row.text is not None:
            ink = palette.muted if row.part else palette.text
            return indent(wrap([Segment(reveal(row.text), ink)], width - 1), [Segment(" ")])
        assert row.part
        if row.line is None:
            return self._draw_heading(row.part, palette, width)
        if self._is_split and _has_two_sides(row.part):
            lines = self._draw_pair(row, palette, width)
        else:
            lines = self._draw_line(row, row.line, row.line.number, palette, width)
        for comment in self.comments.get((row.part.change.path, row.line.sign, row.line.number), ()):
            mark = [Segment(" " * self._digits[row.part] + "  ↳ ", palette.key)]
            lines += indent(wrap([Segment(reveal(comment), palette.accent)], width - len(mark[0].text)), mark)
        return lines

    def _draw_heading(self, part: Part, palette: Palette, width: int) -> list[Line]:
        name = with_matches([Segment(part.name, palette.strong)], self._pattern, palette)
        what = f"  {part.what}, undone" if part.undone else f"  {part.what}"
        if part.group:
            what += ","
        lines = hard_wrap([*name, Segment(what, palette.muted), *draw_figures(part, palette)], width - 1)
        return [fill([Segment(" "), *line], width, palette.surface) for line in lines]

    def _draw_line(self, row: Row, line: DiffLine, number: int, palette: Palette, width: int) -> list[Line]:
        assert row.part
        assert row.hunk
        code = with_matches(code_of(row.hunk, line, row.part.change.path, palette), self._pattern, palette)
        return draw_diff_line(f" {number:>{self._digits[row.part]}}", line.sign, code, palette, width)

    def _draw_pair(self, row: Row, palette: Palette, width: int) -> list[Line]:
        half = (width - 1) // 2
        left = self._draw_line(row, row.old, row.old.old, palette, half) if row.old else []
        right = self._draw_line(row, row.new, row.new.new, palette, width - half - 1) if row.new else []
        rule = Segment("│", palette.border)
        return [[*fill(old, half, Style()), rule, *new] for old, new in zip_longest(left, right, fillvalue=_NOTHING)]


def _has_two_sides(part: Part) -> bool:
    """A file that came or went has one side, which gets the whole width."""
    return "absent" not in (part.change.before.kind, part.change.after.kind)


def _text_of(row: Row) -> str:
    if row.part and row.is_heading:
        return row.part.name
    if row.old and row.new and row.old is not row.new:
        return f"{row.old.text}\n{row.new.text}"
    return row.line.text if row.line else ""
