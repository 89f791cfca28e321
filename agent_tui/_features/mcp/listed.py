"""A server's tool, as it was listed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent_tui._agent.context.token_estimator import TokenEstimator


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool
    """The server's own word."""
    oddity: str
    """What in its schema keeps it out of requests."""
    checked: Callable[[dict[str, Any]], dict[str, Any]]
    """The arguments to send. Raises `ToolError`."""

    @cached_property
    def tokens(self) -> int:
        """An estimate of what it adds to a request."""
        return TokenEstimator().tokens(
            len(json.dumps([self.name, self.description, self.schema], separators=(",", ":"))) + 50
        )
