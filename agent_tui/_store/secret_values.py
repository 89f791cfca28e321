"""Telling by a value alone that it is not a secret, or that it may be one."""

import re

MARKER = "[REDACTED]"

_SAMPLE_WORD = re.compile(
    r"(?i)(?:[a-z]+[_-])?(?:your|example|change.?(?:me|this|it)|replace|insert|placeholder)(?:[_ .-][a-z]+)*"
    r"|(?:[a-z]+[_-])*(?:x{3,}|\*{3,}|\.{3})|todo"
)
_PLACEHOLDER = re.compile(
    "|".join(
        [
            # Words that ask to be replaced.
            r"(?i:your|example|change.?(?:me|this|it)|replace.?(?:me|this|with)|placeholder|x{3}|\*{3}|\.{3})",
            r"(?i:(?:my|the|some|a|db|user)?[_ -]?(?:pass(?:word|wd|phrase)?|pwd?|secret|token|api.?key)(?:.?here)?)$",
            r"[A-Z]+(?:_[A-Z]+)+$",
            # Variables and templates.
            r"[<{\[(|`]|.*\{.*\}|\$[({]|%(?:\w+%|\(|[sd]$)|!(?:!?[A-Za-z_]+)$|&[A-Za-z_.]+\W*$",
            r"\$+(?:[A-Z_\d]+|[a-z_]+\d?|[a-z]+(?:[A-Z][a-z]+)+)\b(?![!@#%^])",
            # Paths, addresses and versions.
            r"~?\.{0,2}/(?![A-Za-z0-9+/]{24,}=*$)|https?://|[~^>=]*\d+\.\d+\.\d+$",
            # Types and keywords.
            r"(?i:string|str|none|null|nil|true|false|required|optional|include|same-origin|omit|text|hidden)$",
            r"(?i:undefined|read|write|inherit)$",
        ]
    )
)
_RANDOM_LENGTH = 20


def is_placeholder(value: str) -> bool:
    """Whether a value stands in for a secret, or says where one is."""
    return MARKER in value or bool(_PLACEHOLDER.match(value))


def is_sample_word(value: str) -> bool:
    """Whether the whole value only asks to be replaced, as `your-key-here` does."""
    return bool(_SAMPLE_WORD.fullmatch(value))


def is_mixed(value: str) -> bool:
    """Whether a value has both letters and digits."""
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def looks_random(value: str) -> bool:
    """Whether a value is one long word that keeps switching between letters and digits."""
    if len(value) < _RANDOM_LENGTH or not re.fullmatch(r"[\w+/=-]+", value):
        return False
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 3
