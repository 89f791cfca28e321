"""Opening a saved session, for the commands that read it or undo its changes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from agent_tui._cli.options import warn, working_folder
from agent_tui._config.home import Home

if TYPE_CHECKING:
    from agent_tui._session.store import SessionStore


def no_session_message() -> str:
    """What to say in a folder with no session, with a hint if it seems to have been renamed."""
    from agent_tui._session.store import moved_hint

    return f"This folder has no saved session. {moved_hint(Home.locate(), working_folder())}".strip()


@contextmanager
def saved_session(session: str | None) -> Iterator["SessionStore | None"]:
    """Open the named session or this folder's latest, and warn of any damage. Gives None if the folder has none."""
    import asyncio

    from agent_tui._features.undo_handlers import open_saved

    store = asyncio.run(open_saved(Home.locate(), working_folder(), session))
    if store is None:
        yield None
        return
    with closing(store):
        if session is None and store.entry.job:
            warn(f"The latest session here, {store.entry.id}, is that of the scheduled job {store.entry.job}.")
        for warning in (store.damage(), store.unfinished_undo()):
            if warning:
                warn(warning)
        yield store
