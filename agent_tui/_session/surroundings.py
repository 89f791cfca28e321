"""What the first screen says of where a session starts."""

from dataclasses import dataclass

from agent_tui._session.choices import ALL_MODES, NO_SANDBOX
from agent_tui._session.session import Session
from agent_tui._store.catalog import SessionEntry, list_sessions
from agent_tui._system.git import run_git

_RECENT = 3
_GIT_SECONDS = 2


@dataclass
class Surroundings:
    """The folder's branch and latest sessions, and the session's mode."""

    session: Session
    branch: str = ""
    recent: tuple[SessionEntry, ...] = ()

    def look(self) -> None:
        """Find the branch and, for a new session, the recent ones. This takes a moment."""
        config = self.session.config
        found = run_git("branch", "--show-current", cwd=config.folder, timeout=_GIT_SECONDS)
        if found.ok:
            self.branch = found.output.decode(errors="replace").strip() or "no branch"
        if not (config.start.latest or config.start.resume):
            others = [entry for entry in list_sessions(config.home, config.folder) if entry.id != self.session.id]
            self.recent = tuple(others[:_RECENT])

    @property
    def mode(self) -> str:
        return self.session.mode

    @property
    def mode_means(self) -> str:
        if self.session.mode == "undoable" and self.session.sandboxed is False:
            return NO_SANDBOX
        return ALL_MODES[self.session.mode]
