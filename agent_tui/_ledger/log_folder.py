"""The folder of a session's write logs, which also shows when the agent was last alive."""

import asyncio
import fcntl
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from agent_tui._config.home import private_folder
from agent_tui._ledger.runs import Run
from agent_tui._protocol.errors import StoreError

_BEAT_SECONDS = 0.25
_LAST_WRITES_NS = 600_000_000
"""After its last beat, the agent may live until the next, and its command has a moment to end."""
_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.01


class LogFolder:
    """Holds the logs of what is running. Meanwhile its time of modification is kept up to date."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._next_beat: asyncio.TimerHandle | None = None

    def begin(self, effect: str) -> Path:
        """Get ready for a command, and return the stem of its logs' names."""
        with suppress(StoreError):  # the command then runs without a log
            private_folder(self._path)
        self.stop_beating()
        self._beat()
        return self._path / effect

    def _beat(self) -> None:
        with suppress(OSError):
            os.utime(self._path)  # a time needs no room on a full disk
        self._next_beat = asyncio.get_running_loop().call_later(_BEAT_SECONDS, self._beat)

    def stop_beating(self) -> None:
        if self._next_beat:
            self._next_beat.cancel()

    def logs_of(self, effect: str) -> list[Path]:
        return sorted(self._path.glob(f"{effect}.*"), key=lambda log: int(log.suffix[1:]))

    def keep_only(self, logs: Collection[str], *, is_idle: bool) -> None:
        """Remove the logs that have been dealt with."""
        if is_idle:
            self.stop_beating()
        with suppress(OSError):
            for entry in os.scandir(self._path):
                if entry.path not in logs:
                    os.unlink(entry)

    def wait_for_supervisors(self, runs: Sequence[Run]) -> int | None:
        """After a crash, wait until the logs are whole. Return the time after which nothing ran, if that is known."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for run in runs:
            for log in run.trail.offsets:
                while _is_locked(log) and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)
            run.trail.notes += run.trail.read()
            has_no_trace = not (run.trail.has_started or run.trail.has_holes or run.is_watched)
            run.never_ran = has_no_trace and self._path.is_dir()  # the first release kept no logs
            if not run.trail.has_ended:  # the power may have failed before all of it was on the disk
                run.trail.has_holes = True
        try:
            return self._path.stat().st_mtime_ns + _LAST_WRITES_NS
        except OSError:
            return None


def _is_locked(log: str) -> bool:
    try:
        with open(log, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
