"""The commands that read saved sessions. None needs a model."""

import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import click

from agent_tui._cli.options import LONG_LINE, json_array_option, session_option, warn, working_folder
from agent_tui._cli.saved import no_session_message, saved_session
from agent_tui._config.home import Home
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line, sanitise


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="List the sessions of every folder.")
@click.option(
    "--attach", metavar="ID", help="After you renamed a folder: move this session, and that folder's others, here."
)
@json_array_option
def sessions(everywhere: bool, attach: str | None, as_json: bool) -> None:
    """List saved conversations, latest first."""
    from agent_tui._store.catalog import list_sessions

    if attach is not None:
        from agent_tui._session.store import attach_sessions

        attach_sessions(Home.locate(), working_folder(), attach)
    entries = list_sessions(Home.locate(), None if everywhere else working_folder())
    if as_json:
        rows = [
            {"id": entry.id, "folder": str(entry.folder), "title": entry.title, "updated": entry.updated}
            for entry in entries
        ]
        click.echo(json.dumps(rows))
        return
    if not entries:
        click.echo("There are no saved sessions." if everywhere else no_session_message())
    for entry in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.updated))
        line = f"{entry.id}  {when}  {entry.title}"
        if everywhere:
            line += f"  ({entry.folder})"
        click.echo(one_line(line, LONG_LINE))


@click.command()
@json_array_option
@click.option("--diff", is_flag=True, help="Show the diff of each change.")
@session_option
def ledger(as_json: bool, diff: bool, session: str | None) -> None:
    """List what was changed, and whether each change can be undone."""
    from agent_tui._frontends.shared.text_views import effect_rows
    from agent_tui._session.store import effect_fields

    with saved_session(session) as store:
        if as_json:
            effects = store.effects if store else []
            click.echo(json.dumps([effect_fields(effect) for effect in effects]))
        elif store is None:
            click.echo(no_session_message())
        elif not store.effects:
            click.echo("Nothing was changed.")
        else:
            for effect in store.effects:
                click.echo("\n".join(effect_rows(effect)))
                text = store.diff(effect) if diff else ""
                if text:
                    click.echo(sanitise(text))


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--grep", metavar="RE", help="Print the lines that match. With no ID, search every result.")
@click.option("--lines", metavar="A:B", help="Print only this range of lines, such as 100:150.")
@click.option("--seen", is_flag=True, help="Print exactly what the model was shown of the result.")
@session_option
def evidence(*, name: str | None, grep: str | None, lines: str | None, seen: bool, session: str | None) -> None:
    """List, print or search the full results of tool calls.

    With no ID, lists the results. With an ID such as e1, prints that result.
    """
    from agent_tui._frontends.shared.text_views import evidence_rows
    from agent_tui._session.store import compile_pattern, parse_range

    first, last = (1, None) if lines is None else parse_range(lines)
    pattern = None if grep is None else compile_pattern(grep)
    if name is None and (seen or (lines and not pattern)):
        raise UsageError("--lines and --seen need an evidence id, such as e1.")
    with saved_session(session) as store:
        if store is None:
            if name:
                raise UsageError(no_session_message())
            click.echo(no_session_message())
        elif name and seen:
            if name not in store.results:
                raise UsageError(f"There is no result {name!r}. `agent-tui evidence` lists them.")
            _print([store.seen(name).encode()])
        elif pattern:
            searched = [name] if name else store.results
            for each in searched:
                prefix = "" if name else f"{each}:"
                with store.evidence.open(each) as reader:
                    _print(f"{prefix}{line}\n".encode() for line in reader.grep(pattern, first, last))
        elif name:
            with store.evidence.open(name) as reader:
                _print(reader.lines(first, last))
        else:
            for row in evidence_rows(store):
                click.echo(row)


def _print(blocks: Iterable[bytes]) -> None:
    """Write to standard output. A pipe or a file gets the exact bytes; a terminal gets nothing that it would act on."""
    for block in blocks:
        if os.isatty(sys.stdout.fileno()):
            block = sanitise(block.decode(errors="replace")).encode()
        sys.stdout.buffer.write(block)


@click.command()
@session_option
def audit(session: str | None) -> None:
    """Print every call, decision and change of a session, as JSON lines."""
    with saved_session(session) as store:
        if store is None:
            raise UsageError(no_session_message())
        for line in store.audit():
            click.echo(line)


@click.command()
@session_option
def export(session: str | None) -> None:
    """Print a session as JSON lines with its secrets removed, for a bug report or for `replay`."""
    from agent_tui._session.replay import export

    with saved_session(session) as store:
        if store is None:
            raise UsageError(no_session_message())
        for line in export(store):
            click.echo(line)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def replay(file: Path) -> int:
    """Play an exported session again, and report where it goes differently.

    No model is asked, and nothing is changed.
    """
    import asyncio

    from agent_tui._session.replay import replay

    replayed = asyncio.run(replay(file))
    if replayed.skipped:
        warn(f"These lines are damaged, and were skipped: {', '.join(map(str, replayed.skipped))}")
    if replayed.differences:
        click.echo(sanitise("\n".join(replayed.differences)))
    else:
        click.echo(f"{count(len(replayed.turns), 'turn')} went as recorded.")
    return 1 if replayed.differences or replayed.skipped else 0
