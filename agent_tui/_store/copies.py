"""Exact copies of files, for undo: addressed by content, compressed, and never shown to a model."""

import hashlib
import math
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

from agent_tui._protocol.errors import StoreError
from agent_tui._store import damage
from agent_tui._store.clones import Clones
from agent_tui._store.copies_file import CopiesFile
from agent_tui._store.database import RESERVE_BYTES
from agent_tui._store.holds import LARGE, Level, hold_all

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_FILE_BYTES = 1_000_000_000
QUOTA_BYTES = 10_000_000_000
_KEPT_SECONDS = 90 * 86400
_PIECE = 4 << 20
_WORTH_CLONING = 1 << 20
_SWEPT_AT_ONCE = 200


class Copies(CopiesFile):
    """The store of saved copies, which all sessions share. Each is named by the SHA-256 digest of its content."""

    def __init__(self, path: Path, quota: int = QUOTA_BYTES) -> None:
        super().__init__(path)
        self.quota = quota
        self._clones = Clones(path.with_suffix(".clones"))
        self._packer = zstd.ZstdCompressor(1)

    def _salvage(self, aside: Path) -> int:
        """Store what a damaged file still has, as far as the disk allows. Content gives its own digest."""
        rescued = 0
        copies = groupby(damage.readable_rows(aside, "pieces", "copy, data"), lambda row: row[0])
        with suppress(StoreError), self.batch() as database:
            for digest, size in self._clones.all().items():
                self._register_clone(database, digest, size)
                rescued += 1
            with suppress(StoreError):
                for _, rows in copies:
                    self._store(database, _unpacked(packed for _, packed in rows))
                    rescued += 1
            hold_all(database)
        return rescued

    def save(self, file: BinaryIO) -> str:
        """Keep a file, which has to be at its start, and return its digest."""
        with self.batch() as database:
            first = file.read(_WORTH_CLONING)
            if len(first) < _WORTH_CLONING:
                return self.save_bytes(first)
            if not file.seekable():
                return self._store(database, chain([first], _read(file)))
            if clone := self._clones.make(file):
                return self._register_clone(database, *clone)
            file.seek(0)
            digest = hashlib.sha256()
            for piece in _read(file):
                digest.update(piece)
            if not self.renew([digest.hexdigest()]):
                return digest.hexdigest()
            file.seek(0)
            return self._store(database, _read(file))

    def _register_clone(self, database: sqlite3.Connection, digest: str, size: int) -> str:
        if self.renew([digest]):
            database.execute("INSERT INTO copies VALUES (NULL, ?, ?, 0, ?)", (digest, size, time.time()))
            self.holds.add_open(database, digest)
        elif database.execute("SELECT stored FROM copies WHERE digest = ?", (digest,)).fetchone()[0]:
            self._clones.remove(digest)
        return digest

    def _store(self, database: sqlite3.Connection, pieces: Iterable[bytes]) -> str:
        """Store content whose digest is only known at its end, since a file may change while it is read."""
        digest = hashlib.sha256()
        size = 0
        stored = 0
        room = self.free - RESERVE_BYTES
        copy = database.execute("INSERT INTO copies DEFAULT VALUES").lastrowid or 0
        for piece in pieces:
            digest.update(piece)
            packed = zstd.compress(piece, 1)
            size += len(piece)
            stored += len(packed)
            if 2 * stored > room:  # it is written to the log first
                self._delete(database, copy)
                raise StoreError("Cannot save a copy for undo: the disk is full")
            database.execute("INSERT INTO pieces VALUES (?, ?)", (copy, packed))
        name = digest.hexdigest()
        if not stored or not self.renew([name]):
            self._delete(database, copy)
            return name
        update = "UPDATE copies SET digest = ?, size = ?, stored = ?, used = ? WHERE id = ?"
        database.execute(update, (name, size, stored, time.time(), copy))
        if size >= LARGE:
            self.holds.add_open(database, name)
        return name

    def save_bytes(self, data: bytes) -> str:
        """Keep some bytes, and return their digest. Call it within a `batch`."""
        database = self._connection
        assert database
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
        if len(data) >= LARGE:
            self.holds.add_open(database, name)
        return name

    def renew(self, digests: Iterable[str]) -> set[str]:
        """Keep these for as long as the session is open, and return those that are missing."""
        update = "UPDATE copies SET used = ? WHERE digest = ?"
        now = time.time()
        missing = set()
        with self.batch() as database:
            for digest in digests:
                if database.execute(f"{update} AND size < {LARGE}", (now, digest)).rowcount:
                    continue
                if database.execute(update, (now, digest)).rowcount:
                    self.holds.add_open(database, digest)
                else:
                    missing.add(digest)
        return missing

    def hold(self, digests: Iterable[str], *, needed: bool) -> None:
        """Note that an entry names these. One that is `needed` never makes way for another."""
        self.holds.note(digests, Level.NEEDED if needed else Level.NAMED)

    def release(self, digests: Iterable[str]) -> None:
        """Drop these versions, which the folder no longer has, unless an entry or another session holds them."""
        digests = list(digests)
        if not digests:
            return
        with self.batch() as database:
            for copy in list(self.holds.released(database, digests)):
                self._delete(database, copy)
        if self._pages("freelist_count") > _PIECE:
            self._shrink()

    def _delete(self, database: sqlite3.Connection, copy: int) -> None:
        digest, stored = database.execute("SELECT digest, stored FROM copies WHERE id = ?", (copy,)).fetchone()
        database.execute("DELETE FROM copies WHERE id = ?", (copy,))
        database.execute("DELETE FROM pieces WHERE copy = ?", (copy,))
        database.execute("DELETE FROM holds WHERE digest = ?", (digest,))
        if stored == 0:
            self._clones.remove(digest)

    def sweep(self, room: int = 0) -> None:
        """Remove copies unused for 90 days, then those that no undo needs until `room` is left."""
        with self._using("sweep the saved copies") as database:
            limit = min(self.holds.in_use_since(), time.time() - _KEPT_SECONDS)
            expired = database.execute("SELECT id, used, size FROM copies WHERE used < ?", (limit,)).fetchall()
        self._remove(expired, math.inf)
        excess = self.used + room - self.quota
        if excess > 0:
            with self.batch() as database:
                expendable = self.holds.expendable(database)
            self._remove(expendable, excess)

    def _remove(self, rows: list[tuple[int, float, int]], wanted: float) -> None:
        """Remove copies, given by id, time of use and room, until `wanted` bytes are free. One used meanwhile stays."""
        # Small transactions work on a disk that is nearly full.
        for start in range(0, len(rows), _SWEPT_AT_ONCE):
            with self.batch() as database:
                for copy, used, room in rows[start : start + _SWEPT_AT_ONCE]:
                    query = "SELECT 1 FROM copies WHERE id = ? AND used = ?"
                    if wanted > 0 and database.execute(query, (copy, used)).fetchall():
                        self._delete(database, copy)
                        wanted -= room
            if wanted <= 0:
                break
        if rows:
            self._shrink()

    def digests(self) -> list[str]:
        with self._using("read the saved copies") as database:
            return [digest for (digest,) in database.execute("SELECT digest FROM copies")]

    def size(self, digest: str) -> int | None:
        """The size of a copy's content, or None where there is no such copy."""
        with self._using("read the saved copies") as database:
            row = database.execute("SELECT size FROM copies WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else None

    def pieces(self, digest: str) -> Iterator[bytes]:
        """The content of a copy. Raises, at the latest after the last piece, if it is missing or damaged."""
        with self._using("read the saved copies") as database:
            row = database.execute("SELECT id, stored FROM copies WHERE digest = ?", (digest,)).fetchone()
        if row is None:
            raise StoreError("its saved copy is missing")
        copy, stored = row
        found = hashlib.sha256()
        for piece in _unpacked(self._packed(copy)) if stored else self._clones.pieces(digest, _PIECE):
            found.update(piece)
            yield piece
        if found.hexdigest() != digest:
            self._forget(digest)
            raise StoreError("its saved copy is damaged")

    def _packed(self, copy: int) -> Iterator[bytes]:
        with self._using("read the saved copies") as database:
            rows = database.execute("SELECT rowid FROM pieces WHERE copy = ? ORDER BY rowid", (copy,)).fetchall()
        for row in rows:
            with self._using("read the saved copies") as database:
                packed = database.execute("SELECT data FROM pieces WHERE rowid = ?", row).fetchone()
            yield packed[0] if packed else b""

    def _forget(self, digest: str) -> None:
        """Remove a damaged copy, which would otherwise stand in for every later one of the same content."""
        with suppress(StoreError), self.batch() as database:
            for (copy,) in database.execute("SELECT id FROM copies WHERE digest = ?", (digest,)).fetchall():
                self._delete(database, copy)
            self._generation += 1

    def read(self, digest: str) -> bytes:
        return b"".join(self.pieces(digest))

    def check(self, digest: str) -> None:
        """Raise if a copy is missing or damaged."""
        for _ in self.pieces(digest):
            pass


def _read(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_PIECE), b"")


def _unpacked(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress pieces, up to the first that is damaged."""
    for packed in pieces:
        try:
            yield zstd.decompress(packed)
        except (zstd.ZstdError, TypeError, EOFError):
            return
