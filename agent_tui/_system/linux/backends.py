"""Linux's two sandbox backends: Landlock alone, and Landlock inside bubblewrap."""

import secrets
import socket
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from agent_tui._system.linux import kernel, seccomp
from agent_tui._system.linux.namespaces import Namespaces
from agent_tui._system.linux.socket_filter import can_filter_sockets
from agent_tui._system.sandbox.backend import Confinement, Launch, SandboxBackend
from agent_tui._system.sandbox.helpers import helper

_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_SWITCHES = {
    Path("/proc/sys/kernel/unprivileged_userns_clone"): "kernel.unprivileged_userns_clone=1",
    Path("/proc/sys/user/max_user_namespaces"): "user.max_user_namespaces=15000",
}


@dataclass(frozen=True)
class Abilities:
    """Which of Linux's means of confinement this machine has. Other systems have none."""

    bubblewrap: str | None = None
    """The path of that program."""
    landlock: int = 0
    """Landlock's ABI version, or 0 if it is missing or too old."""
    namespaces: bool = False
    """Whether we can make user namespaces ourselves. Some systems allow that only to bubblewrap."""
    filters: bool = False
    """Whether seccomp can filter sockets."""


@cache
def abilities(bubblewrap: str | None) -> Abilities:
    """Find out what there is. `bubblewrap` is the path of that program, if it is installed."""
    if sys.platform != "linux":
        return Abilities()
    namespaces = False
    with suppress(OSError):
        Namespaces(_new_namespaces(kernel.NEW_NETWORK)).close()
        namespaces = True
    abi = kernel.landlock_abi()
    return Abilities(
        bubblewrap=bubblewrap,
        landlock=abi if abi >= kernel.ABI_WITH_TRUNCATE else 0,  # before that, any file could be emptied
        namespaces=namespaces,
        filters=can_filter_sockets(),
    )


def _new_namespaces(flags: int) -> list[str]:
    return [*helper("linux.holder"), f"new={flags}"]


def linux_backends(wanted: str, can: Abilities, *, network_open: bool) -> Iterator[SandboxBackend]:
    """Yield the backends that may work here and that the `sandbox` setting allows, the best first."""
    if wanted in ("auto", "bubblewrap") and can.bubblewrap:
        yield Bubblewrap(can, network_open=network_open)
    if wanted in ("auto", "landlock") and can.landlock:
        yield Landlock(can, network_open=network_open)
        if can.namespaces:  # some containers allow them, but no mounts in them
            yield Landlock(replace(can, namespaces=False), network_open=network_open)


def remedy(can: Abilities) -> str:
    """Say which one command would give this machine the whole sandbox."""
    if can.namespaces:
        return (
            "" if can.bubblewrap else "Install bubblewrap: `sudo apt install bubblewrap`, or your system's equivalent."
        )
    if _switch(_APPARMOR) == "1":
        return f"`sudo sysctl -w kernel.{_APPARMOR.name}=0` allows user namespaces, to every program."
    for path, setting in _SWITCHES.items():
        if _switch(path) == "0":
            return f"`sudo sysctl -w {setting}` allows user namespaces, to every program."
    options = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined"
    return f"In a container, `docker run {options}` allows user namespaces."


