"""Opening our SQLite files."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent_tui._config.home import locked, private_folder
from agent_tui._protocol.errors import StoreError, describe

FORMAT = 1


def connect(path: Path | None, schema: str) -> sqlite3.Connection:
    """An autocommit connection in WAL mode, to memory if `path` is None. A newer format is refused untouched."""
    if path is None:
        database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        database.executescript(schema)
        return database
    private_folder(path.parent)
    # SQLite does not wait its turn for the switch to WAL, so two first launches are kept apart here.
    with storing(f"open {path}"), locked(path.with_suffix(".lock")):
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise StoreError(f"{path} was written by a newer agent-tui (format {version}). Upgrade to open it.")
            if version == 0:
                database.execute("PRAGMA auto_vacuum = INCREMENTAL")
                database.execute("PRAGMA journal_mode = WAL")
                database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {FORMAT}; COMMIT")
            database.execute("PRAGMA journal_size_limit = 8000000")
        except BaseException:
            with closing(database):
                raise
    return database


@contextmanager
def storing(action: str) -> Iterator[None]:
    """Turn a disk or database failure into a `StoreError` that says what could not be done."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = describe(error) if isinstance(error, OSError) else error
        raise StoreError(f"Cannot {action}: {cause}") from error
