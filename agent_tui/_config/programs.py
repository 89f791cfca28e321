"""A `[programs.NAME]` table of the settings."""

import os
import shlex
from typing import Literal

from msgspec import Struct


class Program(Struct, frozen=True, forbid_unknown_fields=True):
    """A command that stands for a model. `env` adds to its environment."""

    command: str | tuple[str, ...]
    speaks: Literal["text", "claude"] = "text"
    env: dict[str, str] = {}

    def __post_init__(self) -> None:
        if not self.words("model"):
            raise ValueError("the command is empty")

    def words(self, model: str) -> list[str]:
        """Return the command's arguments, with `~` and `{model}` filled in."""
        words = shlex.split(self.command) if isinstance(self.command, str) else self.command
        return [os.path.expanduser(word).replace("{model}", model) for word in words]
