"""A table whose rows are laid out once, for as long as its columns keep their widths."""

from collections.abc import Sequence

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, fold, width_of, wrap
from agent_tui._frontends.shared.theme import Palette


class Table:
    """The first row is the head. `right` says which columns are flush right, and how many there are."""

    def __init__(self, right: Sequence[bool], palette: Palette, width: int, margin: Sequence[Segment] = ()) -> None:
        self._right = right
        self._palette = palette
        self._width = width
        self._margin = margin
        self._rows: list[list[Line]] = []
        self._natural = [2] * len(right)
        self._laid: tuple[list[int], int, list[Line]] = ([], 0, [])

    def add(self, row: list[Line]) -> None:
        self._rows.append(row := self._filled(row))
        self._natural = [max(size, width_of(cell)) for size, cell in zip(self._natural, row, strict=True)]

    def _filled(self, row: list[Line]) -> list[Line]:
        return (row + [[]] * len(self._right))[: len(self._right)]

    def draw(self, last: list[Line] | None = None) -> list[Line]:
        """`last` is a row that may still grow."""
        last = last and self._filled(last)
        natural = (
            [max(pair) for pair in zip(self._natural, map(width_of, last), strict=True)] if last else self._natural
        )
        room = self._width - 2 * (len(natural) - 1)
        widest = next(
            (cap for cap in range(min(max(natural), room), 2, -1) if sum(min(n, cap) for n in natural) <= room), 2
        )
        widths = [min(each, widest) for each in natural]
        _, done, lines = self._laid if self._laid[0] == widths else (widths, 0, [])
        for at in range(done, len(self._rows)):
            lines += self._row(self._rows[at], widths)
            if at == 0:
                lines += self._fitted([Segment("  ".join("─" * size for size in widths), self._palette.border)], widths)
        self._laid = widths, len(self._rows), lines
        return lines + (self._row(last, widths) if last else [])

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
        fits = sum(widths) + 2 * (len(widths) - 1) <= self._width
        return [[*self._margin, *each] for each in ([line] if fits else fold(line, self._width))]
