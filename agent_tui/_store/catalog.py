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
    """What the list of sessions says of one. `path` is None for a session that is kept in memory only."""

    id: str
    path: Path | None
    folder: Path
    title: str = ""
    created: float = field(default_factory=time.time)
    updated: float = 0
    inode: int = 0
    """The folder's inode, by which it is recognised after a rename."""
    job: str = ""
    """The scheduled job that started it. Empty for a person's conversation."""

    @classmethod
    def new(cls, home: Home | None, folder: Path) -> "SessionEntry":
        name = secrets.token_hex(4)
        return cls(name, home.data / "sessions" / name if home else None, folder)

    def touch(self, title: str) -> None:
        """List the session, as its folder's latest. It keeps the first title that it is given."""
        self.title = self.title or title
        self.updated = time.time()
        self.attach(self.folder)

    def attach(self, folder: Path) -> None:
        """Make the session belong to a folder, and save its description."""
        self.folder = folder
        with suppress(OSError):
            self.inode = folder.stat().st_ino
        if self.path:
            with updating_json(self.path / "about.json") as about:
                about.update(
                    folder=str(folder),
                    title=self.title,
                    created=self.created,
                    updated=self.updated,
                    inode=self.inode,
                    job=self.job,
                )

    def has_moved_to(self, folder: Path) -> bool:
        """Whether `folder` seems to be the session's own, under a new name."""
        return not self.folder.exists() and self.inode == folder.stat().st_ino


def list_sessions(home: Home, folder: Path | None = None) -> list[SessionEntry]:
    """The sessions of one folder, or of all, latest first."""
    entries = map(_read_entry, (home.data / "sessions").glob("*/about.json"))
    wanted = [entry for entry in entries if folder in (None, entry.folder)]
    return sorted(wanted, key=lambda entry: entry.updated, reverse=True)


def last_conversation(home: Home, folder: Path) -> SessionEntry | None:
    """The session that `--continue` means: the folder's latest that no scheduled job started, if there is one."""
    entries = list_sessions(home, folder)
    return min(entries, key=lambda entry: bool(entry.job), default=None)


def _read_entry(file: Path) -> SessionEntry:
    place = file.parent
    try:
        about = read_json(file)
        return SessionEntry(
            id=place.name,
            path=place,
            folder=Path(about["folder"]),
            title=str(about["title"]),
            created=float(about["created"]),
            updated=float(about["updated"]),
            inode=int(about.get("inode", 0)),
            job=str(about.get("job", "")),
        )
    except (StoreError, KeyError, TypeError, ValueError):
        return SessionEntry(id=place.name, path=place, folder=Path(), title="(its description is damaged)")


def find_session(home: Home, name: str) -> SessionEntry:
    """A session of any folder, by its id or the start of it."""
    found = [entry for entry in list_sessions(home) if name and entry.id.startswith(name)]
    if len(found) != 1:
        problem = "Several sessions have an id that starts with" if found else "No session has the id"
        raise UsageError(f"{problem} {name!r}. `agent-tui sessions --all` lists them.")
    return found[0]