def _switch(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


class _LinuxBackend:
    """What both backends share: the session's namespaces, and the words that `confine` applies to each command."""

    def __init__(self, can: Abilities, *, network_open: bool, has_namespaces: bool) -> None:
        self.guards = self.own_tmp = has_namespaces
        self.own_network = has_namespaces and not network_open
        self._can = can
        self._by_port = not has_namespaces and not network_open
        """With no network of its own, the real one has to be closed socket by socket."""
        self._session = secrets.token_hex(8)
        self._namespaces: Namespaces | None = None
        self._lock = threading.Lock()

    def _holder_command(self) -> list[str]:
        raise NotImplementedError

    def _entering(self, namespaces: Namespaces) -> list[str]:
        """Return the words for entering the session's namespaces, other than its network."""
        raise NotImplementedError

    def _shared(self) -> Namespaces:
        with self._lock:
            if self._namespaces is None:
                self._namespaces = Namespaces(self._holder_command())
            return self._namespaces

    def socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        make = self._shared().socket if self.own_network else socket.socket
        return make(family, kind, protocol)

    def wrap(self, command: Sequence[str], confinement: Confinement) -> Launch:
        words = [f"session={self._session}"]
        if self.own_network:
            words += [f"join={self._shared().path('net')}", "own-network="]
        if self.guards:
            words += [*self._entering(self._shared()), "mounts="]
        if self._can.landlock:
            words.append("landlock=")
        if self._can.filters:
            words.append(f"families={_spaced(self._families(strict=confinement.strict))}")
        if self._by_port:
            words.append(f"ports={_spaced(confinement.ports)}")
        paths = {
            "write": confinement.writable,
            "keep": confinement.read_only,
            "hide": confinement.hidden,
            "deny": confinement.denied,
            "sockets": confinement.socket_folders,
            "tmp": [confinement.tmp] if confinement.tmp else [],
            "show": confinement.shown,
        }
        words += [f"{name}={path}" for name, each in paths.items() for path in each]
        return Launch(command, words)

    def _families(self, *, strict: bool) -> list[int]:
        """Return the socket families that a command may use."""
        families = [seccomp.NETLINK]
        if not strict or self._can.landlock >= kernel.ABI_WITH_UNIX:
            families.append(seccomp.UNIX)
        if not self._by_port or self._can.landlock >= kernel.ABI_WITH_TCP:
            families += [seccomp.INET, seccomp.INET6]
        return families

    def leak(self, *, strict: bool) -> str | None:
        can = self._can
        if self._by_port and not can.filters:
            return "this system cannot close the network"
        if can.landlock >= kernel.ABI_WITH_UNIX or (strict and can.filters):
            return None
        return "Unix sockets are open"

    def limits(self) -> list[str]:
        found = []
        if self._can.landlock < kernel.ABI_WITH_UNIX:
            found.append("Unix sockets, except under --approve undoable")
        if self._can.landlock < kernel.ABI_WITH_SCOPES:
            found.append("signals")
        if self._by_port:
            found.append("listening on a port, and connecting to other hosts on a port number that is open locally")
        return found

    def close(self) -> None:
        with self._lock:
            if self._namespaces:
                self._namespaces.close()
            self._namespaces = None


class Landlock(_LinuxBackend):
    """Confines a command with the kernel's own rules. It needs no other program."""

    name = "Landlock"

    def __init__(self, can: Abilities, *, network_open: bool) -> None:
        super().__init__(can, network_open=network_open, has_namespaces=can.namespaces)

    def _holder_command(self) -> list[str]:
        return _new_namespaces(kernel.NEW_NETWORK)

    def _entering(self, namespaces: Namespaces) -> list[str]:
        return [f"users={namespaces.path('user')}"]

    def limits(self) -> list[str]:
        return ["changes to the mode, owner and times of files outside", *super().limits()]


class Bubblewrap(_LinuxBackend):
    """Shows commands a read-only machine. Bubblewrap builds it once, and each command opens its folders in a copy."""

    name = "bubblewrap"

    def __init__(self, can: Abilities, *, network_open: bool) -> None:
        super().__init__(can, network_open=network_open, has_namespaces=True)

    def _holder_command(self) -> list[str]:
        assert self._can.bubblewrap
        bubblewrap = [self._can.bubblewrap, "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-ipc"]
        if self._can.namespaces:  # in ours, root keeps every user's files
            return [*_new_namespaces(kernel.NEW_NETWORK), *bubblewrap, *helper("linux.holder")]
        return [*bubblewrap, "--unshare-net", *helper("linux.holder")]

    def _entering(self, namespaces: Namespaces) -> list[str]:
        joined = [f"join={namespaces.path(kind)}" for kind in ("mnt", "ipc")]
        return [*joined, f"last-users={namespaces.path('user')}", "read-only-root="]


def _spaced(numbers: Iterable[int]) -> str:
    return " ".join(map(str, numbers))
