"""A server's tool, as it was listed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent_tui._agent.context.token_estimator import TokenEstimator

_WRAPPING_CHARACTERS = 50
"""What a provider's format puts around a tool's name, description and schema."""


@dataclass(frozen=True)
class Listed:
    """A tool whose listing is sound enough to use."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool
    """The server's own word."""
    oddity: str
    """What in its schema keeps it out of requests."""
    checked: Callable[[dict[str, Any]], dict[str, Any]]
    """Checks a call's arguments, and returns those to send. Raises `ToolError`."""

    @cached_property
    def tokens(self) -> int:
        """An estimate of what it adds to a request."""
        text = json.dumps([self.name, self.description, self.schema], separators=(",", ":"))
        return TokenEstimator().tokens(len(text) + _WRAPPING_CHARACTERS)
