"""`agent-tui mcp`."""

import os

import click

from agent_tui._cli.options import working_folder
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line, sanitise


@click.command("mcp")
@click.argument(
    "action", type=click.Choice(["list", "show", "allow", "trust", "off", "login", "logout"]), default="list"
)
@click.argument("name", required=False)
@click.option("--mcp-config", metavar="FILE", multiple=True, help="Take in the servers of an mcpServers file.")
def command(action: str, name: str | None, mcp_config: tuple[str, ...]) -> int:
    """List MCP servers, give or withdraw consent, log in.

    list and show start the servers that have consent, to learn their state and token cost. allow lets the server NAME
    start; trust also lets the tools that it calls read-only run unasked; off withdraws both.
    """
    import asyncio

    if (name is None) != (action == "list"):
        raise UsageError(f"Write `agent-tui mcp {action} NAME`." if name is None else "`list` takes no name.")
    config = load_config(Home.locate(), working_folder(), {"mcp_config": list(mcp_config)})
    return asyncio.run(_run(config, action, name))


async def _run(config: Config, action: str, name: str | None) -> int:
    from agent_tui._config.keys import filed_keys
    from agent_tui._features.mcp.servers import LEVELS, MEANINGS, Servers
    from agent_tui._providers.endpoints import KEY_VARIABLES
    from agent_tui._store.redact import Redactor
    from agent_tui._system.process import command_environment

    variables = [*KEY_VARIABLES, *filter(None, [config.settings.api_key_env])]
    redactor = Redactor(keys := [key for key in (*map(os.environ.get, variables), *filed_keys(config.home)) if key])
    redactor.learn_environment(os.environ)
    servers = Servers(config, command_environment(variables, keys), redactor, lambda _: None)
    for problem in await servers.read():
        click.echo(f"agent-tui: {sanitise(problem)}", err=True)
    chosen = list(servers.all.values()) if name is None else [servers.find(name)]
    try:
        if level := LEVELS.get(action):
            await servers.decide(server := chosen[0], level)
            stays = " It still starts wherever its file is named." * (level == "off" and server.definition.given)
            _say(f"{server.name}, from {server.definition.source}, is {level}.{stays}")
            if level != "off":
                _say(f"{server.definition.shown()}\n{MEANINGS[level]} A change to its entry needs consent again.")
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
            await chosen[0].log_in(lambda url: click.echo(f"If no browser opens, go to {url}", err=True))
            chosen[0].start()
        for server in running:
            await server.settled.wait()
        servers.place(config.settings.context_window)
        for server in chosen:
            line = f"{one_line(server.name)} ({server.definition.source}): {servers.state(server)}"
            _say(servers.details(server) if action == "show" else "\n  ".join([line, *server.problems]))
        if not chosen:
            _say("No MCP server is set up. Put one in .mcp.json, or name a file with --mcp-config.")
        elif any(server.level is None for server in chosen):
            _say("`agent-tui mcp show NAME` prints an entry, and `agent-tui mcp allow NAME` lets it start.")
        return int(any(server.state != "ready" for server in running))
    finally:
        await servers.close()


def _say(text: str) -> None:
    click.echo(sanitise(text))
