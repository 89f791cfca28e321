"""`agent-tui schedule`."""

import click


@click.command("schedule")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
