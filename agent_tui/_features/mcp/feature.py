"""MCP servers in a session, and /mcp. With none set up, nothing more is loaded."""

from functools import partial
from typing import TYPE_CHECKING, Any

from agent_tui._agent.agent import Agent
from agent_tui._config.mcp import usual_files
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Confirm, Item, Pick, Response

if TYPE_CHECKING:
    from agent_tui._features.mcp.client import Client
    from agent_tui._features.mcp.consent import Level
    from agent_tui._features.mcp.server import Server

_CLIENTS: dict[Agent, "Client"] = {}
"""Those of the open sessions, by their main agents."""
_ACTIONS = {
    "show": "Its entry, its tools and what it printed",
    "allow": "Start it; each call asks",
    "trust": "Start it; tools that it calls read-only run unasked",
    "restart": "Read its entry anew, and start it again",
    "login": "Log in with a browser",
    "logout": "Forget its login",
    "off": "Stop it, and do not ask again",
}


async def attach(context: FeatureContext) -> None:
    context.add_command("mcp", "[ACTION NAME]", "See and manage MCP servers", partial(_slash, context))
    settings = context.config.settings
    if settings.mcp_config or (settings.mcp.discover and usual_files(context.config.folder)):
        context.warn_at_start(await _client(context).discover())


async def add_servers(context: FeatureContext, servers: dict[str, dict[str, Any]]) -> None:
    """Start servers that the caller has consent for, given as the value of an `mcpServers` key. Returns at once.

    Each takes the place of one with its name. A fault costs that server alone, and is told as a notice.
    """
    if servers:
        await _client(context).add(servers)


def _client(context: FeatureContext) -> "Client":
    from agent_tui._features.mcp.client import Client

    if context.main not in _CLIENTS:
        _CLIENTS[context.main] = client = Client(context)
        context.on_start(client.start)
        context.resources.callback(_CLIENTS.pop, context.main)
        context.resources.push_async_callback(client.close)
    return _CLIENTS[context.main]


async def _slash(context: FeatureContext, argument: str) -> Response:
    client, (action, name) = _client(context), [*argument.strip().split(None, 1), "", ""][:2]
    servers, problems = client.servers, await client.servers.read()
    for problem in problems:
        context.emit(Notice(problem, "warning"))
    client.start()
    if not context.busy:
        client.place()
    if not action:
        if not servers.all:
            return Notice("No MCP server is set up. Put one in .mcp.json, or name a file with --mcp-config.")
        items = [
            Item(one_line(key), partial(_menu, client, each), servers.state(each)) for key, each in servers.all.items()
        ]
        return Pick("MCP servers", items)
    if argument.strip() in servers.all:
        return _menu(client, servers.find(argument.strip()))
    if action not in _ACTIONS or not name:
        raise UsageError(f"Write /mcp to list the servers, or /mcp ACTION NAME with one of: {', '.join(_ACTIONS)}.")
    return await _act(client, action, servers.find(name.strip("\"'")))


def _menu(client: "Client", server: "Server") -> Pick:
    runs = client.servers.may_run(server)
    offered = {
        "allow": server.level != "allowed", "trust": server.level != "trusted", "off": server.level != "off",
        "restart": runs, "login": runs and server.is_remote, "logout": runs and server.is_remote,
    }  # fmt: skip
    items = [
        Item(key, partial(_act, client, key, server), text) for key, text in _ACTIONS.items() if offered.get(key, True)
    ]
    return Pick(f"{one_line(server.name, 60)}, from {one_line(server.definition.source, 60)}", items)


async def _act(client: "Client", action: str, server: "Server") -> Response:
    from agent_tui._features.mcp.servers import LEVELS, MEANINGS

    name = one_line(server.name, 60)
    if action == "show":
        return Notice(client.servers.details(server))
    if action == "off":
        return await _decide(client, server, "off")
    if level := LEVELS.get(action):
        title = f"{action.capitalize()} the MCP server {name}, from {one_line(server.definition.source, 60)}?"
        card = Card("mcp", title, MEANINGS[level], detail=server.definition.shown(), yes=action, no="not now")
        return Confirm(card, partial(_decide, client, server, level))
    client.servers.require_consent(server, "/mcp")
    if action == "login":
        client.log_in(server)
        return Notice(f"Logging in to {name}.")
    if action == "logout":
        await server.log_out()
    client.restart(server)
    return Notice(f"Logged out of {name}." if action == "logout" else f"Starting {name}.")


async def _decide(client: "Client", server: "Server", level: "Level") -> Notice:
    await client.servers.decide(server, level)
    if starts := client.servers.may_run(server) and server.state not in ("starting", "ready"):
        client.restart(server)
    return Notice(f"{one_line(server.name, 60)} is {level}{', and starting' * starts}.")
