"""`agent-tui memory`."""

import click


@click.command("memory")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
