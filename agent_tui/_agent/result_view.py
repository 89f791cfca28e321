"""What the model gets of a result."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.text import byte_size, count, scrub
from agent_tui._store.evidence import Capture
from agent_tui._store.reader import Reader

MAX_CHARACTERS = 24_000
_FOOTER_CHARACTERS = 2000
_BINARY_EXCERPT = 2000
_NOTE_CHARACTERS = 400
_SCANNED_BYTES = 32_000_000
"""How far from either end of a result its lines are looked for."""
_FIRST_SCAN = 1 << 17
# The lengths to which a long line is clipped: in a file, in output of which lines are lost anyway, and at the least.
_IN_A_FILE = 2000
_BETWEEN_OTHERS = 500
_SHORTEST_CLIP = 100
_LINE_NUMBER = re.compile(r"^(\d+)│", re.MULTILINE)


@dataclass(frozen=True)
class _Line:
    """A line of a result, with its ending. Of a very long one, `text` is only the two ends."""

    offset: int
    length: int
    text: str

    @classmethod
    def of(cls, offset: int, data: bytes) -> "_Line":
        text = data.decode(errors="replace")
        if len(text) <= 2 * MAX_CHARACTERS:
            return cls(offset, len(text), text)
        return cls(offset, len(text), text[:MAX_CHARACTERS] + text[-MAX_CHARACTERS:])

    def clipped(self, most: int) -> str:
        if self.length <= most:
            return self.text
        room = most - len(f"[…{self.length:,} more…]")
        return f"{self.text[: room - room // 4]}[…{self.length - room:,} more…]{self.text[-(room // 4) :]}"


def model_view(
    capture: Capture, footer: str, can_retrieve: bool, reopen: Callable[[str], Reader], *, numbered: bool = False
) -> tuple[str, bool]:
    """The output and its footer within the limit, and whether anything was left out.

    `reopen` opens evidence by its id. Output that is `numbered` is a file's lines, and is given from its start.
    """
    footer = scrub(" ".join(filter(None, (footer, capture.loss))))[-_FOOTER_CHARACTERS:]
    footer = f"[{footer}]" if footer else ""
    head = capture.head.decode(errors="replace")
    if not numbered and ("\0" in head or head.count("\ufffd") > max(20, len(head) // 10)):
        readable = "\n".join(re.findall(r"[ -~]{4,}", head))[:_BINARY_EXCERPT]
        note = f"[Binary output of {byte_size(capture.size)}, kept as evidence {capture.id}. Its first readable parts:]"
        return _join(note, readable, footer), True
    if capture.size == len(capture.head):
        whole = _join(head, footer)
        if len(whole) <= MAX_CHARACTERS:
            return whole or "[No output.]", False
    room = MAX_CHARACTERS - len(footer) - _NOTE_CHARACTERS
    try:
        with reopen(capture.id) as reader:
            text = _Cutter(capture, reader, room, can_retrieve).cut(numbered)
    except (StoreError, OSError):
        text = _join(head[:room], "[Cut: the rest could not be read back.]")
    return _join(text, footer), True


@dataclass
class _Cutter:
    """Fits a long result into `room` characters. Long lines are clipped before any line is left out."""

    capture: Capture
    reader: Reader
    room: int
    can_retrieve: bool

    def cut(self, numbered: bool) -> str:
        least = _IN_A_FILE if numbered else _SHORTEST_CLIP
        lines = _fitting(self._forwards(), least, self.room)
        if self.reader.size <= _SCANNED_BYTES and len(lines) == self.reader.line_count():
            most = _widest_clip(lines, least, self.room)
            return _join(_text(lines, most), self._note("", lines, most))
        return self._start(lines) if numbered else self._both_ends()

    def _start(self, lines: list[_Line]) -> str:
        numbers = [int(number) for number in _LINE_NUMBER.findall(_text(lines, _IN_A_FILE))]
        onward = f"the file goes on after line {numbers[-1]}; read it with offset={numbers[-1] + 1}." if numbers else ""
        return _join(_text(lines, _IN_A_FILE), self._note(onward, lines, _IN_A_FILE))

    def _both_ends(self) -> str:
        start = _fitting(self._forwards(), _BETWEEN_OTHERS, self.room // 2)
        end = _fitting(self._backwards(), _BETWEEN_OTHERS, self.room // 2)[::-1]
        first = len(start) + 1
        last = self.capture.lines - len(end)
        if not self.capture.tail.endswith(b"\n"):
            last += 1
        missing = f"of {byte_size(self.capture.size)}, lines {first} to {last} are missing." if first <= last else ""
        note = self._note(missing, start + end, _BETWEEN_OTHERS)
        return _join(_text(start, _BETWEEN_OTHERS), note, _text(end, _BETWEEN_OTHERS))

    def _note(self, missing: str, lines: list[_Line], most: int) -> str:
        """Say what is left out, and how to get it."""
        clipped = [line for line in lines if line.length > most]
        how = "grep or lines"
        if clipped:
            missing += f" {count(len(clipped), 'long line')} clipped."
            how = f"grep, lines or, for the first long line, offset={clipped[0].offset}"
        retrieve = f': retrieve(id="{self.capture.id}") with {how}' if self.can_retrieve else ""
        return f"[Cut: {missing.strip()} All of it is evidence {self.capture.id}{retrieve}.]"

    def _forwards(self) -> Iterator[_Line]:
        """Yield the lines from the first on. The last may be only the start of a huge one."""
        position = 0
        for size in (_FIRST_SCAN, _SCANNED_BYTES):
            data = self.reader.read(0, size)
            while end := data.find(b"\n", position) + 1:  # 0 where no line ends
                yield _Line.of(position, data[position:end])
                position = end
        if position < len(data):
            yield _Line.of(position, data[position:])

    def _backwards(self) -> Iterator[_Line]:
        """Yield the lines from the last on."""
        position = self.reader.size
        for size in (_FIRST_SCAN, _SCANNED_BYTES):
            base = max(0, self.reader.size - size)
            data = self.reader.read(base, size)
            while start := data.rfind(b"\n", 0, max(0, position - base - 1)) + 1:
                yield _Line.of(base + start, data[start : position - base])
                position = base + start
        if position > base:
            yield _Line.of(base, data[: position - base])


def _fitting(lines: Iterable[_Line], most: int, room: int) -> list[_Line]:
    """Take lines for as long as they fit, when clipped to `most` characters."""
    taken = []
    for line in lines:
        room -= min(line.length, most)
        if room < 0:
            break
        taken.append(line)
    return taken


def _widest_clip(lines: list[_Line], least: int, room: int) -> int:
    """Return the greatest length to which long lines can be clipped so that all lines fit."""
    lengths = sorted(line.length for line in lines)
    for index, length in enumerate(lengths):
        share = room // (len(lengths) - index)
        if length > share:
            return max(least, share)
        room -= length
    return MAX_CHARACTERS


def _text(lines: list[_Line], most: int) -> str:
    return "".join(line.clipped(most) for line in lines)


def _join(*pieces: str) -> str:
    """Join the pieces that are not empty, each starting on a new line."""
    *leading, last = [piece for piece in pieces if piece] or [""]
    return "".join(piece if piece.endswith("\n") else piece + "\n" for piece in leading) + last
