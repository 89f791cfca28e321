"""Highlighted code and coloured diffs."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, fill, fold, indent
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import reveal

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_KINDS = (
    ("Token.Comment", "comment"), ("Token.Keyword.Type", "type"), ("Token.Keyword", "keyword"),
    ("Token.Operator.Word", "keyword"), ("Token.Literal.String", "string"), ("Token.Literal.Number", "number"),
    ("Token.Name.Function", "function"), ("Token.Name.Decorator", "function"), ("Token.Name.Tag", "function"),
    ("Token.Name.Class", "type"), ("Token.Name.Builtin", "type"), ("Token.Name.Variable", "number"),
    ("Token.Generic.Inserted", "string"), ("Token.Generic.Deleted", "number"),
)  # fmt: skip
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
    return next((kind for prefix, kind in _KINDS if str(token).startswith(prefix)), "")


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
    return lines[:-1] if ["".join(each.text for each in line) for line in lines[:-1]] == sources else plain


def draw_diff(diff: str, name: str, palette: Palette, width: int) -> list[Line]:
    """Hunks, where `=` opens a file and `\\` a remark. `name` is the file's, until a `=` line gives another."""
    lines: list[Line] = []
    old = new = 0
    digits = len(str(max((int(match[2]) for match in _HUNK.finditer(diff)), default=0) + diff.count("\n")))
    opened = False
    for row in reveal(diff).split("\n") if diff else ():
        sign, text = row[:1], row[1:]
        if sign == "=":
            name, opened = text.removesuffix(" (undone)"), False
            lines += [[]] * bool(lines and old + new) + fold(
                [Segment(text.strip().expandtabs(4), palette.strong)], width
            )
            old = new = 0
        elif hunk := _HUNK.fullmatch(row):
            old, new = int(hunk[1]), int(hunk[2])
            lines += [[Segment("⋮".rjust(digits + 1), palette.muted)]] * opened
            opened = True
        elif sign not in ("+", "-", " "):
            lines += fold([Segment(text.strip().expandtabs(4), palette.muted)], width)
        else:
            mark = {"+": palette.success, "-": palette.error}.get(sign, palette.muted)
            gutter = [Segment(f" {old if sign == '-' else new:>{digits}} ", palette.muted), Segment(f"{sign} ", mark)]
            code = highlight(text, name.rpartition(".")[2], palette)[0]
            folded = indent(fold(code, width - digits - 4), gutter)
            background = {"+": palette.added, "-": palette.removed}.get(sign)
            lines += [fill(line, width, background) for line in folded] if background else folded
            old, new = old + (sign != "+"), new + (sign != "-")
    return lines
