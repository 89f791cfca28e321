"""Who still needs each saved copy: the entries of sessions, and the sessions that are open."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from agent_tui._config.home import locked, private_folder

LARGE = 256_000
"""From this size on, an open session's use of a copy gets a row. For the many smaller ones, the time of use serves."""
_CRASH_SECONDS = 14 * 86400
"""How long a session that crashed counts as open, since recording what it did last will need its copies."""
_ANYBODY = ""
"""The holder of copies of which it is not known who names them."""


class Level(IntEnum):
    """Why a session holds a copy. The numbers are stored."""

    OPEN = 0
    """It has the file, and may yet change it. This lapses when the session closes."""
    NAMED = 1
    """An entry names it, but can be undone without it."""
    NEEDED = 2


class _Mark(NamedTuple):
    """An instance, as the name of its lock file describes it."""

    holder: str
    opened: float


class Holds:
    """One instance's holds, and its view of the others'. `holder` is its session's id."""

    def __init__(self, store: Path, holder: str) -> None:
        self.holder = holder
        self._marks = store.with_suffix(".users")
        self._sessions = store.with_name("sessions")
        self._opened = time.time()
        self._presence = ExitStack()
        self._mark: Path | None = None
        self._waiting: list[tuple[str, Level]] = []

    def enter(self, database: sqlite3.Connection) -> None:
        """Show that this instance is running, and add the table to a store from before there was one."""
        if self._mark is None:
            self._mark = private_folder(self._marks) / f"{self._opened}-{id(self)}-{self.holder}"
            self._presence.enter_context(locked(self._mark))
        has_table = "SELECT 1 FROM sqlite_master WHERE name = 'holds'"
        if database.execute(has_table).fetchone():
            return
        database.execute("BEGIN IMMEDIATE")
        with database:
            if not database.execute(has_table).fetchone():
                columns = "digest TEXT, holder TEXT, level INTEGER, PRIMARY KEY (digest, holder, level)"
                database.execute(f"CREATE TABLE holds ({columns}) WITHOUT ROWID")
                database.execute("CREATE INDEX clones ON copies (size) WHERE stored = 0")
                hold_all(database)

    def leave(self) -> None:
        """Take away the mark, and those that this session left in a crash."""
        self._presence.close()
        if self._mark:
            self._mark.unlink(missing_ok=True)
            for path in self._marks.glob(f"*-{self.holder}"):
                if not _is_locked(path):
                    path.unlink(missing_ok=True)
        self._mark = None

    def note(self, digests: Iterable[str], level: Level) -> None:
        """Remember holds for the next write. Any thread may call this, and it never waits."""
        self._waiting += [(digest, level) for digest in digests]

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def write(self, database: sqlite3.Connection) -> int:
        """Store the waiting holds, and return their number for `written`, once the transaction has succeeded."""
        rows = [(digest, self.holder, level) for digest, level in self._waiting[:]]
        database.executemany("INSERT OR IGNORE INTO holds VALUES (?, ?, ?)", rows)
        return len(rows)

    def written(self, number: int) -> None:
        del self._waiting[:number]

    def add_open(self, database: sqlite3.Connection, digest: str) -> None:
        database.execute("INSERT OR IGNORE INTO holds VALUES (?, ?, ?)", (digest, self.holder, Level.OPEN))

    def _others(self) -> list[_Mark]:
        """The other instances that are running, and the sessions that crashed lately. Other marks are removed."""
        marks = []
        for path in self._marks.iterdir():
            opened, _, rest = path.name.partition("-")
            with suppress(ValueError):
                mark = _Mark(rest.partition("-")[2], float(opened))
                if path == self._mark:
                    continue
                if _is_locked(path):
                    marks.append(mark)
                elif not self._is_saved(mark.holder) or mark.opened < time.time() - _CRASH_SECONDS:
                    path.unlink(missing_ok=True)
                elif mark.holder != self.holder:
                    marks.append(mark)
        return marks

    def _is_saved(self, holder: str) -> bool:
        return bool(holder) and (self._sessions / holder).is_dir()

    def in_use_since(self) -> float:
        """When the oldest instance that still counts opened the store."""
        return min([self._opened, *(mark.opened for mark in self._others())])

    def released(self, database: sqlite3.Connection, digests: Iterable[str]) -> Iterator[int]:
        """Give up the open hold on some copies, and yield the ids of those that nobody else holds."""
        others = {mark.holder for mark in self._others()}
        if self.holder in others:  # an undo from the shell, whose holds may not be stored yet
            return
        for digest in digests:
            mine = (digest, self.holder, Level.OPEN)
            database.execute("DELETE FROM holds WHERE digest = ? AND holder = ? AND level = ?", mine)
            holds = database.execute("SELECT holder, level FROM holds WHERE digest = ?", (digest,)).fetchall()
            if any(level != Level.OPEN or holder in others for holder, level in holds):
                continue
            row = database.execute("SELECT id, size FROM copies WHERE digest = ?", (digest,)).fetchone()
            if row and (row[1] >= LARGE or not others):
                yield row[0]

    def expendable(self, database: sqlite3.Connection) -> list[tuple[int, float, int]]:
        """The id, time of use and room of each copy that may make way, those that no entry names first."""
        present = {self.holder, *(mark.holder for mark in self._others())}
        for (holder,) in database.execute("SELECT DISTINCT holder FROM holds").fetchall():
            if holder in present or holder == _ANYBODY:
                continue
            highest = Level.OPEN if self._is_saved(holder) else Level.NEEDED
            database.execute("DELETE FROM holds WHERE holder = ? AND level <= ?", (holder, highest))
        held = "EXISTS (SELECT 1 FROM holds WHERE holds.digest = copies.digest AND level {} :named)"
        query = (
            "SELECT id, used, CASE stored WHEN 0 THEN size ELSE stored END FROM copies "
            f"WHERE (size >= :large OR used < :since) AND NOT {held.format('!=')} ORDER BY {held.format('=')}, used"
        )
        values = {"named": Level.NAMED, "large": LARGE, "since": self.in_use_since()}
        return database.execute(query, values).fetchall()


def hold_all(database: sqlite3.Connection) -> None:
    """Count every copy as named, where it is not known which ones are."""
    database.execute("INSERT OR IGNORE INTO holds SELECT digest, ?, ? FROM copies", (_ANYBODY, Level.NAMED))


def _is_locked(mark: Path) -> bool:
    try:
        with locked(mark, wait=False):
            return False
    except BlockingIOError:
        return True
