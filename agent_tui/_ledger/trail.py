"""Reading the write logs of one command, while it runs or after it has ended."""

import io
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from agent_tui._ledger.index import packed
from agent_tui._system import write_log
from agent_tui._system.stamps import NO_STAMP, Stamp
from agent_tui._system.write_log import HEADER

CONTINUED = -1
"""A kind of note of our own: the command was still writing the path when that was last recorded."""


class Note(NamedTuple):
    """One note. Its data, if it has any, is the `size` bytes at the offset `at` of the file `log`."""

    kind: int
    path: str
    stamp: Stamp = NO_STAMP
    log: str = ""
    at: int = 0
    size: int = -1

    @property
    def inode(self) -> int:
        return self.stamp[1]

    @property
    def entry(self) -> bytes | None:
        """The stamp as the index would hold it."""
        mode = self.stamp[0]
        return None if not mode or stat.S_ISSOCK(mode) else packed(self.stamp)

    def data(self) -> io.BufferedReader:
        return io.BufferedReader(_Part(self.log, self.at, self.size))


class _Part(io.RawIOBase):
    """Some bytes of a file, as a file."""

    def __init__(self, path: str, start: int, size: int) -> None:
        self._file = io.FileIO(path)
        self._file.seek(start)
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        done = self._file.readinto(memoryview(buffer)[: self._left]) or 0
        self._left -= done
        return done

    def close(self) -> None:
        self._file.close()
        super().close()


@dataclass
class Trail:
    """How far a command's logs have been read. It is plain data, which is saved so that a crash does not lose it."""

    offsets: dict[str, int] = field(default_factory=dict)
    seeing: list[str] = field(default_factory=list)
    """The logs that note every write."""
    ended: dict[str, int] = field(default_factory=dict)
    """When each log's processes had all ended."""
    has_started: bool = False
    has_holes: bool = False
    notes: list[Note] = field(default_factory=list)
    """The notes about paths that were read from the logs, and are not yet dealt with."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        notes = [Note(kind, path, tuple(stamp), *rest) for kind, path, stamp, *rest in stored.get("notes", ())]
        return cls(**{**stored, "notes": notes})

    @property
    def is_complete(self) -> bool:
        """Whether every write so far is in the logs."""
        return bool(self.offsets) and not self.has_holes and len(self.seeing) == len(self.offsets)

    @property
    def has_ended(self) -> bool:
        return bool(self.offsets) and len(self.ended) == len(self.offsets)

    @property
    def seen_until(self) -> int:
        """The time up to which every write is in the logs, where only a later process, such as a hook, is unseen."""
        first = next(iter(self.offsets), "")
        return self.ended.get(first, 0) if first in self.seeing and not self.has_holes else 0

    def follow(self, logs: Iterable[os.PathLike[str]]) -> None:
        for log in logs:
            self.offsets.setdefault(os.fspath(log), 0)

    def read(self) -> list[Note]:
        """Return the notes about paths that are new since the last call."""
        notes = []
        for log in self.offsets:
            try:
                notes += self._read(log)
            except OSError:
                self.has_holes = True
        return notes

    def _read(self, log: str) -> list[Note]:
        notes = []
        with open(log, "rb") as file:
            length = os.fstat(file.fileno()).st_size
            if not length:  # not even its plan has reached the disk
                self.has_holes = True
            offset = file.seek(self.offsets[log])
            while offset + HEADER.size <= length:
                fields = HEADER.unpack(file.read(HEADER.size))
                kind, path_size, size = fields[:3]
                at = offset + HEADER.size + path_size
                if at + max(size, 0) > length:
                    break  # it is still being written
                path = os.fsdecode(file.read(path_size))
                offset = file.seek(at + size) if size > 0 else at
                if path:
                    notes.append(Note(kind, path, fields[3:], log=log, at=at, size=size))
                elif kind == write_log.SEEING:
                    self.seeing.append(log)
                elif kind == write_log.STARTED:
                    self.has_started = True
                elif kind == write_log.END:
                    self.ended[log] = fields[-1]
                elif kind == write_log.BLIND:
                    self.has_holes = True
        self.offsets[log] = offset
        return notes
