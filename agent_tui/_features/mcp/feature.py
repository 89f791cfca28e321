"""MCP servers in a session, and /mcp. With none set up, nothing more is loaded."""

from functools import partial
from typing import TYPE_CHECKING, Any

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

_NAME_WIDTH = 60
_ACTIONS = {
    "show": "Show its entry, its tools and what it printed",
    "allow": "Start it, and ask before each call",
    "trust": "Start it, and run its read-only tools without asking",
    "restart": "Read its entry again, and restart it",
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

    return context.shared(Client, lambda: Client(context))


async def _slash(context: FeatureContext, argument: str) -> Response:
    client = _client(context)
    servers = client.servers
    for problem in await servers.read():
        context.emit(Notice(problem, "warning"))
    client.start()
    if not context.busy:
        client.place()
    argument = argument.strip()
    if not argument:
        return _list(client)
    if argument in servers.all:
        return _menu(client, servers.find(argument))
    match argument.split(maxsplit=1):
        case [action, name] if action in _ACTIONS:
            return await _act(client, action, servers.find(name.strip("\"'")))
    raise UsageError(f"Write /mcp to list the servers, or /mcp ACTION NAME with one of: {', '.join(_ACTIONS)}.")


def _list(client: "Client") -> Response:
    from agent_tui._features.mcp.servers import NONE_SET_UP

    if not client.servers.all:
        return Notice(NONE_SET_UP)
    items = [
        Item(one_line(name), partial(_menu, client, server), client.servers.state(server))
        for name, server in client.servers.all.items()
    ]
    return Pick("MCP servers", items)


def _menu(client: "Client", server: "Server") -> Pick:
    """The actions that make sense for a server in its present state."""
    runs = client.servers.may_run(server)
    offered = {
        "show": True,
        "allow": server.level != "allowed",
        "trust": server.level != "trusted",
        "restart": runs,
        "login": runs and server.is_remote,
        "logout": runs and server.is_remote,
        "off": server.level != "off",
    }
    items = [Item(key, partial(_act, client, key, server), text) for key, text in _ACTIONS.items() if offered[key]]
    return Pick(_name_and_source(server), items)


def _name_and_source(server: "Server") -> str:
    return f"{one_line(server.name, _NAME_WIDTH)}, from {one_line(server.definition.source, _NAME_WIDTH)}"


async def _act(client: "Client", action: str, server: "Server") -> Response:
    from agent_tui._features.mcp.servers import LEVELS, MEANINGS

    name = one_line(server.name, _NAME_WIDTH)
    if action == "show":
        return Notice(client.servers.details(server))
    if action == "off":
        return await _decide(client, server, "off")
    if level := LEVELS.get(action):
        title = f"{action.capitalize()} the MCP server {_name_and_source(server)}?"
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
    said = f"{one_line(server.name, _NAME_WIDTH)} is {level}"
    if client.servers.may_run(server) and not server.is_running:
        client.restart(server)
        return Notice(f"{said}, and starting.")
    return Notice(f"{said}.")
