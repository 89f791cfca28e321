"""Servers in a session: their tools come and go with them, and a turn waits a little for those that are starting."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Literal

from agent_tui._features.mcp.definition import Definition
from agent_tui._features.mcp.server import Server
from agent_tui._features.mcp.servers import Servers
from agent_tui._features.mcp.tools import as_tool
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_QUIET_SECONDS = 3


class Client:
    def __init__(self, context: FeatureContext) -> None:
        self.servers = Servers(context.config, context.environment, context.redactor, self._changed)
        self._context = context
        self._command = "/mcp" if context.attended else "agent-tui mcp"
        self._published: list[Tool] = []
        self._held: list[Notice] | None = []
        """What there is to say before a front end is watching."""
        self._said: set[str] = set()
        self._waited_for: set[Server] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        context.before_turn(self._before_turn)

    async def discover(self) -> list[Notice]:
        notices = [Notice(text, "warning") for text in await self.servers.read()]
        if waiting := [each for each in self.servers.all.values() if each.level is None]:
            names = one_line(", ".join(f"{each.name} ({each.definition.source})" for each in waiting), 300)
            text = f"Found {count(len(waiting), 'MCP server')}: {names}. None starts without your consent"
            notices.append(Notice(f"{text}: {self._command} lets you allow each or switch it off."))
        return notices

    async def add(self, servers: dict[str, dict[str, Any]]) -> None:
        await self.servers.put(Definition(name, raw, "the caller", "", given=True) for name, raw in servers.items())
        self.servers.start()

    def start(self) -> None:
        held, self._held = self._held or [], None
        for notice in held:
            self._context.emit(notice)
        self.servers.start()
        for server in self.servers.all.values():
            if server.level == "allowed" and not self.servers.may_run(server):
                self._tell_once(f"MCP server {one_line(server.name)}: {self.servers.state(server)}.")

    def place(self) -> None:
        self._publish()  # which finds out the names that are taken
        self.servers.place(self._context.main_model.facts.window)
        self._publish()

    def restart(self, server: Server) -> None:
        """Returns at once, and says how it went."""

        async def report() -> None:
            await server.settled.wait()
            if server.state == "ready":
                if self._context.main.loop.steering is None:
                    self.place()
                self._tell(f"MCP server {one_line(server.name)}: {self.servers.state(server)}.")

        self._waited_for.discard(server)
        self._said.clear()
        server.start()
        self._in_background(report())

    def log_in(self, server: Server) -> None:
        async def work() -> None:
            try:
                await server.log_in(lambda url: self._tell(f"If no browser opens, go to {url}"))
            except AgentError as error:
                self._tell(str(error), "error")
                return
            if self.servers.may_run(server) and server in self.servers.all.values():
                self.restart(server)

        self._in_background(work())

    async def close(self) -> None:
        self._held = []
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, self.servers.close(), return_exceptions=True)

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _before_turn(self) -> None:
        """A server that has cost one turn its wait costs no other."""
        self.start()
        starting = [each for each in self.servers.all.values() if each.state == "starting"]
        if starting := [each for each in starting if each not in self._waited_for]:
            self._waited_for.update(starting)
            seconds = self._context.config.settings.mcp.wait
            if (late := await _late(starting, min(seconds, _QUIET_SECONDS))) and seconds > _QUIET_SECONDS:
                self._tell(f"Waiting up to {seconds:g} s for MCP servers to start: {late}.")
                late = await _late(starting, seconds - _QUIET_SECONDS)
            if late:
                self._tell(f"This turn goes on without MCP servers that are still starting: {late}.", "warning")
        self.place()

    def _changed(self, server: Server) -> None:
        self._publish()
        name, lines = one_line(server.name), []
        if server.state == "failed":
            again = " The next call starts it again." * bool(server.tools)
            self._tell(f"MCP server {name} failed: {server.fault}.{again}", "warning")
        elif server.state == "needs login":
            self._tell(f"MCP server {name} needs a login: {self._command} login {name}", "warning")
        elif server.state == "ready":
            odd = [each for each in self.servers.tools() if each.server is server and each.listed.oddity]
            lines = [*server.problems, *(f"{each.real} is only on demand, since {each.oddity}." for each in odd)]
        more = f" {self._command} show {name} has {len(lines) - 3} more." * (len(lines) > 3)
        if lines:
            self._tell_once(f"MCP server {name}: {' '.join(lines[:3])}{more}")

    def _publish(self) -> None:
        tools = self._context.main.tool_runner.tools
        for tool in self._published:
            if tools.get(tool.spec.name) is tool:
                del tools[tool.spec.name]
        self.servers.taken = set(tools)
        named = self.servers.tools(refused=True)
        self._published = [as_tool(self._context, each, each.real not in self.servers.direct) for each in named]
        self._context.add_tool(*self._published)

    def _tell_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._tell(text, "warning")

    def _tell(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        (self._context.emit if self._held is None else self._held.append)(Notice(text, level))


async def _late(servers: list[Server], seconds: float) -> str:
    """The names of those that are still starting after so long."""
    try:
        async with asyncio.timeout(seconds):
            for server in servers:
                await server.settled.wait()
    except TimeoutError:
        return one_line(", ".join(each.name for each in servers if each.state == "starting"))
    return ""
