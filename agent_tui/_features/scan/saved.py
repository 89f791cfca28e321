"""What an unfinished run has done, so that the same run goes on from there. It is removed when the run is complete."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from agent_tui._session.feature_context import FeatureContext
from agent_tui._store.database import connect, storing

_SCHEMA = "CREATE TABLE parts (run BLOB, part BLOB, value TEXT, time INTEGER, PRIMARY KEY (run, part)) WITHOUT ROWID"
_KEPT_SECONDS = 30 * 86400


class Saved:
    """The saved results of one run's parts.

    A part is known by a digest of what it was about, so one that has changed since is done afresh.
    """

    def __init__(self, database: sqlite3.Connection, run: bytes) -> None:
        self._database = database
        self._run = run

    def __bool__(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM parts WHERE run = ?", (self._run,)).fetchone())

    def get(self, part: str) -> str | None:
        query = "SELECT value FROM parts WHERE run = ? AND part = ?"
        found = self._database.execute(query, (self._run, _digest(part))).fetchone()
        return str(found[0]) if found else None

    def put(self, parts: Iterable[tuple[str, str]]) -> None:
        """Save pairs of a part and its result, all or none."""
        rows = [(self._run, _digest(part), value, int(time.time())) for part, value in parts]
        with storing("save the progress"), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            self._database.executemany("REPLACE INTO parts VALUES (?, ?, ?, ?)", rows)

    def clear(self) -> None:
        with storing("remove the saved progress"):
            self._database.execute("DELETE FROM parts WHERE run = ?", (self._run,))
            self._database.executescript("PRAGMA incremental_vacuum")


class _InMemory:
    """The progress database of an ephemeral session, which is gone when the session closes."""

    def __init__(self, context: FeatureContext) -> None:
        self.database = context.resources.enter_context(closing(connect(None, _SCHEMA)))


@contextmanager
def saved(context: FeatureContext, *run: object) -> Iterator[Saved]:
    """Open the saved progress of a run, which is known by the values of `run`, the folder and the model."""
    key = _digest(json.dumps([str(context.config.folder), context.model.name, *run], default=str))
    if context.config.start.ephemeral:
        in_memory = context.shared(_InMemory, lambda: _InMemory(context))
        yield Saved(in_memory.database, key)
        return
    with closing(connect(context.config.home.data / "unfinished.db", _SCHEMA)) as database:
        with storing("read the saved progress"):
            database.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -500")
            database.execute("DELETE FROM parts WHERE time < ?", (time.time() - _KEPT_SECONDS,))
        yield Saved(database, key)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
