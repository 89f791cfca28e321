"""MCP servers in a session, and /mcp. With none set up, nothing more is loaded."""

from functools import partial
from typing import TYPE_CHECKING, Any

from agent_tui._config.mcp import usual_files
from agent_tui._host.responses import Confirm, Item, Pick, Response, Slash
from agent_tui._host.session import Session
from agent_tui._kit.agent import Agent
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice
from agent_tui._protocol.text import one_line

if TYPE_CHECKING:
    from agent_tui._mcp.client import Client
    from agent_tui._mcp.consent import Level
    from agent_tui._mcp.server import Server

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


async def attach(session: Session) -> None:
    session.offer(Slash("mcp", "[ACTION NAME]", "See and manage MCP servers", _slash))
    settings = session.config.settings
    if settings.mcp_config or (settings.mcp.discover and usual_files(session.config.folder)):
        session.notices += await _client(session).discover()


async def add_servers(session: Session, servers: dict[str, dict[str, Any]]) -> None:
    """Start servers that the caller has consent for, given as the value of an `mcpServers` key. Returns at once.

    Each takes the place of one with its name. A fault costs that server alone, and is told as a notice.
    """
    if servers:
        await _client(session).add(servers)


def _client(session: Session) -> "Client":
    from agent_tui._mcp.client import Client

    kit = session.kit
    if kit.main not in _CLIENTS:
        _CLIENTS[kit.main] = client = Client(kit)
        session.on_start.append(client.start)
        kit.resources.callback(_CLIENTS.pop, kit.main)
        kit.resources.push_async_callback(client.close)
    return _CLIENTS[kit.main]


async def _slash(session: Session, argument: str) -> Response:
    client, (action, name) = _client(session), [*argument.strip().split(None, 1), "", ""][:2]
    servers, problems = client.servers, await client.servers.read()
    for problem in problems:
        session.archive.journal.emit(Notice(problem, "warning"))
    client.start()
    if not session.busy:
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
    from agent_tui._mcp.servers import LEVELS, MEANINGS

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
