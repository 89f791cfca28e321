"""What the sandbox needs from an operating system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """What one command may do, whichever backend enforces it."""

    writable: Sequence[Path]
    socket_folders: Sequence[Path]
    """Where it may connect to the Unix sockets of other programs."""
    hidden: Sequence[Path]
    """Folders that it should not see at all, if the backend can hide them."""
    network_open: bool
    strict: bool
    """Give up Unix sockets altogether if they cannot be confined."""
    jobs: Callable[[], Sequence[int]]
    """Returns the processes whose servers it may connect to, even with the network closed."""


class SandboxBackend(Protocol):
    """One way to confine commands, such as bubblewrap. A session's commands share one instance."""

    name: str
    """What the user sees it called."""

    def wrap(self, command: Sequence[str], confinement: Confinement) -> list[str]:
        """Return the command to run in its place. Raises `ToolError` if it cannot be confined."""

    def leak(self, *, strict: bool) -> str | None:
        """Say how a command could still act on something outside, even with the network closed."""

    def limits(self, *, network_open: bool) -> list[str]:
        """List what it cannot confine on this machine."""

    def close(self) -> None:
        """Release what the commands shared."""
