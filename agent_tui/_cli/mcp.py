"""`agent-tui mcp`."""

import click


@click.command("mcp")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
