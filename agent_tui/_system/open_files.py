"""Finding out whether a running program may still write to a file."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_LSOF_SECONDS = 20
_WRITABLE_LINK = 0o200
"""In /proc, a descriptor's link has this bit if the file was opened for writing."""


class OpenFiles:
    """The files that are open for writing, or mapped so. The list is made once, and only if it is needed."""

    def writer(self, path: Path) -> str | None:
        """Name a program that holds a file, such as `python3 (process 41)`."""
        is_held = _is_held(path)
        if is_held is False:
            return None
        if found := self._writers.get(str(path)):
            return found
        # It is another user's, is in a container, or uses another hard link.
        return "another program" if is_held else None

    @cached_property
    def _writers(self) -> dict[str, str]:
        return _from_proc() if os.path.isdir("/proc/self/fd") else _from_lsof()


def _is_held(path: Path) -> bool | None:
    """Ask the kernel whether anybody can write to a file. None where it will not say."""
    if sys.platform != "linux":
        return None
    from agent_tui._system.linux.inotify import is_shared
    from agent_tui._system.linux.writers import is_being_written

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        is_held = is_being_written(descriptor)
    finally:
        os.close(descriptor)
    return None if is_held and is_shared(path) else is_held  # a network file system has reasons of its own to say so


def _from_proc() -> dict[str, str]:
    writers: dict[str, str] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program = f"{os.fsdecode((process / 'comm').read_bytes()).strip()} (process {process.name})"
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if link.lstat().st_mode & _WRITABLE_LINK:
                        writers[os.readlink(link)] = program
            for line in os.fsdecode((process / "maps").read_bytes()).split("\n"):
                fields = line.split(maxsplit=5)
                if fields and "w" in fields[1] and "s" in fields[1]:
                    writers[fields[-1]] = program
    return writers


def _from_lsof() -> dict[str, str]:
    """Read lsof's fields, each of which starts with a letter: process, command, descriptor, access and name."""
    try:
        command = ["lsof", "-nP", "-w", "-F", "pcfan0"]
        output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LSOF_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    writers = {}
    latest: dict[str, str] = {}
    for field in os.fsdecode(output).replace("\0\n", "\0").split("\0"):
        latest[field[:1]] = field[1:]
        if field.startswith("n") and latest.pop("a", "") in ("w", "u"):
            writers[field[1:]] = f"{latest['c']} (process {latest['p']})"
    return writers
