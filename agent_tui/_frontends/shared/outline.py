"""Finding where Markdown's top-level blocks end, and where a long one may be cut, without parsing them.

Every answer depends on the text alone, so how the text arrived makes no difference.
"""

import re
from collections.abc import Iterator
from typing import Literal

Kind = Literal["fence", "table", "paragraph", "item", "other"]

_FENCE = r" {0,3}(?:`{3,}(?=[^`\n]*$)|~{3,})"
_ITEM = r"(?:[-*+]|\d{1,9}[.)])(?:[ \t]|$)"
_SINGLE = r" {0,3}(?:#{1,6}(?:[ \t].*)?|(?:-[ \t]*){3,}|(?:\*[ \t]*){3,}|(?:_[ \t]*){3,})$"
_TABLE = r"(?=.*\|).*\n(?=.*\|)[ \t]*\|?[ \t]*:?-+:?[ \t]*(?:\|[ \t]*:?-+:?[ \t]*)*\|?[ \t]*$"
_INTERRUPTS = rf"[ \t]*$|{_FENCE}|{_SINGLE}| {{0,3}}>| {{0,3}}(?:[-*+]|1[.)])[ \t]"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


BLANKS = re.compile(r"(?:[ \t]*(?:\n|\Z))*")
_OPENING = _compile(rf"(?P<fence>{_FENCE})|(?P<single>{_SINGLE})|(?P<item> {{0,3}}{_ITEM})|(?P<quote> {{0,3}}>)"
                    rf"|(?P<code>    |\t)|(?P<table>{_TABLE})")  # fmt: skip
_ENDS = {
    "item": _compile(rf"\n(?: ?{_ITEM}|(?! )(?:{_FENCE}|{_SINGLE}|>)|[ \t]*\n(?:[ \t]*\n)*(?= ?[^ \t\n]))"),
    "quote": _compile(r"\n(?! {0,3}>)"),
    "code": _compile(r"\n(?= {0,3}[^ \t\n])"),
    "table": _compile(rf"\n(?:{_INTERRUPTS})"),
    None: _compile(rf"\n(?:(?P<underline> {{0,3}}(?:=+|-{{2,}})[ \t]*$)|{_INTERRUPTS}|{_TABLE})"),
}
_SPACE = re.compile(r"[ \n]+(?=[^ \n])")
_PIECE, _LONGEST_PIECE = 300, 2000
# Their lexers need to have seen much of what came before.
_CONTEXTUAL = {"html", "xml", "vue", "svelte", "php", "yaml", "yml", "markdown", "md", "jsx", "tsx", "rst", "console"}


def block_at(text: str, start: int) -> tuple[Kind, int]:
    """The kind of the block that starts here, and the position of the line end or text end that closes it."""
    opening = _OPENING.match(text, start)
    name, after = (opening.lastgroup, opening.end()) if opening else (None, start)
    if name == "fence":
        mark = text[start:after].strip()
        closing = _compile(rf"\n {{0,3}}{mark}{mark[0]}*[ \t]*$").search(text, after)
        return "fence", closing.end() if closing else len(text)
    if name == "single":
        return "other", after
    end = _ENDS[name].search(text, after)
    if end and end.lastgroup:
        return "other", end.end()
    kinds: dict[str | None, Kind] = {"item": "item", "table": "table", None: "paragraph"}
    return kinds.get(name, "other"), end.start() if end else len(text)


def paragraph_cuts(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The end of each piece that no emphasis, code span or link reaches beyond, and the start of the next."""
    while len(text) - start > _PIECE:
        cut = None
        for space in _SPACE.finditer(text, start + _PIECE, start + _LONGEST_PIECE):
            piece, cut = text[start : space.start()], space.span()
            even = not any(piece.count(mark) % 2 for mark in ("`", "**", "~~", "*"))
            if even and piece.count("[") <= piece.count("]") and piece.count("(") <= piece.count(")"):
                break
        else:
            if len(text) - start <= _LONGEST_PIECE:
                return
        end, start = cut or (start + _LONGEST_PIECE,) * 2
        yield end, start


def code_cuts(code: str, start: int, language: str) -> Iterator[int]:
    """Line ends after which a lexer can start afresh, being in no string or comment that spans lines."""
    least = 40 if language in _CONTEXTUAL else 1
    pairs = [("/*", "*/"), ("<!--", "-->"), *[("{", "}")] * (language in ("css", "scss", "less"))]
    end, lines = start - 1, 0
    while (end := code.find("\n", end + 1)) >= 0:
        if (lines := lines + 1) >= least:
            piece = code[start:end]
            even = not any(piece.count(mark) % 2 for mark in ('"""', "'''", "`"))
            if lines >= 120 or (even and all(piece.count(first) <= piece.count(last) for first, last in pairs)):
                yield end
                start, lines = end + 1, 0
