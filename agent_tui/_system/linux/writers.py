"""Asking Linux whether files are open for writing. The supervisor loads this, so it imports next to nothing."""

import fcntl
import os

_SIGURG = 23


def is_being_written(descriptor: int) -> bool | None:
    """Whether any process has open or mapped for writing a file that we have open to read. None if it is not told."""
    try:
        # Only a file with no writer can be leased. One who came just then would raise a signal, by default a fatal one.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, _SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except (OSError, ValueError, AttributeError):
        return None
    return False


def mapped_for_writing() -> set[str]:
    """Return the files that processes can change by writing to memory, which no watcher reports."""
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc/self") else ()):
        try:
            with open(f"/proc/{pid}/maps", "rb") as file:
                maps = file.read()
        except OSError:
            continue
        for rest in maps.split(b" rw-s ")[1:]:
            found.add(os.fsdecode(rest.partition(b"\n")[0].split(maxsplit=3)[-1]))
    return found
