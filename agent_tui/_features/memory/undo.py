"""Undo and redo of changes to memories."""

import json

from agent_tui._config.home import Home
from agent_tui._features.memory.store import SqliteStore
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.extension import Memory, MemoryStore


def state_of(memory: Memory | None) -> State:
    """A memory as the ledger stores it: a line of JSON and then the text, so that a diff of it can be read."""
    if memory is None:
        return ABSENT
    return State("value", f"{json.dumps({'folder': memory.folder, 'created': memory.created})}\n{memory.text}")


async def keep_in(store: MemoryStore, change: Change, force: bool) -> bool:
    """Make a change in a store. False if the memory has been edited since, unless `force` is set."""
    name = change.path.partition(":")[2]
    if not force and state_of(await store.get(name)) not in (change.before, change.after):
        return False
    if change.after == ABSENT:
        await store.delete(name)
    else:
        head, _, text = change.after.content.partition("\n")
        await store.put(Memory(name, text, **json.loads(head)))
    return True


async def keep(home: Home, change: Change, force: bool) -> bool:
    """The undo handler for the built-in store."""
    return await keep_in(SqliteStore(home), change, force)
