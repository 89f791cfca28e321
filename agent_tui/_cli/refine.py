"""`agent-tui refine`."""

import click


@click.command("refine")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
