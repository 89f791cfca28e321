"""Where commands run: with their writes confined and the network closed, by whichever backend works here."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from agent_tui._config.settings import Settings
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Event, ToolResult, undelegated
from agent_tui._system.folder import Folder, real
from agent_tui._system.linux.backends import Abilities, Bubblewrap, abilities, linux_backends, remedy
from agent_tui._system.macos.seatbelt import Seatbelt
from agent_tui._system.sandbox.backend import Confinement, Launch, SandboxBackend
from agent_tui._system.sandbox.places import Caches, credential_stores, npm_settings_without_logins, pnpm_variables
from agent_tui._system.sandbox.probe import flaw
from agent_tui._system.temp import TMP, SessionTemp, names_in, names_matched_in

_FLAWS: dict[tuple[object, ...], str | None] = {}
"""What the probe found of each backend, so that a process with many sessions tries it once."""


class Sandbox:
    """Decides what a session's commands may touch, and has a `SandboxBackend` enforce it.

    Finding out what works takes a moment, so the first use belongs in a thread.
    """

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.flaws: list[str] = []
        """Why the backends that were passed over are not trusted."""
        self._added = [real(folder.root / os.path.expanduser(name)) for name in settings.sandbox_writable]
        self._covered = [folder.root, *folder.beyond()]
        self._caches = Caches(self._covered)
        self._chosen: list[SandboxBackend | None] = []
        self._temp = folder.temp
        self._lock = threading.Lock()

    @cached_property
    def can(self) -> Abilities:
        """What this machine can do."""
        return abilities(shutil.which("bwrap"))

    @property
    def backend(self) -> SandboxBackend | None:
        """The backend in use, or None if the sandbox is off or none has proved itself."""
        with self._lock:  # two backends would give the commands two networks
            if not self._chosen:
                self._chosen.append(self._first_proven())
            return self._chosen[0]

    def _candidates(self) -> Iterator[SandboxBackend]:
        settings = self.settings
        if sys.platform == "darwin":
            if settings.sandbox in ("auto", "seatbelt"):
                yield Seatbelt(network_open=settings.sandbox_network)
        elif settings.sandbox != "off":
            yield from linux_backends(settings.sandbox, self.can, network_open=settings.sandbox_network)

    def _first_proven(self) -> SandboxBackend | None:
        network_open = self.settings.sandbox_network
        for backend in self._candidates():
            if isinstance(backend, Bubblewrap) and any(path.is_relative_to("/dev") for path in self._covered):
                self.flaws.append("bubblewrap has a /dev of its own, in which the folder would be missing")
                continue
            key = (backend.name, backend.guards, self.can, network_open)
            if key not in _FLAWS:
                _FLAWS[key] = flaw(backend, network_open=network_open)
            if _FLAWS[key] is None:
                return backend
            self.flaws.append(f"{backend.name} failed its probe: {_FLAWS[key]}")
            backend.close()
        return None

    @property
    def kind(self) -> str | None:
        """The name of the backend, if there is one."""
        backend = self.backend
        return backend.name if backend else None

    @property
    def guards(self) -> bool:
        """Whether it can make paths inside the folder read-only."""
        backend = self.backend
        return backend is not None and backend.guards

    @property
    def has_own_tmp(self) -> bool:
        """Whether commands can make any file in /tmp, and not only those that their line names."""
        backend = self.backend
        return backend is not None and backend.own_tmp

    @property
    def name(self) -> str:
        """A few words for the status line."""
        if not self.kind:
            return "no sandbox"
        return f"{self.kind} + network" if self.settings.sandbox_network else self.kind

    @property
    def summary(self) -> str:
        """One sentence for a card."""
        if not self.kind:
            return "No sandbox: it can reach all that you can."
        folders = "the folders that you named" if self._added else "the folder"
        network = "the network is open" if self.settings.sandbox_network else "a new host asks"
        return f"In {self.kind}: writes stay in {folders} and caches; {network}."

    def briefing(self) -> str:
        """Return the paragraph of the system prompt that says what commands can do."""
        backend = self.backend
        if backend is None:
            return ""
        temp = "/tmp" if backend.own_tmp else "$TMPDIR (use it for /tmp)"
        text = f"Commands are sandboxed: they write only in the project, {temp} and caches, and see no credentials."
        if self.settings.sandbox_network:
            return text
        text += " HTTP(S) and installs work; the user is asked about new hosts."
        if backend.own_network:
            return f"{text} The user can open a job's server."
        return f"{text} On localhost, start servers as jobs; other ports need sandbox_hosts."

    def leak(self, strict: bool) -> str | None:
        """Say how a command could still act on something outside. `strict` gives up Unix sockets to close that way."""
        backend = self.backend
        if backend is None:
            return "there is no sandbox"
        if self.settings.sandbox_network:
            return "the network is open"
        if not all(map(self.folder.holds, self._added)):
            return "sandbox_writable opens folders of which there are no copies"
        return backend.leak(strict=strict)

    def limits(self) -> list[str]:
        """List what it cannot confine here."""
        backend = self.backend
        return ["reading, except of credentials and denied paths", *backend.limits()] if backend else ["everything"]

    def shortfall(self) -> str:
        """Say what works less well here than it could, and which command would change that. Or return ""."""
        backend = self.backend
        if self.settings.sandbox == "off" or (backend and backend.own_tmp):
            return ""
        advice = remedy(self.can) if sys.platform == "linux" else ""
        if backend is None:
            return advice
        text = "Commands can use only the names in /tmp that they spell out, and the ports of jobs and sandbox_hosts."
        if backend.guards:
            return text
        return f"There are no user namespaces here. {text} Protected places cannot be made read-only. {advice}"

    def covered(self) -> list[Path]:
        """Return the folders whose changes the ledger records. The working folder comes first."""
        return self._covered

    def writable(self) -> list[Path]:
        """Return the folders that a command may write to, apart from `temp`."""
        return [*self._caches.existing(), *filter(os.path.exists, (*self._added, *self._covered))]

    def hidden(self) -> list[Path]:
        """Return the agent's own data and the user's credentials, except a store that the user has opened."""
        opened = [*self._added, *self._covered]
        stores = [store for store in credential_stores() if not any(path.is_relative_to(store) for path in opened)]
        return [*self.folder.private, *stores]

    def temp(self) -> SessionTemp:
        """Return the temp folder that the session's commands share."""
        with self._lock:
            if self._temp is None:
                self._temp = SessionTemp()
            self._temp.path.mkdir(mode=0o700, exist_ok=True)  # a cleaner may have taken it
            return self._temp

    def wrap(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        strict: bool = False,
        ports: Sequence[int] = (),
        read_only: Sequence[Path] = (),
        denied: Sequence[Path] = (),
    ) -> tuple[Launch, dict[str, str]]:
        """Return how to start a command, and the variables to add. See `Confinement` for the options."""
        backend = self.backend
        if backend is None:
            wanted = self.settings.sandbox
            if wanted not in ("auto", "off"):
                raise ToolError(f"The settings ask for {wanted}, which does not work here. It did not run.")
            return Launch(command), {}
        line = "\n".join(command)
        self._caches.create(line)
        temp = self.temp()
        writable = [*self.writable(), temp.path]
        tmp_is_open = any(map(TMP.is_relative_to, writable))
        replaces_tmp = backend.own_tmp and not tmp_is_open
        shown = []
        if replaces_tmp:
            mentions = [line, *environment.values(), sys.prefix, *map(str, writable)]
            names = names_in("\n".join(mentions)) | names_matched_in(line)
            shown = temp.show(names | _entries_of_tmp([*writable, real(Path.home())]))
        elif not tmp_is_open:
            temp.link_ahead(line)
        sockets = [temp.path, *self._added]
        if not self.folder.holds_home:
            sockets += self._covered
        confinement = Confinement(
            writable=writable,
            read_only=read_only,
            socket_folders=sockets,
            hidden=self.hidden(),
            denied=denied,
            tmp=temp.path if replaces_tmp else None,
            shown=shown,
            ports=ports,
            strict=strict,
        )
        try:
            variables = _variables(temp.path, environment, own_tmp=backend.own_tmp)
            if sys.platform == "linux":
                variables |= pnpm_variables(line, self._covered)
            return backend.wrap(command, confinement), variables
        except OSError as error:
            raise ToolError(f"The sandbox could not be set up ({error}), so the command did not run.") from error

    def apply(self, event: Event) -> None:
        """After each call, link what it has made in /tmp, so that the user finds it there."""
        if self._temp and isinstance(undelegated(event), ToolResult):
            self._temp.publish()

    def close(self) -> None:
        for backend in filter(None, self._chosen):
            backend.close()
        if self._temp and self._temp is not self.folder.temp:
            self._temp.close()
            self._temp = None


def _entries_of_tmp(paths: Sequence[Path]) -> set[str]:
    return {path.relative_to(TMP).parts[0] for path in paths if TMP in path.parents}


def _variables(temp: Path, environment: Mapping[str, str], *, own_tmp: bool) -> dict[str, str]:
    found = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp))
    if not own_tmp:  # Java ignores $TMPDIR
        options = [environment.get("JAVA_TOOL_OPTIONS", ""), f'-Djava.io.tmpdir="{temp}"']
        if sys.platform == "darwin":  # Seatbelt does not take 127.0.0.1 in its IPv6 form for localhost
            options.append("-Djava.net.preferIPv4Stack=true")
        found["JAVA_TOOL_OPTIONS"] = " ".join(filter(None, options))
    npm_settings = npm_settings_without_logins()
    if npm_settings is not None:
        copy = temp / ".npmrc"
        copy.unlink(missing_ok=True)  # a command may have left a link there
        with copy.open("x") as file:
            file.write(npm_settings)
        found |= dict.fromkeys(("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), str(copy))
    return found
