"""`agent-tui memory`. None of its commands needs a model."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from agent_tui._cli.options import LONG_LINE, json_array_option, working_folder
from agent_tui._config.home import Home
from agent_tui._protocol.effects import Change, Intent
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._features.memory.scoped import ScopedMemory
    from agent_tui._protocol.extension import Memory

_NO_LIMIT = 1 << 31


def _memories(*, anywhere: bool = True) -> "ScopedMemory":
    from agent_tui._features.memory.scoped import ScopedMemory
    from agent_tui._features.memory.store import SqliteStore
    from agent_tui._session.user_change import own_redactor

    home = Home.locate()
    return ScopedMemory(SqliteStore(home), working_folder(), own_redactor(home), anywhere)


def _given(text: tuple[str, ...]) -> str:
    """The words of the command line as one text, or standard input for -."""
    if text != ("-",):
        return " ".join(text)
    from agent_tui._system.document import read_text

    return read_text(sys.stdin.buffer, "Standard input")


def _write(
    write: Callable[[], Awaitable[tuple["Memory", tuple[Change, ...]]]], *, said: str, tool: str, subject: str
) -> None:
    """Change a memory and print its id. The ledger records it as a call of `tool`, so that undo can take it back."""
    from agent_tui._session.user_change import record_user_change

    async def work() -> tuple[Change, ...]:
        memory, changes = await write()
        click.echo(memory.id)
        return changes

    intent = Intent(tool, "write", one_line(subject, 100))
    asyncio.run(record_user_change(Home.locate(), working_folder(), f"/memory {said}", intent, work))


@click.group("memory", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, add, edit and delete what the model remembers between sessions."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command("list")
@click.argument("words", nargs=-1)
@click.option("--all", "anywhere", is_flag=True, help="List the memories of every folder.")
@json_array_option
def list_(words: tuple[str, ...], anywhere: bool, as_json: bool) -> None:
    """List memories, latest first. With WORDS, list the best matches."""
    from agent_tui._features.memory.scoped import heading

    found = asyncio.run(_memories(anywhere=anywhere).search(" ".join(words or ()), _NO_LIMIT))
    if as_json:
        click.echo(json.dumps([asdict(memory) for memory in found]))
        return
    for memory in found:
        line = heading(memory)
        if anywhere:
            line += f"  {memory.folder}"
        click.echo(one_line(line, LONG_LINE).rstrip())
        click.echo("\n".join(f"    {line}" for line in sanitise(memory.text).split("\n")))
    if found:
        return
    if words:
        click.echo("No memory matches.")
    else:
        click.echo("Nothing is remembered." if anywhere else "Nothing is remembered here.")


@command.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--everywhere", is_flag=True, help="Remember it in every folder, not only this one.")
def add(text: tuple[str, ...], everywhere: bool) -> None:
    """Remember TEXT. A TEXT of - is read from standard input."""
    memories = _memories()
    new = memories.cleaned(_given(text))
    _write(lambda: memories.add(new, everywhere), said=f"add {new}", tool="remember", subject=new)


@command.command()
@click.argument("name", metavar="ID")
@click.argument("text", nargs=-1)
def edit(name: str, text: tuple[str, ...]) -> None:
    """Replace a memory's text. Without TEXT, opens your editor."""
    from agent_tui._features.memory.scoped import is_pinned, with_pin

    memories = _memories()
    old = asyncio.run(memories.get(name))
    edited = _given(text) if text else click.edit(old.text, require_save=False)
    new = memories.cleaned(edited or "")
    if text and is_pinned(old):  # In the editor, the mark is there to keep or remove.
        new = with_pin(new, True)
    old = asyncio.run(memories.get(name))  # It may have changed while the editor was open.
    _write(lambda: memories.edit(old, new), said=f"edit {old.id} {new}", tool="remember", subject=new)


@command.command()
@click.argument("name", metavar="ID")
def delete(name: str) -> None:
    """Delete a memory. `agent-tui undo` brings it back."""
    memories = _memories()
    old = asyncio.run(memories.get(name))
    _write(lambda: memories.delete(old), said=f"delete {old.id}", tool="forget", subject=f"{old.id} {old.text}")


@command.command()
@click.argument("name", metavar="ID")
def pin(name: str) -> None:
    """Make a memory a standing rule, which every session is told in full."""
    _set_pin(name, pinned=True)


@command.command()
@click.argument("name", metavar="ID")
def unpin(name: str) -> None:
    """Make a pinned memory an ordinary one again."""
    _set_pin(name, pinned=False)


def _set_pin(name: str, *, pinned: bool) -> None:
    from agent_tui._features.memory.scoped import with_pin

    memories = _memories()
    old = asyncio.run(memories.get(name))
    new = memories.cleaned(with_pin(old.text, pinned))
    said = f"{'pin' if pinned else 'unpin'} {old.id}"
    _write(lambda: memories.edit(old, new), said=said, tool="remember", subject=new)
