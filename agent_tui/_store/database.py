"""Opening our SQLite files."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agent_tui._config.home import locked, private_folder
from agent_tui._protocol.errors import StoreError, describe

FORMAT = 1
RESERVE_BYTES = 1_000_000
"""Room that is kept back on the disk, so that an undo can still be recorded when a command has filled it."""


def connect(path: Path | None, schema: str) -> sqlite3.Connection:
    """An autocommit connection in WAL mode, to memory if `path` is None. A newer format is refused untouched."""
    if path is None:
        database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        database.executescript(schema)
        return database
    private_folder(path.parent)
    use_reserve(path.parent)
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


def keep_reserve(data: Path) -> None:
    """Make the reserve in the data folder, if there is ample room."""
    reserve = data / "reserve"
    with suppress(OSError):
        if not reserve.exists() and shutil.disk_usage(data).free > 8 * RESERVE_BYTES:
            with open(os.open(reserve, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(os.urandom(RESERVE_BYTES))  # a file system may compress anything else


def use_reserve(folder: Path) -> None:
    """Give up the reserve if the disk is full. `folder` is the data folder, or a session's in it."""
    data = folder.parent.parent if folder.parent.name == "sessions" else folder
    with suppress(OSError):
        if shutil.disk_usage(data).free < RESERVE_BYTES // 2:
            (data / "reserve").unlink()


@contextmanager
def storing(action: str) -> Iterator[None]:
    """Turn a disk or database failure into a `StoreError` that says what could not be done."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = describe(error) if isinstance(error, OSError) else error
        raise StoreError(f"Cannot {action}: {cause}") from error
