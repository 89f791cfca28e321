"""A table whose rows are laid out once, for as long as its columns keep their widths."""

from collections.abc import Sequence

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, hard_wrap, width_of, wrap
from agent_tui._frontends.shared.theme import Palette


class Table:
    """A table that grows by rows, of which the first is the head. `right` says of each column if it is flush right."""

    def __init__(self, right: Sequence[bool], palette: Palette, width: int, margin: Sequence[Segment] = ()) -> None:
        self._right = right
        self._palette = palette
        self._width = width
        self._margin = margin
        self._rows: list[list[Line]] = []
        self._natural = [2] * len(right)
        """The width that each column would like."""
        self._laid_widths: list[int] = []
        self._laid_rows = 0
        self._laid_lines: list[Line] = []

    def add(self, row: list[Line]) -> None:
        row = self._filled(row)
        self._rows.append(row)
        self._natural = self._natural_with(row)

    def _filled(self, row: list[Line]) -> list[Line]:
        """The row with exactly one cell for each column."""
        columns = len(self._right)
        return row[:columns] + [[] for _ in range(columns - len(row))]

    def _natural_with(self, row: list[Line]) -> list[int]:
        return [max(size, width_of(cell)) for size, cell in zip(self._natural, row, strict=True)]

    def _widths(self, natural: list[int]) -> list[int]:
        """The columns' widths, with the widest cut until all fit."""
        room = self._width - 2 * (len(natural) - 1)
        cap = max(2, min(max(natural), room))
        while cap > 2 and sum(min(size, cap) for size in natural) > room:
            cap -= 1
        return [min(size, cap) for size in natural]

    def draw(self, last: list[Line] | None = None) -> list[Line]:
        """Draw the table, and below it `last`, a row that may still grow."""
        last = self._filled(last) if last else None
        widths = self._widths(self._natural_with(last) if last else self._natural)
        if widths != self._laid_widths:
            self._laid_widths = widths
            self._laid_rows = 0
            self._laid_lines = []
        for at in range(self._laid_rows, len(self._rows)):
            self._laid_lines += self._row(self._rows[at], widths)
            if at == 0:
                rule = Segment("  ".join("─" * size for size in widths), self._palette.border)
                self._laid_lines += self._fitted([rule], widths)
        self._laid_rows = len(self._rows)
        return self._laid_lines + (self._row(last, widths) if last else [])

    def _row(self, row: list[Line], widths: list[int]) -> list[Line]:
        columns = [
            [cell] if width_of(cell) <= size else wrap(cell, size) for cell, size in zip(row, widths, strict=True)
        ]
        lines: list[Line] = []
        for depth in range(max(map(len, columns))):
            line: Line = []
            for column, size, right in zip(columns, widths, self._right, strict=True):
                text = column[depth] if depth < len(column) else []
                pad = " " * (size - width_of(text))
                line += [Segment(pad), *text, Segment("  ")] if right else [*text, Segment(pad), Segment("  ")]
            lines += self._fitted(line[:-1], widths)
        return lines

    def _fitted(self, line: Line, widths: list[int]) -> list[Line]:
        """The line with its margin, and broken if the table has too many columns for the width."""
        fits = sum(widths) + 2 * (len(widths) - 1) <= self._width
        return [[*self._margin, *each] for each in ([line] if fits else hard_wrap(line, self._width))]
