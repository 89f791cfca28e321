"""A store as one folder sees it. Every write is redacted, and gives its change for the ledger."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui._features.memory.undo import state_of
from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.extension import Memory, MemoryStore
from agent_tui._protocol.text import sanitise, scrub
from agent_tui._store.redact import Redactor

MOST_CHARACTERS = 4000
_MOST_COMPARED = 20


@dataclass
class ScopedMemory:
    """The memories of one folder, and those that hold everywhere. With `anywhere`, those of other folders too.

    In the ledger a memory is called `prefix:ID`. The prefix is stored, and selects the undo handler.
    """

    store: MemoryStore
    folder: Path
    redactor: Redactor
    anywhere: bool = False
    prefix: str = "memory"

    def cleaned(self, text: str) -> str:
        """The text as it would be stored. Raises `UsageError` if that is empty or too long."""
        text = self.redactor.text(sanitise(text), "output").strip()
        if not 0 < len(text) <= MOST_CHARACTERS:
            raise UsageError(f"A memory has 1 to {MOST_CHARACTERS:,} characters, and this has {len(text):,}.")
        return text

    async def search(self, query: str, limit: int) -> Sequence[Memory]:
        return await self.store.search(scrub(query), None if self.anywhere else str(self.folder), limit)

    async def get(self, name: str) -> Memory:
        """Find a memory by its id, which may be written as the ledger shows it."""
        memory = await self.store.get(scrub(name).strip().removeprefix("memory:"))
        if memory is None or not (self.anywhere or memory.folder in ("", str(self.folder))):
            raise UsageError(f"There is no memory {name!r}.")
        return memory

    async def add(self, text: str, everywhere: bool) -> tuple[Memory, tuple[Change, ...]]:
        """Store a new memory, unless the same one is there already."""
        text = self.cleaned(text)
        folder = "" if everywhere else str(self.folder)
        for known in await self.store.search(text, folder, _MOST_COMPARED):
            if known.text == text and known.folder == folder:
                return known, ()
        memory = Memory("m" + secrets.token_hex(4), text, folder, int(time.time()))
        await self.store.put(memory)
        return memory, self._changes(memory.id, None, memory)

    async def edit(self, old: Memory, text: str) -> tuple[Memory, tuple[Change, ...]]:
        new = replace(old, text=self.cleaned(text))
        await self.store.put(new)
        return new, self._changes(old.id, old, new)

    async def delete(self, old: Memory) -> tuple[Memory, tuple[Change, ...]]:
        await self.store.delete(old.id)
        return old, self._changes(old.id, old, None)

    def _changes(self, name: str, old: Memory | None, new: Memory | None) -> tuple[Change, ...]:
        return () if old == new else (Change(f"{self.prefix}:{name}", state_of(old), state_of(new)),)


def heading(memory: Memory) -> str:
    """A memory's id and date, and whether it holds everywhere."""
    day = time.strftime("%Y-%m-%d", time.localtime(memory.created))
    scope = "" if memory.folder else "  everywhere"
    return f"{memory.id}  {day}{scope}"
