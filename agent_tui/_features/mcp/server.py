"""One server's life: started in the background, listed, called, lost and started again."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from agent_tui._config.error_log import traced
from agent_tui._config.settings import Config
from agent_tui._features.mcp.consent import Level
from agent_tui._features.mcp.definition import Definition, Launch
from agent_tui._features.mcp.listed import Listed
from agent_tui._protocol.errors import AgentError, ToolError, UsageError
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._providers.endpoints import is_loopback
from agent_tui._store.redact import Redactor
from agent_tui._system.process import Collected
from agent_tui._system.threads import finish

if TYPE_CHECKING:
    from agent_tui._features.mcp.connection import Connection, Remote

State = Literal["idle", "starting", "ready", "needs login", "failed"]
_LOG_BYTES = 4000
_RELIST_SECONDS = 0.2
"""The pause before tools are listed again, so that a burst of changes costs one listing."""
_GOODBYE_SECONDS = 1
_REASON_SECONDS = 0.2


@dataclass(frozen=True)
class Surroundings:
    """What all servers of a session share. `changed` is told of a server whose state or tools are new."""

    config: Config
    environment: Mapping[str, str]
    redactor: Redactor
    changed: Callable[["Server"], None]


async def _load_sdk() -> None:
    """Import the SDK in a thread, since it takes long enough to stall the screen."""
    await asyncio.to_thread(import_module, "agent_tui._features.mcp.connection")


async def _wait_for_end(task: asyncio.Task[None]) -> None:
    """Wait for a cancelled server's task. It is cancelled again if the server does not answer the goodbye."""
    await asyncio.wait([task], timeout=_GOODBYE_SECONDS)
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=_GOODBYE_SECONDS)


