"""`agent-tui rules` and `agent-tui trust`: what policy allows in this project."""

import click

from agent_tui._cli.options import folder_config
from agent_tui._config.claude_settings import distrust_claude_settings
from agent_tui._config.grants import Grants
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import reveal


@click.command()
@click.option("--revoke", is_flag=True, help="Stop trusting this project.")
def trust(revoke: bool) -> None:
    """Accept the settings of this project that allow more than your own do."""
    config = folder_config()
    if revoke:
        Grants(config.home, config.folder).trust(None)
        distrust_claude_settings(config.home, config.folder)
        click.echo("This folder is not trusted.")
    elif config.withheld:
        config.trusted()
        click.echo(f"Trusted, until they change:\n{reveal(config.withheld)}")
    else:
        click.echo("None of this project's settings is waiting for trust.")


@click.command()
@click.option("--revoke", metavar="RULE", help="Remove a rule that you saved for this project.")
def rules(revoke: str | None) -> None:
    """List the rules that allow or deny tool calls in this folder."""
    config = folder_config()
    grants = Grants(config.home, config.folder)
    if revoke is not None:
        if revoke not in grants.rules():
            raise UsageError(f"{revoke!r} is not a saved rule of this project. `agent-tui rules` lists them.")
        grants.revoke(revoke)
    lines = [f"deny   {rule}  ({rule.origin})" for rule in config.deny]
    lines += [f"ask    {rule}  ({rule.origin})" for rule in config.ask]
    lines += [f"allow  {rule}  ({rule.origin})" for rule in config.allow]
    lines += [f"allow  {rule}  (saved)" for rule in grants.rules()]
    click.echo(reveal("\n".join(lines)) or "There are no rules.")
