"""Finding saved sessions. Each has a folder of its own: `about.json`, `journal.db` and `evidence/`."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui._config.home import Home, read_json, updating_json
from agent_tui._protocol.errors import StoreError, UsageError


@dataclass
class SessionEntry:
    """`path` is None for a session that is kept in memory only."""

    id: str
    path: Path | None
    folder: Path
    title: str = ""
    created: float = field(default_factory=time.time)
    updated: float = 0
    inode: int = 0
    """The folder's, by which it is known again after a rename."""

    @classmethod
    def new(cls, home: Home | None, folder: Path) -> "SessionEntry":
        name = secrets.token_hex(4)
        return cls(name, home.data / "sessions" / name if home else None, folder)

    def touch(self, title: str) -> None:
        """List the session, as its folder's latest. It keeps the first title that it is given."""
        self.title, self.updated = self.title or title, time.time()
        self.attach(self.folder)

    def attach(self, folder: Path) -> None:
        self.folder = folder
        with suppress(OSError):
            self.inode = folder.stat().st_ino
        if self.path:
            with updating_json(self.path / "about.json") as about:
                about.update(folder=str(folder), title=self.title, created=self.created, updated=self.updated)
                about.update(inode=self.inode)

    def has_moved_to(self, folder: Path) -> bool:
        return not self.folder.exists() and self.inode == folder.stat().st_ino


def list_sessions(home: Home, folder: Path | None = None) -> list[SessionEntry]:
    """The sessions of one folder, or of all, latest first."""
    entries = []
    for file in (home.data / "sessions").glob("*/about.json"):
        try:
            about = read_json(file)
            times = float(about["created"]), float(about["updated"]), int(about.get("inode", 0))
            entry = SessionEntry(file.parent.name, file.parent, Path(about["folder"]), str(about["title"]), *times)
        except (StoreError, KeyError, TypeError, ValueError):
            entry = SessionEntry(file.parent.name, file.parent, Path(), "(its description is damaged)")
        if folder in (None, entry.folder):
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry.updated, reverse=True)


def find_session(home: Home, name: str) -> SessionEntry:
    """A session of any folder, by its id or the start of it."""
    found = [entry for entry in list_sessions(home) if name and entry.id.startswith(name)]
    if len(found) != 1:
        problem = "Several sessions have an id that starts with" if found else "No session has the id"
        raise UsageError(f"{problem} {name!r}. `agent-tui sessions --all` lists them.")
    return found[0]
