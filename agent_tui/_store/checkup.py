"""Checking the stored copies and journals, and repairing them, for `agent-tui doctor`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.text import byte_size, count
from agent_tui._store import damage
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal, was_emptied

Finding = tuple[Literal["ok", "note", "fail"], str]
_REPAIR = "`agent-tui doctor --repair` sets it aside, and rescues what can still be read."


def examine_store(data: Path, *, repair: bool) -> Iterator[Finding]:
    """Say what is wrong in the data folder. With `repair`, put it right, and also read every copy through."""
    try:
        yield from _copies(data / "copies.db", repair=repair)
        for path in sorted(data.glob("sessions/*/journal.db")):
            yield from _journal(path, repair=repair)
    except StoreError as error:
        yield "fail", str(error)
    for aside in sorted([*data.glob("*.damaged-*.db"), *data.glob("sessions/*/*.damaged-*.db")]):
        yield "note", f"{aside} was set aside as damaged. It is no longer used, and can be deleted."


def _copies(path: Path, *, repair: bool) -> Iterator[Finding]:
    if not path.exists():
        yield "ok", "No copies have been saved yet."
        return
    problem = _problem(path)
    if problem and not repair:
        yield "fail", f"{path} is damaged ({problem}). {_REPAIR}"
        return
    with closing(Copies(path)) as copies:
        if problem:
            copies.replace()
        digests = copies.digests()
        lost = len([digest for digest in digests if not _is_sound(copies, digest)]) if repair else 0
        if lost:
            removed = count(lost, "damaged copy", "damaged copies")
            yield "note", f"Removed {removed}. Changes that need one are permanent."
            digests = copies.digests()
        for news in copies.news:
            yield "note", news
        yield "ok", f"{count(len(digests), 'copy', 'copies')} for undo, in {byte_size(copies.used)}."


def _is_sound(copies: Copies, digest: str) -> bool:
    with suppress(StoreError):
        copies.check(digest)
        return True
    return False


def _journal(path: Path, *, repair: bool) -> Iterator[Finding]:
    problem = "it is empty" if was_emptied(path) else _problem(path)
    if problem and not repair:
        yield "fail", f"{path} is damaged ({problem}). {_REPAIR}"
    elif problem:
        with closing(Journal(path, is_damaged=True)) as journal:
            rescued = sum(1 for _ in journal.read())
        yield "note", f"{path} was damaged. {count(rescued, 'record')} could be rescued."


def _problem(path: Path) -> str | None:
    """What SQLite finds wrong with the structure of a file."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            [(answer,)] = database.execute("PRAGMA quick_check(1)").fetchall()
    except sqlite3.Error as error:
        if not damage.is_damage(error):
            raise StoreError(f"Cannot check {path}: {error}") from error
        return str(error)
    return None if answer == "ok" else str(answer).splitlines()[-1]
