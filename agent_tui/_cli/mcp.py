"""`agent-tui mcp`."""

import os
from typing import TYPE_CHECKING

import click

from agent_tui._cli.options import warn, working_folder
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._features.mcp.server import Server
    from agent_tui._features.mcp.servers import Servers


@click.command("mcp")
@click.argument(
    "action", type=click.Choice(["list", "show", "allow", "trust", "off", "login", "logout"]), default="list"
)
@click.argument("name", required=False)
@click.option(
    "--mcp-config",
    metavar="FILE",
    multiple=True,
    help="Include the MCP servers that this JSON file lists under mcpServers.",
)
def command(action: str, name: str | None, mcp_config: tuple[str, ...]) -> int:
    """List MCP servers, choose which may start, and log in to them.

    \b
    list         Start the allowed servers, and show their state and token cost.
    show NAME    The same for one server, with its details.
    allow NAME   Let the server start.
    trust NAME   Also let the tools that it marks as read-only run unasked.
    off NAME     Take back allow and trust.
    login NAME   Log in to the server in your browser.
    logout NAME  Forget that login.
    """
    import asyncio

    if action == "list" and name is not None:
        raise UsageError("`list` takes no name.")
    if action != "list" and name is None:
        raise UsageError(f"Write `agent-tui mcp {action} NAME`.")
    config = load_config(Home.locate(), working_folder(), {"mcp_config": list(mcp_config)})
    return asyncio.run(_run(config, action, name))


async def _run(config: Config, action: str, name: str | None) -> int:
    from agent_tui._features.mcp.servers import LEVELS

    servers = _make_servers(config)
    for problem in await servers.read():
        warn(problem)
    chosen = list(servers.all.values()) if name is None else [servers.find(name)]
    try:
        if action in LEVELS:
            await _set_consent(servers, chosen[0], action)
            return 0
        if action in ("login", "logout"):
            servers.require_consent(chosen[0], "agent-tui mcp")
        if action == "logout":
            await chosen[0].log_out()
            _say(f"Logged out of {name}.")
            return 0
        running = list(filter(servers.may_run, chosen))
        for server in running:
            server.start()
        if action == "login":
            await chosen[0].log_in(lambda text: click.echo(text, err=True))
            chosen[0].start()
        for server in running:
            await server.settled.wait()
        servers.place(config.settings.context_window)
        _report(servers, chosen, detailed=action == "show")
        return 0 if all(server.state == "ready" for server in running) else 1
    finally:
        await servers.close()


def _make_servers(config: Config) -> "Servers":
    """The configured servers. As in a session, the providers' keys are kept from them and out of their output."""
    from agent_tui._features.mcp.servers import Servers
    from agent_tui._providers.known_keys import key_variables, known_keys
    from agent_tui._store.redact import Redactor
    from agent_tui._system.process import command_environment

    keys = known_keys(config)
    redactor = Redactor(keys)
    redactor.learn_environment(os.environ)
    return Servers(config, command_environment(key_variables(config), keys), redactor, lambda _: None)


async def _set_consent(servers: "Servers", server: "Server", action: str) -> None:
    from agent_tui._features.mcp.servers import LEVELS, MEANINGS

    level = LEVELS[action]
    await servers.decide(server, level)
    outcome = f"{server.name}, from {server.definition.source}, is {level}."
    if level == "off" and server.definition.given:
        outcome += " It still starts wherever its file is named."
    _say(outcome)
    if level != "off":
        _say(f"{server.definition.shown()}\n{MEANINGS[level]} A change to its entry needs consent again.")


def _report(servers: "Servers", chosen: list["Server"], *, detailed: bool) -> None:
    from agent_tui._features.mcp.servers import NONE_SET_UP

    for server in chosen:
        if detailed:
            _say(servers.details(server))
        else:
            line = f"{one_line(server.name)} ({server.definition.source}): {servers.state(server)}"
            _say("\n  ".join([line, *server.problems]))
    if not chosen:
        _say(NONE_SET_UP)
    elif any(server.level is None for server in chosen):
        _say("`agent-tui mcp show NAME` prints an entry, and `agent-tui mcp allow NAME` lets it start.")


def _say(text: str) -> None:
    click.echo(sanitise(text))
