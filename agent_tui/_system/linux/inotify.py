"""Asking Linux which names have changed. The kernel queues an event before the change returns, so none is late."""

import ctypes
import errno
import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path

from agent_tui._system.linux.mounts import mount_table
from agent_tui._system.watcher import Touched

_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200  # modify, attributes, close, move from and to, create, delete
_WRITTEN = 0x8 | 0x80
_SELF = 0x400 | 0x800  # the watched folder itself was deleted or moved
_OVERFLOW = 0x4000
_IGNORED = 0x8000  # the watch has ended
_ONLY_REAL_FOLDER = 0x1000000 | 0x2000000
_EVENT = struct.Struct("iIII")
_READ_BYTES = 1 << 17
_MAX_READS = 64  # more than the queue holds, so that a busy writer cannot keep us reading
# On these, a change made from another machine raises no event.
_SHARED = re.compile(r"nfs|cifs|smb|9p|fuse|virtiofs|vboxsf|ceph|lustre|afs|drvfs|fakeowner")


def is_shared(root: Path) -> bool:
    """Whether another machine may write to this folder, or to a file system mounted below it."""
    try:
        kinds = {Path(place): kind for place, kind in mount_table()}
    except OSError:
        return False
    relevant = [place for place in kinds if place.is_relative_to(root)]
    for place in (root, *root.parents):
        if place in kinds:
            relevant.append(place)
            break
    return any(_SHARED.match(kinds[place]) for place in relevant)


class Watcher:
    """Linux's `FileWatcher`. Where it cannot watch, or has lost track, `drain` says so."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        self._roots: set[int] = set()
        if not any(map(is_shared, roots)):
            self._libc = ctypes.CDLL(None, use_errno=True)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, path: str, name: str, root: bool = False) -> None:
        """Watch one folder, without those below it."""
        if self._descriptor < 0:
            return
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _CHANGES | _SELF | _ONLY_REAL_FOLDER)
        if watch >= 0:
            self._folders[watch] = name
            if root:
                self._roots.add(watch)
        elif root or ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.close()

    def drain(self) -> Touched | None:
        """Return what was touched since the last call, or None if that is not known."""
        touched: Touched = {}
        known = self._descriptor >= 0
        for _ in range(_MAX_READS):
            try:
                data = os.read(self._descriptor, _READ_BYTES)
            except OSError:  # the queue is empty
                return touched if known else None
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size
                name = data[offset : offset + length].rstrip(b"\0")
                offset += length
                if mask & _OVERFLOW or (mask & (_SELF | _IGNORED) and watch in self._roots):
                    known = False
                if mask & _IGNORED:
                    self._folders.pop(watch, None)
                elif name and watch in self._folders:
                    key = (self._folders[watch], os.fsdecode(name))
                    touched.setdefault(key, 0)
                    if mask & _WRITTEN:
                        touched[key] += 1
        return None

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
