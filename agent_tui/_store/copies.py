"""Exact copies of files, for undo: addressed by content, compressed, and never shown to a model."""

import hashlib
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from agent_tui._protocol.errors import StoreError
from agent_tui._store.database import connect, storing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_FILE_BYTES = 1_000_000_000
_PIECE = 4 << 20
_SCHEMA = """
CREATE TABLE copies (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, size INTEGER, stored INTEGER, used REAL);
CREATE TABLE pieces (copy INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX pieces_by_copy ON pieces (copy)
"""


class Copies:
    """Safe to use from several threads and processes. The file is only created when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self._path, _SCHEMA)
        return self._connection

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Many `save`s with one write to the disk at the end."""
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
            database, digest, size, stored = self._database, hashlib.sha256(), 0, 0
            copy = database.execute("INSERT INTO copies DEFAULT VALUES").lastrowid
            while piece := file.read(_PIECE):
                digest.update(piece)
                packed = zstd.compress(piece, 1)
                size, stored = size + len(piece), stored + len(packed)
                database.execute("INSERT INTO pieces VALUES (?, ?)", (copy, packed))
            name = digest.hexdigest()
            if database.execute("UPDATE copies SET used = ? WHERE digest = ?", (time.time(), name)).rowcount:
                database.execute("DELETE FROM pieces WHERE copy = ?", (copy,))
                database.execute("DELETE FROM copies WHERE id = ?", (copy,))
            else:
                update = "UPDATE copies SET digest = ?, size = ?, stored = ?, used = ? WHERE id = ?"
                database.execute(update, (name, size, stored, time.time(), copy))
            return name

    def size(self, digest: str) -> int | None:
        """None where there is no such copy."""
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
