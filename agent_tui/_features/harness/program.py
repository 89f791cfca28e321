"""A harness's life: found, started, opened, cancelled and shut down. One that has died is started again."""

import asyncio
import hashlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_tui._config.harness import Harness
from agent_tui._config.home import private_folder
from agent_tui._config.settings import Config
from agent_tui._features.harness.errors import HarnessError
from agent_tui._features.harness.peer import Frame, Peer
from agent_tui._features.harness.state import HarnessState
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import finish

PROTOCOL = "brain/harness/v1"
START_SECONDS = 30.0
GRACE_SECONDS = 5.0


class Identity(msgspec.Struct):
    """A harness's answer to `initialize`."""

    protocol: str
    name: str
    state_version: str


def find(config: Config) -> Harness:
    """Find the harness that the settings name: a registered one, or else a command line. Its path is made absolute."""
    given = (config.settings.harness or "").strip()
    harness = config.settings.harnesses.get(given) or _from_command_line(given)
    if "\0" in "".join((harness.command, *harness.args)):
        raise UsageError("The harness's command holds a NUL character.")
    command = os.path.expanduser(harness.command)
    program = shutil.which(config.folder / command if os.sep in command else command)
    if program is None:
        hint = _hint(config, given, command)
        raise UsageError(f"The harness {harness.command!r} is not a program that can be run.{hint}")
    arguments = tuple(map(os.path.expanduser, harness.args))
    return msgspec.structs.replace(harness, command=os.path.abspath(program), args=arguments)


def _from_command_line(line: str) -> Harness:
    """Split a line as a shell would. No shell runs it."""
    try:
        command, *arguments = shlex.split(line)
    except ValueError as error:
        why = error if line else "it is empty"
        raise UsageError(f"The harness's command cannot be read: {why}.") from error
    return Harness(command, tuple(arguments))


def _hint(config: Config, given: str, command: str) -> str:
    """The likeliest fix for a command that cannot be run."""
    registered = config.settings.harnesses
    if os.path.isfile(config.folder / command):
        interpreter = "python3" if command.endswith(".py") else "node"
        return f" Name what runs it, as in: {interpreter} {command}"
    if given in registered:
        return " `command` is the program alone; put the rest in `args`." if " " in command else ""
    return f" The registered ones are: {', '.join(registered)}." if registered else ""


class Program:
    """A session's harness, across all the processes that it takes."""

    def __init__(self, context: FeatureContext, state: HarnessState, on_request: Callable[[Peer, Frame], None]) -> None:
        self.harness = find(context.config)
        self.configuration = msgspec.json.decode(msgspec.json.encode(self.harness.configuration))  # TOML has dates
        self.identity = Identity("", "", "")
        self._context = context
        self._state = state
        self._entry = context.store.entry
        self._on_request = on_request
        self._peer: Peer | None = None
        self._cancelling: asyncio.Task[None] | None = None
        if self._entry.path:
            self._directory = self._entry.path / "harness"
        else:
            self._directory = Path(context.resources.enter_context(tempfile.TemporaryDirectory(prefix="agent-tui-")))

    @property
    def session_id(self) -> str:
        """The session's id for this harness. Each that a session has had gets its own, and so its own state folder."""
        return "ses_" + hashlib.sha256(f"{self._entry.id} {self.identity.name}".encode()).hexdigest()[:24]

    async def ready(self) -> Peer:
        """The running harness, which is started and opened if need be."""
        if self._cancelling:
            await asyncio.shield(self._cancelling)
        if self._peer and not self._peer.broken.done():
            return self._peer
        await self._drop()
        try:
            peer = await finish(self._start())
            await self._open(peer)
        except BaseException:
            await self._drop()
            raise
        return peer

    async def _start(self) -> Peer:
        peer = Peer(self._on_request)
        await peer.start(
            [self.harness.command, *self.harness.args], self._context.config.folder, self._context.environment
        )
        self._peer = peer
        return peer

    async def _open(self, peer: Peer) -> None:
        seconds = min(START_SECONDS, self.harness.timeout)
        directory = str(private_folder(self._directory))
        params = {"protocol": PROTOCOL, "state_directory": directory, "configuration": self.configuration}
        try:
            identity = msgspec.convert(await peer.request("initialize", params, seconds), Identity)
        except msgspec.ValidationError as error:
            raise HarnessError(f"The harness's answer to initialize is not valid: {error}.") from error
        if identity.protocol != PROTOCOL:
            raise HarnessError(f"The harness speaks {one_line(identity.protocol)}, and agent-tui speaks {PROTOCOL}.")
        earlier = self._state.versions.get(identity.name)
        if earlier not in (None, identity.state_version):
            raise HarnessError(
                f"The harness {one_line(identity.name)} has state_version {one_line(identity.state_version)}, and this "
                f"session's state has {earlier}. Start a new session, or go on without the harness."
            )
        self.identity = identity
        await peer.request("session/open", {"session_id": self.session_id}, self.harness.timeout)

    def cancel(self, peer: Peer, run: asyncio.Future[Frame]) -> None:
        """Ask the harness to end a run, and kill it later if it takes no notice. The turn does not wait for that."""

        async def enforce() -> None:
            await peer.wait(run, seconds=GRACE_SECONDS)
            if not run.done():
                peer.abandon("did not stop when it was cancelled")

        peer.send("session/cancel", {"session_id": self.session_id})
        self._cancelling = asyncio.create_task(enforce())

    async def _drop(self, seconds: float = 0) -> None:
        if peer := self._peer:
            self._peer = None
            await finish(peer.close(seconds))

    async def close(self) -> None:
        if self._cancelling:
            await self._cancelling
        if self._peer and not self._peer.broken.done():
            session = {"session_id": self.session_id}
            await _tell(self._peer, "session/close", session)
            if self._entry.path is None:  # it is not stored, so it cannot be resumed
                await _tell(self._peer, "session/delete", session)
            await _tell(self._peer, "shutdown", {})
        await self._drop(GRACE_SECONDS)


async def _tell(peer: Peer, method: str, params: Frame) -> None:
    """Send a request whose failure no longer matters."""
    with suppress(HarnessError):
        await peer.request(method, params, GRACE_SECONDS)
