"""Where commands run: under bubblewrap, else under Landlock, with writes confined and no network."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from agent_tui._config.settings import Settings
from agent_tui._protocol.errors import ToolError
from agent_tui._system.folder import Folder, real
from agent_tui._system.linux import kernel
from agent_tui._system.sandbox.helpers import Network, helper, listening_ports

_CACHES = (
    ".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository", ".gradle/caches", ".gradle/daemon",
    ".gradle/native", ".gradle/wrapper", ".gradle/.tmp", ".nuget/packages", ".ivy2/cache", ".ccache", ".yarn/berry",
    ".bun/install/cache", ".local/share/pnpm/store",
)  # fmt: skip
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/shm")
_BLOCKED = re.compile(
    r"(?i)read-only file system|permission denied|operation not permitted|network is unreachable|name resolution"
    r"|could ?n.t (resolve|connect)|failed to (connect|resolve|establish)|connection refused|EAI_AGAIN|EROFS|EACCES"
)


@dataclass(frozen=True)
class Abilities:
    """What this machine can do."""

    bubblewrap: str | None = None
    landlock: int = 0
    namespaces: bool = False
    filters: bool = False


@cache
def abilities(bubblewrap: str | None) -> Abilities:
    if sys.platform != "linux":
        return Abilities()
    network, abi = Network(), kernel.landlock_abi()
    try:
        start = [*helper("confine"), *network.join, "--"] if network.join else []
        trial = [*start, bubblewrap or "", "--ro-bind", "/", "/", "--dev", "/dev", "/bin/sh", "-c", ":"]
        works = bubblewrap and subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    finally:
        network.close()
    abi *= abi >= kernel.ABI_WITH_TRUNCATE
    return Abilities(bubblewrap if works else None, abi, bool(network.join), kernel.can_filter_sockets())


class Sandbox:
    """Finding out what works takes a moment, so the first use belongs in a thread."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder = folder
        self._settings = settings
        self._added = [real(folder.root / os.path.expanduser(name)) for name in settings.sandbox_writable]
        self._outer_git = folder.outer_git()
        self._network: Network | None = None
        self._temp: Path | None = None
        self._lock = threading.Lock()

    @cached_property
    def can(self) -> Abilities:
        return abilities(shutil.which("bwrap"))

    @cached_property
    def kind(self) -> Literal["bubblewrap", "Landlock"] | None:
        wanted = self._settings.sandbox
        if wanted in ("auto", "bubblewrap") and self.can.bubblewrap:
            return "bubblewrap"
        return "Landlock" if wanted in ("auto", "landlock") and self.can.landlock else None

    @property
    def name(self) -> str:
        return f"{self.kind}{' + network' * self._settings.sandbox_network}" if self.kind else "no sandbox"

    @property
    def summary(self) -> str:
        if not self.kind:
            return "No sandbox: it can reach all that you can."
        network = "the network is open" if self._settings.sandbox_network else "no network"
        return (
            f"In {self.kind}: writes stay in the folder{'s that you named' * bool(self._added)} and caches; {network}."
        )

    def leak(self, strict: bool) -> str | None:
        """How a command could still act on something outside. `strict` gives up Unix sockets to close that way."""
        can = self.can
        if self._settings.sandbox_network:
            return "the network is open"
        if any(not self.folder.holds(path) for path in self._added):
            return "sandbox_writable opens folders of which there are no copies"
        if not can.filters and not can.namespaces:
            return "this system cannot close the network"
        return None if can.landlock >= kernel.ABI_WITH_UNIX or (strict and can.filters) else "Unix sockets are open"

    def limits(self) -> list[str]:
        """What it cannot confine here."""
        can, found = self.can, ["reading"]
        if self.kind == "Landlock":
            found.append("changes to the mode, owner and times of files outside")
        if can.landlock < kernel.ABI_WITH_UNIX:
            found.append("Unix sockets, except under --approve undoable")
        if can.landlock < kernel.ABI_WITH_SCOPES:
            found.append("signals")
        if not can.namespaces and not self._settings.sandbox_network:
            found.append("listening on a port, and connecting to the port numbers on which its own jobs listen")
        return found

    def caches(self) -> list[Path]:
        with suppress(OSError):
            (Path.home() / ".cache").mkdir(exist_ok=True)
        named = (real(os.environ[name]) for name in ("XDG_CACHE_HOME",) if os.environ.get(name))
        return [path for path in (*(real(Path.home() / name) for name in _CACHES), *named) if path.is_dir()]

    def covered(self) -> list[Path]:
        return [self.folder.root, *self.folder.further, *self._outer_git]

    def writable(self) -> list[Path]:
        return [*self.caches(), *(path for path in self._added if path.exists()), *self.covered()]

    def temp(self) -> Path:
        """The `$TMPDIR` that the session's commands share."""
        with self._lock:
            if self._temp is None or not self._temp.is_dir():
                self._temp = real(tempfile.mkdtemp(prefix="agent-tui-"))
            return self._temp

    def wrap(
        self, command: Sequence[str], strict: bool = False, jobs: Sequence[int] = ()
    ) -> tuple[list[str], dict[str, str]]:
        """The command to run in its place, and variables to set. `jobs` are the processes that it may connect to."""
        if not self.kind:
            if self._settings.sandbox not in ("auto", "off"):
                raise ToolError(
                    f"The settings ask for {self._settings.sandbox}, which does not work here. It did not run."
                )
            return list(command), {}
        can, closed = self.can, not self._settings.sandbox_network
        temp = self.temp()
        with self._lock:
            if closed and can.namespaces and self._network is None:
                self._network = Network()
        join = self._network.join if self._network else []
        if self._network and not join:
            raise ToolError("The sandbox's network could not be set up, so the command did not run.")
        writable = [str(path) for path in (*self.writable(), temp)]
        rules = ["restrict=", *["own-network="] * bool(join), *self._socket_rules(strict, closed and not join, jobs)]
        if can.landlock:
            rules += [f"write={path}" for path in (*writable, *_DEVICES)]
            rules += [f"sockets={path}" for path in (temp, *self._added)]
        if self.kind == "Landlock":
            wrapped = [*helper("confine"), *join, *rules, "--", *command]
        else:  # Landlock forbids mounting, so it comes second
            entry = [*helper("confine"), *join, "--"] if join else []
            apart = closed and not join and not can.filters
            wrapped = [*entry, *self._bubblewrap(writable, apart), *helper("confine"), *rules, "--", *command]
        return wrapped, dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp))

    def _socket_rules(self, strict: bool, on_real_network: bool, jobs: Sequence[int]) -> list[str]:
        can = self.can
        families = [kernel.NETLINK] + [kernel.UNIX] * (not strict or can.landlock >= kernel.ABI_WITH_UNIX)
        families += [kernel.INET, kernel.INET6] * (not on_real_network or can.landlock >= kernel.ABI_WITH_TCP)
        rules = [f"families={' '.join(map(str, families))}"] * can.filters
        return rules + ([f"ports={' '.join(map(str, listening_ports(list(jobs))))}"] if on_real_network else [])

    def _bubblewrap(self, writable: list[str], own_network: bool) -> list[str]:
        arguments = [self.can.bubblewrap or "", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-ipc"]
        arguments += ["--unshare-net"] * own_network
        for path in sorted(writable):
            arguments += ["--bind", path, path]
        for private in filter(Path.is_dir, self.folder.private):
            arguments += ["--tmpfs", str(private)]
        return [*arguments, "--"]

    def hint(self, output: str) -> str:
        """What to tell the model of a command that failed."""
        if not self.kind or not _BLOCKED.search(output):
            return ""
        return (
            "It ran in the sandbox, which allows writes only in the folder and $TMPDIR, and no network or signals "
            "outside. If that is the cause and the command is needed, run it again with outside_sandbox."
        )

    def close(self) -> None:
        if self._network:
            self._network.close()
        if self._temp:
            shutil.rmtree(self._temp, ignore_errors=True)
