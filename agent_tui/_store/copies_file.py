"""The SQLite file that holds the saved copies: opening it, writing in batches, and replacing it once it is damaged."""

import secrets
import shutil
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_tui._config.home import locked
from agent_tui._protocol.errors import StoreError
from agent_tui._store import damage
from agent_tui._store.database import connect, keep_reserve, storing
from agent_tui._store.holds import Holds

# A copy that stores nothing here is a clone.
_SCHEMA = """
CREATE TABLE copies (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, size INTEGER, stored INTEGER, used REAL);
CREATE TABLE pieces (copy INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX pieces_by_copy ON pieces (copy)
"""


class CopiesFile(ABC):
    """The connection to the store's file, which is safe to use from several threads and processes.

    The file is only created when first needed. If it turns out to be damaged, a new one takes its place.
    """

    def __init__(self, path: Path) -> None:
        self.holds = Holds(path, secrets.token_hex(8))
        self.news: list[str] = []
        """What the user has yet to be told about damage."""
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._is_damaged = False
        self._generation = 0
        self._batching: int | None = None
        """The thread that is in a batch."""
        self._lock = threading.RLock()

    @property
    def generation(self) -> int:
        """A number that changes whenever copies may have been lost, so that what relies on them is checked again."""
        is_stale = self._is_damaged or (self._connection is not None and _inode(self._path) != self._inode)
        return self._generation + 1 if is_stale else self._generation

    @property
    def in_batch(self) -> bool:
        return self._batching == threading.get_ident()

    @contextmanager
    def _using(self, action: str) -> Iterator[sqlite3.Connection]:
        with self._lock, storing(action):
            try:
                yield self._connection if self.in_batch and self._connection else self._sound_connection()
            except (sqlite3.Error, StoreError) as error:
                self._is_damaged = self._is_damaged or damage.is_damage(error)
                raise

    def _sound_connection(self) -> sqlite3.Connection:
        if self.generation != self._generation:
            self._generation += 1
            self._disconnect()
        if self._connection is None and not self._is_damaged:
            try:
                self._connect()
            except (sqlite3.Error, StoreError) as error:
                if not damage.is_damage(error):
                    raise
                self._is_damaged = True
        if self._is_damaged:
            self._replace()
        assert self._connection
        return self._connection

    def _connect(self) -> None:
        self._inode = _inode(self._path)
        connection = connect(self._path, _SCHEMA)
        try:
            connection.execute("PRAGMA cache_size = -12000")  # digests arrive in no order
            self.holds.enter(connection)
        except BaseException:
            connection.close()
            raise
        self._inode = _inode(self._path)
        self._connection = connection
        keep_reserve(self._path.parent)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def replace(self) -> None:
        """Start a new file in place of one that is known to be damaged."""
        with self._lock, storing(f"replace {self._path}"):
            self._disconnect()
            self._inode = _inode(self._path)
            self._replace()

    def _replace(self) -> None:
        """Set the damaged file aside, unless another instance has, and take from it what can still be read."""
        with locked(self._path.with_suffix(".repair")):
            aside = damage.set_aside(self._path) if _inode(self._path) == self._inode else None
            self._is_damaged = False
            self._connect()
            if aside:
                self.news.append(
                    f"{self._path} was damaged, and is now {aside.name}. {self._salvage(aside):,} of its copies were "
                    "rescued. A change whose copy is lost can no longer be undone, and is marked permanent."
                )

    @abstractmethod
    def _salvage(self, aside: Path) -> int:
        """Store what a damaged file still has, and return the number of copies."""

    @contextmanager
    def batch(self) -> Iterator[sqlite3.Connection]:
        """Group many saves into one write to the disk. Batches may nest."""
        with self._using("save a copy for undo") as database:
            if self.in_batch:
                yield database
                return
            database.execute("BEGIN IMMEDIATE")
            self._batching = threading.get_ident()
            try:
                with database:
                    holds = self.holds.write(database)
                    yield database
            except (sqlite3.Error, StoreError):
                with suppress(sqlite3.Error):  # the log may have taken the last of the disk
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                raise
            finally:
                self._batching = None
            self.holds.written(holds)

    def _pages(self, pragma: str) -> int:
        """The size in bytes of the pages that a pragma counts."""
        with self._using("read the saved copies") as database:
            size = database.execute("PRAGMA page_size").fetchone()[0]
            return int(size * database.execute(f"PRAGMA {pragma}").fetchone()[0])

    @property
    def used(self) -> int:
        """The bytes that count against the quota. A clone counts in full, since its original may change."""
        with self._using("read the saved copies") as database:
            cloned = database.execute("SELECT total(size) FROM copies WHERE stored = 0").fetchone()[0]
        return self._pages("page_count") - self._pages("freelist_count") + int(cloned)

    @property
    def free(self) -> int:
        """The bytes that the disk still has room for."""
        return self._pages("freelist_count") + shutil.disk_usage(self._path.parent).free

    def _shrink(self) -> None:
        with self._using("sweep the saved copies") as database:
            while self._pages("freelist_count"):
                database.executescript("PRAGMA incremental_vacuum(2000)")
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None and self.holds.are_waiting:
                with suppress(StoreError), self.batch():
                    pass  # a batch stores them
            self._disconnect()
            self.holds.leave()


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None
