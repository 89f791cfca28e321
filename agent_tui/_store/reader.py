"""Reading and searching a result of any size without loading it."""

from collections.abc import Iterator
from typing import BinaryIO, Self

import regex

from agent_tui._protocol.errors import UsageError

_BLOCK = 1 << 20
_OVERLAP = 4096
"""Where one line is longer than a block, this much is searched twice, so that a match at the cut is found."""
_PIECE = 2048
_CONTEXT = 300
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
"""In UTF-8, the bytes that are not the first of a character."""
_SEARCH_SECONDS = 2


def parse_range(text: str) -> tuple[int, int | None]:
    """Parse `A:B`, `A:`, `:B` or `A` into a first and a last line. Lines count from 1, and both ends are included."""
    match = regex.fullmatch(r"\s*([0-9]{0,12})\s*(?:([:,-])\s*([0-9]{0,12}))?\s*", text)
    if match and (match[1] or match[2]):
        first = max(1, int(match[1] or 1))
        if not match[2]:
            return first, first
        last = int(match[3]) if match[3] else None
        if last is None or last >= first:
            return first, last
    raise UsageError(f"{text!r} is not a range of lines. Write FIRST:LAST, such as 100:150.")


def compile_pattern(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise UsageError(f"{pattern!r} is not a valid regular expression: {error}") from error


class Reader:
    """An open result. Positions are byte offsets, and one reader serves one thread at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, 2)
        self._lines_before = [0]
        """For each block that has been reached so far, the number of line ends before it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def read(self, start: int, length: int) -> bytes:
        self._file.seek(min(start, self.size))
        return self._file.read(max(0, min(length, self.size - start)))

    def line_at(self, offset: int) -> int:
        """The number of the line that holds an offset."""
        block = offset // _BLOCK
        while len(self._lines_before) <= block:
            counted = self.read((len(self._lines_before) - 1) * _BLOCK, _BLOCK).count(b"\n")
            self._lines_before.append(self._lines_before[-1] + counted)
        return self._lines_before[block] + self.read(block * _BLOCK, offset % _BLOCK).count(b"\n") + 1

    def line_count(self) -> int:
        return self.line_at(self.size - 1) if self.size else 0

    def offset_of(self, line: int) -> int:
        """Where a line starts, or the size if there is no such line."""
        if line > self.line_count():
            return self.size
        block = max(index for index, before in enumerate(self._lines_before) if index == 0 or before < line - 1)
        data = self.read(block * _BLOCK, _BLOCK)
        lines_to_skip = line - 1 - self._lines_before[block]
        rest = data.split(b"\n", lines_to_skip)[-1]
        return block * _BLOCK + len(data) - len(rest)

    def lines(self, first: int = 1, last: int | None = None) -> Iterator[bytes]:
        """The bytes of a range of lines, in blocks."""
        end = self.size if last is None else self.offset_of(last + 1)
        for start in range(self.offset_of(first) if first > 1 else 0, end, _BLOCK):
            yield self.read(start, min(_BLOCK, end - start))

    def piece_around(self, offset: int) -> tuple[int, int]:
        """The line that holds `offset` or, of a very long line, a bounded part whose borders never move."""
        floor = offset - offset % _PIECE
        low = self._border(floor)
        high = self._border(floor + _PIECE)
        if low is not None and low > offset:  # the offset is inside a character that the border was moved past
            high = low
            low = self._border(floor - _PIECE)
        start = max(0, floor - 2 * _PIECE) if low is None else low
        end = high or self._border(floor + 2 * _PIECE) or min(self.size, floor + 2 * _PIECE)
        line_start = start + self.read(start, offset - start).rfind(b"\n") + 1
        newline = self.read(offset, end - offset).find(b"\n")
        line_end = offset + newline + 1 if newline >= 0 else end
        return line_start, line_end

    def _border(self, offset: int) -> int | None:
        """A multiple of the piece size is a border, moved past a split character, if no line ended just before it."""
        if not 0 < offset < self.size or b"\n" in self.read(offset - _PIECE, _PIECE):
            return None
        following = self.read(offset, 3)
        return offset + len(following) - len(following.lstrip(CONTINUATION_BYTES))

    def matches(self, pattern: "regex.Pattern[str]", start: int = 0, end: int | None = None) -> Iterator[int]:
        """The offset of each match between two offsets."""
        end = self.size if end is None else end
        while start < end:
            data = self.read(start, min(_BLOCK, end - start))
            whole = len(data)
            if start + whole < end:
                whole = data.rfind(b"\n") + 1 or whole - _OVERLAP
                if data[whole - 1] == ord("\n"):
                    data = data[:whole]
            text = data.decode("utf-8", "surrogateescape")
            try:
                found = [match.start() for match in pattern.finditer(text, concurrent=True, timeout=_SEARCH_SECONDS)]
            except TimeoutError:
                raise UsageError(f"The pattern {pattern.pattern!r} is too slow. Simplify it.") from None
            # Matches are found by character, and reported by byte.
            index = 0
            offset = 0
            for position in found:
                offset += len(text[index:position].encode("utf-8", "surrogateescape"))
                index = position
                if offset < whole:
                    yield start + offset
            start += whole

    def grep(self, pattern: "regex.Pattern[str]", first: int = 1, last: int | None = None) -> Iterator[str]:
        """Yield `NUMBER:LINE` for each matching line. Of a long line, the part around each match, with its offset."""
        shown = counted = self.offset_of(first)
        line = first
        for offset in self.matches(pattern, shown, None if last is None else self.offset_of(last + 1)):
            if offset < shown:
                continue
            line = self.line_at(offset) if offset - counted > _BLOCK else line + self._newlines(counted, offset)
            counted = offset
            start, shown = self.piece_around(offset)
            if self._is_line_start(start) and (shown == self.size or self._is_line_start(shown)):
                yield f"{line}:" + self.read(start, shown - start).decode(errors="replace").rstrip("\r\n")
            else:
                before = self.read(max(0, offset - _CONTEXT), min(offset, _CONTEXT)).rpartition(b"\n")[2]
                after = self.read(offset, _CONTEXT).partition(b"\n")[0]
                shown = offset + min(len(after), _CONTEXT // 2)
                yield f"{line}:(offset {offset - len(before)}) …{(before + after).decode(errors='replace')}…"

    def _newlines(self, start: int, end: int) -> int:
        return self.read(start, end - start).count(b"\n")

    def _is_line_start(self, offset: int) -> bool:
        return offset == 0 or self.read(offset - 1, 1) == b"\n"
