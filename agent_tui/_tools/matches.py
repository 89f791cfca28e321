"""Finding the lines of one file that match a pattern, and showing them as read_file would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import scrub
from agent_tui._store.reader import compile_pattern
from agent_tui._store.redact import Redactor
from agent_tui._tools.read import blocks_of, opened_text

_LINE_CHARACTERS = 400
_SECONDS = 5
"""How long one search within a block may take, since the pattern comes from a model."""
_LONG_BLOCK = 200_000
_MINDS_OTHER_LINES = re.compile(r"\\[AZz]|\(\?<?!")
"""The text's ends and negative look-arounds. They can match in a line by itself, and not beside its neighbours."""


@dataclass
class FileMatches:
    """What was found in a file, up to `most` lines. Without `context`, the lines are only counted."""

    most: int | None
    context: int | None
    count: int = 0
    lines: dict[int, str] = field(default_factory=dict)
    """By number, each line as it is shown after the file's name."""
    is_guessed: bool = False


class Matcher:
    """Searches files for one pattern, line by line. Raises `UsageError` if that is not valid."""

    def __init__(self, pattern: str, redactor: Redactor, *, ignore_case: bool, encoding: str) -> None:
        self._redactor = redactor
        self._encoding = encoding
        self._pattern = compile_pattern(pattern, ignore_case)
        self._finder = compile_pattern("^") if _MINDS_OTHER_LINES.search(pattern) else self._pattern
        """Finds the lines of a block that are worth trying the pattern on."""

    def search(self, file: Path, matches: FileMatches) -> Iterator[bool]:
        """Add the file's lines to `matches`, and yield after each long block."""
        with opened_text(file, self._encoding) as (text, encoding):
            matches.is_guessed = encoding.guessed
            first = 1
            for block in blocks_of(text):
                # Saying that a guess matches inside a hidden value would give the value away.
                searched = self._redactor.file(block, file) if self._redactor.hides(file) else block
                self._add(searched, file, first, matches)
                if matches.count == matches.most:
                    return
                first += block.count("\n")
                if len(block) > _LONG_BLOCK:
                    yield True

    def _add(self, block: str, file: Path, first: int, matches: FileMatches) -> None:
        shown: list[str] = []
        for index, matched in self._matching_lines(block):
            matches.count += 1
            if matches.context is not None:
                # Some secrets can only be told from the lines around them.
                shown = shown or scrub(self._redactor.file(block, file)).removesuffix("\n").split("\n")
                for near in range(max(0, index - matches.context), min(len(shown), index + matches.context + 1)):
                    matches.lines.setdefault(first + near, f"-{first + near}-{_excerpt(shown[near], around='')}")
                matches.lines[first + index] = f":{first + index}:{_excerpt(shown[index], around=matched)}"
            if matches.count == matches.most:
                return

    def _matching_lines(self, block: str) -> Iterator[tuple[int, str]]:
        """Yield the index of each line that matches, and the text that does."""
        index = 0
        position = 0
        try:
            # One search through many lines is far quicker than one for each, but its match may run over a line's end.
            while match := self._finder.search(block, position, concurrent=True, timeout=_SECONDS):
                start = block.rfind("\n", 0, match.start()) + 1
                if start < position or start == len(block):
                    return
                end = block.find("\n", start)
                end = len(block) if end < 0 else end
                index += block.count("\n", position, start)
                if within := self._pattern.search(block[start:end], concurrent=True, timeout=_SECONDS):
                    yield index, within[0]
                index += 1
                position = end + 1
        except TimeoutError:
            raise ToolError("The pattern takes too long to match. Make it simpler.") from None


def _excerpt(line: str, *, around: str) -> str:
    """Cut a long line down to the stretch around a match."""
    if len(line) <= _LINE_CHARACTERS:
        return line
    start = max(0, line.find(around) - _LINE_CHARACTERS // 4)
    excerpt = line[start : start + _LINE_CHARACTERS]
    return f"…{excerpt}…" if start else f"{excerpt}…"
