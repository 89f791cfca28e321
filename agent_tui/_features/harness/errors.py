"""The errors between a harness and us, and checking a callback's input."""

import re
from typing import Any, TypeVar

import msgspec

from agent_tui._protocol.errors import AgentError

T = TypeVar("T")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")
"""What the protocol allows as the name of a tool, an environment or an event."""


class HarnessError(AgentError):
    """The harness has failed, and the user is told."""


class CallError(Exception):
    """A callback has failed, and the harness is told."""

    def __init__(self, code: str, message: str, fatal: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.fatal = fatal


def checked(given: Any, shape: type[T]) -> T:
    """Convert a callback's input to this type, or raise `CallError`."""
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise CallError("invalid_input", f"Invalid input: {error}.") from error


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise CallError("invalid_input", f"The name {name[:200]!r} does not match {NAME.pattern}.")
    return name
