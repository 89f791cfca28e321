"""Finding the one place in a file where each chunk of a patch belongs, and what is to be written there."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line
from agent_tui._system.document import Replacement, split_lines
from agent_tui._tools.editing.change import NotFound
from agent_tui._tools.editing.draft import Draft
from agent_tui._tools.editing.fitting import Reindenter, with_own_signs
from agent_tui._tools.editing.nearest import nearest
from agent_tui._tools.editing.patch_format import Chunk
from agent_tui._tools.editing.plain import tokens

_QUOTED_LINES = 20


class _Index:
    """A file's lines by a key, for finding runs of them."""

    def __init__(self, lines: Sequence[str], key: Callable[[str], Hashable]) -> None:
        self._key = key
        self._keys = [key(line) for line in lines]
        self._places = defaultdict(list)
        for index, each in enumerate(self._keys):
            self._places[each].append(index)

    def starts(self, sought: Sequence[str]) -> list[int]:
        """Return each index from which these lines follow each other."""
        keys = [self._key(line) for line in sought]
        rarest = min(range(len(keys)), key=lambda offset: len(self._places[keys[offset]]))
        starts = (index - rarest for index in self._places[keys[rarest]] if index >= rarest)
        return [start for start in starts if self._keys[start : start + len(keys)] == keys]


@dataclass(frozen=True)
class _Found:
    """A chunk, with the indexes of the lines at which it could begin."""

    chunk: Chunk
    starts: list[int]
    is_exact: bool = True


