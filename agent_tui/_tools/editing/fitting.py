"""Fitting new text to a file whose indentation and quotes are not as the model took them to be."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from agent_tui._system.line_matching import differences, equal_lines
from agent_tui._tools.editing.plain import tokens

_TAB = 4
_USUAL_STEPS = (2, 3, 4)
_SAMPLE = 100_000
_OPENERS = (":", "{", "(", "[", ">", "do", "then")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB))


def _step(lines: Sequence[str]) -> int | None:
    """Return the columns by which these lines most often go one level deeper."""
    widths = [_width(_indent(line)) for line in lines if line.strip()]
    steps = Counter(below - above for above, below in pairwise(widths) if below - above in _USUAL_STEPS)
    return steps.most_common(1)[0][0] if steps else None


class Reindenter:
    """Moves the model's lines to a file's indentation.

    It learns from `pairs` of the same line, as the model wrote it and as the file has it. `written` is all that the
    model wrote.
    """

    def __init__(self, pairs: Sequence[tuple[str, str]], written: Sequence[str], file: str) -> None:
        self._known: dict[str, str] = {}
        for theirs, own in pairs:
            if theirs.strip():
                self._known.setdefault(_indent(theirs), _indent(own))
        file_lines = file[:_SAMPLE].splitlines()
        indents = [each for each in self._known.values() if each] or [_indent(line) for line in file_lines]
        starts = Counter(indent[:1] for indent in indents)
        self._tabs = starts["\t"] > starts[" "]
        self._is_needed = any(theirs != own for theirs, own in self._known.items())
        self._scale = self._measured_scale() or _ratio(_step(file_lines), _step(written))

    def _measured_scale(self) -> float | None:
        """The file's columns for each of the model's, where the pairs span more than one level."""
        widths = sorted((_width(theirs), _width(own)) for theirs, own in self._known.items())
        if not widths:
            return None
        theirs = widths[-1][0] - widths[0][0]
        own = widths[-1][1] - widths[0][1]
        return own / theirs if theirs > 0 and own > 0 else None

    def line(self, line: str) -> str:
        """Return a line of the model's as the file would have it."""
        indent = _indent(line)
        if not line.strip() or not self._is_needed:
            return line
        if indent in self._known:
            return self._known[indent] + line.lstrip()
        nearest = min(self._known, key=lambda known: abs(_width(known) - _width(indent)))
        deeper = round((_width(indent) - _width(nearest)) * self._scale)
        width = max(0, _width(self._known[nearest]) + deeper)
        if self._tabs:
            return "\t" * (width // _TAB) + " " * (width % _TAB) + line.lstrip()
        return " " * width + line.lstrip()


def _ratio(own_step: int | None, their_step: int | None) -> float:
    return own_step / their_step if own_step and their_step else 1


def fit(*, found: str, old: str, new: str, file: str, within_line: bool) -> str:
    """Return `new` as it is to be written in place of `found`, which the model took to be `old`.

    `within_line` says that it begins in the middle of a line.
    """
    old_lines = old.split("\n")
    new_lines = new.split("\n")
    own = _own_lines(old_lines, found.split("\n"))
    pairs = [(old_lines[index], line) for index, line in own.items() if index and line.strip()]
    first = (old_lines[0], found)
    if not within_line and not _begins_at_its_text(first, pairs, new_lines):
        pairs.insert(0, first)
    reindenter = Reindenter(pairs, [*old_lines, *new_lines], file)
    fitted = [reindenter.line(line) for line in new_lines]
    if within_line:
        fitted[0] = new_lines[0]
    elif new_lines[0].strip() and _indent(new_lines[0]) == _indent(old_lines[0]):
        fitted[0] = _indent(found) + new_lines[0].lstrip()
    for gap in differences(old_lines, new_lines):
        for old_index, new_index in zip(gap.old, gap.new, strict=False):
            if old_index in own:
                fitted[new_index] = with_own_signs(fitted[new_index], old=old_lines[old_index], own=own[old_index])
    for old_index, new_index in equal_lines(old_lines, new_lines):
        fitted[new_index] = own.get(old_index, fitted[new_index])
    return "\n".join(fitted)


def _own_lines(old: list[str], found: list[str]) -> dict[int, str]:
    """Return the file's own form of each old line, by index. There is none if the lines are broken differently."""
    if list(map(tokens, old)) == list(map(tokens, found)):
        return dict(enumerate(found))
    filled = [index for index, line in enumerate(old) if line.strip()]
    own = [line for line in found if line.strip()]
    if [tokens(old[index]) for index in filled] != [tokens(line) for line in own]:
        return {}
    return dict(zip(filled, own, strict=True))


def _begins_at_its_text(first: tuple[str, str], others: list[tuple[str, str]], new: list[str]) -> bool:
    """Whether the model left out only the first line's indentation, rather than shifting all of its lines."""
    theirs, own = first
    depth = _width(_indent(own))
    if _indent(theirs) or not depth:
        return False
    if others:
        their_next, own_next = others[0]
        return bool(_indent(their_next)) and _width(_indent(own_next)) - _width(_indent(their_next)) < depth
    below = [_width(_indent(line)) for line in new[1:] if line.strip()]
    if not below or min(below) < depth:
        return False
    return below[0] > depth or not new[0].rstrip().endswith(_OPENERS)


def with_own_signs(line: str, *, old: str, own: str) -> str:
    """Put the file's typographic quotes and dashes back into the two ends of a line that the edit leaves alone."""
    old = old.strip()
    own = own.strip()
    if len(old) != len(own) or own.isascii():
        return line
    if any(theirs != mine and mine.isascii() for theirs, mine in zip(old, own, strict=True)):
        return line
    new = line.strip()
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    return line.replace(new, own[:head] + new[head : len(new) - tail] + own[len(own) - tail :], 1)


def _shared_start(one: str, other: str) -> int:
    """Count the characters with which both begin."""
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)
