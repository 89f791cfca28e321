"""Setting a damaged SQLite file aside, and reading what is left of it."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

_FARTHEST_JUMP = 1 << 40
_TRIES_A_DOUBLING = 1000
"""After so many failures in a row, the jump over damaged rows gets twice as long."""


def is_damage(error: BaseException | None) -> bool:
    """Whether an error, or its cause, says that a database's file is damaged."""
    while error is not None:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return True
        error = error.__cause__
    return False


def set_aside(path: Path) -> Path:
    """Move a database out of the way with its log, and return its new path."""
    aside = path.with_name(f"{path.stem}.damaged-{secrets.token_hex(2)}.db")
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").rename(f"{aside}-wal")
    Path(f"{path}-shm").unlink(missing_ok=True)
    path.rename(aside)
    return aside


def set_aside_from(path: Path) -> list[Path]:
    """The damaged files that this database has replaced."""
    return sorted(path.parent.glob(f"{path.stem}.damaged-*.db"))


def readable_rows(path: Path, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
    """The rows of a table that can still be read, in order. A stretch that cannot is jumped over."""
    query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    with closing(sqlite3.connect(path)) as database:
        with suppress(sqlite3.Error):
            database.execute("PRAGMA writable_schema = ON")  # or a file that is cut short is refused as a whole
        after = 0
        failures = 0
        while after < _FARTHEST_JUMP:
            try:
                row = database.execute(query, (after,)).fetchone()
            except sqlite3.Error:
                failures += 1
                after += 2 ** (failures // _TRIES_A_DOUBLING)
                continue
            if row is None or row[0] <= after:
                return
            after = row[0]
            failures = 0
            yield row[1:]
