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
_LONGEST_PATH = 1000
_LONGEST_NAME = 64
"""What providers take as a tool's name."""
_MARK_DIGITS = 8
_WINDOW_SHARE = 10
"""Tools in the request may fill one part in so many of the context window."""


@dataclass(frozen=True)
class Named:
    """A server's tool, under the name that it has in the session."""

    server: Server
    listed: Listed
    real: str
    """The name for rules, cards and the ledger."""

    @property
    def short(self) -> str:
        """The name that the model has. It differs from `real` only where that is too long."""
        if len(self.real) <= _LONGEST_NAME:
            return self.real
        return self.marked(self.real[: _LONGEST_NAME - _MARK_DIGITS - 1])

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
        """The name with a suffix that only this tool of this server gets."""
        digest = hashlib.sha256(json.dumps([self.server.name, self.listed.name]).encode()).hexdigest()
        return f"{name}_{digest[:_MARK_DIGITS]}"

    @property
    def unmarked(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.server.name}_{self.listed.name}")


def named(servers: Iterable[Server], taken: Container[str]) -> list[Named]:
    """Name the servers' tools. All that would share a name get a mark, so that none takes over the trust in it."""
    nameless = [Named(server, listed, "") for server in servers for listed in server.tools]
    uses = Counter(each.unmarked for each in nameless)
    tools = []
    for each in nameless:
        name = each.unmarked
        if uses[name] > 1 or name in taken:
            name = each.marked(name)
        tools.append(Named(each.server, each.listed, name))
    return tools


def direct(tools: list[Named], budget: int, window: int | None) -> set[str]:
    """The names of the tools for the request: those of whole servers, the cheapest first, within a budget of tokens."""
    left = min(budget, window // _WINDOW_SHARE) if window else budget
    fit = [each for each in tools if not each.oddity]
    costs = Counter[str]()
    for each in fit:
        costs[each.server.name] += each.listed.tokens
    chosen = set()
    for server in sorted(costs, key=lambda name: (costs[name], name)):
        left -= costs[server]
        if left >= 0:
            chosen.add(server)
    return {each.real for each in fit if each.server.name in chosen}


def as_tool(context: FeatureContext, tool: Named, on_demand: bool) -> Tool:
    """Wrap a server's tool, so that its calls are checked and recorded like any other."""
    server = tool.server
    listed = tool.listed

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
                if tool.effect != "read":
                    output.write("The server may still have carried out the call.")
                raise
            text, images = read_result(result, takes_images=context.model.facts.images is not False)
            output.write(context.redactor.output(text))
            if images:
                context.note(f"{count(len(images), 'image')} from {tool.short}:", tuple(images))
            if result.get("isError"):
                said = context.redacted(text[:4000]).strip()
                return ToolOutcome(
                    ok=False, summary=said.partition("\n")[0][:300], footer="The tool reported an error."
                )
            return ToolOutcome()

        return Action(_intent(tool, arguments), run)

    return Tool(ToolSpec(tool.short, listed.description, listed.schema), tool.effect, prepare, on_demand)


def _paths_in(folder: Folder, value: Any) -> Iterator[Path]:
    """The texts among the arguments that look like paths. No schema says which really are."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(folder, each)
    elif isinstance(value, str) and 0 < len(value) < _LONGEST_PATH and value.isprintable():
        with suppress(ToolError, OSError):
            path = folder.resolve(value.removeprefix("file://"))
            if value.startswith(("/", "./", "~/")) or re.fullmatch(r"\S*\.\w+", value) or path.exists():
                yield path


def _refuse_closed(context: FeatureContext, tool: Named, paths: tuple[Path, ...]) -> None:
    """Raise `ToolError` if policy denies one of the paths that a call names."""
    subject = ", ".join(map(context.folder.name, paths[:3]))
    if tool.effect == "read":
        intent = Intent(tool.real, tool.effect, subject, reads=paths)
    else:
        intent = Intent(tool.real, tool.effect, subject, writes=paths)
    if paths and context.policy.judge(intent).action == "deny":
        error = ToolError("Policy closes a path that this call names.")
        error.intent = intent
        raise error


def _intent(tool: Named, arguments: dict[str, Any]) -> Intent:
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in arguments.items()}
    subject = one_line(" ".join(f"{key}={value[:200]}" for key, value in values.items())) or "no arguments"
    if tool.effect == "read":
        return Intent(tool.real, "read", subject)
    name = one_line(tool.server.name, 64)
    if tool.listed.read_only:
        caution = f"{name} says that this tool only reads, but is not trusted (/mcp trust {name})"
    else:
        caution = f"the MCP server {name} carries it out, outside the sandbox"
    where = " outside the folder" if tool.server.is_local else ""
    lines = [f"{one_line(key)}: {_as_block(arguments[key]) or text}" for key, text in values.items()]
    return Intent(
        tool.real,
        "destructive",
        subject,
        summary=reveal("\n".join(lines)),
        caution=caution,
        permanent=f"what the server {name} does{where} is not recorded",
        question=f"Call {one_line(tool.real)}?",
        watched=tool.server.is_local,
    )


def _as_block(value: Any) -> str:
    """A text of several lines, indented so that none passes for an argument. Empty for any other value."""
    if isinstance(value, str) and "\n" in value:
        return f"\n{value}".replace("\n", "\n  │ ")
    return ""
