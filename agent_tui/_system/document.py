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


def unify(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: IO[bytes], name: str, most: int = _MAX_TEXT_BYTES) -> str:
    """What the user hands in, which may have no end. Raises `UsageError`."""
    if len(data := file.read(most + 1)) > most:
        raise UsageError(f"{name} is larger than {byte_size(most)}, the most that is read.")
    if (document := Document.decode(data)) is None:
        raise UsageError(f"{name} is not text.")
    return document.text


def text_of_file(path: Path, most: int, pipe: bool = False) -> str:
    """With one kind of line end. A pipe may never end, so one is read only on request. Raises `UsageError`."""
    try:
        if path.exists() and not (path.is_file() or (pipe and path.is_fifo())):
            raise UsageError(f"{path} is not a file.")
        with path.open("rb") as file:
            return unify(read_text(file, str(path), most))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


@dataclass(frozen=True)
class Document:
    """`text` keeps its own line endings. `encode` gives back exactly the bytes that `decode` took."""

    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Document | None":
        """None for a file that is not text."""
        bom, encoding = sniff(data)
        for candidate in (encoding, "utf-8") if encoding else ():
            try:
                document = cls(data[len(bom) :].decode(candidate, _errors(candidate)), candidate, bom)
                if document.encode() == data:
                    return document
            except (UnicodeError, ToolError):
                pass
            if candidate.startswith(("utf-16", "utf-32")):
                break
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
        """Where `old` stands, whatever the line endings on either side. Overlapping places count too."""
        pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(re.escape(line) for line in unify(old).split("\n"))
        return [match.span(1) for match in re.finditer(f"(?=({pattern}))", self.text)]

    def splice(self, spans: list[tuple[int, int]], new: str) -> "Document":
        pieces, position, usual = [], 0, self._usual_ending()
        for start, end in spans:
            if start >= position:
                nearest = _ENDING.search(self.text, start)
                fitted = _carry_endings(self.text[start:end], new, nearest[0] if nearest else usual)
                pieces += [self.text[position:start], fitted]
                position = end
        return replace(self, text="".join(pieces) + self.text[position:])

    def rewrite(self, content: str) -> "Document":
        """New content in this file's encoding and endings. Content that spells out CR keeps its own endings."""
        content = content.removeprefix("\ufeff") if self.bom else content
        fitted = content if "\r" in content else _carry_endings(self.text, content, self._usual_ending())
        return replace(self, text=fitted)

    def _usual_ending(self) -> str:
        endings = Counter(_ENDING.findall(self.text)) if "\r" in self.text else None
        return endings.most_common(1)[0][0] if endings else "\n"


def _carry_endings(old: str, new: str, ending: str) -> str:
    """`new` with `ending` on its lines, except that lines also found in `old` keep the one they had."""
    lines = _LINE.findall(unify(new))
    fitted = [line.replace("\n", ending) for line in lines]
    if set(_ENDING.findall(old)) - {ending}:
        originals = _LINE.findall(old)
        matcher = difflib.SequenceMatcher(None, [unify(line) for line in originals], lines)
        for source, target, size in matcher.get_matching_blocks():
            fitted[target : target + size] = originals[source : source + size]
    return "".join(fitted)


def _errors(encoding: str) -> str:
    return "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def sniff(data: bytes) -> tuple[bytes, str | None]:
    """The byte order mark and the likely encoding, which is None for binary data."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return bom, encoding
    sample = data[:_SAMPLE]
    if b"\0" in sample:
        for encoding, low, high in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
            letters = sample[low::2]
            if len(sample) >= 4 and sample[high::2].count(0) > len(letters) * 0.7 and min(letters) >= 9:
                return b"", encoding
        return b"", None
    text = data.decode("utf-8", "surrogateescape")
    if text.isascii() or not (stray := re.search("[\udc80-\udcff]", text)):
        return b"", "utf-8"
    around = text[max(0, stray.start() - _SAMPLE) : stray.start() + _SAMPLE]
    if len(re.findall("[\udc80-\udcff]", around)) <= len(re.findall("[^\x00-\x7f\udc80-\udcff]", around)):
        return b"", "utf-8"
    sample = around.encode("utf-8", "surrogateescape")
    if not re.search(rb"[\x80-\xff]{3}", sample):  # accents among Latin letters, on which detectors guess poorly
        return b"", "cp1252"
    from charset_normalizer import from_bytes

    guess = from_bytes(data if len(data) <= 2 * _SAMPLE else sample).best()
    return b"", guess.encoding if guess and not guess.encoding.startswith("utf") else "cp1252"
