"""The log of internal errors. The user sees one line, and the traceback waits here for a bug report."""

import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_tui import __version__
from agent_tui._config.home import Home, private_folder
from agent_tui._protocol.errors import AgentError, describe

MAX_BYTES = 500_000
"""A log of this size becomes errors.old.log, in place of the one before."""
_MAX_ENTRY = 50_000

_writers: list[tuple[Home, Callable[[str], str]]] = []


def error_log_path(home: Home) -> Path:
    return home.data / "errors.log"


@contextmanager
def logging_errors(home: Home, redact: Callable[[str], str]) -> Iterator[None]:
    """Log to this home meanwhile. With several sessions open, the secrets of all of them are taken out."""
    writer = (home, redact)
    _writers.append(writer)
    try:
        yield
    finally:
        _writers.remove(writer)


def traced(error: BaseException) -> str:
    """Describe an error that a catch-all met. If it is a bug, log its traceback, and say where."""
    line = describe(error)
    if isinstance(error, AgentError | OSError) or not _writers:
        return line
    entry = "".join(traceback.format_exception(error))
    for _, redact in _writers:
        entry = redact(entry)
        line = redact(line)
    path = error_log_path(_writers[-1][0])
    try:
        _append(path, entry[-_MAX_ENTRY:])
    except (OSError, AgentError):
        return line
    return f"{line} (the traceback is in {path})"


def _append(path: Path, entry: str) -> None:
    private_folder(path.parent)
    if path.exists() and path.stat().st_size >= MAX_BYTES:
        path.replace(path.with_suffix(".old.log"))
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "w", encoding="utf-8", errors="replace") as log:
        log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S %z')} agent-tui {__version__}\n{entry}\n")
