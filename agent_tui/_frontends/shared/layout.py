"""Styled text measured in cells: wrapping, indenting and filling."""

import re
from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from agent_tui._frontends.shared.theme import Palette

Line = list[Segment]
Drawing = Callable[[Palette, int], list[Line]]
"""Draws something with a palette, at a width."""
HINT_GAP = "   "
"""What stands between the hints of two keys."""
# A line end, spaces, one CJK character with its punctuation, or a word.
_TOKEN = re.compile(
    r"\n| +|[\u2e80-\u9fff\uff00-\uffef][\u3001\u3002\uff0c\uff01\uff1f]?|[^ \n\u2e80-\u9fff\uff00-\uffef]+"
)


def width_of(line: Iterable[Segment]) -> int:
    return sum(cell_len(segment.text) for segment in line)


def wrap(spans: Iterable[Segment], width: int) -> list[Line]:
    """Break at spaces and between CJK characters; a word is only split if no line can hold it."""
    width = max(width, 2)
    lines: list[Line] = [[]]
    used = 0
    for word, size in _words(spans):
        text = word[0].text
        if text == "\n":
            lines.append([])
            used = 0
        elif used + size <= width:
            lines[-1] += word
            used += size
        elif text[0] == " ":
            used = width
        else:
            if not lines[-1]:
                lines.pop()
            lines += hard_wrap(word, width)
            used = width_of(lines[-1])
    return [list(Segment.simplify(line)) for line in lines]


def _words(spans: Iterable[Segment]) -> list[tuple[Line, int]]:
    """Split into words and spaces, each with its width. A word may change style in its middle, as `code`, does."""
    words: list[tuple[Line, int]] = []
    joinable = False
    for text, style, _ in spans:
        for token in _TOKEN.findall(text.replace("\t", "    ")):
            plain = token[0] not in " \n" and token[0] < "\u2e80"
            if plain and joinable:
                start, size = words[-1]
                words[-1] = ([*start, Segment(token, style)], size + cell_len(token))
            else:
                words.append(([Segment(token, style)], cell_len(token)))
            joinable = plain
    return words


def hard_wrap(spans: Iterable[Segment], width: int) -> list[Line]:
    """Break one line wherever it is full, dropping nothing: for code, where spaces matter."""
    width = max(width, 2)
    lines: list[Line] = [[]]
    used = 0
    for text, style, _ in spans:
        size = cell_len(text)
        if used + size > width:
            first = chop_cells(text[: 4 * width], width - used)[0] if used < width else ""
            if cell_len(first) > width - used:  # a wide character, with one cell left
                first = ""
            lines[-1].append(Segment(first, style))
            lines += [[Segment(piece, style)] for piece in chop_cells(text[len(first) :], width)]
            used = width_of(lines[-1])
        elif text:
            lines[-1].append(Segment(text, style))
            used += size
    return lines


def indent(lines: Iterable[Line], first: Sequence[Segment], rest: Sequence[Segment] | None = None) -> list[Line]:
    """Put `first` before the first line, and `rest`, by default as many spaces, before the others."""
    rest = [Segment(" " * width_of(first))] if rest is None else rest
    return [[*(rest if index else first), *line] for index, line in enumerate(lines)]


def fill(line: Line, width: int, background: Style) -> Line:
    """Pad a line to the width, and give it a background."""
    padded = [*line, Segment(" " * max(0, width - width_of(line)))]
    return [Segment(text, background + style) for text, style, _ in padded]


def clip(line: Line, width: int) -> Line:
    """Cut a line that is too wide, and end it with an ellipsis."""
    if width_of(line) <= width:
        return line
    kept: Line = []
    for text, style, _ in line:
        room = width - 1 - width_of(kept)
        if cell_len(text) > room:
            return [*kept, Segment(set_cell_size(text, max(room, 0)) + "…", style)]
        kept.append(Segment(text, style))
    return kept


def shortened_name(name: str, width: int) -> str:
    """A path that fits. It loses its start, since its end says most."""
    if cell_len(name) <= width:
        return name
    name = name[-width:]
    while name and cell_len(name) >= width:
        name = name[1:]
    return f"…{name}"


def spread(left: Line, right: Line, width: int) -> Line:
    """Put two texts at the two ends of a line. The left one is cut if they do not fit."""
    left = clip(left, max(1, width - width_of(right) - 2))
    return [*left, Segment(" " * max(1, width - width_of(left) - width_of(right))), *right]


def progress_bar(full: int, width: int, palette: Palette) -> Line:
    """A bar of which `full` cells are filled."""
    return [Segment("━" * full, palette.accent), Segment("─" * (width - full), palette.border)]


def key_hints(pairs: Iterable[tuple[str, str]], palette: Palette, width: int) -> list[Line]:
    """Keys with their labels, on as many lines as they need."""
    lines: list[Line] = [[]]
    for key, label in pairs:
        hint = [Segment(key, palette.key), Segment(f" {label}", palette.muted)]
        if lines[-1] and width_of(lines[-1]) + len(HINT_GAP) + width_of(hint) > width:
            lines.append([])
        lines[-1] += [Segment(HINT_GAP), *hint] if lines[-1] else hint
    return lines


def text_of(line: Iterable[Segment]) -> str:
    return "".join(segment.text for segment in line)


def marked(line: Line, start: int, end: int, style: Style) -> Line:
    """The line with a further style from one character to another."""
    pieces: Line = []
    at = 0
    for text, own, _ in line:
        low = max(0, start - at)
        high = max(0, end - at)
        parts = ((text[:low], own), (text[low:high], own + style if own else style), (text[high:], own))
        pieces += [Segment(*part) for part in parts if part[0]]
        at += len(text)
    return pieces
