"""The folder as it was last seen, on disk: what a crash is measured against, and the next launch's stat cache."""

import os
import shutil
import sqlite3
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent_tui._config.home import private_folder
from agent_tui._ledger.states import unsaved
from agent_tui._protocol.effects import ABSENT, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.database import connect, storing
from agent_tui._system.stamps import Stamp, file_stamp, is_settled

Tree = dict[str, dict[str, bytes]]
"""By folder and name: a stamp, followed by a saved file's digest or a link's target. Packed, to stay small."""

_STAMP = struct.Struct("<IQQqq")
"""A `file_stamp`, packed: mode, inode, size, time of modification and time of change."""
STAMP = _STAMP.size
BEFORE_CHANGE_TIME = STAMP - 8
_SCHEMA = """
CREATE TABLE entries (folder BLOB, name BLOB, entry BLOB, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, note TEXT)
"""


def packed(stamp: Stamp) -> bytes:
    """Pack a stamp. A folder's holds only its mode, since the rest changes with the files in it."""
    if stat.S_ISDIR(stamp[0]):
        return _STAMP.pack(stamp[0], 0, 0, 0, 0)
    return _STAMP.pack(*stamp)


def stamp_of(info: os.stat_result) -> bytes:
    return packed(file_stamp(info))


def version_of(entry: bytes | None) -> bytes:
    """What tells one version of a file from another. A new name or link changes only the time that it leaves out."""
    return entry[:BEFORE_CHANGE_TIME] if entry else b""


def settled_stamp(info: os.stat_result) -> bytes:
    """Pack a stamp, distrusted if the file changed so recently that it could change again unseen."""
    return stamp_of(info) if is_settled(info) else distrusted(stamp_of(info))


def distrusted(entry: bytes) -> bytes:
    """An entry without its time of change. It matches no file, so that the file is read again."""
    return entry[:BEFORE_CHANGE_TIME] + bytes(8) + entry[STAMP:]


def mode_of(entry: bytes | None) -> int:
    return int.from_bytes(entry[:4], "little") if entry else 0


def inode_of(entry: bytes) -> int:
    return int.from_bytes(entry[4:12], "little")


def size_of(entry: bytes) -> int:
    return int.from_bytes(entry[12:20], "little")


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
    if digest := digest_in(entry):
        return State("file", digest, stat.S_IMODE(mode))
    return unsaved(mode, inode, size, modified)


class Index:
    """The stored form of a `Tree`, with a few named notes.

    It lies at `path`, with the session, while that is open, so finding it there later means a crash.
    Between sessions it lies at `cache`.
    """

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
        """Start from what the folder's last session left, or from nothing."""
        self.discard()
        with suppress(OSError, StoreError):
            shutil.copy(self._cache, self.path)
            return self.load()
        self.discard()
        return {}

    def store(self, entries: Iterable[tuple[str, str, bytes | None]]) -> None:
        """Save entries by folder and name. None removes one."""
        with storing("save the list of the folder's files"), self._database as database:
            database.execute("BEGIN")
            rows = sorted((os.fsencode(folder), os.fsencode(name), entry or b"") for folder, name, entry in entries)
            gone = ((folder, name) for folder, name, entry in rows if not entry)
            database.executemany("DELETE FROM entries WHERE folder = ? AND name = ?", gone)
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
            self.close()
            private_folder(self._cache.parent)
            self.path.replace(self._cache)
        self.discard()

    def discard(self) -> None:
        self.close()
        for suffix in (".db", ".db-wal", ".db-shm", ".lock"):
            self.path.with_suffix(suffix).unlink(missing_ok=True)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
