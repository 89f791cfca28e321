"""Where commands run: with their writes confined and no network, by whichever backend works here."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent_tui._config.settings import Settings
from agent_tui._protocol.errors import ToolError
from agent_tui._system.folder import Folder, real
from agent_tui._system.linux.backends import Abilities, abilities, linux_backend
from agent_tui._system.sandbox.backend import Confinement, SandboxBackend

# Below the home folder. Builds fail if they cannot write to these.
_CACHES = (
    ".cache .npm .cargo/registry .cargo/git go/pkg .m2/repository .gradle/caches .gradle/daemon .gradle/native "
    ".gradle/wrapper .gradle/.tmp .nuget/packages .ivy2/cache .ccache .yarn/berry .bun/install/cache "
    ".local/share/pnpm/store"
).split()
# What programs print when the sandbox stops them. It only decides whether the model gets a hint.
_BLOCKED = re.compile(
    r"(?i)read-only file system|permission denied|operation not permitted|network is unreachable|name resolution"
    r"|could ?n.t (resolve|connect)|failed to (connect|resolve|establish)|connection refused|EAI_AGAIN|EROFS|EACCES"
)


class Sandbox:
    """Decides what a session's commands may touch, and has a `SandboxBackend` enforce it.

    Finding out what works takes a moment, so the first use belongs in a thread.
    """

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder = folder
        self._settings = settings
        self._added = [real(folder.root / os.path.expanduser(name)) for name in settings.sandbox_writable]
        self._outer_git = folder.outer_git()
        self._backend: SandboxBackend | None = None
        self._temp: Path | None = None
        self._lock = threading.Lock()

    @cached_property
    def can(self) -> Abilities:
        """What this machine can do."""
        return abilities(shutil.which("bwrap"))

    @property
    def backend(self) -> SandboxBackend | None:
        """The backend in use, or None if the sandbox is off or none works here."""
        can = self.can
        with self._lock:  # two backends would give the commands two networks
            if self._backend is None:
                self._backend = linux_backend(self._settings.sandbox, can)
            return self._backend

    @property
    def kind(self) -> str | None:
        """The name of the backend, if there is one."""
        backend = self.backend
        return backend.name if backend else None

    @property
    def name(self) -> str:
        """A few words for the status line."""
        if not self.kind:
            return "no sandbox"
        return f"{self.kind} + network" if self._settings.sandbox_network else self.kind

    @property
    def summary(self) -> str:
        """One sentence for a card."""
        if not self.kind:
            return "No sandbox: it can reach all that you can."
        folders = "the folders that you named" if self._added else "the folder"
        network = "the network is open" if self._settings.sandbox_network else "no network"
        return f"In {self.kind}: writes stay in {folders} and caches; {network}."

    def leak(self, strict: bool) -> str | None:
        """Say how a command could still act on something outside. `strict` gives up Unix sockets to close that way."""
        backend = self.backend
        if backend is None:
            return "there is no sandbox"
        if self._settings.sandbox_network:
            return "the network is open"
        if not all(map(self.folder.holds, self._added)):
            return "sandbox_writable opens folders of which there are no copies"
        return backend.leak(strict=strict)

    def limits(self) -> list[str]:
        """List what it cannot confine here."""
        backend = self.backend
        if backend is None:
            return ["everything"]
        return ["reading", *backend.limits(network_open=self._settings.sandbox_network)]

    def caches(self) -> list[Path]:
        """Return the cache folders of build tools that exist here."""
        with suppress(OSError):
            (Path.home() / ".cache").mkdir(exist_ok=True)  # a confined command could not make it
        paths = [real(Path.home() / name) for name in _CACHES]
        if named := os.environ.get("XDG_CACHE_HOME"):
            paths.append(real(named))
        return [path for path in paths if path.is_dir()]

    def covered(self) -> list[Path]:
        """Return the folders whose changes the ledger records. The working folder comes first."""
        return [self.folder.root, *self.folder.further, *self._outer_git]

    def writable(self) -> list[Path]:
        """Return the folders that a command may write to, apart from `temp`."""
        added = [path for path in self._added if path.exists()]
        return [*self.caches(), *added, *self.covered()]

    def temp(self) -> Path:
        """Return the `$TMPDIR` that the session's commands share."""
        with self._lock:
            if self._temp is None or not self._temp.is_dir():
                self._temp = real(tempfile.mkdtemp(prefix="agent-tui-"))
            return self._temp

    def wrap(
        self, command: Sequence[str], *, strict: bool = False, jobs: Callable[[], Sequence[int]] = tuple
    ) -> tuple[list[str], dict[str, str]]:
        """Return the command to run in its place, and the variables to set. See `Confinement` for the options."""
        backend = self.backend
        if backend is None:
            wanted = self._settings.sandbox
            if wanted not in ("auto", "off"):
                raise ToolError(f"The settings ask for {wanted}, which does not work here. It did not run.")
            return list(command), {}
        temp = self.temp()
        confinement = Confinement(
            writable=[*self.writable(), temp],
            socket_folders=[temp, *self._added],
            hidden=self.folder.private,
            network_open=self._settings.sandbox_network,
            strict=strict,
            jobs=jobs,
        )
        return backend.wrap(command, confinement), dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp))

    def hint(self, output: str) -> str:
        """Return what to tell the model of a failed command, if its output suggests that the sandbox stopped it."""
        if not self.kind or not _BLOCKED.search(output):
            return ""
        return (
            "It ran in the sandbox, which allows writes only in the folder and $TMPDIR, and no network or signals "
            "outside. If that is the cause and the command is needed, run it again with outside_sandbox."
        )

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        if self._temp:
            shutil.rmtree(self._temp, ignore_errors=True)
