"""What the sandbox needs from an operating system."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from agent_tui._system.addresses import Address
from agent_tui._system.sandbox.helpers import helper

MakeSocket = Callable[[int, int, int], socket.socket]
"""Takes a family, a type and a protocol."""


@dataclass(frozen=True)
class Listener:
    """A TCP socket that waits for connections."""

    address: Address
    port: int
    inode: int = 0
    """On Linux, what tells whose it is."""


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """What one command may do, whichever backend enforces it."""

    writable: Sequence[Path]
    read_only: Sequence[Path] = ()
    """Exceptions to `writable`, for a backend that `guards`."""
    socket_folders: Sequence[Path] = ()
    """Where it may connect to the Unix sockets of other programs."""
    hidden: Sequence[Path] = ()
    """What it may not read, and had better take for absent."""
    denied: Sequence[Path] = ()
    """What it may not read, and must not take for deleted."""
    tmp: Path | None = None
    """What stands in the place of /tmp, for a backend that has its `own_tmp`."""
    shown: Sequence[Path] = ()
    """The entries of the real /tmp that it sees there."""
    ports: Sequence[int] = ()
    """The local ports that it may connect to, for a backend without its `own_network`."""
    strict: bool = False
    """Give up Unix sockets altogether if they cannot be confined."""


@dataclass(frozen=True)
class Launch:
    """How to start a command. `confinement` is for `linux.confine`, which the supervisor applies."""

    command: Sequence[str]
    confinement: Sequence[str] = ()

    def standalone(self) -> list[str]:
        """Return a command that does the same without the supervisor."""
        if not self.confinement:
            return list(self.command)
        return [*helper("linux.confine"), *self.confinement, "--", *self.command]


class SandboxBackend(Protocol):
    """One way to confine commands, such as bubblewrap. A session's commands share one instance."""

    name: str
    """What the user sees it called."""
    own_network: bool
    """Whether commands have a `localhost` of their own."""
    own_tmp: bool
    """Whether it can put another folder in the place of /tmp."""
    guards: bool
    """Whether it can make a path read-only inside a writable folder."""

    def wrap(self, command: Sequence[str], confinement: Confinement) -> Launch:
        """Say how to start a command confined. Raises `OSError` if it cannot be."""

    def socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        """Make a socket in the commands' network."""

    def leak(self, *, strict: bool) -> str | None:
        """Say how a command could still act on something outside, even with the network closed."""

    def limits(self) -> list[str]:
        """List what it cannot confine on this machine."""

    def close(self) -> None:
        """Release what the commands shared."""
