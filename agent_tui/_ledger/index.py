"""The folder as it was last seen, on disk: what a crash is measured against, and the next launch's stat cache."""

import os
import shutil
import sqlite3
import stat
import struct
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent_tui._config.home import private_folder
from agent_tui._ledger.states import unsaved
from agent_tui._protocol.effects import ABSENT, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.database import connect, storing

Tree = dict[str, dict[str, bytes]]
"""By folder and name: a stamp, followed by a saved file's digest or a link's target. Packed, to stay small."""

_STAMP = struct.Struct("<IQQqq")
STAMP = _STAMP.size
_SCHEMA = """
CREATE TABLE entries (folder BLOB, name BLOB, entry BLOB, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, note TEXT)
"""


def stamp_of(info: os.stat_result) -> bytes:
    if stat.S_ISDIR(info.st_mode):
        return _STAMP.pack(info.st_mode, 0, 0, 0, 0)
    return _STAMP.pack(info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def settled_stamp(info: os.stat_result) -> bytes:
    """A file that changed within the clock's last tick could change again unseen, so its stamp matches nothing."""
    tick = 50_000_000 if info.st_ctime_ns % 10_000_000 else 2_000_000_000
    return stamp_of(info) if time.time_ns() - info.st_ctime_ns > tick else distrusted(stamp_of(info))


def distrusted(entry: bytes) -> bytes:
    return entry[: STAMP - 8] + bytes(8) + entry[STAMP:]


def mode_of(entry: bytes | None) -> int:
    return int.from_bytes(entry[:4], "little") if entry else 0


def inode_of(entry: bytes) -> int:
    return int.from_bytes(entry[4:12], "little")


def digest_in(entry: bytes | None) -> str:
    return entry[STAMP:].hex() if entry and stat.S_ISREG(mode_of(entry)) else ""


def state_of(entry: bytes | None) -> State:
    if entry is None:
        return ABSENT
    mode, inode, size, modified, _ = _STAMP.unpack_from(entry)
    if stat.S_ISLNK(mode):
        return State("link", os.fsdecode(entry[STAMP:]))
    if stat.S_ISDIR(mode):
        return State("dir", "", stat.S_IMODE(mode))
    return (
        State("file", digest, stat.S_IMODE(mode))
        if (digest := digest_in(entry))
        else unsaved(mode, inode, size, modified)
    )


class Index:
    """It lies with the session while that is open, so finding it there later means a crash."""

    def __init__(self, path: Path, cache: Path) -> None:
        self.path = path
        self._cache = cache
        self._connection: sqlite3.Connection | None = None

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self.path, _SCHEMA)
        return self._connection

    def load(self) -> Tree:
        tree: Tree = {}
        with storing("read the list of the folder's files"):
            for folder, name, entry in self._database.execute("SELECT * FROM entries"):
                tree.setdefault(os.fsdecode(folder), {})[os.fsdecode(name)] = entry
        return tree

    def load_cache(self) -> Tree:
        self.discard()
        with suppress(OSError, StoreError):
            shutil.copy(self._cache, self.path)
            return self.load()
        self.discard()
        return {}

    def store(self, entries: Iterable[tuple[str, str, bytes | None]]) -> None:
        with storing("save the list of the folder's files"), self._database as database:
            database.execute("BEGIN")
            rows = sorted((os.fsencode(folder), os.fsencode(name), entry or b"") for folder, name, entry in entries)
            database.executemany("DELETE FROM entries WHERE folder = ? AND name = ?", (r[:2] for r in rows if not r[2]))
            database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", (row for row in rows if row[2]))

    def note(self, name: str) -> str:
        with storing("read the list of the folder's files"):
            row = self._database.execute("SELECT note FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else ""

    def set_note(self, name: str, note: str) -> None:
        if self.note(name) != note:
            with storing("save the list of the folder's files"):
                self._database.execute("REPLACE INTO notes VALUES (?, ?)", (name, note))

    def retire(self) -> None:
        """Leave it to the folder's next session."""
        with suppress(OSError, StoreError, sqlite3.Error):
            self._database.execute("DELETE FROM notes")
            self._close()
            private_folder(self._cache.parent)
            self.path.replace(self._cache)
        self.discard()

    def discard(self) -> None:
        self._close()
        for suffix in (".db", ".db-wal", ".db-shm", ".lock"):
            self.path.with_suffix(suffix).unlink(missing_ok=True)

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