class Server:
    """One MCP server and its state.

    One that is lost keeps its `tools`, so that requests stay the same, and the next call starts it again.
    """

    def __init__(self, definition: Definition, level: Level | None, around: Surroundings) -> None:
        self.definition = definition
        self.name = definition.name
        self.level = level
        self.state: State = "idle"
        self.fault = ""
        self.tools: list[Listed] = []
        self.instructions = ""
        """What the server wants a model to know about using it."""
        self.problems: list[str] = []
        self.is_local = True
        self.settled = asyncio.Event()
        """Clear while it is starting."""
        self.settled.set()
        self._around = around
        self._log = Collected(_LOG_BYTES)
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._remote: Remote | None = None
        self._challenge: Any = None
        self._tools_changed = asyncio.Event()

    @property
    def is_running(self) -> bool:
        return self.state in ("starting", "ready")

    @property
    def is_remote(self) -> bool:
        return self._remote is not None

    @property
    def log(self) -> str:
        """The last that it printed beside its messages."""
        return self._around.redactor.text(sanitise(self._log.tail.decode(errors="replace"))).strip()

    def start(self) -> None:
        """Start it in the background. One that is running is stopped first."""
        earlier = self._cancel()
        self._task = asyncio.create_task(self._run(earlier))
        self._become("starting")

    async def stop(self) -> None:
        task = self._cancel()
        self.tools = []
        self.problems = []
        self._become("idle")
        if task:
            await _wait_for_end(task)

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a tool, and return its result as JSON. A call is never sent twice."""
        if self.state in ("failed", "needs login"):
            self.start()
        await self.settled.wait()
        connection = self._connection
        if connection is None:
            raise ToolError(f"The MCP server {self.name} is not running, so the call was not sent: {self.why}.")
        from agent_tui._features.mcp.connection import ends_connection, login_needed, was_refused

        seconds = self._around.config.settings.mcp.timeout
        try:
            return await connection.call(tool, arguments, seconds)
        except TimeoutError:
            fault = f"it was silent for {seconds:g} s (the setting mcp.timeout), and was asked to cancel"
        except Exception as error:
            fault = self._explain(error)
            if ends_connection(error) or login_needed(error):
                if self._task and ends_connection(error) and self._connection is connection:
                    await asyncio.wait([self._task], timeout=_REASON_SECONDS)  # the transport may know a better reason
                if self._connection is connection:
                    self._fail(error)
                if self.state != "starting":
                    fault = self.why
            if was_refused(error):
                raise ToolError(f"The MCP server {self.name} refused the call: {fault}.") from error
        raise ToolError(f"The MCP server {self.name} gave no result: {fault}. It may still have carried out the call.")

    @property
    def why(self) -> str:
        """Why it is not running."""
        if self.state == "needs login":
            return f"the user has to log in, with /mcp login {self.name}"
        return self.fault or "it was switched off"

    async def log_in(self, tell: Callable[[str], None]) -> None:
        await self.settled.wait()
        await self._change_login("The login to", lambda remote: remote.log_in(self._challenge, tell))

    async def log_out(self) -> None:
        await self._change_login("The logout from", lambda remote: remote.log_out())

    async def _change_login(self, what: str, work: Callable[["Remote"], Any]) -> None:
        await _load_sdk()
        from agent_tui._features.mcp.connection import Remote, explain

        try:
            launch = await self._launch()
            if launch.type == "stdio":
                raise UsageError("it is a program on this machine, and has no login")
            await work(Remote(launch, self._around.config.home, self._around.redactor))
        except Exception as error:
            raise AgentError(f"{what} {self.name} failed: {self._safe(explain(error))}.") from error

    async def _launch(self) -> Launch:
        """Fill in its entry, and teach the redactor the secrets in it."""
        launch = await asyncio.to_thread(self.definition.launch, self._around.config.folder)
        headers = {name.replace("-", "_"): value for name, value in launch.headers.items()}
        self._around.redactor.learn_environment({**launch.env, **headers, "CLIENT_SECRET": launch.oauth.client_secret})
        self.is_local = launch.type == "stdio" or is_loopback(launch.url)
        return launch

    async def _run(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await finish(_wait_for_end(earlier))
        try:
            launch = await self._launch()
        except Exception as error:  # it must not stay "starting"
            self._lost(traced(error))
            return
        try:
            await _load_sdk()
            await self._serve(launch)
        except Exception as error:
            if self._task is asyncio.current_task() and self.is_running:
                self._fail(error)

    async def _serve(self, launch: Launch) -> None:
        """Connect, and keep the list of tools up to date until the task is cancelled."""
        from agent_tui._features.mcp.connection import Remote, connect, stdio

        around = self._around
        task = self._task
        self._log = Collected(_LOG_BYTES)

        def lost(why: str) -> None:
            if self._task is task and self.is_running:
                printed = self._last_error_line()
                self._lost(f"{why}, after printing: {printed.strip()}" if printed else why)

        self._remote = None if launch.type == "stdio" else Remote(launch, around.config.home, around.redactor)
        transport = (
            self._remote.transport if self._remote else partial(stdio, launch, around.environment, self._log, lost)
        )
        seconds = around.config.settings.mcp.timeout
        async with asyncio.timeout(seconds) as limit, connect(transport, self._tools_changed.set) as connection:
            self.instructions = (connection.client.instructions or "").strip()
            while True:
                self._tools_changed.clear()
                self.tools, self.problems = await connection.tools(around.redactor.text)
                limit.reschedule(None)  # the limit is for starting only
                self._connection = connection
                self._become("ready")
                await self._tools_changed.wait()
                await asyncio.sleep(_RELIST_SECONDS)

    def _last_error_line(self) -> str:
        """The last line of its log that mentions an error, or else the last of all."""
        lines = self.log.split("\n")
        errors = [line for line in lines if "error" in line.lower()]
        return (errors or lines)[-1]

    def _cancel(self) -> asyncio.Task[None] | None:
        if self._task and self.is_running:
            self._task.cancel()
        return self._task

    def _fail(self, error: Exception) -> None:
        from agent_tui._features.mcp.connection import login_needed

        if needed := login_needed(error):
            self._challenge = needed.challenge
        self._lost(self._explain(error), "needs login" if needed else "failed")

    def _lost(self, fault: str, state: State = "failed") -> None:
        if self._task is not asyncio.current_task():
            self._cancel()
        self._become(state, self._safe(fault))

    def _explain(self, error: Exception) -> str:
        from agent_tui._features.mcp.connection import explain

        if isinstance(error, TimeoutError):
            return f"it did not start within {self._around.config.settings.mcp.timeout:g} s (the setting mcp.timeout)"
        return self._safe(explain(error, self._remote.status if self._remote else 0))

    def _safe(self, text: str) -> str:
        """A server's words, fit to stand inside a sentence of ours."""
        return one_line(self._around.redactor.text(sanitise(text)), 600).rstrip(".")

    def _become(self, state: State, fault: str = "") -> None:
        self.state = state
        self.fault = fault
        if state != "ready":
            self._connection = None
        if state == "starting":
            self.settled.clear()
        else:
            self.settled.set()
        self._around.changed(self)
