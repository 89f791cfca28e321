"""The end of a session that is being resumed, to show while the engine is still loading."""

from contextlib import closing, suppress

from agent_tui._config.settings import Config
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Record
from agent_tui._store.catalog import find_session, last_conversation
from agent_tui._store.journal import Journal

_RECORDS = 150


def last_records(config: Config) -> list[Record]:
    """The session's last records. Whatever goes wrong here is reported later, when the session is opened."""
    with suppress(AgentError):
        name = config.start.resume
        entry = find_session(config.home, name) if name else last_conversation(config.home, config.folder)
        if entry and entry.path and entry.folder == config.folder:
            with closing(Journal(entry.path / "journal.db")) as journal:
                return [record for _, _, record in journal.read(after=journal.length() - _RECORDS)]
    return []
