"""Searching results, and finding the place in one that matters."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

import regex

from agent_tui._frontends.shared.layout import Line, marked, text_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.text import count, one_line
from agent_tui._session.store import Reader, StoreView, compile_pattern

Pattern: TypeAlias = regex.Pattern[str]
EVIDENCE_ID = re.compile(r"[ejs][0-9]+")
CHILD_ID = re.compile(r"a[0-9]+")
MOST_HITS = 1000
MOST_HITS_IN_RESULT = 20
_MOST_MARKS = 50
_MARK_SECONDS = 0.02
"""A pattern that takes longer than this on one line is not marked."""
_LINE_SECONDS = 0.5
_BEFORE_HIT = 30
"""How much of a long line is kept before the match."""
_BACKWARD_STRIDE = 1 << 18
"""A search backwards reads this many bytes at a time."""
_FAILURE_BYTES = 4_000_000
"""A failure is looked for this far from a result's end."""
_FAILURES = (
    r"^E {2,}\S|^Traceback |panicked at|\b(?:fatal )?error(?:\[\w+\]| [A-Z]+\d+)?:|^\W*FAIL\b|^ *not ok |[✗✕✖] ",
    r"\w(?:Error|Exception)\b|\b(?:ERROR|FAILED|FATAL)\b",
    r"(?i)(?<!\b0 )\b(?:errors?|fail(?:ed|ures?)?|fatal|denied|not found)\b",
)
"""How test runners and compilers report a failure, the surest signs first."""


@dataclass(frozen=True)
class Hit:
    """A line that matches. `more` is set on a result's last listed hit, if it has further ones."""

    evidence: str
    line: int
    offset: int
    text: str
    more: bool = False


def _patterns_for(query: str) -> list[Pattern]:
    """The patterns to try in turn: the text as it is, then as a regular expression. A capital makes case count."""
    ignore_case = query == query.lower()
    patterns = [compile_pattern(re.escape(query), ignore_case)]
    if re.search(r"[][\\.^$*+?{}|()]", query):
        with suppress(UsageError):
            patterns.append(compile_pattern(query, ignore_case))
    return patterns


def with_matches(line: Line, pattern: Pattern | None, palette: Palette) -> Line:
    """The line with what the pattern matches marked."""
    if pattern is None:
        return line
    with suppress(TimeoutError):
        for match in islice(pattern.finditer(text_of(line), timeout=_MARK_SECONDS), _MOST_MARKS):
            line = marked(line, match.start(), match.end(), palette.found)
    return line


def search_all(store: StoreView, names: Sequence[str], query: str) -> tuple[list[Hit], Pattern]:
    """The hits in these results, the latest result first, and the pattern that found them."""
    for pattern in _patterns_for(query):
        hits: list[Hit] = []
        for name in reversed(names):
            with suppress(StoreError), store.evidence.open(name) as reader:  # one that is no longer kept has no hits
                hits += _hits_in(reader, name, pattern)
            if len(hits) >= MOST_HITS:
                break
        if hits:
            break
    return hits, pattern


def _hits_in(reader: Reader, name: str, pattern: Pattern) -> list[Hit]:
    hits: list[Hit] = []
    covered = 0
    for offset in reader.matches(pattern):
        if offset < covered:
            continue
        if len(hits) == MOST_HITS_IN_RESULT:
            hits[-1] = replace(hits[-1], more=True)
            break
        start, covered = reader.piece_around(min(offset, reader.size - 1))
        before = reader.read(start, offset - start).decode(errors="replace").lstrip()
        if len(before) > _BEFORE_HIT:
            before = "…" + before[-_BEFORE_HIT:]
        rest = reader.read(offset, covered - offset).decode(errors="replace").rstrip("\r\n")
        hits.append(Hit(name, reader.line_at(offset), offset, one_line(before + rest, 300)))
    return hits


def hits_summary(hits: list[Hit], query: str) -> str:
    """How many hits there are, in words."""
    if not hits:
        return f"No result holds {one_line(query, 60)}."
    is_partial = len(hits) >= MOST_HITS or any(hit.more for hit in hits)
    results = count(len({hit.evidence for hit in hits}), "result")
    found = f"{count(len(hits), 'line')} with {one_line(query, 60)}, in {results}"
    return f"{found}. There are more, which a narrower search shows." if is_partial else f"{found}."


def failure_in(reader: Reader) -> int:
    """The offset at which the result of a failed call says what went wrong, or else its last."""
    start = reader.piece_around(reader.size - _FAILURE_BYTES)[0] if reader.size > _FAILURE_BYTES else 0
    for signs in _FAILURES:
        with suppress(UsageError):
            for offset in islice(reader.matches(compile_pattern(signs), start), 1):
                return offset
    return max(0, reader.size - 1)


def nearest_match(opener: Callable[[], Reader], query: str, origin: int, forwards: bool) -> tuple[int, Pattern] | None:
    """The nearest match in one direction, going round at the end. It has a reader of its own, to run in a thread."""
    with opener() as reader:
        after = (origin, reader.size)
        before = (0, origin)
        for pattern in _patterns_for(query):
            for start, end in (after, before) if forwards else (before, after):
                if forwards:
                    found = next(reader.matches(pattern, start, end), None)
                else:
                    found = _last_match(reader, pattern, start, end)
                if found is not None:
                    return found, pattern
    return None


def _last_match(reader: Reader, pattern: Pattern, start: int, end: int) -> int | None:
    while end > start:
        low = reader.piece_around(max(start, end - _BACKWARD_STRIDE))[0]
        high = reader.piece_around(end - 1)[1]
        if earlier := [offset for offset in reader.matches(pattern, low, high) if offset < end]:
            return earlier[-1]
        end = low
    return None


@dataclass(frozen=True)
class Found:
    """Where a search of a list leads, and what to tell the user. Without a match it stays, and has no `pattern`."""

    position: int
    pattern: Pattern | None
    said: str


def next_item(texts: Sequence[str], query: str, position: int, direction: int) -> Found:
    """The next of some texts that matches, going round at the end."""
    if not query:
        return Found(position, None, "")
    for pattern in _patterns_for(query):
        try:
            matching = [at for at, text in enumerate(texts) if pattern.search(text, timeout=_LINE_SECONDS)]
        except TimeoutError:
            return Found(position, None, f"The pattern {one_line(query)} is too slow. Simplify it.")
        if matching:
            index = bisect_right(matching, position) if direction > 0 else bisect_left(matching, position) - 1
            index %= len(matching)
            return Found(matching[index], pattern, f"Match {index + 1:,} of {len(matching):,}.")
    return Found(position, None, f"{one_line(query)} was not found.")
