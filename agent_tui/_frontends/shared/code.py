"""Highlighted code and coloured diffs."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rich.segment import Segment

from agent_tui._frontends.shared.hunks import DiffLine, Hunk, changed_words, parse
from agent_tui._frontends.shared.layout import Line, fill, hard_wrap, indent, marked, text_of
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
_CHUNK_LINES = 100
_LONGEST_LINE = 10_000
_LONGEST_HIGHLIGHTED = 1000
_LANGUAGES = {"h": "c", "hpp": "cpp", "cc": "cpp", "mjs": "js", "cjs": "js", "kt": "kotlin", "pyi": "py", "yml": "yaml"}
"""The endings of file names that are not also Pygments' name for the language."""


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
    pieces = parse(diff)
    digits = number_width(pieces)
    lines: list[Line] = []
    follows_hunk = False
    for piece in pieces:
        if isinstance(piece, Hunk):
            if follows_hunk:
                lines.append([Segment("···".rjust(digits + 1), palette.muted)])
            for line in piece.lines:
                code = code_of(piece, line, name, palette)
                lines += draw_diff_line(f" {line.number:>{digits}}", line.sign, code, palette, width)
        else:
            is_heading = piece.startswith("=")
            if is_heading:
                name = piece.removesuffix(" (undone)").rpartition(" ")[2]
            if is_heading and follows_hunk:
                lines.append([])
            text = _shown(piece[1:].strip())
            lines += hard_wrap([Segment(text, palette.strong if is_heading else palette.muted)], width)
        follows_hunk = isinstance(piece, Hunk)
    return lines


def number_width(pieces: list[Hunk | str]) -> int:
    """How many digits the line numbers of a diff take."""
    last_lines = (piece.lines[-1] for piece in pieces if isinstance(piece, Hunk) and piece.lines)
    return len(str(max((max(line.old, line.new) for line in last_lines), default=0)))


def draw_diff_line(number: str, sign: str, code: Line, palette: Palette, width: int) -> list[Line]:
    """One line of a diff behind its number and sign, wrapped and filled to the width."""
    mark = {"+": palette.success, "-": palette.error}.get(sign, palette.muted)
    gutter = [Segment(f"{number} ", mark), Segment(f"{sign} ", mark)]
    rows = indent(_wrapped(code, width - len(number) - 3), gutter)
    if background := {"+": palette.added, "-": palette.removed}.get(sign):
        return [fill(row, width, background) for row in rows]
    return rows


def _wrapped(code: Line, width: int) -> list[Line]:
    """Break a line after a space where there is one near the edge, and otherwise at the edge. Nothing is dropped."""
    text = text_of(code)
    width = max(width, 2)
    if len(text) <= width or not text.isascii():  # a character may not be one cell wide
        return hard_wrap(code, width)
    cuts = [0]
    while len(text) - cuts[-1] > width:
        edge = cuts[-1] + width
        cuts.append(text.rfind(" ", edge - width // 3, edge) + 1 or edge)
    return list(Segment.divide(code, [*cuts[1:], len(text)]))


def code_of(hunk: Hunk, line: DiffLine, name: str, palette: Palette) -> Line:
    """The text of a hunk's line, highlighted, with the words that changed marked."""
    is_removed = line.sign == "-"
    if palette.tinted:
        chunk = line.position // _CHUNK_LINES
        code = _highlighted(hunk, chunk, "+" if is_removed else "-", name, palette)[line.position]
    else:  # colour is all that tells a changed line, so it cannot tell the syntax too
        ink = {"+": palette.success, "-": palette.error}.get(line.sign, palette.text)
        code = [Segment(_shown(line.text), ink)]
    if opposite := hunk.opposite(line):
        old, new = (line, opposite) if is_removed else (opposite, line)
        old_spans, new_spans = changed_words(_shown(old.text), _shown(new.text))
        for start, end in old_spans if is_removed else new_spans:
            code = marked(code, start, end, palette.removed_word if is_removed else palette.added_word)
    return code


@lru_cache(maxsize=64)
def _highlighted(hunk: Hunk, chunk: int, without: str, name: str, palette: Palette) -> dict[int, Line]:
    """One side of a part of a hunk, by position. It is lexed as a whole, for strings and comments of several lines."""
    lines = [line for line in hunk.lines[chunk * _CHUNK_LINES : (chunk + 1) * _CHUNK_LINES] if line.sign != without]
    texts = [_shown(line.text) for line in lines]
    ending = name.rpartition("/")[2].rpartition(".")[2]
    language = "" if max(map(len, texts)) > _LONGEST_HIGHLIGHTED else _LANGUAGES.get(ending, ending)
    starts_inside = hunk.new[0] > 0 and _ends_a_long_string(texts)
    opening = ['"""'] if starts_inside else []
    drawn = highlight("\n".join([*opening, *texts]), language, palette)[len(opening) :]
    return {line.position: code for line, code in zip(lines, drawn, strict=True)}


def _ends_a_long_string(texts: list[str]) -> bool:
    """Whether the first triple quote closes a string. Taken as an opening, it would swap the colours of all below."""
    first = next((text for text in texts if '"""' in text), "")
    return first.count('"""') == 1 and re.search(r'(^|[.\s])"""$', first) is not None and "=" not in first


def _shown(text: str) -> str:
    if len(text) > _LONGEST_LINE:
        text = f"{text[:_LONGEST_LINE]}… and {len(text) - _LONGEST_LINE:,} more characters"
    return reveal(text).expandtabs(4)
