"""`agent-tui undo` and `agent-tui redo`. Neither needs a model or asks a question."""

from typing import Literal

import click

from agent_tui._cli.options import session_option, warn, working_folder
from agent_tui._cli.saved import no_session_message, saved_session
from agent_tui._config.home import Home
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError

_IDS = "Give IDs to choose something else: a change (c3) or a whole turn (t2), as `agent-tui ledger` lists them."
_MOST_LINES = 200
_MOST_NAMED = 10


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

    from agent_tui._protocol.changes import worth_naming
    from agent_tui._protocol.text import one_line
    from agent_tui._store.catalog import list_sessions

    direction = request.direction
    with saved_session(session) as store:
        if store is None:
            if request.targets or request.paths:
                raise UsageError(no_session_message())
            click.echo(f"Nothing to {direction}. {no_session_message()}")
            return 0
        store.journal.watch(_warn_of_notice, live=True)
        report = asyncio.run(store.ledger.revert(request))
        doubtful = {(effect.id, path) for effect in store.effects for path in effect.doubtful}
        is_damaged = store.journal.is_incomplete
    click.echo(report.text(limit=_MOST_LINES))
    if session is None and not report.steps and len(list_sessions(Home.locate(), working_folder())) > 1:
        click.echo("That is for the latest session. `agent-tui sessions` lists the others, for `--session ID`.")
    unsure = [step.change for step in report.steps if step.change and (step.effect, step.path) in doubtful]
    if direction == "undo" and unsure:
        names = [one_line(change.path, 80) for change in worth_naming(unsure)] or ["git's records"]
        which = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        click.echo(f"Some of these changes may have been your own ({which}). `agent-tui redo` brings them all back.")
    if report.conflicts:
        click.echo(f"`agent-tui {direction} --force` overwrites the files that were left, saving a copy if it can.")
    return 0 if report.complete and not is_damaged else 1


def _warn_of_notice(event: object) -> None:
    from agent_tui._protocol.events import Notice

    if isinstance(event, Notice):
        warn(event.text)


undo = _make_command("undo", "Take back the last turn that changed something.")
redo = _make_command("redo", "Bring back what the last undo took.")
