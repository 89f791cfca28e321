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
_OPENING = _compile(
    rf"(?P<fence>{_FENCE})|(?P<single>{_SINGLE})|(?P<item> {{0,3}}{_ITEM})|(?P<quote> {{0,3}}>)"
    rf"|(?P<code>    |\t)|(?P<table>{_TABLE})"
)
# What ends each kind of block. None stands for a paragraph.
_ENDS = {
    "item": _compile(rf"\n(?: ?{_ITEM}|(?! )(?:{_FENCE}|{_SINGLE}|>)|[ \t]*\n(?:[ \t]*\n)*(?= ?[^ \t\n]))"),
    "quote": _compile(r"\n(?! {0,3}>)"),
    "code": _compile(r"\n(?= {0,3}[^ \t\n])"),
    "table": _compile(rf"\n(?:{_INTERRUPTS})"),
    None: _compile(rf"\n(?:(?P<underline> {{0,3}}(?:=+|-{{2,}})[ \t]*$)|{_INTERRUPTS}|{_TABLE})"),
}
_SPACE = re.compile(r"[ \n]+(?=[^ \n])")
_PIECE = 300
_LONGEST_PIECE = 2000
_CONTEXT_LINES = 40
_MOST_CODE_LINES = 120
# Their lexers need to have seen much of what came before.
_CONTEXTUAL = {"html", "xml", "vue", "svelte", "php", "yaml", "yml", "markdown", "md", "jsx", "tsx", "rst", "console"}


def block_at(text: str, start: int) -> tuple[Kind, int]:
    """The kind of the block that starts here, and the position of the line end or text end that closes it."""
    opening = _OPENING.match(text, start)
    name = opening.lastgroup if opening else None
    after = opening.end() if opening else start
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


def part_cut(text: str, limit: int) -> tuple[int, str | None]:
    """Where to end a part of a very long text, at most `limit` characters in.

    If that is inside a block, it comes with what opens the block again: a fence, a table's head, or nothing.
    """
    text = text[:limit]
    end = 0
    while True:
        blanks = BLANKS.match(text, end)
        start = blanks.end() if blanks else end
        if start > limit // 2:
            return start, None
        kind, end = block_at(text, start)
        if end >= len(text):
            break
    head = text[start:].split("\n", 2)[: {"fence": 1, "table": 2}.get(kind, 0)]
    opening = "".join(f"{line}\n" for line in head)
    cut = text.rfind("\n", limit // 2) + 1 or text.rfind(" ", limit // 2) + 1 or limit
    return cut, opening if len(opening) < limit // 4 else ""


def paragraph_cuts(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The end of each piece that no emphasis, code span or link reaches beyond, and the start of the next."""
    while len(text) - start > _PIECE:
        cut = None
        for space in _SPACE.finditer(text, start + _PIECE, start + _LONGEST_PIECE):
            piece = text[start : space.start()]
            cut = space.span()
            even = not any(piece.count(mark) % 2 for mark in ("`", "**", "~~", "*"))
            if even and piece.count("[") <= piece.count("]") and piece.count("(") <= piece.count(")"):
                break
        else:
            if len(text) - start <= _LONGEST_PIECE:
                return
        if cut is None:  # one endless word
            cut = (start + _LONGEST_PIECE, start + _LONGEST_PIECE)
        end, start = cut
        yield end, start


def code_cuts(code: str, start: int, language: str) -> Iterator[int]:
    """Line ends after which a lexer can start afresh, being in no string or comment that spans lines."""
    least = _CONTEXT_LINES if language in _CONTEXTUAL else 1
    pairs = [("/*", "*/"), ("<!--", "-->")]
    if language in ("css", "scss", "less"):
        pairs.append(("{", "}"))
    lines = 0
    end = code.find("\n", start)
    while end >= 0:
        lines += 1
        if lines >= _MOST_CODE_LINES or (lines >= least and _is_closed(code[start:end], pairs)):
            yield end
            start = end + 1
            lines = 0
        end = code.find("\n", end + 1)


def _is_closed(code: str, pairs: list[tuple[str, str]]) -> bool:
    """Whether every long string, and every one of the pairs, that the code opens is closed again."""
    if any(code.count(mark) % 2 for mark in ('"""', "'''", "`")):
        return False
    return all(code.count(opening) <= code.count(closing) for opening, closing in pairs)