class PatchedFile:
    """Applies the chunks of one section to a draft."""

    def __init__(self, draft: Draft, name: str, *, may_be_quoted: bool) -> None:
        self._draft = draft
        self._name = name
        self._may_be_quoted = may_be_quoted
        whole_lines = split_lines(draft.text)
        self._offsets = [0, *accumulate(map(len, whole_lines))]
        self._lines = [line.rstrip("\r\n") for line in whole_lines]
        self._exact = _Index(self._lines, str)

    @cached_property
    def _loose(self) -> _Index:
        return _Index(self._lines, tokens)

    def apply(self, chunks: Sequence[Chunk]) -> list[str]:
        """Make the changes, and return notes for the model. Raises `ToolError` unless every place is beyond doubt."""
        found = [self._find(chunk) for chunk in chunks]
        placed = sorted(zip(self._places(found), found, strict=True), key=lambda each: each[0])
        # A last line without an ending gets one for as long as the chunks are applied.
        lacks_ending = bool(self._lines) and not self._draft.text.endswith(("\n", "\r"))
        if lacks_ending:
            self._draft.apply([Replacement(self._offsets[-1], self._offsets[-1], "\n")])
            self._offsets[-1] = len(self._draft.text)
        self._draft.apply([self._replacement(each, start) for start, each in placed])
        if lacks_ending:
            text = self._draft.text
            self._draft.apply([Replacement(len(text.removesuffix("\n").removesuffix("\r")), len(text), "")])
        if loose := ", ".join(str(start + 1) for start, each in placed if not each.is_exact):
            return [f"At line {loose} it matched only apart from white space, quote style or Unicode form."]
        return []

    def _find(self, chunk: Chunk) -> _Found:
        anchors = self._anchors(chunk)
        if not chunk.old:
            after_anchor = chunk.anchors and not chunk.at_end
            return _Found(chunk, [index + 1 for index in anchors] if after_anchor else [len(self._lines)])
        forms = [chunk]
        if chunk.lines[-1] == (" ", "") and len(chunk.old) > 1:  # an empty line that only parts it from the next
            forms.append(replace(chunk, lines=chunk.lines[:-1]))
        for is_exact in (True, False):
            for form in forms:
                if starts := self._starts(form, anchors, is_exact=is_exact):
                    return _Found(form, starts, is_exact)
        sought = "\n".join(chunk.old)
        advice = nearest(self._draft.text if self._may_be_quoted else "", sought)
        raise NotFound(
            f"These lines were not found in {self._name}, so nothing was changed:\n{_quoted(chunk)}\n{advice}"
        )

    def _starts(self, chunk: Chunk, anchors: list[int], *, is_exact: bool) -> list[int]:
        starts = (self._exact if is_exact else self._loose).starts(chunk.old)
        if chunk.at_end:
            return [start for start in starts if start + len(chunk.old) == len(self._lines)]
        if not chunk.anchors:
            return starts
        # The lines may stand loosely right below the anchor, and exactly further on, in another function.
        firsts = _first_from_each(anchors, self._loose.starts(chunk.old))
        return sorted(set(firsts) & set(starts))

    def _anchors(self, chunk: Chunk) -> list[int]:
        """Return the indexes at which the chunk's last anchor could stand."""
        indexes: list[int] = []
        for anchor in chunk.anchors:
            places = self._loose.starts([anchor])
            if not places:  # often only the start of a definition is given
                sought = " ".join(("", *tokens(anchor), ""))
                word = max(tokens(anchor), key=len, default="")
                near = (index for index, line in enumerate(self._lines) if word in line)
                places = [index for index in near if sought in " ".join(("", *tokens(self._lines[index]), ""))]
            indexes = _first_from_each([index + 1 for index in indexes], places) if indexes else places
            if not indexes:
                raise NotFound(f"The line `{one_line(anchor)}` was not found in {self._name}, so nothing was changed.")
        return indexes

    def _places(self, found: list[_Found]) -> list[int]:
        """Choose each chunk's start. They come in the file's order, which may leave a repeated one no choice."""
        if all(len(each.starts) == 1 for each in found):
            spans = sorted((each.starts[0], each.starts[0] + len(each.chunk.old)) for each in found)
            if all(above[1] <= below[0] for above, below in pairwise(spans)):
                return [each.starts[0] for each in found]
        earliest = []
        position = 0
        for each in found:
            index = bisect_left(each.starts, position)
            if index == len(each.starts):
                raise ToolError(
                    f"In {self._name}, these lines overlap the chunk before them or stand above it, so nothing was "
                    f"changed:\n{_quoted(each.chunk)}"
                )
            earliest.append(each.starts[index])
            position = earliest[-1] + len(each.chunk.old)
        position = len(self._lines)
        for each, start in zip(reversed(found), reversed(earliest), strict=True):
            position = each.starts[bisect_left(each.starts, position - len(each.chunk.old) + 1) - 1]
            if position != start:
                raise ToolError(
                    f"A chunk fits more than one place in {self._name} (lines {start + 1} and {position + 1}), so "
                    f"nothing was changed. Add lines of context, or `@@` with a line above it:\n{_quoted(each.chunk)}"
                )
        return earliest

    def _replacement(self, found: _Found, start: int) -> Replacement:
        """Lines of context keep the file's own text. Added ones are fitted to it, if it was not as the patch says."""
        chunk = found.chunk
        end = start + len(chunk.old)
        pairs = list(zip(chunk.old, self._lines[start:end], strict=True))
        written = [text for _, text in chunk.lines]
        reindenter = None if found.is_exact else Reindenter(pairs, written, self._draft.text)
        remaining = iter(pairs)
        removed: list[tuple[str, str]] = []
        lines = []
        for sign, text in chunk.lines:
            if sign == " ":
                lines.append(next(remaining)[1])
                removed = []
            elif sign == "-":
                removed.append(next(remaining))
            elif reindenter:
                old, own = removed.pop(0) if removed else ("", "")
                lines.append(with_own_signs(reindenter.line(text), old=old, own=own))
            else:
                lines.append(text)
        return Replacement(self._offsets[start], self._offsets[end], "".join(f"{line}\n" for line in lines))


def _first_from_each(origins: list[int], places: list[int]) -> list[int]:
    """Return the places that are the first at or after one of the origins."""
    indexes = {bisect_left(places, origin) for origin in origins}
    return [places[index] for index in sorted(indexes) if index < len(places)]


def _quoted(chunk: Chunk) -> str:
    lines = chunk.old or [text for _, text in chunk.lines]
    return "\n".join(line[:300] for line in lines[:_QUOTED_LINES])
