"""A diff as data: its hunks, their lines, and the words that changed within a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate, groupby, zip_longest

Span = tuple[int, int]
_HEADER = re.compile(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@")
_TOKEN = re.compile(r"\w+|\s+|.")
_WORD = re.compile(r"\w+")
_MOST_COMPARISONS = 400
"""Runs of removed and added lines that would take more are paired by position."""
_LEAST_SHARED = 0.4
"""Two lines that have less than this in common are a rewrite, in which no word stands out."""
_MOST_TOKENS = 400


@dataclass(slots=True, eq=False)
class DiffLine:
    """One line of a hunk. On the side that does not have it, its number is that of the next line."""

    sign: str
    text: str
    old: int
    new: int
    position: int
    """In its hunk."""

    @property
    def number(self) -> int:
        return self.old if self.sign == "-" else self.new


Pair = tuple[DiffLine | None, DiffLine | None]
"""A line of the old side, and the one of the new side that stands opposite."""


@dataclass(eq=False)
class Hunk:
    """Changed lines with those around them. `old` and `new` are its lines on each side, as the bounds of a slice."""

    old: Span
    new: Span
    lines: list[DiffLine] = field(default_factory=list)
    _opposite: dict[DiffLine, DiffLine] | None = None

    def pairs(self) -> Iterator[Pair]:
        """The lines as two columns."""
        for is_context, run in groupby(self.lines, lambda line: line.sign == " "):
            lines = list(run)
            if is_context:
                yield from zip(lines, lines, strict=True)
            else:
                removed = [line for line in lines if line.sign == "-"]
                added = [line for line in lines if line.sign == "+"]
                yield from _paired(removed, added)

    def opposite(self, line: DiffLine) -> DiffLine | None:
        """The line that a changed line replaced, or was replaced by."""
        if self._opposite is None:
            self._opposite = {old: new for old, new in self.pairs() if old and new and old is not new}
            self._opposite |= {new: old for old, new in self._opposite.items()}
        return self._opposite.get(line)


def parse(diff: str) -> list[Hunk | str]:
    """The hunks of a diff, and between them its other lines as they are, such as remarks."""
    pieces: list[Hunk | str] = []
    lines: list[DiffLine] | None = None
    old = new = 0
    for row in diff.split("\n") if diff else ():
        sign = row[:1]
        if sign in ("+", "-", " "):
            if lines is None:
                lines = []
                pieces.append(Hunk((old, old), (new, new), lines))
            lines.append(DiffLine(sign, row[1:], old, new, len(lines)))
            if sign != "+":
                old += 1
            if sign != "-":
                new += 1
        elif header := _HEADER.fullmatch(row):
            old, old_count, new, new_count = map(int, header.groups())
            lines = []
            pieces.append(Hunk((old - 1, old - 1 + old_count), (new - 1, new - 1 + new_count), lines))
        else:
            lines = None
            pieces.append(row)
    return pieces


def _paired(removed: list[DiffLine], added: list[DiffLine]) -> Iterator[Pair]:
    """Put the two most alike lines opposite each other, and do the same above and below them."""
    if len(removed) != len(added) and 0 < len(removed) * len(added) <= _MOST_COMPARISONS:
        old_words = [set(_WORD.findall(line.text)) for line in removed]
        new_words = [set(_WORD.findall(line.text)) for line in added]
        shared = {
            (old, new): len(one & other) / (len(one | other) or 1)
            for old, one in enumerate(old_words)
            for new, other in enumerate(new_words)
        }
        old, new = max(shared, key=shared.__getitem__)
        if shared[old, new] >= _LEAST_SHARED:
            yield from _paired(removed[:old], added[:new])
            yield removed[old], added[new]
            yield from _paired(removed[old + 1 :], added[new + 1 :])
            return
    yield from zip_longest(removed, added)


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """The characters that differ between two versions of a line, by whole words, on each side."""
    old_tokens = _TOKEN.findall(old)
    new_tokens = _TOKEN.findall(new)
    old_at = [0, *accumulate(map(len, old_tokens))]
    new_at = [0, *accumulate(map(len, new_tokens))]
    old_spans: list[Span] = []
    new_spans: list[Span] = []
    for old_start, old_end, new_start, new_end in _differences(old_tokens, new_tokens):
        _extend(old_spans, old, old_at[old_start], old_at[old_end])
        _extend(new_spans, new, new_at[new_start], new_at[new_end])
    shorter, spans = min((old, old_spans), (new, new_spans), key=lambda side: len(side[0]))
    changed = sum(len(shorter[start:end].strip()) for start, end in spans)
    if old.strip() != new.strip() and changed >= len(shorter.strip()) * (1 - _LEAST_SHARED):
        return [], []
    return old_spans, new_spans


def _differences(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """The ranges of tokens that differ. Matching is quadratic, so long lines are only compared at their ends."""
    if max(len(old), len(new)) <= _MOST_TOKENS:
        return [
            code[1:] for code in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if code[0] != "equal"
        ]
    shorter = min(len(old), len(new))
    start = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    end = next((at for at in range(shorter - start) if old[-1 - at] != new[-1 - at]), shorter - start)
    return [(start, len(old) - end, start, len(new) - end)]


def _extend(spans: list[Span], text: str, start: int, end: int) -> None:
    """Add a span, or join it to the last one if there are only spaces between them."""
    if start == end:
        return
    if spans and not text[spans[-1][1] : start].strip():
        start = spans.pop()[0]
    spans.append((start, end))
