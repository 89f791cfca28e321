"""Which encoding a file's bytes are in: the one that somebody names, or else the one that chardet finds."""

import codecs
from dataclasses import dataclass
from typing import BinaryIO

from agent_tui._protocol.errors import ToolError

_BLOCK = 1 << 19
_MOST_BLOCKS = 512
_MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}
# chardet takes control characters for a sign of binary data, but coloured logs and exported tables have these.
_CONTROLS_IN_TEXT = b"\x01\x02\x03\x07\x08\x1a\x1b\x1c\x1d\x1e\x1f"
_WITHOUT_CONTROLS = bytes.maketrans(_CONTROLS_IN_TEXT, b" " * len(_CONTROLS_IN_TEXT))


@dataclass(frozen=True)
class Encoding:
    """A codec, and the byte order mark that stands before the text."""

    name: str = "utf-8"
    bom: bytes = b""
    guessed: bool = False
    """The bytes would also make sense in others, and nobody has said which is meant."""

    @property
    def is_wide(self) -> bool:
        return self.name.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        """The error handler with which invalid text survives decoding and encoding."""
        return "surrogatepass" if self.is_wide else "surrogateescape"


def encoding_of(data: bytes, named: str = "") -> Encoding | None:
    """Return the encoding of a file that begins with `data`, or None if it is not text. Raises `ToolError`."""
    name = codec_named(named) if named else _detected(data)
    if name is None:
        return None
    family = name.removesuffix("-sig")
    for codec, mark in _MARKS.items():
        if codec.startswith(family) and data.startswith(mark):
            return Encoding(codec, mark)
    return Encoding(family, guessed=not named and family != "utf-8")


def encoding_of_file(file: BinaryIO, named: str = "") -> Encoding | None:
    """Like `encoding_of`, for a file of any size, which is left at the start of its text.

    ASCII tells nothing, so the sample is the first block together with the first that holds more than that.
    """
    blocks = (file.read(_BLOCK) + file.readline(_BLOCK) for _ in range(_MOST_BLOCKS))
    sample = next(blocks)
    if sample.isascii() and not named:
        sample += next((block for block in blocks if not block or not block.isascii()), b"")
    encoding = encoding_of(sample, named)
    file.seek(len(encoding.bom) if encoding else 0)
    return encoding


def codec_named(name: str) -> str:
    """Return Python's own name for an encoding. Raises `ToolError` if there is none."""
    try:
        "a".encode(name)  # unlike a look-up, this also refuses codecs such as base64
    except (LookupError, ValueError):
        raise ToolError(f"{name!r} is not a known encoding. Name one such as utf-8, cp1252 or gbk.") from None
    return codecs.lookup(name).name


def _detected(data: bytes) -> str | None:
    import chardet

    sample = data.translate(_WITHOUT_CONTROLS)
    found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1)["encoding"]
    if found is None:
        return None
    return "utf-8" if found == "ascii" else codecs.lookup(found).name
