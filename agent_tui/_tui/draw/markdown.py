"""Markdown, drawn as it streams: a block that has been followed by another is drawn once."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from agent_tui._protocol.text import sanitise
from agent_tui._tui.draw.code import highlight
from agent_tui._tui.draw.layout import Line, fill, fold, indent, width_of, wrap
from agent_tui._tui.theme import Palette

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode as Node

_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # References would let a later block change an earlier one.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


class Markdown:
    """For one width and palette."""

    def __init__(self, palette: Palette, width: int) -> None:
        self.palette = palette
        self.width = width
        self._settled: list[Line] = []
        self._consumed = 0

    def draw(self, text: str) -> list[Line]:
        """`text` is safe, and starts with what the last call was given."""
        from markdown_it.tree import SyntaxTreeNode

        rest = text[self._consumed :]
        sources = rest.split("\n")
        try:
            blocks = SyntaxTreeNode(_parser().parse(rest)).children
        except RecursionError:
            return self._settled + wrap([Segment(rest, self.palette.text)], self.width)
        # A block is only sure to have ended when the next one has two whole lines, as a table needs.
        starts = [block.map[0] if block.map else 0 for block in blocks]
        sure = max((index for index, start in enumerate(starts) if start + 2 < len(sources)), default=0)
        for block in blocks[:sure]:
            self._settled += [*self._block(block, self.width), []]
        self._consumed += sum(len(line) + 1 for line in sources[: starts[sure]]) if sure else 0
        return self._settled + self._blocks(blocks[sure:], self.width)

    def _blocks(self, nodes: Iterable["Node"], width: int, gap: bool = True) -> list[Line]:
        lines: list[Line] = []
        for index, node in enumerate(nodes):
            lines += [[]] * (gap and index > 0) + self._block(node, width)
        return lines

    def _block(self, node: "Node", width: int) -> list[Line]:
        palette = self.palette
        match node.type:
            case "heading":
                return wrap(self._inline(node, palette.key if node.tag in ("h1", "h2") else palette.strong), width)
            case "fence" | "code_block":
                code = highlight(node.content.removesuffix("\n"), node.info.strip().partition(" ")[0], palette)
                rows = (row for line in code for row in fold(line, width - 2))
                return [fill([Segment(" "), *row], width, palette.surface) for row in rows]
            case "blockquote":
                bar = [Segment("│ ", palette.border)]
                return indent(self._blocks(node.children, width - 2) or [[]], bar, bar)
            case "bullet_list" | "ordered_list":
                return self._list(node, width)
            case "table":
                return self._table(node, width)
            case "hr":
                return [[Segment("─" * width, palette.border)]]
        return wrap(self._inline(node, palette.text), width)

    def _list(self, node: "Node", width: int) -> list[Line]:
        start = int(node.attrs.get("start", 1))
        digits = len(str(start + len(node.children) - 1))
        lines: list[Line] = []
        for number, item in enumerate(node.children, start):
            marker = "• " if node.type == "bullet_list" else f"{number:>{digits}}. "
            body = self._blocks(item.children, width - len(marker), gap=False) or [[]]
            lines += indent(body, [Segment(marker, self.palette.muted)])
        return lines

    def _table(self, node: "Node", width: int) -> list[Line]:
        palette = self.palette
        rows = [row.children for section in node.children for row in section.children]
        cells = [
            [self._inline(cell, palette.strong if cell.tag == "th" else palette.text) for cell in row] for row in rows
        ]
        widths = [max(2, *map(width_of, column)) for column in zip(*cells, strict=True)]
        room = width - 2 * (len(widths) - 1)
        widest = next((cap for cap in range(width, 2, -1) if sum(min(each, cap) for each in widths) <= room), 2)
        widths = [min(each, widest) for each in widths]
        right = ["right" in str(cell.attrs.get("style")) for cell in rows[0]]
        lines: list[Line] = []
        for row in cells:
            columns = [wrap(cell, size) for cell, size in zip(row, widths, strict=True)]
            for depth in range(max(map(len, columns))):
                line: Line = []
                for column, size, flush_right in zip(columns, widths, right, strict=True):
                    text = column[depth] if depth < len(column) else []
                    pad = Segment(" " * (size - width_of(text)))
                    line += [*([pad, *text] if flush_right else [*text, pad]), Segment("  ")]
                lines += fold(line[:-1], width)
            if row is cells[0]:
                lines += fold([Segment("  ".join("─" * size for size in widths), palette.border)], width)
        return lines

    def _inline(self, node: "Node", style: Style) -> Line:
        spans: Line = []
        for child in node.children:
            if child.type in ("softbreak", "hardbreak"):
                spans.append(Segment("\n"))
            elif child.type == "code_inline":
                spans.append(Segment(child.content, style + self.palette.syntax["type"]))
            elif child.type in ("link", "image"):
                label = self._inline(child, style + self.palette.accent)
                address = sanitise(str(child.attrs.get("href") or child.attrs.get("src") or ""))
                same = "".join(segment.text for segment in label) == address
                spans += label if same or not address else [*label, Segment(f" ({address})", self.palette.muted)]
            elif child.children:
                spans += self._inline(child, style + _EMPHASIS.get(child.type))
            elif child.type == "text":  # an entity such as &#27; only becomes a character here
                spans.append(Segment(sanitise(child.content), style))
        return spans
