"""Noticing that another instance changed the same folder while a command ran."""

import fcntl
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_tui._config.home import private_folder
from agent_tui._store.database import storing


class OverlapLock:
    """A file that each instance locks, and marks with a random time, while it changes a folder. It keeps nobody out."""

    def __init__(self, file: Path) -> None:
        self._file = file

    @contextmanager
    def changing(self) -> Iterator[Callable[[], bool]]:
        """Yields a test of whether anybody else was changing the folder at some time since."""
        with storing("record the change"):
            descriptor = os.open(private_folder(self._file.parent) / self._file.name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                alone = True
            except BlockingIOError:
                alone = False
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            mark = secrets.randbelow(1 << 30)
            os.utime(descriptor, (mark, mark))  # a time needs no room on a full disk
            yield lambda: not alone or os.fstat(descriptor).st_mtime != mark
        finally:
            os.close(descriptor)
