"""Exact copies of files, for undo: addressed by content, compressed, and never shown to a model."""

import hashlib
import shutil
import sqlite3
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from agent_tui._config.home import locked, private_folder
from agent_tui._protocol.errors import StoreError
from agent_tui._store.database import connect, storing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_FILE_BYTES = 1_000_000_000
QUOTA_BYTES = 10_000_000_000
_KEPT_SECONDS = 90 * 86400
_PIECE = 4 << 20
_SWEPT_AT_ONCE = 200
_SCHEMA = """
CREATE TABLE copies (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, size INTEGER, stored INTEGER, used REAL);
CREATE TABLE pieces (copy INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX pieces_by_copy ON pieces (copy)
"""


class Copies:
    """The store of saved copies, which all sessions share.

    It is safe to use from several threads and processes. The file is only created when first needed.
    """

    def __init__(self, path: Path, quota: int = QUOTA_BYTES) -> None:
        self.quota = quota
        self._path = path
        self._opened = time.time()
        self._presence = ExitStack()
        self._packer = zstd.ZstdCompressor(1)
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self._path, _SCHEMA)
            self._connection.execute("PRAGMA cache_size = -12000")  # digests arrive in no order
            # While this lock is held, no instance sweeps a copy that was used after the time in its name.
            mark = private_folder(self._path.with_suffix(".users")) / f"{self._opened}-{id(self)}"
            self._presence.enter_context(locked(mark))
            self._presence.callback(mark.unlink, missing_ok=True)
        return self._connection

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Group many saves into one write to the disk. Batches may nest."""
        with self._lock:
            if self._database.in_transaction:
                yield
                return
            with storing("save a copy for undo"):
                self._database.execute("BEGIN IMMEDIATE")
                with self._database:
                    yield

    def save(self, file: BinaryIO) -> str:
        """Keep the rest of a file, and return its digest."""
        with self.batch():
            first = file.read(_PIECE)
            if len(first) < _PIECE:
                return self.save_bytes(first)
            database = self._database
            digest = hashlib.sha256()
            size = 0
            stored = 0
            # The digest is only known at the end, so the pieces are stored first and dropped if they are duplicates.
            copy = database.execute("INSERT INTO copies DEFAULT VALUES").lastrowid
            for piece in chain([first], iter(lambda: file.read(_PIECE), b"")):
                digest.update(piece)
                packed = zstd.compress(piece, 1)
                size += len(piece)
                stored += len(packed)
                database.execute("INSERT INTO pieces VALUES (?, ?)", (copy, packed))
            name = digest.hexdigest()
            if database.execute("UPDATE copies SET used = ? WHERE digest = ?", (time.time(), name)).rowcount:
                database.execute("DELETE FROM pieces WHERE copy = ?", (copy,))
                database.execute("DELETE FROM copies WHERE id = ?", (copy,))
            else:
                update = "UPDATE copies SET digest = ?, size = ?, stored = ?, used = ? WHERE id = ?"
                database.execute(update, (name, size, stored, time.time(), copy))
            return name

    def save_bytes(self, data: bytes) -> str:
        """Keep some bytes, and return their digest. Call it within a `batch`."""
        database = self._database
        name = hashlib.sha256(data).hexdigest()
        now = time.time()
        packed = self._packer.compress(data, self._packer.FLUSH_FRAME)
        added = database.execute(
            "INSERT OR IGNORE INTO copies VALUES (NULL, ?, ?, ?, ?)", (name, len(data), len(packed), now)
        )
        if added.rowcount:
            database.execute("INSERT INTO pieces VALUES (?, ?)", (added.lastrowid, packed))
        else:
            database.execute("UPDATE copies SET used = ? WHERE digest = ?", (now, name))
        return name

    def renew(self, digests: Iterable[str]) -> set[str]:
        """Keep these from being swept, and return those that are missing."""
        update = "UPDATE copies SET used = ? WHERE digest = ?"
        now = time.time()
        with self.batch():
            return {digest for digest in digests if not self._database.execute(update, (now, digest)).rowcount}

    def _pages(self, pragma: str) -> int:
        """The size in bytes of the pages that a pragma counts."""
        with self._lock, storing("read the saved copies"):
            size = self._database.execute("PRAGMA page_size").fetchone()[0]
            return int(size * self._database.execute(f"PRAGMA {pragma}").fetchone()[0])

    @property
    def used(self) -> int:
        """The bytes that count against the quota."""
        return self._pages("page_count") - self._pages("freelist_count")

    @property
    def free(self) -> int:
        """The bytes that the disk still has room for."""
        return self._pages("freelist_count") + shutil.disk_usage(self._path.parent).free

    def sweep(self, room: int = 0) -> None:
        """Remove copies unused for 90 days, then the oldest until `room` is left. Small steps need no spare disk."""
        select = "SELECT id, used, stored FROM copies WHERE used < ? ORDER BY used"
        with self._lock, storing("sweep the saved copies"):
            excess = self.used + room - self.quota
            least_age = 0 if excess > 0 else _KEPT_SECONDS
            limit = min(self._in_use_since(), time.time() - least_age)
            rows = self._database.execute(select, (limit,)).fetchall()
        for start in range(0, len(rows), _SWEPT_AT_ONCE):
            with self.batch():
                for copy, used, stored in rows[start : start + _SWEPT_AT_ONCE]:
                    if excess <= 0 and used > time.time() - _KEPT_SECONDS:
                        break
                    if self._database.execute("DELETE FROM copies WHERE id = ? AND used = ?", (copy, used)).rowcount:
                        self._database.execute("DELETE FROM pieces WHERE copy = ?", (copy,))
                        excess -= stored
        with self._lock, storing("sweep the saved copies"):
            while rows and self._pages("freelist_count"):
                self._database.executescript("PRAGMA incremental_vacuum(2000)")

    def _in_use_since(self) -> float:
        """When the oldest instance that is still running opened the store. Marks of dead ones are removed."""
        since = [self._opened]
        for mark in self._path.with_suffix(".users").iterdir():
            with suppress(ValueError):
                try:
                    with locked(mark, wait=False):
                        mark.unlink(missing_ok=True)
                except BlockingIOError:
                    since.append(float(mark.name.partition("-")[0]))
        return min(since)

    def size(self, digest: str) -> int | None:
        """The size of a copy's content, or None where there is no such copy."""
        with self._lock, storing("read the saved copies"):
            row = self._database.execute("SELECT size FROM copies WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else None

    def pieces(self, digest: str) -> Iterator[bytes]:
        """The content of a copy. Raises, at the latest after the last piece, if it is missing or damaged."""
        if self.size(digest) is None:
            raise StoreError("its saved copy is missing")
        found = hashlib.sha256()
        query = "SELECT pieces.rowid FROM pieces JOIN copies ON copy = id WHERE digest = ? ORDER BY pieces.rowid"
        with self._lock, storing("read the saved copies"):
            rows = self._database.execute(query, (digest,)).fetchall()
        for row in rows:
            with self._lock, storing("read the saved copies"):
                packed = self._database.execute("SELECT data FROM pieces WHERE rowid = ?", row).fetchone()
            try:
                piece = zstd.decompress(packed[0])
            except (zstd.ZstdError, TypeError):
                break
            found.update(piece)
            yield piece
        if found.hexdigest() != digest:
            raise StoreError("its saved copy is damaged")

    def read(self, digest: str) -> bytes:
        return b"".join(self.pieces(digest))

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None
            self._presence.close()
