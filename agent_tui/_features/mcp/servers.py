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
    "trusted": "It runs outside the sandbox, with all your rights. Tools that it calls read-only run unasked.",
}


class Servers:
    """`taken` are the names of other tools. `direct` are the real names of those that go into requests."""

    def __init__(
        self, config: Config, environment: Mapping[str, str], redactor: Redactor, changed: Callable[[Server], None]
    ) -> None:
        self.all: dict[str, Server] = {}
        self.taken: Container[str] = ()
        self.direct: set[str] = set()
        self._config, self._consent = config, Consent(config.home)
        self._around = Surroundings(config, environment, redactor, changed)

    async def read(self) -> list[str]:
        """Bring the list up to date with the files, and start nothing. Returns warnings."""
        found, problems = await asyncio.to_thread(definitions, self._config)
        ours = {name for name, server in self.all.items() if not server.definition.place}
        for name in self.all.keys() - ours - {each.name for each in found}:
            await self.all.pop(name).stop()
        return problems + await self.put(each for each in found if each.name not in ours)

    async def put(self, found: Iterable[Definition]) -> list[str]:
        problems = {}
        for each in found:
            if (earlier := self.all.get(each.name)) and earlier.definition == each:
                continue
            try:
                level = self._consent.of(each)
            except StoreError as error:
                level, problems[str(error)] = "allowed" if each.given and not each.says("disabled") else None, True
            self.all[each.name] = Server(each, level, self._around)
            if earlier:
                await earlier.stop()
        return list(problems)

    def find(self, name: str) -> Server:
        if name not in self.all:
            known = f"The servers are: {one_line(', '.join(self.all), 400)}." if self.all else "None is set up."
            raise UsageError(f"There is no MCP server {name!r}. {known}")
        return self.all[name]

    def may_run(self, server: Server) -> bool:
        """A read-only session has no use for a server whose word does not count."""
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
        """Those that no deny rule names. `refused` adds those that the gate knows to be denied, and will say so of."""

        def is_denied(*names: str) -> bool:
            return any(rule.names(name) for rule in self._config.deny if not rule.pattern for name in names)

        tools = named(self.all.values(), self.taken)
        return [
            each for each in tools if (refused if is_denied(each.short) else not is_denied(each.real, each.unmarked))
        ]

    def place(self, window: int | None) -> None:
        usable = [each for each in self.tools() if each.effect == "read" or not self._config.settings.read_only]
        self.direct = direct(usable, self._config.settings.mcp.direct_tokens, window)

    def state(self, server: Server) -> str:
        if server.level in (None, "off"):
            return server.level or "needs consent"
        if not self.may_run(server):
            return "not started: the session is read-only, and it is not trusted"
        trust = ", trusted" * (server.level == "trusted")
        if server.state != "ready":
            return f"{server.state}{trust}" + f": {server.fault}" * (server.state == "failed")
        tools = [each for each in self.tools() if each.server is server]
        sent = sum(each.listed.tokens for each in tools if each.real in self.direct)
        rest = sum(each.listed.tokens for each in tools) - sent
        costs = [f"~{tokens:,} tokens {how}" for tokens, how in ((sent, "a request"), (rest, "on demand")) if tokens]
        return " · ".join([f"ready{trust}", count(len(tools), "tool"), *costs])

    def details(self, server: Server) -> str:
        lines = [f"{one_line(server.name)}, from {server.definition.source}: {self.state(server)}"]
        lines.append(server.definition.shown())
        for each in (each for each in self.tools() if each.server is server):
            facts = [
                f"~{each.listed.tokens:,} tokens",
                "read-only" if each.effect == "read" else "said to be read-only" * each.listed.read_only,
                f"on demand, since {each.oddity}" if each.oddity else "on demand" * (each.real not in self.direct),
                f"called {each.short}" * (each.short != each.real),
            ]
            lines.append(f"  {each.real} ({', '.join(filter(None, facts))})")
        printed = ["It printed:", *server.log.split("\n")[-10:]] if server.log else []
        return "\n".join([*lines, *server.problems, *printed])
