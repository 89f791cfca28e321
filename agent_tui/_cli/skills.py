"""`agent-tui skills`."""

import click


@click.command("skills")
def command() -> None:
    raise click.UsageError("This command is not built yet.")
