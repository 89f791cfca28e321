"""Whether processes are at work, or only waiting."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_BUSY_STATES = (b"R", b"D")  # running or ready to, and waiting for the disk


def any_busy(pids: Iterable[int]) -> bool:
    """Whether a thread of these processes is at work just now. Where there is no /proc, none is."""
    for pid in pids:
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                after_name = (thread / "stat").read_bytes().rpartition(b") ")[2]
                if after_name.startswith(_BUSY_STATES):
                    return True
    return False
