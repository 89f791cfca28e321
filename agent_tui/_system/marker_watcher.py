"""A file watcher for any system, on the watchdog library.

Its events come late. So before they are read, a marker file is made, and its own event is waited for: all earlier ones
have come by then.
"""

import os
import secrets
import sys
import threading
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from agent_tui._system.watcher import MARKER, Touched

_PATIENCE_SECONDS = 2
_MOST_TOUCHED = 50_000
# Opening a file changes nothing, and a folder counts as modified whenever a file in it is.
_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirAttribEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class MarkerWatcher(events.FileSystemEventHandler):
    """A `FileWatcher` that follows whole roots. Where it cannot watch, or has lost track, `drain` says so."""

    def __init__(self, roots: Sequence[Path]) -> None:
        # A folder that is watched twice would report each write twice.
        self._roots = [str(root) for root in roots if not any(other in root.parents for other in roots)]
        self._folders: dict[str, str] = {}
        """The name under which each watched folder's path is reported."""
        self._news = threading.Condition()
        self._paths: Counter[str] = Counter()
        """How often each touched path was closed after writing, where the system tells."""
        self._awaited: set[str] = set()
        self._has_lost_track = False
        self._observer: BaseObserver | None = _observer()
        try:
            for root in self._roots:
                for left_by_crash in Path(_quiet_place(root)).glob(f"{MARKER}*"):
                    left_by_crash.unlink(missing_ok=True)
                self._observer.schedule(self, root, recursive=True, event_filter=_KINDS)
            self._observer.start()
        except OSError:
            self.close()

    def add(self, path: str, name: str, root: bool = False) -> None:
        self._folders[path.removesuffix("/")] = name

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        is_root_gone = isinstance(event, events.DirDeletedEvent | events.DirMovedEvent) and paths[0] in self._roots
        with self._news:
            if is_root_gone or isinstance(event, events.EventsLostEvent) or len(self._paths) > _MOST_TOUCHED:
                self._has_lost_track = True
            elif not os.path.basename(paths[0]).startswith(MARKER):
                self._paths.update(dict.fromkeys(paths, 0))
                if isinstance(event, events.FileClosedEvent):
                    self._paths[paths[0]] += 1
            if paths[0] in self._awaited:
                self._awaited.remove(paths[0])
                self._news.notify()

    def drain(self) -> Touched | None:
        if self._observer is None or not self._catch_up():
            self.close()
            return None
        with self._news:
            paths = self._paths
            self._paths = Counter()
            if self._has_lost_track:
                self._has_lost_track = False
                return None
        # Where case is ignored, a file that was renamed by case alone is still found under its old name.
        if len({unicodedata.normalize("NFC", path).casefold() for path in paths}) < len(paths):
            return None
        touched: Touched = {}
        for path, writes in paths.items():
            folder, name = os.path.split(path)
            if folder in self._folders:
                touched[self._folders[folder], name] = writes
        return touched

    def _catch_up(self) -> bool:
        """Wait until all events so far have come, and return whether they did."""
        markers = {os.path.join(_quiet_place(root), MARKER + secrets.token_hex(8)) for root in self._roots}
        with self._news:
            self._awaited = set(markers)
        try:
            for marker in markers:
                os.close(os.open(marker, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
                Path(marker).unlink(missing_ok=True)
        except OSError:
            return False
        with self._news:
            return self._news.wait_for(lambda: not self._awaited, _PATIENCE_SECONDS)

    def close(self) -> None:
        observer = self._observer
        self._observer = None
        if observer:
            observer.stop()
            if observer.is_alive():
                observer.join()


def _quiet_place(root: str) -> str:
    """Return the folder for a root's marker. Development servers watch the root itself, but not git's folder."""
    git = os.path.join(root, ".git")
    return git if os.path.isdir(git) and not os.path.islink(git) else root


def _observer() -> BaseObserver:
    if sys.platform != "darwin":
        return Observer()
    from watchdog.observers.fsevents import FSEventsEmitter

    class Emitter(FSEventsEmitter):
        """Passes on macOS's word that it has dropped events, which the library does not."""

        def queue_events(self, timeout: float, native: list[Any]) -> None:
            if any(each.must_scan_subdirs for each in native):
                self.queue_event(events.EventsLostEvent(self.watch.path))
            super().queue_events(timeout, native)

    return BaseObserver(Emitter)
