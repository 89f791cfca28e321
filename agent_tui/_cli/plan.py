"""`agent-tui plan`."""

import click


@click.command("plan")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
