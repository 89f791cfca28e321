"""One server's life: started in the background, listed, called, lost and started again."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from agent_tui._config.settings import Config
from agent_tui._features.mcp.consent import Level
from agent_tui._features.mcp.definition import Definition, Launch
from agent_tui._features.mcp.listed import Listed
from agent_tui._protocol.errors import AgentError, ToolError, UsageError, describe
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._providers.endpoints import is_loopback
from agent_tui._store.redact import Redactor
from agent_tui._system.process import Collected
from agent_tui._system.threads import finish

if TYPE_CHECKING:
    from agent_tui._features.mcp.connection import Connection, Remote

State = Literal["idle", "starting", "ready", "needs login", "failed"]
_LOG_BYTES = 4000
_RELIST_SECONDS, _GOODBYE_SECONDS = 0.2, 1


@dataclass(frozen=True)
class Surroundings:
    """`changed` is told of a server whose state or tools are new."""

    config: Config
    environment: Mapping[str, str]
    redactor: Redactor
    changed: Callable[["Server"], None]


async def _load() -> None:
    await asyncio.to_thread(import_module, "agent_tui._features.mcp.connection")


async def _ended(task: asyncio.Task[None]) -> None:
    """A server that does not answer the goodbye is not waited for."""
    while (await asyncio.wait([task], timeout=_GOODBYE_SECONDS))[1]:
        task.cancel()


class Server:
    """One that is lost keeps its `tools`, so that requests stay the same, and the next call starts it again."""

    def __init__(self, definition: Definition, level: Level | None, around: Surroundings) -> None:
        self.definition, self.name, self.level = definition, definition.name, level
        self.state: State = "idle"
        self.fault = ""
        self.tools: list[Listed] = []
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
        self._stirred = asyncio.Event()

    @property
    def is_remote(self) -> bool:
        return self._remote is not None

    @property
    def log(self) -> str:
        """The last that it printed beside its messages."""
        return self._around.redactor.text(sanitise(self._log.tail.decode(errors="replace"))).strip()

    def start(self) -> None:
        """Returns at once. One that is running is stopped first."""
        earlier = self._cancel()
        self._task = asyncio.create_task(self._live(earlier))
        self._become("starting")

    async def stop(self) -> None:
        task, self.tools, self.problems = self._cancel(), [], []
        self._become("idle")
        if task:
            await _ended(task)

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The result, as JSON. A call is never sent twice."""
        if self.state in ("failed", "needs login"):
            self.start()
        await self.settled.wait()
        if (connection := self._connection) is None:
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
                    await asyncio.wait([self._task], timeout=0.2)  # the transport may know a better reason
                if self._connection is connection:
                    self._fail(error)
                fault = self.why if self.state != "starting" else fault
            if was_refused(error):
                raise ToolError(f"The MCP server {self.name} refused the call: {fault}.") from error
        raise ToolError(f"The MCP server {self.name} gave no result: {fault}. It may still have carried out the call.")

    @property
    def why(self) -> str:
        if self.state == "needs login":
            return f"the user has to log in, with /mcp login {self.name}"
        return self.fault or "it was switched off"

    async def log_in(self, show: Callable[[str], None]) -> None:
        await self.settled.wait()
        await self._account("The login to", lambda remote: remote.log_in(self._challenge, show))

    async def log_out(self) -> None:
        await self._account("The logout from", lambda remote: remote.log_out())

    async def _account(self, what: str, work: Callable[["Remote"], Any]) -> None:
        await _load()
        from agent_tui._features.mcp.connection import Remote, explain

        try:
            if (launch := await self._launch()).type == "stdio":
                raise UsageError("it is a program on this machine, and has no login")
            await work(Remote(launch, self._around.config.home, self._around.redactor))
        except Exception as error:
            raise AgentError(f"{what} {self.name} failed: {self._safe(explain(error))}.") from error

    async def _launch(self) -> Launch:
        launch, redactor = (
            await asyncio.to_thread(self.definition.launch, self._around.config.folder),
            self._around.redactor,
        )
        headers = {name.replace("-", "_"): value for name, value in launch.headers.items()}
        redactor.learn_environment({**launch.env, **headers, "CLIENT_SECRET": launch.oauth.client_secret})
        self.is_local = launch.type == "stdio" or is_loopback(launch.url)
        return launch

    async def _live(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await finish(_ended(earlier))
        try:
            launch = await self._launch()
        except Exception as error:  # it must not stay "starting"
            return self._lost(describe(error))
        try:
            await _load()
            await self._serve(launch)
        except Exception as error:
            if self._is_current():
                self._fail(error)

    async def _serve(self, launch: Launch) -> None:
        from agent_tui._features.mcp.connection import Remote, connect, stdio

        around, task, self._log = self._around, self._task, Collected(_LOG_BYTES)
        seconds = around.config.settings.mcp.timeout

        def lost(why: str) -> None:
            if self._task is task and self.state in ("starting", "ready"):
                last = [line for line in self.log.split("\n") if "error" in line.lower()] or self.log.split("\n")
                self._lost(why + f", after printing: {last[-1].strip()}" * bool(last[-1]))

        self._remote = None if launch.type == "stdio" else Remote(launch, around.config.home, around.redactor)
        transport = (
            self._remote.transport if self._remote else partial(stdio, launch, around.environment, self._log, lost)
        )
        async with asyncio.timeout(seconds) as limit, connect(transport, self._stirred.set) as connection:
            while True:
                self._stirred.clear()
                self.tools, self.problems = await connection.tools(around.redactor.text)
                limit.reschedule(None)
                self._connection = connection
                self._become("ready")
                await self._stirred.wait()
                await asyncio.sleep(_RELIST_SECONDS)

    def _is_current(self) -> bool:
        return self._task is asyncio.current_task() and self.state in ("starting", "ready")

    def _cancel(self) -> asyncio.Task[None] | None:
        if self._task and self.state in ("starting", "ready"):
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
        return one_line(self._around.redactor.text(sanitise(text)), 600).rstrip(".")

    def _become(self, state: State, fault: str = "") -> None:
        self.state, self.fault = state, fault
        if state != "ready":
            self._connection = None
        if state == "starting":
            self.settled.clear()
        else:
            self.settled.set()
        self._around.changed(self)
