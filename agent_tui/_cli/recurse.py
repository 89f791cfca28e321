"""`agent-tui recurse`."""

import click


@click.command("recurse")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
