"""Taking back changes to things that are not files, such as an entry of memory."""

from collections.abc import Awaitable, Callable, Mapping

from agent_tui._config.error_log import traced
from agent_tui._ledger.effect_index import Entry
from agent_tui._protocol.effects import Change, RevertStep, State

UndoHandler = Callable[[Change, bool], Awaitable[bool | State]]
"""Takes a change and `force`, makes the change, and returns whether it did.

Without `force`, it leaves a value that is no longer as `before`. If it reached a state other than `after`, it returns
that state.
"""


async def turn_back(undo_handlers: Mapping[str, UndoHandler], effect: str, entry: Entry, force: bool) -> RevertStep:
    """Reverse the last change to a value, through the handler that its name's prefix picks."""
    change = Change(entry.last.path, entry.last.after, entry.last.before)
    handler = undo_handlers.get(change.path.partition(":")[0])
    if handler is None:
        return RevertStep(effect, change.path, "failed", detail="only the program that gave the tool can take it back")
    try:
        if reached := await handler(change, force):
            made = Change(change.path, change.before, reached) if isinstance(reached, State) else change
            return RevertStep(effect, change.path, "restored", made)
    except Exception as error:
        return RevertStep(effect, change.path, "failed", detail=traced(error))
    return RevertStep(effect, change.path, "conflict", detail="it has changed since")
