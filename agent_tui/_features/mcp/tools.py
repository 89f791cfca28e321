"""Servers' tools as our own: their names, what policy is told of a call, and which go into the request."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from agent_tui._features.mcp.listed import Listed
from agent_tui._features.mcp.results import read_result
from agent_tui._features.mcp.server import Server
from agent_tui._protocol.effects import EffectClass, Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.messages import ToolSpec
from agent_tui._protocol.text import count, one_line, reveal
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import Folder

_MOST_PATHS = 1000
_LONGEST = 64
_WINDOW_SHARE = 10


@dataclass(frozen=True)
class Named:
    """`real` is the name for rules, cards and the ledger. The model has `short`, which differs if that is too long."""

    server: Server
    listed: Listed
    real: str

    @property
    def short(self) -> str:
        return self.real if len(self.real) <= _LONGEST else self.marked(self.real[: _LONGEST - 9])

    @property
    def effect(self) -> EffectClass:
        return "read" if self.listed.read_only and self.server.level == "trusted" else "destructive"

    @property
    def oddity(self) -> str:
        """Why no request may hold it."""
        if self.listed.oddity:
            return f"its schema has {self.listed.oddity}"
        return "" if self.real[0].isalpha() or self.real[0] == "_" else "its name starts with no letter"

    def marked(self, name: str) -> str:
        return f"{name}_{hashlib.sha256(json.dumps([self.server.name, self.listed.name]).encode()).hexdigest()[:8]}"

    @property
    def unmarked(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.server.name}_{self.listed.name}")


def named(servers: Iterable[Server], taken: Container[str]) -> list[Named]:
    """Tools that would share a name all get a mark, so that none takes over a name, or the trust in it, by chance."""
    plain = [Named(server, listed, "") for server in servers for listed in server.tools]
    uses = Counter(each.unmarked for each in plain)
    return [
        Named(each.server, each.listed, each.marked(name) if uses[name := each.unmarked] > 1 or name in taken else name)
        for each in plain
    ]


def direct(tools: list[Named], budget: int, window: int | None) -> set[str]:
    """The tools for the request: those of whole servers, the cheapest first."""
    left = min(budget, window // _WINDOW_SHARE) if window else budget
    fit, costs, chosen = [each for each in tools if not each.oddity], Counter[str](), set()
    for each in fit:
        costs[each.server.name] += each.listed.tokens
    for server, cost in sorted(costs.items(), key=lambda pair: pair[::-1]):
        if (left := left - cost) >= 0:
            chosen.add(server)
    return {each.real for each in fit if each.server.name in chosen}


def as_tool(context: FeatureContext, tool: Named, on_demand: bool) -> Tool:
    server, listed = tool.server, tool.listed

    def prepare(given: dict[str, Any]) -> Action:
        arguments = listed.checked(given)
        if server.is_local:
            paths = tuple(islice(_paths_in(context.folder, arguments), _MOST_PATHS))
            _refuse_closed(context, tool, paths)
            context.tool_context.secret_files.learn(paths)

        async def run(output: Output) -> ToolOutcome:
            try:
                result = await server.call(listed.name, arguments)
            except asyncio.CancelledError:
                output.write("The server may still have carried out the call." * (tool.effect != "read"))
                raise
            text, images = read_result(result, context.model.facts.images is not False)
            output.write(context.redactor.output(text))
            if images:
                context.note(f"{count(len(images), 'image')} from {tool.short}:", tuple(images))
            if result.get("isError"):
                said = context.redacted(text[:4000]).strip()
                return ToolOutcome(False, said.partition("\n")[0][:300], "The tool reported an error.")
            return ToolOutcome()

        return Action(_intent(tool, arguments), run)

    return Tool(ToolSpec(tool.short, listed.description, listed.schema), tool.effect, prepare, on_demand)


def _paths_in(folder: Folder, value: Any) -> Iterator[Path]:
    """No schema says which arguments are paths, so these are the texts that look like one."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(folder, each)
    elif isinstance(value, str) and 0 < len(value) < 1000 and value.isprintable():
        with suppress(ToolError, OSError):
            path = folder.resolve(value.removeprefix("file://"))
            if value.startswith(("/", "./", "~/")) or re.fullmatch(r"\S*\.\w+", value) or path.exists():
                yield path


def _refuse_closed(context: FeatureContext, tool: Named, paths: tuple[Path, ...]) -> None:
    reading, subject = tool.effect == "read", ", ".join(map(context.folder.name, paths[:3]))
    intent = Intent(tool.real, tool.effect, subject, reads=paths * reading, writes=paths * (not reading))
    if paths and context.policy.judge(intent).action == "deny":
        error = ToolError("Policy closes a path that this call names.")
        error.intent = intent
        raise error


def _intent(tool: Named, arguments: dict[str, Any]) -> Intent:
    server, name = tool.server, one_line(tool.server.name, 64)
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in arguments.items()}
    subject = one_line(" ".join(f"{key}={value[:200]}" for key, value in values.items())) or "no arguments"
    if tool.effect == "read":
        return Intent(tool.real, "read", subject)
    unproven = f"{name} says that this tool only reads, but is not trusted (/mcp trust {name})"
    return Intent(
        tool.real,
        "destructive",
        subject,
        summary=reveal(
            "\n".join(f"{one_line(key)}: {_spread(arguments[key]) or text}" for key, text in values.items())
        ),
        caution=unproven if tool.listed.read_only else f"the MCP server {name} carries it out, outside the sandbox",
        permanent=f"what the server {name} does{' outside the folder' * server.is_local} is not recorded",
        question=f"Call {one_line(tool.real)}?",
        watched=server.is_local,
    )


def _spread(value: Any) -> str:
    """A text of several lines is shown as those, set in so that none passes for an argument."""
    return f"\n{value}".replace("\n", "\n  │ ") if isinstance(value, str) and "\n" in value else ""
