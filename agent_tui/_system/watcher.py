"""Learning which files have changed without scanning for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from agent_tui._system.portable import is_portable

MARKER = ".agent-tui-marker-"
"""The start of the name of a file that a watcher makes for a moment."""
Touched = dict[tuple[str, str], int]
"""By folder and name, how often a file was at least closed after writing, or moved into its place."""


class FileWatcher(Protocol):
    """Reports the names that were touched in a set of folders. Each operating system has its own."""

    def add(self, path: str, name: str, root: bool = False) -> None:
        """Watch the folder at `path`, without those below it, and report it as `name`.

        If a `root` goes away or cannot be watched, the watcher has lost track.
        """

    def drain(self) -> Touched | None:
        """Return what was touched since the last call.

        No change that ended before this call may be missing. None means "not known": the caller has to scan.
        """

    def close(self) -> None:
        """Stop watching."""


def open_watcher(roots: Sequence[Path]) -> FileWatcher:
    """Return this system's watcher for folders below `roots`. It watches nothing until they are added."""
    if not is_portable("watcher"):
        from agent_tui._system.linux.inotify import Watcher

        return Watcher(roots)
    from agent_tui._system.marker_watcher import MarkerWatcher

    return MarkerWatcher(roots)
