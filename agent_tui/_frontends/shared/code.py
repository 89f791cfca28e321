"""Highlighted code and coloured diffs."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, fill, hard_wrap, indent, text_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import reveal

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MOST_DIFF_LINES = 5000
# The theme's colour for each kind of Pygments token. The first that fits counts.
_KINDS = (
    ("Token.Comment", "comment"),
    ("Token.Keyword.Type", "type"),
    ("Token.Keyword", "keyword"),
    ("Token.Operator.Word", "keyword"),
    ("Token.Literal.String", "string"),
    ("Token.Literal.Number", "number"),
    ("Token.Name.Function", "function"),
    ("Token.Name.Decorator", "function"),
    ("Token.Name.Tag", "function"),
    ("Token.Name.Class", "type"),
    ("Token.Name.Builtin", "type"),
    ("Token.Name.Variable", "number"),
    ("Token.Generic.Inserted", "string"),
    ("Token.Generic.Deleted", "number"),
)
_MAX_HIGHLIGHTED = 200_000
_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+),\d+ @@")


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=True) if language else None
    except ClassNotFound:
        return None


@lru_cache(maxsize=512)
def _kind(token: Any) -> str:
    for prefix, kind in _KINDS:
        if str(token).startswith(prefix):
            return kind
    return ""


def highlight(code: str, language: str, palette: Palette) -> list[Line]:
    """A line of segments for each line of safe text."""
    sources = code.expandtabs(4).split("\n")
    plain = [[Segment(line, palette.text)] for line in sources]
    lexer = _lexer(language.lower()) if len(code) <= _MAX_HIGHLIGHTED else None
    if lexer is None:
        return plain
    lines: list[Line] = [[]]
    for token, text in lexer.get_tokens("\n".join(sources) + "\n"):
        style = palette.syntax.get(_kind(token), palette.text)
        first, *rest = text.split("\n")
        if lines[-1] and (lines[-1][-1].style is style or not first.strip()):  # fewer segments are quicker to send
            lines[-1][-1] = Segment(lines[-1][-1].text + first, lines[-1][-1].style)
        else:
            lines[-1].append(Segment(first, style))
        lines += [[Segment(piece, style)] for piece in rest]
    # What is shown must be the text itself, even if a lexer drops or adds something.
    lines.pop()
    return lines if [text_of(line) for line in lines] == sources else plain


def shortened_diff(diff: str) -> str:
    """The diff, with a remark in place of the lines that are too many to draw."""
    rows = diff.split("\n")
    if len(rows) > MOST_DIFF_LINES:
        rows[MOST_DIFF_LINES:] = [f"\\ {len(rows) - MOST_DIFF_LINES:,} more lines are not shown"]
    return "\n".join(rows)


def draw_diff(diff: str, name: str, palette: Palette, width: int) -> list[Line]:
    """Draw hunks, where `=` opens a file and `\\` a remark. `name` is the file's, until a `=` line gives another."""
    if not diff:
        return []
    lines: list[Line] = []
    old = new = 0  # the line numbers on each side
    last_start = max((int(match[2]) for match in _HUNK.finditer(diff)), default=0)
    digits = len(str(last_start + diff.count("\n")))
    after_hunk = False
    for row in reveal(diff).split("\n"):
        sign = row[:1]
        text = row[1:]
        if sign == "=":
            name = text.removesuffix(" (undone)")
            if lines and (old or new):
                lines.append([])
            lines += hard_wrap([Segment(text.strip().expandtabs(4), palette.strong)], width)
            old = new = 0
            after_hunk = False
        elif hunk := _HUNK.fullmatch(row):
            old, new = map(int, hunk.groups())
            if after_hunk:
                lines.append([Segment("⋮".rjust(digits + 1), palette.muted)])
            after_hunk = True
        elif sign in ("+", "-", " "):
            number = str(old if sign == "-" else new).rjust(digits)
            code = highlight(text, name.rpartition(".")[2], palette)[0]
            lines += _draw_diff_line(number, sign, code, palette, width)
            if sign != "+":
                old += 1
            if sign != "-":
                new += 1
        else:
            lines += hard_wrap([Segment(text.strip().expandtabs(4), palette.muted)], width)
    return lines


def _draw_diff_line(number: str, sign: str, code: Line, palette: Palette, width: int) -> list[Line]:
    mark = {"+": palette.success, "-": palette.error}.get(sign, palette.muted)
    gutter = [Segment(f" {number} ", palette.muted), Segment(f"{sign} ", mark)]
    rows = indent(hard_wrap(code, width - len(number) - 4), gutter)
    if background := {"+": palette.added, "-": palette.removed}.get(sign):
        return [fill(row, width, background) for row in rows]
    return rows
