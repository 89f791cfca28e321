"""`agent-tui undo` and `agent-tui redo`. Neither needs a model or asks a question."""

from typing import Literal

import click

from agent_tui._cli.options import session_option, working_folder
from agent_tui._cli.saved import no_session_message, saved_session
from agent_tui._config.home import Home
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError

_IDS = "Give IDs to choose something else: a change (c3) or a whole turn (t2), as `agent-tui ledger` lists them."


def _make_command(direction: Literal["undo", "redo"], summary: str) -> click.Command:
    @click.command(direction, help=f"{summary}\n\n{_IDS}", short_help=summary)
    @click.argument("targets", metavar="[ID]...", nargs=-1)
    @click.option("--all", "everything", is_flag=True, help=f"{direction.capitalize()} every change of the session.")
    @click.option("--path", "paths", metavar="PATH", multiple=True, help="Only this file or folder.")
    @click.option("--except", "excepted", metavar="PATH", multiple=True, help="Leave this file or folder as it is.")
    @click.option("--force", is_flag=True, help="Overwrite later edits, saving a copy of them first.")
    @session_option
    def command(
        *,
        targets: tuple[str, ...],
        everything: bool,
        paths: tuple[str, ...],
        excepted: tuple[str, ...],
        force: bool,
        session: str | None,
    ) -> int:
        if targets and everything:
            raise UsageError("Give either ids or --all.")
        request = Revert(direction, targets=targets, everything=everything, excepted=excepted, force=force, paths=paths)
        return _revert(request, session)

    return command


def _revert(request: Revert, session: str | None) -> int:
    """Carry out an undo or redo, print its report with any advice, and return the exit status."""
    import asyncio

    from agent_tui._store.catalog import list_sessions

    direction = request.direction
    with saved_session(session) as store:
        if store is None:
            if request.targets or request.paths:
                raise UsageError(no_session_message())
            click.echo(f"Nothing to {direction}. {no_session_message()}")
            return 0
        report = asyncio.run(store.ledger.revert(request))
        uncertain = {effect.id for effect in store.effects if effect.uncertain}
    click.echo(report.text(limit=None))
    if session is None and not report.steps and len(list_sessions(Home.locate(), working_folder())) > 1:
        click.echo("That is for the latest session. `agent-tui sessions` lists the others, for `--session ID`.")
    if direction == "undo" and any(step.effect in uncertain for step in report.steps if step.change):
        click.echo("Some of these changes may have been your own. `agent-tui redo` brings them all back.")
    if report.conflicts:
        click.echo(f"`agent-tui {direction} --force` overwrites the files that were left, saving a copy first.")
    return 0 if report.complete else 1


undo = _make_command("undo", "Take back the last turn that changed something.")
redo = _make_command("redo", "Bring back what the last undo took.")
