"""`agent-tui scan`."""

import click


@click.command("scan")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
