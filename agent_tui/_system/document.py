"""A text file as it was saved, so that an edit changes only the bytes asked for."""

import codecs
import difflib
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._protocol.text import byte_size

MAX_EDIT_BYTES = 50_000_000
_MAX_TEXT_BYTES = 20_000_000
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_ENDING = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SAMPLE = 65536
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""A byte that is not valid UTF-8, as the `surrogateescape` handler keeps it."""
_VALID_NON_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
_LEAST_LATIN_SHARE = 0.7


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


@dataclass(frozen=True)
class Document:
    """A file's text, with its own line endings and encoding. `encode` gives back the very bytes that `decode` took."""

    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Document | None":
        """Return the document that these bytes hold, or None if they are not text."""
        bom, encoding = sniff(data)
        if encoding is None:
            return None
        # Any bytes survive a round trip through UTF-8 with escapes, but wide text read that way is nonsense.
        candidates = [encoding] if _is_wide(encoding) else [encoding, "utf-8"]
        for candidate in candidates:
            try:
                document = cls(data[len(bom) :].decode(candidate, _errors(candidate)), candidate, bom)
                if document.encode() == data:
                    return document
            except (UnicodeError, ToolError):
                continue
        return None

    def encode(self) -> bytes:
        try:
            return self.bom + self.text.encode(self.encoding, _errors(self.encoding))
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is saved as {self.encoding}, which cannot hold {error.object[error.start]!r}. "
                "Use another character or an escape, or convert the file first."
            ) from error

    def find(self, old: str) -> list[tuple[int, int]]:
        """Return the spans where `old` stands, whatever the line endings. Overlapping ones count too."""
        pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(re.escape(line) for line in unify(old).split("\n"))
        return [match.span(1) for match in re.finditer(f"(?=({pattern}))", self.text)]

    def splice(self, spans: list[tuple[int, int]], new: str) -> "Document":
        """Put `new` in place of each span, with the line endings found there. An overlapping span is skipped."""
        pieces = []
        position = 0
        usual = self._usual_ending()
        for start, end in spans:
            if start >= position:
                nearest = _ENDING.search(self.text, start)
                fitted = _carry_endings(self.text[start:end], new, nearest[0] if nearest else usual)
                pieces += [self.text[position:start], fitted]
                position = end
        return replace(self, text="".join(pieces) + self.text[position:])

    def rewrite(self, content: str) -> "Document":
        """Replace all of the text, keeping the encoding and endings. Content that spells out CR keeps its own."""
        content = content.removeprefix("\ufeff") if self.bom else content
        fitted = content if "\r" in content else _carry_endings(self.text, content, self._usual_ending())
        return replace(self, text=fitted)

    def _usual_ending(self) -> str:
        if "\r" not in self.text:
            return "\n"
        [(ending, _)] = Counter(_ENDING.findall(self.text)).most_common(1)
        return str(ending)


def _carry_endings(old: str, new: str, ending: str) -> str:
    """Return `new` with `ending` on its lines, except that lines also found in `old` keep the one they had."""
    lines = _LINE.findall(unify(new))
    fitted = [line.replace("\n", ending) for line in lines]
    if set(_ENDING.findall(old)) - {ending}:
        originals = _LINE.findall(old)
        matcher = difflib.SequenceMatcher(None, [unify(line) for line in originals], lines)
        for source, target, size in matcher.get_matching_blocks():
            fitted[target : target + size] = originals[source : source + size]
    return "".join(fitted)


def _is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def _errors(encoding: str) -> str:
    """Return the error handler with which invalid text survives decoding and encoding."""
    return "surrogatepass" if _is_wide(encoding) else "surrogateescape"


def sniff(data: bytes) -> tuple[bytes, str | None]:
    """Return the byte order mark and the likely encoding, which is None for binary data."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return bom, encoding
    sample = data[:_SAMPLE]
    if b"\0" in sample:
        return b"", _unmarked_utf16(sample)
    return b"", _narrow_encoding(data)


def _unmarked_utf16(sample: bytes) -> str | None:
    """Recognise UTF-16 with no byte order mark: in Latin text, every other byte is zero."""
    if len(sample) < 4:
        return None
    even = sample[0::2]
    odd = sample[1::2]
    for encoding, low, high in (("utf-16-le", even, odd), ("utf-16-be", odd, even)):
        if high.count(0) > len(low) * _LEAST_LATIN_SHARE and min(low) >= ord("\t"):
            return encoding
    return None


def _narrow_encoding(data: bytes) -> str:
    """Tell UTF-8, perhaps with a few damaged bytes, from an older encoding."""
    text = data.decode("utf-8", "surrogateescape")
    stray = None if text.isascii() else _STRAY_BYTE.search(text)
    if stray is None:
        return "utf-8"
    around = text[max(0, stray.start() - _SAMPLE) : stray.start() + _SAMPLE]
    if len(_STRAY_BYTE.findall(around)) <= len(_VALID_NON_ASCII.findall(around)):
        return "utf-8"
    sample = around.encode("utf-8", "surrogateescape")
    if not re.search(rb"[\x80-\xff]{3}", sample):  # accents among Latin letters, on which detectors guess poorly
        return "cp1252"
    from charset_normalizer import from_bytes

    guess = from_bytes(data if len(data) <= 2 * _SAMPLE else sample).best()
    return guess.encoding if guess and not guess.encoding.startswith("utf") else "cp1252"
