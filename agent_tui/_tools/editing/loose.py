"""Finding text that differs from what is sought only in white space, quote style or Unicode form."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from agent_tui._system.document import Replacement, unify
from agent_tui._tools.editing.fitting import fit
from agent_tui._tools.editing.plain import skeleton, tokens

_PIECE = 128
_BLANK_LINE_ABOVE = re.compile(r"[ \t]*(?:\r\n|\r|\n)\Z")
_REST_OF_LINE = re.compile(r"[ \t]*(\r\n|\r|\n|\Z)")
_EMPTY_LINE = re.compile(r"[ \t]*\n")
_SPACES = re.compile(r"[ \t]*")
_MOST_INDENTATION = 400


class _Skeleton:
    """A text in plain form and without white space, with the way back to places in the text itself."""

    def __init__(self, text: str) -> None:
        self._original = text
        pieces = [skeleton(text[start : start + _PIECE]) for start in range(0, len(text), _PIECE)]
        self._starts = [0, *accumulate(map(len, pieces))]
        self.text = "".join(pieces)

    def origin(self, position: int) -> int:
        """Return the index of the character from which the one at this position came."""
        piece = bisect_right(self._starts, position) - 1
        index = piece * _PIECE
        reached = self._starts[piece] + len(skeleton(self._original[index]))
        while reached <= position:
            index += 1
            reached += len(skeleton(self._original[index]))
        return index


def loose_spans(text: str, old: str) -> Iterator[tuple[int, int]]:
    """Yield each span, from its first sign to its last, where `old` stands loosely."""
    sought = skeleton(old)
    if not sought:
        return
    wanted = tokens(old)
    searched = _Skeleton(text)
    position = searched.text.find(sought)
    while position >= 0:
        start = searched.origin(position)
        end = searched.origin(position + len(sought) - 1) + 1
        if _has_its_edges(text, start, end, old) and tokens(text[start:end]) == wanted:
            yield start, end
        position = searched.text.find(sought, position + 1)


def _has_its_edges(text: str, start: int, end: int, old: str) -> bool:
    """Whether a span cuts no word, and begins and ends a line where `old` does."""
    if _is_inside_word(text, start) or _is_inside_word(text, end):
        return False
    lead, trail = _margins(unify(old))
    if lead not in ("", " ") and _line_start(text, start) is None:
        return False
    return "\n" not in trail or _REST_OF_LINE.match(text, end) is not None


def _is_inside_word(text: str, index: int) -> bool:
    if not 0 < index < len(text):
        return False
    return bool(re.fullmatch(r"\w\w", text[index - 1 : index + 1]) or unicodedata.combining(text[index]))


def _margins(text: str) -> tuple[str, str]:
    """Return the white space before a text and after it."""
    return text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]


def _line_start(text: str, index: int) -> int | None:
    """Return where the line begins, if only indentation stands before `index`."""
    start = index
    while start and text[start - 1] not in "\r\n":
        if not text[start - 1].isspace():
            return None
        start -= 1
    return start


def loose_replacement(text: str, span: tuple[int, int], *, old: str, new: str) -> Replacement:
    """Work out what to write where `old` was found loosely, so that `new` fits the file."""
    start, end = span
    old, new = _without_shared_margins(unify(old), unify(new))
    lead, trail = _margins(old)
    line_start = _line_start(text, start)
    if line_start is not None:
        start = line_start
    elif lead:
        start = len(text[:start].rstrip(" \t"))
    last_spaces = trail.partition("\n")[0]
    if last_spaces:
        end = _after_spaces(text, end)
    fitted = fit(
        found=unify(text[start:end]),
        old=lead.rpartition("\n")[2] + old.strip() + last_spaces,
        new=new,
        file=text,
        within_line=line_start is None,
    )
    # What is left of the margins is white space that the edit removes.
    for _ in range(lead.count("\n")):
        if above := _BLANK_LINE_ABOVE.search(text, max(0, start - _MOST_INDENTATION), start):
            start = above.start()
    for _ in range(trail.count("\n")):
        if below := _REST_OF_LINE.match(text, end):
            end = below.end()
    if "\n" in trail and not trail.endswith("\n"):
        end = _after_spaces(text, end)
    return Replacement(start, end, fitted)


def _after_spaces(text: str, index: int) -> int:
    spaces = _SPACES.match(text, index)
    return spaces.end() if spaces else index


def _without_shared_margins(old: str, new: str) -> tuple[str, str]:
    """Drop the empty lines with which both begin, and the white space with which both end: there the file stays."""
    while _EMPTY_LINE.match(old) and _EMPTY_LINE.match(new):
        old = old.partition("\n")[2]
        new = new.partition("\n")[2]
    while old[-1].isspace() and old[-1] == new[-1:]:
        old = old[:-1]
        new = new[:-1]
    return old, new
