"""`agent-tui serve`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from agent_tui._cli.options import config_from, model_options
from agent_tui._protocol.errors import UsageError


@click.group("serve")
def command() -> None:
    """Serve an editor or another program over standard input and output."""


def _serve(protocol: str, options: dict[str, Any]) -> int:
    config = config_from(options)
    return int(import_module(f"agent_tui._frontends.serve.{protocol}").serve(config))


@command.command()
@model_options
def jsonl(**options: Any) -> int:
    """One session in this folder, as JSON lines, for a program in any language."""
    return _serve("jsonl", options)


@command.command()
@model_options
def acp(**options: Any) -> int:
    """The Agent Client Protocol, for editors such as Zed."""
    if options["latest"] or options["resume"] is not None:
        raise UsageError("The editor chooses the session, so `serve acp` takes neither --continue nor --resume.")
    if find_spec("acp") is None:
        raise UsageError("`serve acp` needs the extra `acp`. In agent-tui's checkout, run: pip install '.[acp]'")
    return _serve("acp", options)


@command.command()
@model_options
def mcp(**options: Any) -> int:
    """The Model Context Protocol, for other agents: gated loops, ledger and evidence."""
    return _serve("mcp", options)
