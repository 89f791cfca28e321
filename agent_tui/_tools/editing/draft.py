"""A file's text as the model sees it, in which edits are made, and into which the secrets go back afterwards."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from agent_tui._protocol.errors import ToolError
from agent_tui._store.secret_files import MARKER
from agent_tui._system.document import Document, Replacement, split_lines, unify

_LINES_OF_CONTEXT = (8, 6, 4, 3, 2, 1, 0)
"""By how many lines before it a marker is recognised, in the order tried."""


def marker_refused() -> ToolError:
    return ToolError(
        f"The new text holds {MARKER} where it is not clear which secret it stands for, so writing it would destroy "
        "the real value. Nothing was changed."
    ).suggesting("edit_file", "Use edit_file, and keep each marker beside its own name.")


class Draft:
    """A document with a marker in place of each secret. Text is only ever sought here, so no secret can be guessed.

    `mask` redacts text with LF line endings.
    """

    def __init__(self, document: Document, mask: Callable[[str], str]) -> None:
        self.shown, self._values = _masked(document, mask)
        self.secrets = {value for value in self._values if value != MARKER}
        self.carried: set[str] = set()
        """The secrets that a marker in new text stood for."""

    @property
    def text(self) -> str:
        return self.shown.text

    def cuts_a_marker(self, start: int, end: int) -> bool:
        """Whether a span begins or ends inside a marker."""
        if not self.secrets:
            return False
        reach = len(MARKER) - 1
        return any(MARKER in self.text[max(0, edge - reach) : edge + reach] for edge in (start, end))

    def apply(self, replacements: Sequence[Replacement]) -> None:
        """Make replacements, which are in order. A marker in new text keeps the secret of the one that it repeats."""
        edited = self.shown.splice(replacements)
        if self.secrets:
            self._values = self._values_after(replacements)
            if len(self._values) != edited.text.count(MARKER):  # one was put together from its halves
                raise marker_refused()
        self.shown = edited

    def _values_after(self, replacements: Sequence[Replacement]) -> list[str]:
        places = _marker_places(self.text)
        values = []
        taken = 0
        for start, end, new in replacements:
            first = bisect_left(places, start)
            last = bisect_right(places, end - len(MARKER), lo=first)
            sources = _sources(unify(self.text[start:end]), unify(new))
            carried = [self._values[first + source] for source in sources]
            self.carried.update(carried)
            values += self._values[taken:first] + carried
            taken = last
        return values + self._values[taken:]

    def finished(self) -> Document:
        """Return the document with its secrets back in place."""
        if not self.secrets:
            return self.shown
        pieces = zip(self.text.split(MARKER), [*self._values, ""], strict=True)
        return replace(self.shown, text="".join(text + value for text, value in pieces))


def _masked(document: Document, mask: Callable[[str], str]) -> tuple[Document, list[str]]:
    """Return the document with markers, and what each stands for. One that the file spells out stands for itself."""
    masked = mask(unify(document.text))
    if MARKER not in masked:
        return document, []
    pieces = []
    values = []
    for line, shown in zip(split_lines(document.text), masked.split("\n"), strict=False):
        text = line.rstrip("\r\n")
        hidden = _hidden_values(text, shown)
        if hidden is None:  # then one marker stands for the whole line
            shown = MARKER
            hidden = [text]
        pieces.append(shown + line[len(text) :])
        values += hidden
    return replace(document, text="".join(pieces)), values


def _hidden_values(line: str, shown: str) -> list[str] | None:
    """Return what the markers of a redacted line stand for, or None if the two cannot be lined up."""
    first, *others = shown.split(MARKER)
    if not others:
        return [] if line == shown else None
    *middle, last = others
    if not line.startswith(first) or not line[len(first) :].endswith(last):
        return None
    rest = line[len(first) : len(line) - len(last)]
    values = []
    position = 0
    for between in middle:
        end = rest.find(between, position + 1)
        if end < 0:
            return None
        values.append(rest[position:end])
        position = end + len(between)
    return [*values, rest[position:]]


def _marker_places(text: str) -> list[int]:
    places = []
    position = text.find(MARKER)
    while position >= 0:
        places.append(position)
        position = text.find(MARKER, position + 1)
    return places


def _sources(old: str, new: str) -> list[int]:
    """For each marker of `new`, return which one of `old` it is, going by the text before it."""
    unclaimed = dict(enumerate(old.split(MARKER)[:-1]))
    unknown = dict(enumerate(new.split(MARKER)[:-1]))
    sources = {}
    for lines in _LINES_OF_CONTEXT:
        if not unknown:
            break
        in_old = _by_context(unclaimed, lines)
        for context, in_new in _by_context(unknown, lines).items():
            # Markers that look alike in all their context, such as the lines of a key, keep their order.
            may_repeat = lines == _LINES_OF_CONTEXT[0]
            if len(in_new) == len(in_old[context]) and (may_repeat or len(in_new) == 1):
                for target, source in zip(in_new, in_old[context], strict=True):
                    sources[target] = source
                    del unknown[target], unclaimed[source]
    if unknown:
        raise marker_refused()
    return [source for _, source in sorted(sources.items())]


def _by_context(markers: dict[int, str], lines: int) -> defaultdict[str, list[int]]:
    """Group markers by the last lines of the text before each."""
    groups = defaultdict(list)
    for index, before in markers.items():
        context = before.split("\n")[::-1][:lines]
        groups["".join("".join(context).split())].append(index)
    return groups
