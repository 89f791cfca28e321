"""`agent-tui loop`."""

import click


@click.command("loop")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
