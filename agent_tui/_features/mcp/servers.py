"""The servers of one folder, what the user can do with each, and their state in words."""

import asyncio
from collections.abc import Callable, Container, Iterable, Mapping

from agent_tui._config.settings import Config
from agent_tui._features.mcp.consent import Consent, Level
from agent_tui._features.mcp.definition import Definition
from agent_tui._features.mcp.files import definitions
from agent_tui._features.mcp.server import Server, Surroundings
from agent_tui._features.mcp.tools import Named, direct, named
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.text import count, one_line
from agent_tui._store.redact import Redactor

LEVELS: dict[str, Level] = {"allow": "allowed", "trust": "trusted", "off": "off"}
MEANINGS = {
    "allowed": "It runs outside the sandbox, with all your rights. Each call of its tools asks first.",
    "trusted": "It runs outside the sandbox, with all your rights. Tools that it marks read-only run without asking.",
}
NONE_SET_UP = "No MCP server is set up. Put one in .mcp.json, or name a file with --mcp-config."
_LOG_LINES = 10


class Servers:
    """The MCP servers of one folder, for a session or for `agent-tui mcp`."""

    def __init__(
        self, config: Config, environment: Mapping[str, str], redactor: Redactor, changed: Callable[[Server], None]
    ) -> None:
        self.all: dict[str, Server] = {}
        self.taken: Container[str] = ()
        """The names of the session's other tools."""
        self.direct: set[str] = set()
        """The real names of the tools that go into requests. The rest are on demand."""
        self._config = config
        self._consent = Consent(config.home)
        self._around = Surroundings(config, environment, redactor, changed)

    async def read(self) -> list[str]:
        """Bring the list up to date with the files, and start nothing. Returns warnings."""
        found, problems = await asyncio.to_thread(definitions, self._config)
        from_caller = {name for name, server in self.all.items() if not server.definition.place}
        for name in self.all.keys() - from_caller - {each.name for each in found}:
            await self.all.pop(name).stop()
        return problems + await self.put(each for each in found if each.name not in from_caller)

    async def put(self, found: Iterable[Definition]) -> list[str]:
        """Add servers, each in place of one with its name and another entry. Returns warnings."""
        problems = []
        for each in found:
            earlier = self.all.get(each.name)
            if earlier and earlier.definition == each:
                continue
            try:
                level = self._consent.of(each)
            except StoreError as error:
                level = "allowed" if each.given and not each.says("disabled") else None
                if str(error) not in problems:
                    problems.append(str(error))
            self.all[each.name] = Server(each, level, self._around)
            if earlier:
                await earlier.stop()
        return problems

    def find(self, name: str) -> Server:
        if name not in self.all:
            known = f"The servers are: {one_line(', '.join(self.all), 400)}." if self.all else "None is set up."
            raise UsageError(f"There is no MCP server {name!r}. {known}")
        return self.all[name]

    def may_run(self, server: Server) -> bool:
        """Whether it has consent. A read-only session needs trust, since only then does any tool count as reading."""
        return server.level == "trusted" or (server.level == "allowed" and not self._config.settings.read_only)

    def require_consent(self, server: Server, command: str) -> None:
        if not self.may_run(server):
            verb = "trust" if self._config.settings.read_only else "allow"
            raise UsageError(f"{server.name} is not allowed to start. `{command} {verb} {server.name}` lets it.")

    def start(self) -> None:
        for server in self.all.values():
            if server.state == "idle" and self.may_run(server):
                server.start()

    async def decide(self, server: Server, level: Level) -> None:
        """Record the user's choice, and stop the server if it may no longer run."""
        if server.definition.place:
            self._consent.record(server.definition, level)
        server.level = level
        if self.may_run(server):
            self._around.changed(server)
        else:
            await server.stop()

    async def close(self) -> None:
        await asyncio.gather(*(server.stop() for server in self.all.values()))

    def tools(self, refused: bool = False) -> list[Named]:
        """The tools that no deny rule names.

        `refused` adds those that are denied under the name that the model uses: policy refuses them, and says why.
        """
        kept = []
        for tool in named(self.all.values(), self.taken):
            if self._is_denied(tool.short):
                if refused:
                    kept.append(tool)
            elif not self._is_denied(tool.real) and not self._is_denied(tool.unmarked):
                kept.append(tool)
        return kept

    def tools_of(self, server: Server) -> list[Named]:
        return [each for each in self.tools() if each.server is server]

    def _is_denied(self, name: str) -> bool:
        return any(rule.names(name) for rule in self._config.deny if not rule.pattern)

    def place(self, window: int | None) -> None:
        """Choose the tools that go into requests, for a model with this context window."""
        usable = [each for each in self.tools() if each.effect == "read" or not self._config.settings.read_only]
        self.direct = direct(usable, self._config.settings.mcp.direct_tokens, window)

    def state(self, server: Server) -> str:
        """A server's state in one line, with what its tools cost."""
        if server.level in (None, "off"):
            return server.level or "needs consent"
        if not self.may_run(server):
            return "not started: the session is read-only, and it is not trusted"
        state = f"{server.state}, trusted" if server.level == "trusted" else server.state
        if server.state == "failed":
            return f"{state}: {server.fault}"
        if server.state != "ready":
            return state
        tools = self.tools_of(server)
        facts = [state, count(len(tools), "tool")]
        if sent := sum(each.listed.tokens for each in tools if each.real in self.direct):
            facts.append(f"~{sent:,} tokens a request")
        if on_demand := sum(each.listed.tokens for each in tools if each.real not in self.direct):
            facts.append(f"~{on_demand:,} tokens on demand")
        return " · ".join(facts)

    def details(self, server: Server) -> str:
        """What `show` prints: a server's state, entry, tools, problems and last output."""
        lines = [f"{one_line(server.name)}, from {server.definition.source}: {self.state(server)}"]
        lines.append(server.definition.shown())
        lines += [f"  {tool.real} ({self._facts_of(tool)})" for tool in self.tools_of(server)]
        lines += server.problems
        if server.log:
            lines += ["It printed:", *server.log.split("\n")[-_LOG_LINES:]]
        return "\n".join(lines)

    def _facts_of(self, tool: Named) -> str:
        facts = [f"~{tool.listed.tokens:,} tokens"]
        if tool.effect == "read":
            facts.append("read-only")
        elif tool.listed.read_only:
            facts.append("said to be read-only")
        if tool.oddity:
            facts.append(f"on demand, since {tool.oddity}")
        elif tool.real not in self.direct:
            facts.append("on demand")
        if tool.short != tool.real:
            facts.append(f"called {tool.short}")
        return ", ".join(facts)
