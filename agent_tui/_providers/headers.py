"""The user's own headers for a model's server."""

import os
import re
from collections.abc import Iterator, Mapping

from agent_tui._protocol.errors import UsageError

ANTHROPIC_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ABOUT_A_SECRET = re.compile("auth|key|token|secret|pass|cookie")
_VARIABLE = re.compile(r"\$\{(\w+)\}|(?<!\S)\$([A-Z_][A-Z0-9_]*)(?!\S)")


def from_settings(table: Mapping[str, str]) -> dict[str, str]:
    """The `[headers]` table, with its variables filled in."""

    def filled(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise UsageError(f"[headers] uses {name}, which is not set. Set it, or remove that header.")
        return os.environ[name]

    return _checked({name: _VARIABLE.sub(filled, value) for name, value in table.items()}, "[headers]")


def from_anthropic_variable() -> dict[str, str]:
    lines = [line.partition(":") for line in os.environ.get(ANTHROPIC_VARIABLE, "").split("\n") if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise UsageError(f"{ANTHROPIC_VARIABLE} has a line that is not `Name: value`.")
    return _checked({name: value for name, _, value in lines}, ANTHROPIC_VARIABLE)


def secrets_in(headers: Mapping[str, str]) -> Iterator[str]:
    """The values to redact, and the token in one like `Bearer TOKEN`.

    A short plain word such as "production" is left, unless its header is for a secret: it would go from every file too.
    """
    for name, value in headers.items():
        for each in (value, value.rpartition(" ")[2]):
            if _ABOUT_A_SECRET.search(name) or not re.fullmatch("[A-Za-z][a-z]{0,11}|application/json", each):
                yield each


def _checked(headers: Mapping[str, str], source: str) -> dict[str, str]:
    """Headers in one spelling. An error never shows a value, which may be secret."""
    cleaned = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in cleaned.items():
        if not _NAME.fullmatch(name):
            raise UsageError(f"A name in {source} has a space, a colon or another character that no header has.")
        if name in ("content-length", "transfer-encoding"):
            raise UsageError(f"{source} cannot set {name}.")
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"The value of {name} in {source} has a line break or a character outside ASCII.")
    return cleaned
