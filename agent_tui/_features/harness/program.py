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
from agent_tui._store.catalog import SessionEntry
from agent_tui._system.threads import finish

PROTOCOL = "brain/harness/v1"
START_SECONDS, GRACE_SECONDS = 30.0, 5.0


class Identity(msgspec.Struct):
    protocol: str
    name: str
    state_version: str


def find(config: Config) -> Harness:
    """A registration by its name, or else a command line, which no shell reads. The program's path is absolute."""
    given, known = (config.settings.harness or "").strip(), config.settings.harnesses
    if (harness := known.get(given)) is None:
        try:
            command, *arguments = shlex.split(given)
        except ValueError as error:
            why = error if given else "it is empty"
            raise UsageError(f"The harness's command cannot be read: {why}.") from error
        harness = Harness(command, tuple(arguments))
    if "\0" in "".join((harness.command, *harness.args)):
        raise UsageError("The harness's command holds a NUL character.")
    command = os.path.expanduser(harness.command)
    if (program := shutil.which(config.folder / command if os.sep in command else command)) is None:
        hint = f" The registered ones are: {', '.join(known)}." if known and given not in known else ""
        if os.path.isfile(config.folder / command):
            hint = f" Name what runs it, as in: {'python3' if command.endswith('.py') else 'node'} {command}"
        elif " " in command and given in known:
            hint = " `command` is the program alone; put the rest in `args`."
        raise UsageError(f"The harness {harness.command!r} is not a program that can be run.{hint}")
    arguments = list(map(os.path.expanduser, harness.args))
    return msgspec.structs.replace(harness, command=os.path.abspath(program), args=tuple(arguments))


class Program:
    def __init__(
        self,
        context: FeatureContext,
        harness_state: HarnessState,
        entry: SessionEntry,
        on_request: Callable[[Peer, Frame], None],
    ) -> None:
        self.harness = find(context.config)
        self.configuration = msgspec.json.decode(msgspec.json.encode(self.harness.configuration))  # TOML has dates
        self.identity = Identity("", "", "")
        self._context, self._harness_state, self._entry, self._on_request = context, harness_state, entry, on_request
        self._peer: Peer | None = None
        self._cancelling: asyncio.Task[None] | None = None
        self._state = (
            entry.path / "harness"
            if entry.path
            else Path(context.resources.enter_context(tempfile.TemporaryDirectory(prefix="agent-tui-")))
        )

    @property
    def session_id(self) -> str:
        """Each harness that a session has had gets its own, and so a state folder of its own."""
        return "ses_" + hashlib.sha256(f"{self._entry.id} {self.identity.name}".encode()).hexdigest()[:24]

    async def ready(self) -> Peer:
        if self._cancelling:
            await asyncio.shield(self._cancelling)
        if self._peer and not self._peer.broken.done():
            return self._peer
        await self._drop()
        try:
            await self._open(peer := await finish(self._start()))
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
        seconds, state = min(START_SECONDS, self.harness.timeout), str(private_folder(self._state))
        params = {"protocol": PROTOCOL, "state_directory": state, "configuration": self.configuration}
        try:
            identity = msgspec.convert(await peer.request("initialize", params, seconds), Identity)
        except msgspec.ValidationError as error:
            raise HarnessError(f"The harness's answer to initialize is not valid: {error}.") from error
        if identity.protocol != PROTOCOL:
            raise HarnessError(f"The harness speaks {one_line(identity.protocol)}, and agent-tui speaks {PROTOCOL}.")
        if (earlier := self._harness_state.versions.get(identity.name)) not in (None, identity.state_version):
            raise HarnessError(
                f"The harness {one_line(identity.name)} has state_version {one_line(identity.state_version)}, and this "
                f"session's state has {earlier}. Start a new session, or go on without the harness."
            )
        self.identity = identity
        await peer.request("session/open", {"session_id": self.session_id}, self.harness.timeout)

    def cancel(self, peer: Peer, run: asyncio.Future[Frame]) -> None:
        """Returns at once, so that the turn need not wait for a harness that takes no notice."""

        async def enforce() -> None:
            await peer.wait(run, seconds=GRACE_SECONDS)
            if not run.done():
                peer.abandon("did not stop when it was cancelled")

        peer.send("session/cancel", {"session_id": self.session_id})
        self._cancelling = asyncio.create_task(enforce())

    async def _drop(self, seconds: float = 0) -> None:
        peer, self._peer = self._peer, None
        if peer:
            await finish(peer.close(seconds))

    async def close(self) -> None:
        if self._cancelling:
            await self._cancelling
        if self._peer and not self._peer.broken.done():
            leaving = ["session/close", *["session/delete"] * (self._entry.path is None)]
            for method, params in (*((each, {"session_id": self.session_id}) for each in leaving), ("shutdown", {})):
                with suppress(HarnessError):
                    await self._peer.request(method, params, GRACE_SECONDS)
        await self._drop(GRACE_SECONDS)
