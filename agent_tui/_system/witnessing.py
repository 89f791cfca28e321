"""Having the processes that a call starts leave a log of what they write."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agent_tui._system.portable import is_portable
from agent_tui._system.write_log import LogWriter, Plan


class OpenLog(NamedTuple):
    """A log's descriptor, which the caller has to close, and the options that hand it to a supervisor."""

    descriptor: int
    options: list[str]


@dataclass
class Witnessing:
    """One call's request for write logs. They are named `stem`, followed by a dot and a number."""

    stem: Path
    plan: Plan
    is_harmless: bool
    """The call's own command loses nothing if it cannot gain privileges. That is not known of a hook after it."""
    logs: list[Path] = field(default_factory=list)
    has_failed: bool = False
    """A process had to start without a log."""
    is_over: bool = False

    def open_log(self, *, is_confined: bool) -> OpenLog | None:
        """Make the log for one process. It is locked for as long as anybody can write to it."""
        if self.is_over:
            return None
        is_harmless = is_confined or self.is_harmless
        self.is_harmless = False
        path = self.stem.with_suffix(f".{len(self.logs)}")
        # It gets its name once it holds the plan. An empty log would say that a power cut took a command's notes.
        draft = path.with_name(f"draft-{path.name}")
        try:
            descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError:
            self.has_failed = True
            return None
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        is_ready = LogWriter(descriptor).add_plan(self.plan)
        try:
            draft.replace(path)
        except OSError:
            is_ready = False
        if not is_ready:
            os.close(descriptor)
            self.has_failed = True
            return None
        self.logs.append(path)
        options = [f"log={descriptor}"]
        if not is_portable("authors"):
            options.append("writes=always" if is_harmless else "writes=if-harmless")
        return OpenLog(descriptor, options)


current_witnessing: ContextVar[Witnessing | None] = ContextVar("current_witnessing", default=None)


def will_see(*, is_harmless: bool) -> bool:
    """Whether a command's writes can be expected to be seen."""
    return not is_portable("authors") and (is_harmless or os.geteuid() == 0) and _can_listen()


@cache
def _can_listen() -> bool:
    from agent_tui._system.linux.notifications import can_listen

    with ThreadPoolExecutor(1) as own_thread:  # which takes the trial's filter with it
        return own_thread.submit(can_listen).result()
