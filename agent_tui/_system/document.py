"""A text file as it was saved, so that an edit changes only the bytes asked for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._protocol.text import byte_size
from agent_tui._system.encoding import Encoding, encoding_of
from agent_tui._system.line_matching import equal_lines

MAX_EDIT_BYTES = 50_000_000
_MAX_TEXT_BYTES = 20_000_000
_ENDING = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def unify(text: str) -> str:
    """Turn every kind of line ending into LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: IO[bytes], name: str, most: int = _MAX_TEXT_BYTES) -> str:
    """Read at most `most` bytes of text from a stream, which may have no end. Raises `UsageError`."""
    data = file.read(most + 1)
    if len(data) > most:
        raise UsageError(f"{name} is larger than {byte_size(most)}, the most that is read.")
    if (document := Document.decode(data)) is None:
        raise UsageError(f"{name} is not text.")
    return document.text


def text_of_file(path: Path, most: int, pipe: bool = False) -> str:
    """Read a text file, with LF line endings. Raises `UsageError`.

    A pipe may never end, so one is read only with `pipe`.
    """
    try:
        if path.exists() and not (path.is_file() or (pipe and path.is_fifo())):
            raise UsageError(f"{path} is not a file.")
        with path.open("rb") as file:
            return unify(read_text(file, str(path), most))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def split_lines(text: str) -> list[str]:
    """Split text into lines, each with its ending. Unlike for `str.splitlines`, a form feed ends none."""
    return _LINE.findall(text)


class Replacement(NamedTuple):
    """The text that is to take the place of a span."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Document:
    """A file's text, with its own line endings and encoding."""

    text: str
    encoding: Encoding = field(default_factory=Encoding)

    @classmethod
    def decode(cls, data: bytes, named: str = "") -> "Document | None":
        """Return the document that these bytes hold, or None if they are not text. `named` is their encoding."""
        encoding = encoding_of(data, named)
        if encoding is None:
            return None
        try:
            return cls(data[len(encoding.bom) :].decode(encoding.name, encoding.errors), encoding)
        except UnicodeError:
            return None

    def encode(self) -> bytes:
        try:
            return self.encoding.bom + self.text.encode(self.encoding.name, self.encoding.errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is saved as {self.encoding.name}, which cannot hold {error.object[error.start]!r}. "
                "Use another character or an escape, or convert the file first."
            ) from error

    def find(self, old: str) -> Iterator[tuple[int, int]]:
        """Yield the spans where `old` stands, whatever the line endings. Overlapping ones count too."""
        ending = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)" if "\r" in self.text else "\n"
        pattern = re.compile(ending.join(re.escape(line) for line in unify(old).split("\n")))
        position = 0
        while match := pattern.search(self.text, position):
            yield match.span()
            position = match.start() + 1

    def splice(self, replacements: Iterable[Replacement]) -> "Document":
        """Make replacements, which are in order and do not overlap, with the line endings found at each place."""
        pieces = []
        position = 0
        usual = self._usual_ending()
        nearest = _ENDING.search(self.text)
        for start, end, text in replacements:
            if nearest and nearest.start() < start:
                nearest = _ENDING.search(self.text, start)
            fitted = _carry_endings(self.text[start:end], text, nearest[0] if nearest else usual)
            pieces += [self.text[position:start], fitted]
            position = end
        return replace(self, text="".join(pieces) + self.text[position:])

    def rewrite(self, content: str) -> "Document":
        """Replace all of the text, keeping the encoding and endings. Content that spells out CR keeps its own."""
        content = content.removeprefix("\ufeff") if self.encoding.bom else content
        fitted = content if "\r" in content else _carry_endings(self.text, content, self._usual_ending())
        return replace(self, text=fitted)

    def _usual_ending(self) -> str:
        if "\r" not in self.text:
            return "\n"
        [(ending, _)] = Counter(_ENDING.findall(self.text)).most_common(1)
        return str(ending)


def _carry_endings(old: str, new: str, ending: str) -> str:
    """Return `new` with `ending` on its lines, except that lines also found in `old` keep the one they had."""
    if set(_ENDING.findall(old)) <= {ending}:
        return unify(new).replace("\n", ending)
    lines = split_lines(unify(new))
    fitted = [line.replace("\n", ending) for line in lines]
    originals = split_lines(old)
    for source, target in equal_lines([unify(line) for line in originals], lines):
        fitted[target] = originals[source]
    return "".join(fitted)
