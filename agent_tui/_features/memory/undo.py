"""Memories as values of the ledger."""

import json

from agent_tui._config.home import Home
from agent_tui._features.memory.store import SqliteStore
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.extension import Memory, MemoryStore


def state_of(memory: Memory | None) -> State:
    """The text follows a line of JSON, so that the ledger's diff can be read."""
    if memory is None:
        return ABSENT
    return State("value", f"{json.dumps({'folder': memory.folder, 'created': memory.created})}\n{memory.text}")


async def keep_in(store: MemoryStore, change: Change, force: bool) -> bool:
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
    return await keep_in(SqliteStore(home), change, force)
