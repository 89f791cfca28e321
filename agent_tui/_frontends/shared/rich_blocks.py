"""Drawing the model's blocks, and our own breakdowns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.layout import Line, clip, indent, width_of, wrap
from agent_tui._frontends.shared.table import Table
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.blocks import Exhibit, number
from agent_tui._protocol.text import one_line

if TYPE_CHECKING:
    from agent_tui._session.responses import Breakdown

_CELL_CHARACTERS = 2000
_LONGEST_BAR = 40


def draw_exhibit(exhibit: Exhibit, palette: Palette, width: int) -> list[Line]:
    """Draw what the model asked for with its `show` tool."""
    lines = wrap([Segment(one_line(exhibit.title, 400), palette.strong)], width) if exhibit.title else []
    if exhibit.kind == "table":
        return lines + _draw_table(exhibit, palette, width)
    if exhibit.kind == "bars":
        return lines + draw_bars([(label, number(value) or 0, value) for label, value in exhibit.rows], palette, width)
    if exhibit.kind == "pairs":
        lines += _draw_pairs(exhibit, palette, width)
    lines += _draw_tasks(exhibit, palette, width)
    if exhibit.diff:
        lines += draw_diff(exhibit.hunks(), "", palette, width)
    return lines


def _draw_table(exhibit: Exhibit, palette: Palette, width: int) -> list[Line]:
    head, *rows = exhibit.rows

    def is_numeric(column: int) -> bool:
        return bool(rows) and all(number(row[column].lstrip("-")) is not None for row in rows)

    table = Table([is_numeric(column) for column in range(len(head))], palette, width)
    for row in exhibit.rows:
        style = palette.strong if row is head else palette.text
        table.add([[Segment(one_line(cell, _CELL_CHARACTERS), style)] for cell in row])
    return table.draw()


def _draw_pairs(exhibit: Exhibit, palette: Palette, width: int) -> list[Line]:
    labels = _labels([label for label, _ in exhibit.rows], palette, width // 3)
    lines = []
    for label, (_, value) in zip(labels, exhibit.rows, strict=True):
        text = Segment(one_line(value, _CELL_CHARACTERS), palette.text)
        lines += indent(wrap([text], width - width_of(label)), label)
    return lines


def _draw_tasks(exhibit: Exhibit, palette: Palette, width: int) -> list[Line]:
    looks = {
        "x": (Segment("✓ ", palette.success), palette.muted),
        ">": (Segment("● ", palette.accent), palette.strong),
    }
    lines = []
    for mark, text in exhibit.tasks():
        sign, style = looks.get(mark, (Segment("○ ", palette.muted), palette.text))
        lines += indent(wrap([Segment(one_line(text, _CELL_CHARACTERS), style)], width - 2), [sign])
    return lines


def _labels(labels: Sequence[str], palette: Palette, most: int) -> list[Line]:
    """The labels as a column: cut to `most` cells, and padded to one width."""
    clipped = [clip([Segment(one_line(label), palette.muted)], max(2, most)) for label in labels]
    widest = max(map(width_of, clipped), default=0)
    return [[*label, Segment(" " * (widest - width_of(label) + 2))] for label in clipped]


def draw_bars(rows: Sequence[tuple[str, float, str]], palette: Palette, width: int) -> list[Line]:
    """Draw a bar chart. Each row is a label, an amount, and the figure to write."""
    labels = _labels([label for label, _, _ in rows], palette, width // 2)
    amounts = [amount for _, amount, _ in rows]
    figures = [one_line(figure, 24) for _, _, figure in rows]
    digits = max(map(cell_len, figures), default=0)
    largest = max(amounts, default=0) or 1
    lines = []
    for label, amount, figure in zip(labels, amounts, figures, strict=True):
        cells = round(amount / largest * min(_LONGEST_BAR, width - width_of(label) - digits - 2))
        bar = "━" * cells
        if not bar and amount > 0:
            bar = "╸"
        padded = " " * (digits - cell_len(figure)) + figure
        lines.append(clip([*label, Segment(f"{padded}  ", palette.text), Segment(bar, palette.accent)], width))
    return lines


def draw_breakdown(breakdown: "Breakdown", palette: Palette, width: int) -> list[Line]:
    """Draw what `/context` and `/cost` show."""
    lines: list[Line] = []
    for title, shares in breakdown.groups:
        if lines:
            lines.append([])
        lines += wrap([Segment(one_line(title), palette.strong)], width)
        lines += draw_bars([(share.label, share.amount, share.figure) for share in shares], palette, width)
    if breakdown.note:
        lines += wrap([Segment(breakdown.note, palette.muted)], width)
    return lines
