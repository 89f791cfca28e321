"""The append-only record of a session, and the one place from which its events go out."""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Answered, EffectIntended, EffectRecorded, Event, Record, Reverting
from agent_tui._store import damage
from agent_tui._store.database import connect, storing

_SCHEMA = "CREATE TABLE records (seq INTEGER PRIMARY KEY, time REAL NOT NULL, body BLOB NOT NULL)"
# Every record survives the death of the process. These must survive a power cut too.
_SYNCED = (EffectIntended, EffectRecorded, Reverting, Answered)
_BATCH = 500
_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class Journal:
    """A session's records, in a file or, without a `path`, in memory.

    Other processes may append too (an undo from the command line). Their records arrive with `read_new`.
    """

    def __init__(self, path: Path | None, *, is_damaged: bool = False) -> None:
        self.in_memory = path is None
        """Whether the session is ephemeral, so that no view of this journal may be paged to disk either."""
        self._database = _open(path, is_damaged) if path else connect(None, _SCHEMA)
        self.set_aside = damage.set_aside_from(path) if path else []
        """The damaged files that this journal has replaced."""
        self._watchers: list[Callable[[Event], None]] = []
        self._live: list[Callable[[Event], None]] = []
        self.position = 0
        """The number of the record that the watchers got last."""
        self.damaged: set[int] = set()
        """The numbers of the records that could not be decoded."""

    @property
    def is_incomplete(self) -> bool:
        """Whether it has replaced a damaged file, and has no effect that an undo could work on."""
        return bool(self.set_aside) and not any(isinstance(record, EffectRecorded) for _, _, record in self.read())

    def watch(self, watcher: Callable[[Event], None], live: bool = False) -> None:
        """Call `watcher` with each record from now on. A `live` one also gets the events that are not stored."""
        self._watchers.append(watcher)
        if live:
            self._live.append(watcher)

    def unwatch(self, watcher: Callable[[Event], None]) -> None:
        # New lists, since an event may be on its way through the old ones.
        self._watchers = [each for each in self._watchers if each != watcher]
        self._live = [each for each in self._live if each != watcher]

    def record(self, record: Record) -> None:
        """Store a record, then tell the watchers."""
        with storing("save the session"):
            self._database.execute(f"PRAGMA synchronous = {'FULL' if isinstance(record, _SYNCED) else 'NORMAL'}")
            self._database.execute("INSERT INTO records (time, body) VALUES (?, ?)", (time.time(), _encode(record)))
        self.read_new()

    def emit(self, event: Event) -> None:
        """Tell the live watchers, and store nothing."""
        for watcher in self._live:
            watcher(event)

    def read_new(self) -> None:
        """Give the watchers the records that they have not had yet."""
        for seq, _, record in self.read(after=self.position):
            self.position = seq
            for watcher in self._watchers:
                watcher(record)

    def read(self, after: int = 0, most: int = sys.maxsize) -> Iterator[tuple[int, float, Record]]:
        """Each record with its number and time. One that cannot be decoded is skipped and noted in `damaged`."""
        for seq, moment, body in self._rows(after, most):
            try:
                record = _decode(body)
            except (ValueError, msgspec.MsgspecError):
                self.damaged.add(seq)
            else:
                yield seq, moment, record

    def _rows(self, after: int, most: int) -> Iterator[tuple[int, float, bytes]]:
        """The stored rows, read in batches, without those that are added meanwhile."""
        query = "SELECT seq, time, CAST(body AS BLOB) FROM records WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        last = None
        while True:
            with storing("read the session"):
                rows = self._database.execute(query, (after, last or sys.maxsize, min(most, _BATCH))).fetchall()
            if len(rows) < _BATCH:
                yield from rows
                return
            after = rows[-1][0]
            most -= _BATCH
            last = last or self.length()
            yield from rows

    def length(self) -> int:
        """The number of the latest record."""
        with storing("read the session"):
            return int(self._database.execute("SELECT max(seq) FROM records").fetchone()[0] or 0)

    def close(self) -> None:
        self._database.close()


def was_emptied(path: Path) -> bool:
    """Whether a journal has no bytes, though its session got as far as being listed."""
    return path.exists() and path.stat().st_size == 0 and path.with_name("about.json").exists()


def _open(path: Path, is_damaged: bool) -> sqlite3.Connection:
    """Open a journal. One that is damaged or was emptied is set aside, and a new one gets what can still be read."""
    if not is_damaged and not was_emptied(path):
        try:
            return connect(path, _SCHEMA)
        except StoreError as error:
            if not damage.is_damage(error):
                raise
    with storing(f"replace {path}, which is damaged"):
        aside = damage.set_aside(path)
        database = connect(path, _SCHEMA)
        database.execute("BEGIN")
        with database:
            rows = damage.readable_rows(aside, "records", "seq, time, body")
            database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)
    return database


def _encode(record: Record) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # a file name that is not UTF-8, which only the slower encoder can escape
        return json.dumps(msgspec.to_builtins(record)).encode()


def _decode(body: bytes) -> Record:
    try:
        return _DECODER.decode(body)
    except msgspec.DecodeError:  # perhaps such an escaped file name
        record: Record = msgspec.convert(json.loads(body), Record)
        return record
