"""Making outside text safe to show and to send, and the wording of figures."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, cursor movement, modes
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)"  # titles, links, clipboard
    r"|\x1b[ -/]*[0-~]"
)
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
_CONTROL = re.compile(f"[{_UNSAFE}]")
_HIDDEN = re.compile(rf"[{_UNSAFE}\u00ad\u061c\u200b-\u200f\u2060-\u2064\ufeff\ud800-\udfff\U000e0000-\U000e007f]")
_LINE_MARKS = re.compile(r"(?m)^ *(?:```.*|[-|:=*_ ]{3,}$|(?:(?:#{1,6}|>|[-*+]) +)+)")
_INLINE_MARKS = re.compile(r"`([^`]+)`|!?\[([^]]+)\]\([^)]*\)|(?<![\w*])\*{1,3}(?=\S)([^*]+)\*{1,3}|\b_(?!_)([^_]+)_\b")
_UNMARKED_CHARACTERS = 2000
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def scrub(text: str) -> str:
    """Join split surrogate pairs and replace lone ones, which no provider accepts."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def scrub_json(value: Any) -> Any:
    """Apply `scrub` to every string of a JSON value."""
    if isinstance(value, dict):
        return {scrub(key): scrub_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_json(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string of a JSON value, except for its keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def strip_controls(text: str) -> str:
    """Remove everything that a terminal would act on. Tabs and line ends stay; a bare carriage return becomes one."""
    if not _CONTROL.search(text):
        return text
    text = _SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: "\n" if match[0] in "\r\u2028\u2029" else "", text)


def sanitise(text: str) -> str:
    """What stands between any text from a model, a tool or a file and the screen."""
    return scrub(strip_controls(text))


def reveal(text: str) -> str:
    """Spell out control and invisible characters, for places where what is shown must be all that there is."""

    def spell(match: re.Match[str]) -> str:
        code = ord(match[0])
        if 0xDC80 <= code <= 0xDCFF:  # a byte that was not valid UTF-8
            code -= 0xDC00
        if code == ord("\r"):
            return "\\r"
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    return _HIDDEN.sub(spell, text)


def one_line(text: str, limit: int = 200) -> str:
    """Text on one line of at most `limit` characters, with nothing in it hidden."""
    text = reveal(text[: limit + 1]).replace("\n", " ⏎ ").replace("\t", " ")
    return text if len(text) <= limit else text[: limit - 1] + "…"


def without_markdown(text: str) -> str:
    """The words at the start of some Markdown, on one line."""
    text = _LINE_MARKS.sub("", text[:_UNMARKED_CHARACTERS])
    text = _INLINE_MARKS.sub(lambda match: match[match.lastindex or 0], text)
    return " ".join(text.replace("`", "").split())


def listing(phrases: Iterable[str]) -> str:
    """Phrases joined as in "a, b and c"."""
    distinct = list(dict.fromkeys(phrases))
    return " and ".join(distinct) if len(distinct) < 3 else f"{', '.join(distinct[:-1])} and {distinct[-1]}"


def count(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun, such as "1 file" or "1,200 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some_of(names: Sequence[str], most: int, between: str = ", ") -> str:
    """The first names of a list, and how many more there are, as in "a, b and 12 more"."""
    shown = between.join(one_line(name, 120) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def byte_size(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def dollars(amount: float) -> str:
    """An amount of money. A real cost is never rounded down to zero."""
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
