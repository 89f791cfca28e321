"""Pairing the equal lines of two texts, in time that grows with their length.

`difflib` is quadratic or worse where lines repeat, as they do in data files.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MOST_ROUNDS = 4
"""How often a stretch is split again at the lines that are unique within it."""


class Gap(NamedTuple):
    """A stretch of old lines, and the new lines that take its place. Either may be empty."""

    old: range
    new: range


def equal_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the indexes in `old` and in `new` of each line that stays, in order."""
    return list(_pairs(old, new, Gap(range(len(old)), range(len(new))), _MOST_ROUNDS))


def differences(old: Sequence[str], new: Sequence[str]) -> list[Gap]:
    """Return the stretches in which the two differ, in order."""
    gaps = []
    old_at = 0
    new_at = 0
    for old_index, new_index in [*equal_lines(old, new), (len(old), len(new))]:
        if old_index > old_at or new_index > new_at:
            gaps.append(Gap(range(old_at, old_index), range(new_at, new_index)))
        old_at = old_index + 1
        new_at = new_index + 1
    return gaps


def _pairs(old: Sequence[str], new: Sequence[str], gap: Gap, rounds: int) -> Iterator[tuple[int, int]]:
    """Pair the equal ends of a gap, and then what lies between them."""
    shorter = min(len(gap.old), len(gap.new))
    head = 0
    while head < shorter and old[gap.old[head]] == new[gap.new[head]]:
        head += 1
    tail = 0
    while head + tail < shorter and old[gap.old[-1 - tail]] == new[gap.new[-1 - tail]]:
        tail += 1
    middle = Gap(gap.old[head : len(gap.old) - tail], gap.new[head : len(gap.new) - tail])
    yield from zip(gap.old[:head], gap.new[:head], strict=True)
    if middle.old and middle.new:
        yield from _around_anchors(old, new, middle, rounds)
    yield from zip(range(middle.old.stop, gap.old.stop), range(middle.new.stop, gap.new.stop), strict=True)


def _around_anchors(old: Sequence[str], new: Sequence[str], gap: Gap, rounds: int) -> Iterator[tuple[int, int]]:
    """Pair the lines that stand once on each side, as a patience diff does, and then those between them."""
    anchors = _longest_rising(_unique_pairs(old, new, gap)) if rounds else []
    if not anchors:
        yield from _nearest_pairs(old, new, gap)
        return
    old_at = gap.old.start
    new_at = gap.new.start
    for old_index, new_index in anchors:
        if old_index > old_at and new_index > new_at:
            yield from _pairs(old, new, Gap(range(old_at, old_index), range(new_at, new_index)), rounds - 1)
        yield old_index, new_index
        old_at = old_index + 1
        new_at = new_index + 1
    yield from _pairs(old, new, Gap(range(old_at, gap.old.stop), range(new_at, gap.new.stop)), rounds - 1)


def _unique_pairs(old: Sequence[str], new: Sequence[str], gap: Gap) -> list[tuple[int, int]]:
    in_old = Counter(old[gap.old.start : gap.old.stop])
    in_new = Counter(new[gap.new.start : gap.new.stop])
    places = {new[index]: index for index in gap.new}
    return [(index, places[old[index]]) for index in gap.old if in_old[old[index]] == 1 == in_new.get(old[index])]


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the most pairs that are in order on the new side too."""
    ends: list[int] = []  # for each length, the lowest new index at which a chain that long ends
    lengths = []
    for _, new_index in pairs:
        length = bisect_left(ends, new_index)
        ends[length : length + 1] = [new_index]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _nearest_pairs(old: Sequence[str], new: Sequence[str], gap: Gap) -> Iterator[tuple[int, int]]:
    """Walk both sides together, and after each difference go on from the nearest lines that are equal."""
    old_at = gap.old.start
    new_at = gap.new.start
    while pair := _next_pair(old, new, Gap(range(old_at, gap.old.stop), range(new_at, gap.new.stop))):
        yield pair
        old_at = pair[0] + 1
        new_at = pair[1] + 1


def _next_pair(old: Sequence[str], new: Sequence[str], gap: Gap) -> tuple[int, int] | None:
    passed_old: dict[str, int] = {}
    passed_new: dict[str, int] = {}
    for step in range(max(len(gap.old), len(gap.new))):
        if step < len(gap.new):
            line = new[gap.new[step]]
            passed_new.setdefault(line, gap.new[step])
            if line in passed_old:
                return passed_old[line], gap.new[step]
        if step < len(gap.old):
            line = old[gap.old[step]]
            passed_old.setdefault(line, gap.old[step])
            if line in passed_new:
                return gap.old[step], passed_new[line]
    return None
