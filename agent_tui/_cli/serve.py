"""`agent-tui serve`."""

import click


@click.command("serve")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
