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

_INSTRUCTION_CHARACTERS = 8000
_QUIET_SECONDS = 3
"""How long a turn waits for servers before it tells the user why."""
_PROBLEMS_SHOWN = 3


class Client:
    """A session's MCP client: keeps the main agent's tools in step with the servers, and tells the user of faults."""

    def __init__(self, context: FeatureContext) -> None:
        self.servers = Servers(context.config, context.environment, context.redactor, self._changed)
        self._context = context
        self._command = "/mcp" if context.attended else "agent-tui mcp"
        self._published: list[Tool] = []
        self._held: list[Notice] | None = []
        """Notices that wait for a front end to watch. None once one does."""
        self._said: set[str] = set()
        self._waited_for: set[Server] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        context.on_start(self.start)
        context.before_turn(self._before_turn)
        context.before_child_works(self._pass_on_instructions)
        context.resources.push_async_callback(self.close)

    async def discover(self) -> list[Notice]:
        """Read the files that name servers, and return what the user should know of them. Starts nothing."""
        notices = [Notice(text, "warning") for text in await self.servers.read()]
        if waiting := [each for each in self.servers.all.values() if each.level is None]:
            names = one_line(", ".join(f"{each.name} ({each.definition.source})" for each in waiting), 300)
            text = f"Found {count(len(waiting), 'MCP server')}: {names}. None starts without your consent"
            notices.append(Notice(f"{text}: {self._command} lets you allow each or switch it off."))
        return notices

    async def add(self, servers: dict[str, dict[str, Any]]) -> None:
        """Start servers that come from the caller rather than from a file."""
        await self.servers.put(
            Definition(name, raw, source="the caller", place="", given=True) for name, raw in servers.items()
        )
        self.servers.start()

    def start(self) -> None:
        """Show the notices that were held back, and start the servers that may run."""
        held = self._held or []
        self._held = None
        for notice in held:
            self._context.emit(notice)
        self.servers.start()
        for server in self.servers.all.values():
            if server.level == "allowed" and not self.servers.may_run(server):
                self._tell_once(self._state_of(server))

    def place(self) -> None:
        """Decide which tools go into requests, and which are on demand."""
        self._publish()  # first, to learn which names are taken
        self.servers.place(self._context.main_model.facts.window)
        self._publish()

    def restart(self, server: Server) -> None:
        """Start a server again in the background. A notice says how it went."""

        async def report() -> None:
            await server.settled.wait()
            if server.state == "ready":
                if not self._context.in_turn:
                    self.place()
                self._tell(self._state_of(server))

        self._waited_for.discard(server)
        self._said.clear()
        server.start()
        self._in_background(report())

    def log_in(self, server: Server) -> None:
        """Log in through a browser in the background, and then start the server again."""

        async def work() -> None:
            try:
                await server.log_in(self._tell)
            except AgentError as error:
                self._tell(str(error), "error")
                return
            if self.servers.may_run(server) and server in self.servers.all.values():
                self.restart(server)

        self._in_background(work())

    async def close(self) -> None:
        self._held = []  # nobody is watching any more
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, self.servers.close(), return_exceptions=True)

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _before_turn(self) -> None:
        self.start()
        # A slow server holds up one turn at most.
        starting = [
            each for each in self.servers.all.values() if each.state == "starting" and each not in self._waited_for
        ]
        if starting:
            self._waited_for.update(starting)
            await self._wait_for(starting)
        self.place()
        await self._pass_on_instructions()

    async def _pass_on_instructions(self) -> None:
        """Give the acting agent each server's instructions, unless its context has them.

        They are notes, since servers start late, and a change to the system prompt would lose the cache.
        """
        context = self._context
        for server in self.servers.all.values():
            names = [tool.real for tool in self.servers.tools_of(server)]
            is_usable = any(name in context.tools and not context.policy.refusal(name, "read") for name in names)
            if not (server.instructions and is_usable):
                continue
            heading = f"[From the MCP server {one_line(server.name, 60)}, not the user, on how to use its tools:]"
            note = context.redacted(f"{heading}\n{server.instructions[:_INSTRUCTION_CHARACTERS]}")
            if not any(unit.text == note for unit in context.history.units):
                context.note(note)

    async def _wait_for(self, starting: list[Server]) -> None:
        seconds = self._context.config.settings.mcp.wait
        late = await _still_starting(starting, min(seconds, _QUIET_SECONDS))
        if late and seconds > _QUIET_SECONDS:
            self._tell(f"Waiting up to {seconds:g} s for MCP servers to start: {late}.")
            late = await _still_starting(starting, seconds - _QUIET_SECONDS)
        if late:
            self._tell(f"This turn goes on without MCP servers that are still starting: {late}.", "warning")

    def _changed(self, server: Server) -> None:
        self._publish()
        name = one_line(server.name)
        if server.state == "failed":
            again = " The next call starts it again." if server.tools else ""
            self._tell(f"MCP server {name} failed: {server.fault}.{again}", "warning")
        elif server.state == "needs login":
            self._tell(f"MCP server {name} needs a login: {self._command} login {name}", "warning")
        elif server.state == "ready":
            self._tell_problems(server)

    def _tell_problems(self, server: Server) -> None:
        """Name the tools that were left out, or that no request can hold."""
        problems = list(server.problems)
        for tool in self.servers.tools_of(server):
            if tool.listed.oddity:
                problems.append(f"{tool.real} is only on demand, since {tool.oddity}.")
        if not problems:
            return
        name = one_line(server.name)
        text = f"MCP server {name}: {' '.join(problems[:_PROBLEMS_SHOWN])}"
        if len(problems) > _PROBLEMS_SHOWN:
            text += f" {self._command} show {name} has {len(problems) - _PROBLEMS_SHOWN} more."
        self._tell_once(text)

    def _publish(self) -> None:
        """Replace our tools among the main agent's. A child's call can cause this, by starting a lost server."""
        tools = self._context.main_tools
        for tool in self._published:
            if tools.get(tool.spec.name) is tool:
                del tools[tool.spec.name]
        self.servers.taken = set(tools)
        self._published = [
            as_tool(self._context, each, on_demand=each.real not in self.servers.direct)
            for each in self.servers.tools(refused=True)
        ]
        tools.update((tool.spec.name, tool) for tool in self._published)

    def _state_of(self, server: Server) -> str:
        return f"MCP server {one_line(server.name)}: {self.servers.state(server)}."

    def _tell_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._tell(text, "warning")

    def _tell(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        if self._held is None:
            self._context.emit(Notice(text, level))
        else:
            self._held.append(Notice(text, level))


async def _still_starting(servers: list[Server], seconds: float) -> str:
    """Wait so long for the servers, and return the names of those that have not settled."""
    try:
        async with asyncio.timeout(seconds):
            for server in servers:
                await server.settled.wait()
    except TimeoutError:
        return one_line(", ".join(each.name for each in servers if each.state == "starting"))
    return ""
