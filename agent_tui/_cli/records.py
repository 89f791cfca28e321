"""The commands that look at saved sessions and undo their changes. None needs a model."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from agent_tui._cli.options import session_option, working_folder
from agent_tui._config.home import Home
from agent_tui._protocol.changes import tally
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import byte_size, count, one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._session.store import SessionStore

_json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")


def _no_session() -> str:
    from agent_tui._session.store import moved_hint

    return f"This folder has no saved session. {moved_hint(Home.locate(), working_folder())}".strip()


@contextmanager
def _store(session: str | None) -> Iterator["SessionStore | None"]:
    import asyncio

    from agent_tui._features.undo_handlers import open_saved

    store = asyncio.run(open_saved(Home.locate(), working_folder(), session))
    if store is None:
        yield None
        return
    with closing(store):
        for warning in filter(None, (store.damage(), store.unfinished_undo())):
            click.echo(f"agent-tui: {warning}", err=True)
        yield store


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Those of every folder.")
@click.option("--attach", metavar="ID", help="After a rename: bring that session, and its folder's others, here.")
@_json_option
def sessions(everywhere: bool, attach: str | None, as_json: bool) -> None:
    """List saved conversations, latest first."""
    from agent_tui._store.catalog import list_sessions

    if attach is not None:
        from agent_tui._session.store import attach_sessions

        attach_sessions(Home.locate(), working_folder(), attach)
    entries = list_sessions(Home.locate(), None if everywhere else working_folder())
    if as_json:
        rows = [{"id": e.id, "folder": str(e.folder), "title": e.title, "updated": e.updated} for e in entries]
        click.echo(json.dumps(rows))
    elif not entries:
        click.echo("There are no saved sessions." if everywhere else _no_session())
    for entry in () if as_json else entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.updated))
        click.echo(one_line(f"{entry.id}  {when}  {entry.title}" + (f"  ({entry.folder})" if everywhere else ""), 999))


@click.command()
@_json_option
@click.option("--diff", is_flag=True, help="Show what each change was.")
@session_option
def ledger(as_json: bool, diff: bool, session: str | None) -> None:
    """List what was changed, and whether each change can be undone."""
    with _store(session) as store:
        effects = store.effects if store else []
        if as_json:
            from agent_tui._session.store import effect_fields

            click.echo(json.dumps([effect_fields(effect) for effect in effects]))
            return
        if store is None or not effects:
            click.echo("Nothing was changed." if store else _no_session())
            return
        for effect in effects:
            state = "can be undone" if effect.status == "applied" else effect.status
            click.echo(f"{effect.id:<4} t{effect.turn:<3} {state:<14} {effect.tool} {one_line(effect.subject, 120)}")
            notes = [*effect.refs, *filter(None, [effect.permanent and f"permanent: {effect.permanent}"])]
            notes += ["some of its changes may be your own"] * (effect.uncertain and bool(effect.entries))
            for note in filter(
                None, [tally(each.original for each in effect.entries.values()) * effect.is_command, *notes]
            ):
                click.echo(f"{'':<25}{one_line(note, 400)}")
            if diff and (text := store.diff(effect)):
                click.echo(sanitise(text))


def _reverting(direction: Literal["undo", "redo"], summary: str) -> click.Command:
    @click.command(direction, help=f"{summary} An ID is a change (c3) or a turn (t2).", short_help=summary)
    @click.argument("targets", metavar="[ID]...", nargs=-1)
    @click.option("--all", "everything", is_flag=True, help="Every change of the session.")
    @click.option("--except", "excepted", metavar="PATH", multiple=True, help="Leave this file or folder as it is.")
    @click.option("--force", is_flag=True, help="Overwrite later edits, saving a copy of them first.")
    @session_option
    def command(
        targets: tuple[str, ...], everything: bool, excepted: tuple[str, ...], force: bool, session: str | None
    ) -> int:
        import asyncio

        from agent_tui._store.catalog import list_sessions

        if targets and everything:
            raise UsageError("Give either ids or --all.")
        with _store(session) as store:
            if store is None:
                if targets:
                    raise UsageError(_no_session())
                click.echo(f"Nothing to {direction}. {_no_session()}")
                return 0
            request = Revert(direction, targets, everything, excepted, force)
            report = asyncio.run(store.ledger.revert(request))
            doubtful = {effect.id for effect in store.effects if effect.uncertain}
        click.echo(report.text(limit=None))
        if session is None and not report.steps and len(list_sessions(Home.locate(), working_folder())) > 1:
            click.echo("That is for the latest session. `agent-tui sessions` lists the others, for `--session ID`.")
        if direction == "undo" and any(step.effect in doubtful for step in report.steps if step.change):
            click.echo("Some of these changes may have been your own. `agent-tui redo` brings them all back.")
        if report.conflicts:
            click.echo(f"`agent-tui {direction} --force` overwrites the files that were left, saving a copy first.")
        return 0 if report.complete else 1

    return command


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--grep", metavar="RE", help="Only the matching lines; with no ID, of every result.")
@click.option("--lines", metavar="A:B", help="Only this range of lines.")
@click.option("--seen", is_flag=True, help="Exactly what the model got of it.")
@session_option
def evidence(name: str | None, grep: str | None, lines: str | None, seen: bool, session: str | None) -> None:
    """List, print or search full tool results."""
    from agent_tui._session.store import compile_pattern, parse_range

    first, last = parse_range(lines) if lines is not None else (1, None)
    pattern = compile_pattern(grep) if grep is not None else None
    if name is None and (seen or (lines and not pattern)):
        raise UsageError("--lines and --seen need an evidence id, such as e1.")
    with _store(session) as store:
        if store is None:
            if name:
                raise UsageError(_no_session())
            click.echo(_no_session())
        elif name and seen:
            if name not in store.results:
                raise UsageError(f"There is no result {name!r}. `agent-tui evidence` lists them.")
            _print([store.seen(name).encode()])
        elif pattern:
            for each in [name] if name else store.results:
                with store.evidence.open(each) as reader:
                    prefix = "" if name else f"{each}:"
                    _print(f"{prefix}{line}\n".encode() for line in reader.grep(pattern, first, last))
        elif name:
            with store.evidence.open(name) as reader:
                _print(reader.lines(first, last))
        else:
            for each, call in store.results.items():
                size, subject = byte_size(call.result.size), one_line(call.subject, 100)
                click.echo(f"{each:<5} {call.result.status:<11} {size:>8}  {one_line(call.tool)} {subject}")


def _print(blocks: Iterable[bytes]) -> None:
    """A pipe or a file gets the exact bytes; a terminal gets nothing that it would act on."""
    for block in blocks:
        safe = sanitise(block.decode(errors="replace")).encode() if os.isatty(sys.stdout.fileno()) else block
        sys.stdout.buffer.write(safe)


@click.command()
@session_option
def audit(session: str | None) -> None:
    """Print every decision and effect of a session as JSONL."""
    with _store(session) as store:
        if store is None:
            raise UsageError(_no_session())
        for line in store.audit():
            click.echo(line)


@click.command()
@session_option
def export(session: str | None) -> None:
    """Print a session as JSONL, scrubbed, for a bug report and for `replay`."""
    from agent_tui._session.replay import export

    with _store(session) as store:
        if store is None:
            raise UsageError(_no_session())
        for line in export(store):
            click.echo(line)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def replay(file: Path) -> int:
    """Run an exported session through the engine, with no model and no effects."""
    import asyncio

    from agent_tui._session.replay import replay

    replayed = asyncio.run(replay(file))
    if replayed.skipped:
        click.echo(
            f"agent-tui: These lines are damaged, and were skipped: {', '.join(map(str, replayed.skipped))}", err=True
        )
    click.echo(sanitise("\n".join(replayed.differences)) or f"{count(len(replayed.turns), 'turn')} went as recorded.")
    return 1 if replayed.differences or replayed.skipped else 0


COMMANDS = (
    sessions,
    ledger,
    _reverting("undo", "Take back the last turn that changed something."),
    _reverting("redo", "Bring back what the last undo took."),
    evidence,
    audit,
    export,
    replay,
)
