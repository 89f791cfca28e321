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

_CELL = 2000


def draw_exhibit(exhibit: Exhibit, palette: Palette, width: int) -> list[Line]:
    lines = wrap([Segment(one_line(exhibit.title, 400), palette.strong)], width) if exhibit.title else []
    if exhibit.kind == "table":
        head, *rows = exhibit.rows
        numeric = [
            bool(rows) and all(number(row[at].lstrip("-")) is not None for row in rows) for at in range(len(head))
        ]
        table = Table(numeric, palette, width)
        for row in exhibit.rows:
            table.add(
                [[Segment(one_line(cell, _CELL), palette.strong if row is head else palette.text)] for cell in row]
            )
        return lines + table.draw()
    if exhibit.kind == "bars":
        return lines + draw_bars([(label, number(value) or 0, value) for label, value in exhibit.rows], palette, width)
    if exhibit.kind == "pairs":
        labels = _labels([label for label, _ in exhibit.rows], palette, width // 3)
        for label, (_, value) in zip(labels, exhibit.rows, strict=True):
            lines += indent(wrap([Segment(one_line(value, _CELL), palette.text)], width - width_of(label)), label)
    for mark, text in exhibit.tasks():
        sign, style, ink = {
            "x": ("✓ ", palette.success, palette.muted), ">": ("● ", palette.accent, palette.strong),
        }.get(mark, ("○ ", palette.muted, palette.text))  # fmt: skip
        lines += indent(wrap([Segment(one_line(text, _CELL), ink)], width - 2), [Segment(sign, style)])
    return lines + (draw_diff(exhibit.hunks(), "", palette, width) if exhibit.diff else [])


def _labels(labels: Sequence[str], palette: Palette, most: int) -> list[Line]:
    clipped = [clip([Segment(one_line(label), palette.muted)], max(2, most)) for label in labels]
    widest = max(map(width_of, clipped), default=0)
    return [[*label, Segment(" " * (widest - width_of(label) + 2))] for label in clipped]


def draw_bars(rows: Sequence[tuple[str, float, str]], palette: Palette, width: int) -> list[Line]:
    """Each row is a label, an amount, and the figure to write."""
    labels, figures = _labels([row[0] for row in rows], palette, width // 2), [one_line(row[2], 24) for row in rows]
    digits, most = max(map(cell_len, figures), default=0), max((row[1] for row in rows), default=0) or 1
    lines = []
    for label, (_, amount, _), figure in zip(labels, rows, figures, strict=True):
        cells = round(amount / most * min(40, width - width_of(label) - digits - 2))
        bar = Segment("━" * cells or "╸" * (amount > 0), palette.accent)
        lines.append(
            clip([*label, Segment(" " * (digits - cell_len(figure)) + figure + "  ", palette.text), bar], width)
        )
    return lines


def draw_breakdown(breakdown: "Breakdown", palette: Palette, width: int) -> list[Line]:
    lines: list[Line] = []
    for title, shares in breakdown.groups:
        lines += [[]] * bool(lines) + wrap([Segment(one_line(title), palette.strong)], width)
        lines += draw_bars([(share.label, share.amount, share.figure) for share in shares], palette, width)
    return lines + (wrap([Segment(breakdown.note, palette.muted)], width) if breakdown.note else [])
