"""Linux's two sandbox backends: Landlock alone, and Landlock inside bubblewrap."""

import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from agent_tui._protocol.errors import ToolError
from agent_tui._system.linux import kernel
from agent_tui._system.linux.network import Network, listening_ports
from agent_tui._system.sandbox.backend import Confinement, SandboxBackend
from agent_tui._system.sandbox.helpers import helper

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/shm")
_READ_ONLY_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev")


@dataclass(frozen=True)
class Abilities:
    """Which of Linux's means of confinement work on this machine. On other systems, none does."""

    bubblewrap: str | None = None
    """The path of a bubblewrap that works."""
    landlock: int = 0
    """Landlock's ABI version, or 0 if it is missing or too old."""
    namespaces: bool = False
    filters: bool = False
    """Whether seccomp can filter sockets."""


@cache
def abilities(bubblewrap: str | None) -> Abilities:
    """Find out what works by trying it. `bubblewrap` is the path of that program, if it is installed."""
    if sys.platform != "linux":
        return Abilities()
    network = Network()
    try:
        if bubblewrap and not _bubblewrap_works(bubblewrap, network):
            bubblewrap = None
    finally:
        network.close()
    abi = kernel.landlock_abi()
    return Abilities(
        bubblewrap=bubblewrap,
        landlock=abi if abi >= kernel.ABI_WITH_TRUNCATE else 0,  # before that, any file could be emptied
        namespaces=bool(network.join),
        filters=kernel.can_filter_sockets(),
    )


def _bubblewrap_works(program: str, network: Network) -> bool:
    command = [*_entering(network.join), program, *_READ_ONLY_ROOT, "/bin/sh", "-c", ":"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def _entering(join: Sequence[str]) -> list[str]:
    """Return the words to put before a command so that it runs in the private network, if there is one."""
    return [*helper("confine"), *join, "--"] if join else []


def linux_backend(wanted: str, can: Abilities) -> SandboxBackend | None:
    """Return the best backend that works here and that the `sandbox` setting allows."""
    if wanted in ("auto", "bubblewrap") and can.bubblewrap:
        return Bubblewrap(can, can.bubblewrap)
    if wanted in ("auto", "landlock") and can.landlock:
        return Landlock(can)
    return None


class _LinuxBackend:
    """What both backends share: the private network, and the Landlock and seccomp rules of the `confine` helper."""

    def __init__(self, can: Abilities) -> None:
        self._can = can
        self._network: Network | None = None
        self._lock = threading.Lock()

    def leak(self, *, strict: bool) -> str | None:
        can = self._can
        if not can.filters and not can.namespaces:
            return "this system cannot close the network"
        if can.landlock >= kernel.ABI_WITH_UNIX or (strict and can.filters):
            return None
        return "Unix sockets are open"

    def limits(self, *, network_open: bool) -> list[str]:
        found = []
        if self._can.landlock < kernel.ABI_WITH_UNIX:
            found.append("Unix sockets, except under --approve undoable")
        if self._can.landlock < kernel.ABI_WITH_SCOPES:
            found.append("signals")
        if not self._can.namespaces and not network_open:
            found.append("listening on a port, and connecting to the port numbers on which its own jobs listen")
        return found

    def close(self) -> None:
        if self._network:
            self._network.close()

    def _join_arguments(self, confinement: Confinement) -> list[str]:
        """Return the helper's arguments for entering the private network, which is made on first use."""
        if confinement.network_open or not self._can.namespaces:
            return []
        with self._lock:
            if self._network is None:
                self._network = Network()
        if not self._network.join:
            raise ToolError("The sandbox's network could not be set up, so the command did not run.")
        return self._network.join

    def _rules(self, confinement: Confinement, *, own_network: bool) -> list[str]:
        """Return the helper's arguments for restricting a command."""
        # With no network of its own, the real one has to be closed socket by socket.
        by_port = not confinement.network_open and not own_network
        rules = ["restrict="]
        if own_network:
            rules.append("own-network=")
        if self._can.filters:
            rules.append(f"families={_spaced(self._families(strict=confinement.strict, by_port=by_port))}")
        if by_port:
            rules.append(f"ports={_spaced(listening_ports(confinement.jobs()))}")
        if self._can.landlock:
            rules += [f"write={path}" for path in (*confinement.writable, *_DEVICES)]
            rules += [f"sockets={path}" for path in confinement.socket_folders]
        return rules

    def _families(self, *, strict: bool, by_port: bool) -> list[int]:
        """Return the socket families that a command may use."""
        families = [kernel.NETLINK]
        if not strict or self._can.landlock >= kernel.ABI_WITH_UNIX:
            families.append(kernel.UNIX)
        if not by_port or self._can.landlock >= kernel.ABI_WITH_TCP:
            families += [kernel.INET, kernel.INET6]
        return families


class Landlock(_LinuxBackend):
    """Confines a command with the kernel's own rules. It needs no other program."""

    name = "Landlock"

    def wrap(self, command: Sequence[str], confinement: Confinement) -> list[str]:
        join = self._join_arguments(confinement)
        rules = self._rules(confinement, own_network=bool(join))
        return [*helper("confine"), *join, *rules, "--", *command]

    def limits(self, *, network_open: bool) -> list[str]:
        return ["changes to the mode, owner and times of files outside", *super().limits(network_open=network_open)]


class Bubblewrap(_LinuxBackend):
    """Shows a command a read-only machine, with the writable folders mounted over it."""

    name = "bubblewrap"

    def __init__(self, can: Abilities, program: str) -> None:
        super().__init__(can)
        self._program = program

    def wrap(self, command: Sequence[str], confinement: Confinement) -> list[str]:
        join = self._join_arguments(confinement)
        options = [*_READ_ONLY_ROOT, "--unshare-ipc"]
        if not confinement.network_open and not join and not self._can.filters:
            options.append("--unshare-net")  # the last resort, since commands then cannot reach each other
        for path in sorted(map(str, confinement.writable)):
            options += ["--bind", path, path]
        for hidden in confinement.hidden:
            if hidden.is_dir():
                options += ["--tmpfs", str(hidden)]
        # Landlock forbids mounting, so it comes second.
        restricted = [*helper("confine"), *self._rules(confinement, own_network=bool(join)), "--", *command]
        return [*_entering(join), self._program, *options, "--", *restricted]


def _spaced(numbers: Iterable[int]) -> str:
    return " ".join(map(str, numbers))
