"""The file in which a supervisor notes what its command writes. It outlasts the agent, so it tells even after a crash.

Each note is a header, a path and some data. The supervisor loads this module, so it imports next to nothing.
"""

import marshal
import os
import struct
import time

from agent_tui._system.stamps import NO_STAMP, Stamp

# The kinds of note.
BLIND = 0
"""Some writes are not noted. It is all zeros, which even a full disk has room for."""
PLAN = 1
"""The first, from the agent: its data is a `Plan`."""
SEEING = 2
"""From here on, every write is noted before it is made."""
BEFORE = 3
"""The command is about to change a path. The data is what is there, if the agent may have no copy of it."""
AFTER = 4
"""The command has finished with a path. The data is what it left, if that is small."""
OPENED = 5
"""The command opens a file for writing, or moves one into its place."""
SHARED = 6
"""Another process had the file open for writing when the command came to it."""
LINKED = 7
"""The command changes in place a file that has several names."""
TAKEN = 8
"""The command moves or removes a file that lay outside the covered folders before it started."""
END = 9
"""All of the command's processes have ended, at the stamp's time of change."""
STARTED = 10
"""The supervisor is about to start the command."""

HEADER = struct.Struct("<BIqIQQqq")
"""The kind, the lengths of the path and of the data (negative for none), and a stamp."""
_SPARE_BYTES = 100_000_000


class Plan:
    """What a supervisor is to look out for. Folders end in a slash, and times are in nanoseconds."""

    def __init__(
        self, *, roots: list[bytes], unsaved: list[bytes], since: int, links_since: int, is_local: bool
    ) -> None:
        self.roots = tuple(roots)
        self.unsaved = tuple(unsaved)
        """The folders of which the agent has no copy yet."""
        self.since = since
        """The agent has a copy of each other file that has not changed since then."""
        self.links_since = links_since
        """The same, for files with several names."""
        self.is_local = is_local
        """No root is on a network file system, where it cannot be told whether a file is open."""


class LogWriter:
    """Appends notes. In the place of any that cannot be written stands one that says `BLIND`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: list[bytes] = []
        self._whole = os.fstat(descriptor).st_size
        """Where the last complete note ends."""

    def add_plan(self, plan: Plan) -> bool:
        """Begin the log, and return whether there was room for that."""
        self.add(PLAN, data=marshal.dumps(vars(plan)))
        self.flush()
        return self._whole > HEADER.size

    def plan(self) -> Plan:
        _, _, size, *_ = HEADER.unpack(os.pread(self._descriptor, HEADER.size, 0))
        return Plan(**marshal.loads(os.pread(self._descriptor, size, HEADER.size)))

    def add(self, kind: int, path: bytes = b"", stamp: Stamp = NO_STAMP, data: bytes | None = None) -> None:
        """Keep a note for the next `flush`."""
        size = -1 if data is None else len(data)
        self._waiting += (HEADER.pack(kind, len(path), size, *stamp), path, data or b"")

    def add_file(self, kind: int, path: bytes, stamp: Stamp, source: int) -> None:
        """Write a note whose data is an open file's content, or one with none if the disk has no room for that."""
        size = stamp[2]
        disk = os.fstatvfs(self._descriptor)
        if size + _SPARE_BYTES > disk.f_bavail * disk.f_frsize:
            self.add(kind, path, stamp)
            return
        self.flush()
        head = HEADER.pack(kind, len(path), size, *stamp) + path
        done = 0
        try:
            self._write(head)
            while done < size:
                # A file that has shrunk is padded, since the header has promised its size.
                sent = os.sendfile(self._descriptor, source, done, size - done)
                done += sent or os.write(self._descriptor, bytes(min(size - done, 1 << 20)))
            self._whole += len(head) + size
        except OSError:
            self._go_blind()

    def flush(self) -> None:
        """Write the notes out."""
        if not self._waiting:
            return
        data = b"".join(self._waiting)
        self._waiting = []
        try:
            self._write(data)
            self._whole += len(data)
        except OSError:
            self._go_blind()

    def _write(self, data: bytes) -> None:
        if os.write(self._descriptor, data) != len(data):
            raise OSError("the disk is full")

    def end(self) -> None:
        self.add(END, stamp=(0, 0, 0, 0, time.time_ns()))
        self.flush()
        os.close(self._descriptor)

    def _go_blind(self) -> None:
        try:
            os.ftruncate(self._descriptor, self._whole)
            os.ftruncate(self._descriptor, self._whole + HEADER.size)
            self._whole = os.lseek(self._descriptor, 0, os.SEEK_END)
        except OSError:
            return  # the log then has no end, which says as much
