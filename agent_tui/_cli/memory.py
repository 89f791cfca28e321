"""`agent-tui memory`. None of its commands needs a model."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from agent_tui._cli.options import working_folder
from agent_tui._config.home import Home
from agent_tui._protocol.effects import Change, Intent
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:
    from agent_tui._features.memory.scoped import ScopedMemory
    from agent_tui._protocol.extension import Memory


def _notebook(anywhere: bool = True) -> "ScopedMemory":
    from agent_tui._features.memory.scoped import ScopedMemory
    from agent_tui._features.memory.store import SqliteStore
    from agent_tui._session.user_change import own_redactor

    home = Home.locate()
    return ScopedMemory(SqliteStore(home), working_folder(), own_redactor(home), anywhere)


def _given(text: tuple[str, ...]) -> str:
    if text != ("-",):
        return " ".join(text)
    from agent_tui._system.document import read_text

    return read_text(sys.stdin.buffer, "Standard input")


def _write(
    said: str, tool: str, text: str, write: Callable[[], Awaitable[tuple["Memory", tuple[Change, ...]]]]
) -> None:
    from agent_tui._session.user_change import record_user_change

    async def work() -> tuple[Change, ...]:
        memory, changes = await write()
        click.echo(memory.id)
        return changes

    intent = Intent(tool, "write", one_line(text, 100))
    asyncio.run(record_user_change(Home.locate(), working_folder(), f"/memory {said}", intent, work))


@click.group("memory", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, edit and delete what is remembered."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command("list")
@click.argument("words", nargs=-1)
@click.option("--all", "anywhere", is_flag=True, help="Those of every folder.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
def list_(words: tuple[str, ...], anywhere: bool, as_json: bool) -> None:
    """The latest first; with WORDS, the best matches."""
    from agent_tui._features.memory.scoped import heading

    found = asyncio.run(_notebook(anywhere).search(" ".join(words or ()), 1 << 31))
    if as_json:
        click.echo(json.dumps([asdict(memory) for memory in found]))
        return
    for memory in found:
        click.echo(one_line(f"{heading(memory)}  {memory.folder * anywhere}", 999).rstrip())
        click.echo("\n".join(f"    {line}" for line in sanitise(memory.text).split("\n")))
    if not found:
        click.echo("No memory matches." if words else f"Nothing is remembered{' here' * (not anywhere)}.")


@command.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--everywhere", is_flag=True, help="For every folder.")
def add(text: tuple[str, ...], everywhere: bool) -> None:
    """Remember TEXT; - reads it from standard input."""
    memories = _notebook()
    new = memories.cleaned(_given(text))
    _write(f"add {new}", "remember", new, lambda: memories.add(new, everywhere))


@command.command()
@click.argument("name", metavar="ID")
@click.argument("text", nargs=-1)
def edit(name: str, text: tuple[str, ...]) -> None:
    """Replace a memory's text. Without TEXT, opens your editor."""
    memories = _notebook()
    old = asyncio.run(memories.get(name))
    new = memories.cleaned(_given(text) if text else click.edit(old.text, require_save=False) or "")
    old = asyncio.run(memories.get(name))  # it may have changed while the editor was open
    _write(f"edit {old.id} {new}", "remember", new, lambda: memories.edit(old, new))


@command.command()
@click.argument("name", metavar="ID")
def delete(name: str) -> None:
    """Delete a memory. `agent-tui undo` brings it back."""
    memories = _notebook()
    old = asyncio.run(memories.get(name))
    _write(f"delete {old.id}", "forget", f"{old.id} {old.text}", lambda: memories.delete(old))
