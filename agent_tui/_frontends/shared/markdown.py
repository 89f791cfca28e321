"""Markdown, drawn as it streams. What can no longer change is drawn once, inside a long block too."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from agent_tui._frontends.shared import outline
from agent_tui._frontends.shared.code import highlight
from agent_tui._frontends.shared.layout import Line, fill, hard_wrap, indent, text_of, wrap
from agent_tui._frontends.shared.links import Links
from agent_tui._frontends.shared.table import Table
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import sanitise

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

_MARKED = re.compile(r"[*_`~\[<&\\\n]")
_SIMPLE_ITEM = re.compile(r" {0,3}(?:[-*+]|(\d{1,9})[.)]) ([^\W\d_].*|[*`\[]+\w.*)")
_SIMPLE_HEADING = re.compile(r"(#{1,6}) (\w(?:.*[^\s#])?)")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_NARROWEST = 8
_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # References would let a later block change an earlier one.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


@dataclass
class _Drawn:
    """The start of some text, and its lines."""

    source: str = ""
    lines: list[Line] = field(default_factory=list)
    kind: outline.Kind | None = None
    table: Table | None = None


def _has_two_lines(text: str, start: int) -> bool:
    first_end = text.find("\n", start)
    return first_end >= 0 and text.find("\n", first_end + 1) >= 0


def _cells(row: str) -> list[str]:
    row = row.strip().removeprefix("|")
    row = row[:-1] if row.endswith("|") and not row.endswith("\\|") else row
    return [cell.strip().replace("\\|", "|") for cell in _CELL_BORDER.split(row)]


class Markdown:
    """Draws one growing text, at one width and palette. `margin` stands before every line, outside that width."""

    def __init__(self, palette: Palette, width: int, margin: str = "", links: Links | None = None) -> None:
        self.palette = palette
        self.width = width
        self._margin = [Segment(margin)]
        self._links = links
        self._settled = _Drawn()
        """The blocks that have ended."""
        self._open: dict[outline.Kind, _Drawn] = {}
        """For each kind of block, the part of the latest one that can no longer change."""

    def draw(self, text: str) -> list[Line]:
        """Draw sanitised text. This is quick if it starts with what the last call was given."""
        if not text.startswith(self._settled.source):
            self._settled = _Drawn()
        settled = self._settled
        settled_end = 0
        unsettled: list[Line] = []
        previous = settled.kind
        start = self._skip_blanks(text, len(settled.source))
        while start < len(text):
            kind, end = outline.block_at(text, start)
            lines = self._top_block(kind, text[start:end])
            if previous and not previous == kind == "item":
                lines = [[], *lines]
            previous = kind
            start = self._skip_blanks(text, end)
            # A block is only sure to have ended when the next one has two whole lines, as a table needs.
            if not unsettled and _has_two_lines(text, start):
                settled.lines += lines
                settled.kind = kind
                settled_end = start
            else:
                unsettled += lines
        if settled_end:
            settled.source = text[:settled_end]
        return settled.lines + unsettled

    def _skip_blanks(self, text: str, position: int) -> int:
        blanks = outline.BLANKS.match(text, position)
        return blanks.end() if blanks else position

    def _top_block(self, kind: outline.Kind, source: str) -> list[Line]:
        """Draw a top-level block. The kinds that can be long are drawn piece by piece, without the full parser."""
        drawn = self._open.get(kind)
        if drawn is None or not drawn.source or not source.startswith(drawn.source):
            drawn = self._open[kind] = _Drawn()
        if kind == "fence":
            return self._fence(source, drawn)
        if kind == "table":
            return self._streamed_table(source, drawn)
        if kind == "paragraph":
            return self._paragraph(source, drawn)
        if simple := _SIMPLE_ITEM.fullmatch(source.rstrip()):
            marker = f"{int(simple[1])}. " if simple[1] else "• "
            lines = wrap(self._spans(simple[2], self.palette.text), self.width - len(marker))
            return self._margined(indent(lines, [Segment(marker, self.palette.muted)]))
        if heading := _SIMPLE_HEADING.fullmatch(source):
            style = self.palette.key if len(heading[1]) <= 2 else self.palette.strong
            return self._margined(wrap(self._spans(heading[2], style), self.width))
        from markdown_it.tree import SyntaxTreeNode

        try:
            lines = self._blocks(SyntaxTreeNode(_parser().parse(source)).children, self.width)
        except RecursionError:
            lines = wrap([Segment(source, self.palette.text)], self.width)
        return self._margined(lines or [[]])

    def _margined(self, lines: list[Line]) -> list[Line]:
        return [self._margin + line for line in lines]

    def _fence(self, source: str, drawn: _Drawn) -> list[Line]:
        opening, _, rest = source.partition("\n")
        mark = opening.lstrip()[0]
        inset = len(opening) - len(opening.lstrip())
        language = opening.lstrip().lstrip(mark).strip().partition(" ")[0].lower()
        body, _, last = rest.rpartition("\n")
        code = body if not last.strip().strip(mark) else rest  # without a closing fence, whole or begun

        def lines(piece: str) -> list[Line]:
            piece = re.sub(f"(?m)^ {{1,{inset}}}", "", piece) if inset else piece
            return self._margined(self._code(piece, language, self.width))

        start = max(0, len(drawn.source) - len(opening) - 1)
        if start > len(code):
            drawn.lines = []
            start = 0
        for end in outline.code_cuts(code, start, language):
            drawn.lines += lines(code[start:end])
            start = end + 1
        drawn.source = source[: len(opening) + 1 + start] if start else ""
        return drawn.lines + lines(code[start:])

    def _code(self, code: str, language: str, width: int) -> list[Line]:
        rows = []
        for line in highlight(code, language, self.palette):
            rows += hard_wrap(line, width - 2)
        return [fill([Segment(" "), *row], width, self.palette.surface) for row in rows]

    def _paragraph(self, source: str, drawn: _Drawn) -> list[Line]:
        """Draw a paragraph. The last of `drawn.lines` is still open, and has no margin yet."""
        style = self.palette.text
        start = len(drawn.source)
        for end, following in outline.paragraph_cuts(source, start):
            open_line = drawn.lines.pop() if drawn.lines else []
            *full, last = wrap(open_line + self._spans(source[start:end].strip(), style), self.width)
            gap = "\n" if "\n" in source[end:following] else source[end:following][:1]
            drawn.lines += [*self._margined(full), [*last, Segment(gap, style)]]
            start = following
        drawn.source = source[:start]
        open_line = drawn.lines[-1] if drawn.lines else []
        rest = wrap(open_line + self._spans(source[start:].strip(), style), self.width)
        return drawn.lines[:-1] + self._margined(rest)

    def _streamed_table(self, source: str, drawn: _Drawn) -> list[Line]:
        def row(text: str, style: Style = self.palette.text) -> list[Line]:
            return [self._spans(cell, style) for cell in _cells(text)]

        rows = source[len(drawn.source) :].split("\n")
        if drawn.table is None:
            head = row(rows[0], self.palette.strong)
            right = [False] * len(head)
            for column, rule in enumerate(_cells(rows[1])[: len(head)]):
                right[column] = rule.endswith(":") and not rule.startswith(":")
            drawn.table = Table(right, self.palette, self.width, self._margin)
            drawn.table.add(head)
            rows = rows[2:]
            if not rows:
                return drawn.table.draw()
        for text in rows[:-1]:
            drawn.table.add(row(text))
        drawn.source = source[: source.rfind("\n") + 1]
        return drawn.table.draw(row(rows[-1]))

    def _blocks(self, nodes: Iterable["Node"], width: int, gap: bool = True) -> list[Line]:
        lines: list[Line] = []
        for index, node in enumerate(nodes):
            if gap and index > 0:
                lines.append([])
            lines += self._block(node, width)
        return lines

    def _block(self, node: "Node", width: int) -> list[Line]:
        palette = self.palette
        match node.type:
            case "heading":
                return wrap(self._inner(node, palette.key if node.tag in ("h1", "h2") else palette.strong), width)
            case "fence" | "code_block":
                return self._code(node.content.removesuffix("\n"), node.info.strip().partition(" ")[0], width)
            case "blockquote":
                mark = "│ " if width > _NARROWEST else ""
                bar = [Segment(mark, palette.border)]
                return indent(self._blocks(node.children, width - len(mark)) or [[]], bar, bar)
            case "bullet_list" | "ordered_list":
                return self._list(node, width)
            case "table":
                return self._nested_table(node, width)
            case "hr":
                return [[Segment("─" * width, palette.border)]]
        return wrap(self._inner(node, palette.text), width)

    def _list(self, node: "Node", width: int) -> list[Line]:
        lines: list[Line] = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = "• " if node.type == "bullet_list" else f"{number}. "
            if width - len(marker) < _NARROWEST:
                marker = ""
            body = self._blocks(item.children, width - len(marker), gap=False) or [[]]
            lines += indent(body, [Segment(marker, self.palette.muted)])
        return lines

    def _nested_table(self, node: "Node", width: int) -> list[Line]:
        palette = self.palette
        rows = []
        for section in node.children:
            rows += [row.children for row in section.children]
        table = Table(["right" in str(cell.attrs.get("style")) for cell in rows[0]], palette, width)
        for row in rows:
            table.add([self._inner(cell, palette.strong if cell.tag == "th" else palette.text) for cell in row])
        return table.draw()

    def _inner(self, node: "Node", style: Style) -> Line:
        """The styled text inside a parsed block."""
        tokens: list[Token] = []
        for child in node.children:
            if child.token:
                tokens += child.token.children or ()
        return self._styled(tokens, style)

    def _spans(self, source: str, style: Style) -> Line:
        """The styled text of some inline Markdown. Text with no marks in it skips the parser."""
        if not _MARKED.search(source):
            return self._linked(source.replace("\t", " "), style)
        return self._styled(_parser().parseInline(source)[0].children or (), style)

    def _linked(self, text: str, style: Style, *, is_code: bool = False) -> Line:
        if self._links is None:
            return [Segment(text, style)]
        return self._links.marked(text, style, self.palette, is_code=is_code)

    def _styled(self, tokens: Iterable["Token"], style: Style) -> Line:
        spans: Line = []
        styles = [style]
        link_start = 0
        address = ""
        for token in tokens:
            name, _, side = token.type.rpartition("_")
            if side == "open":
                styles.append(styles[-1] + (self.palette.accent if name == "link" else _EMPHASIS.get(name)))
                if name == "link":
                    link_start = len(spans)
                    address = str(token.attrs.get("href"))
            elif side == "close":
                styles.pop()
                if name == "link" and address not in ("", text_of(spans[link_start:])):
                    spans += self._linked(f" ({sanitise(address)})", self.palette.muted)
            elif token.type in ("softbreak", "hardbreak"):
                spans.append(Segment("\n"))
            else:  # an entity such as &#27; only becomes a character here
                text = f"{token.content} ({token.attrs.get('src')})" if token.type == "image" else token.content
                code = self.palette.syntax["type"] if token.type == "code_inline" else None
                text = sanitise(text).replace("\t", " ").replace("\n", " ")
                spans += self._linked(text, styles[-1] + code, is_code=code is not None)
        return spans
