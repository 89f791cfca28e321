"""`agent-tui serve`."""

from importlib.util import find_spec
from typing import Any

import click

from agent_tui._cli.options import config_from, model_options
from agent_tui._protocol.errors import UsageError


@click.group("serve")
def command() -> None:
    """Serve an editor or another program over standard input and output."""


@command.command()
@model_options
def jsonl(**options: Any) -> int:
    """Serve one session in this folder as JSON lines, for a program in any language."""
    from agent_tui._frontends.serve.jsonl import serve

    return serve(config_from(options))


@command.command()
@model_options
def acp(**options: Any) -> int:
    """Serve the Agent Client Protocol, for editors such as Zed."""
    if options["latest"] or options["resume"] is not None:
        raise UsageError("The editor chooses the session, so `serve acp` takes neither --continue nor --resume.")
    if find_spec("acp") is None:
        raise UsageError("`serve acp` needs the extra `acp`. In agent-tui's checkout, run: pip install '.[acp]'")
    from agent_tui._frontends.serve.acp import serve

    return serve(config_from(options))


@command.command()
@model_options
def mcp(**options: Any) -> int:
    """Offer this folder's loops, ledger and evidence to another agent, as an MCP server."""
    from agent_tui._frontends.serve.mcp import serve

    return serve(config_from(options))
