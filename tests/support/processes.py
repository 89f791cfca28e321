"""Looking at processes in a way that works, and so can fail, on any system."""

from contextlib import suppress
from pathlib import Path

import psutil


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def processes_in(folder):
    """The processes that work in a test's own folder, which only that test can have started."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process.pid)
    return found


def words_of(pid):
    """A process's command line, or nothing if it has gone."""
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []
