"""A change that the user makes from the shell, with no model, and that `agent-tui undo` can take back."""

import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from pathlib import Path

from agent_tui._config.home import Home
from agent_tui._config.keys import filed_keys
from agent_tui._protocol.effects import Change, Intent
from agent_tui._protocol.errors import describe
from agent_tui._protocol.events import Done, Event, Noted, TurnStarted
from agent_tui._protocol.messages import Usage
from agent_tui._session.store import SessionStore
from agent_tui._store.catalog import SessionEntry, list_sessions
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder


def own_redactor(home: Home) -> Redactor:
    """A redactor for use outside a session, which knows the stored keys and the environment's."""
    redactor = Redactor(filed_keys(home))
    redactor.learn_environment(os.environ)
    return redactor


async def record_user_change(
    home: Home, folder: Path, said: str, intent: Intent, work: Callable[[], Awaitable[tuple[Change, ...]]]
) -> None:
    """Record a change as a turn of the folder's latest session, so that `--continue` still finds that one.

    Where that is open, or was cut short, it gets a session of its own.
    """
    for entry in (*list_sessions(home, folder)[:1], SessionEntry.new(home, folder)):
        with ExitStack() as stack:
            store = stack.enter_context(closing(SessionStore(home, entry, Folder(folder), Redactor())))
            claim = store.claim()
            if claim is None:
                continue
            stack.enter_context(claim)
            journal = store.journal
            events: list[Event] = []
            journal.watch(events.append)
            journal.read_new()
            marks = [event for event in events if isinstance(event, TurnStarted | Done)]
            if marks and not isinstance(marks[-1], Done):
                continue
            turn = max((mark.turn for mark in marks if isinstance(mark, TurnStarted)), default=0) + 1
            entry.touch(said[:80])
            journal.record(TurnStarted(turn, said))
            try:
                async with store.ledger.recording("u" + secrets.token_hex(4), turn, intent) as recording:
                    recording.values = await work()
            except Exception as error:
                journal.record(Noted("[The user's command was for the app, and failed.]"))
                journal.record(Done("error", "", Usage(), cost=None, seconds=0, detail=describe(error)))
                raise
            journal.record(Noted("[The user's command was carried out by the app.]"))
            journal.record(Done("end", "", Usage(), cost=None, seconds=0))
            return
