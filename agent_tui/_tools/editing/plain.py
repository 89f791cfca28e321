"""The form of a text in which white space, quote style and Unicode form make no difference."""

import re
import unicodedata

_QUOTES = "'‘’‚‛′“”„‟″"
_DASHES = "‐‑‒–—―−"
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
_PLAIN = str.maketrans(_QUOTES + _DASHES, '"' * len(_QUOTES) + "-" * len(_DASHES), _INVISIBLE)
_TOKEN = re.compile(r"\w+|\S")


def tokens(text: str) -> tuple[str, ...]:
    """Return the words and signs of a text in plain form. Texts that match loosely have the same ones."""
    return tuple(_TOKEN.findall(_plain(text)))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKD", text).translate(_PLAIN)


def skeleton(text: str) -> str:
    """Return a text in plain form and without white space."""
    return "".join(_plain(text).split())
