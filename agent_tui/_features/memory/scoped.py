"""A store as one project sees it. Every write is redacted, and gives its change for the ledger."""

import os
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

from agent_tui._features.memory.undo import state_of
from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.extension import Memory, MemoryStore
from agent_tui._protocol.text import sanitise, scrub
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import work_tree_of
from agent_tui._system.git import run_git

MOST_CHARACTERS = 4000
_MOST_COMPARED = 20
_MOST_PINNED = 200
PIN = "[pinned] "
"""Starts the text of a pinned memory. Being part of the text, a pin works in any store, and undo covers it."""


@dataclass
class ScopedMemory:
    """The memories of one project, and those that hold everywhere. With `anywhere`, those of other projects too.

    In the ledger a memory is called `prefix:ID`. The prefix is stored, and selects the undo handler.
    """

    store: MemoryStore
    folder: Path
    redactor: Redactor
    anywhere: bool = False
    prefix: str = "memory"

    @cached_property
    def _places(self) -> tuple[str, ...]:
        """Where new memories go, and then the folder itself, under which earlier releases stored them."""
        return tuple(dict.fromkeys(map(str, (_project_of(self.folder), self.folder))))

    def cleaned(self, text: str) -> str:
        """The text as it would be stored. Raises `UsageError` if that is empty or too long."""
        text = self.redactor.text(sanitise(text), "output").strip()
        if not 0 < len(text) <= MOST_CHARACTERS:
            raise UsageError(f"A memory has 1 to {MOST_CHARACTERS:,} characters, and this has {len(text):,}.")
        return text

    async def search(self, query: str, limit: int) -> Sequence[Memory]:
        if self.anywhere:
            return await self.store.search(scrub(query), None, limit)
        rankings = [await self.store.search(scrub(query), place, limit) for place in self._places]
        by_rank = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return list(dict.fromkeys(by_rank))[:limit]

    async def pinned(self) -> list[Memory]:
        """The memories that every session is told, the oldest first."""
        found = await self.search(PIN.strip("[] "), _MOST_PINNED)
        return sorted(filter(is_pinned, found), key=lambda memory: (memory.created, memory.id))

    async def get(self, name: str) -> Memory:
        """Find a memory by its id, which may be written as the ledger shows it."""
        memory = await self.store.get(scrub(name).strip().removeprefix(f"{self.prefix}:"))
        if memory is None or not (self.anywhere or memory.folder in ("", *self._places)):
            raise UsageError(f"There is no memory {name!r}.")
        return memory

    async def add(self, text: str, everywhere: bool) -> tuple[Memory, tuple[Change, ...]]:
        """Store a new memory, unless the same one is there already."""
        text = self.cleaned(text)
        folder = "" if everywhere else self._places[0]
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


def _project_of(folder: Path) -> Path:
    """The top of the folder's repository, which its worktrees share. Without one, the folder itself."""
    top = work_tree_of(folder)
    if top is None or Path.home().is_relative_to(top):
        return folder
    if (top / ".git").is_file():
        shared = run_git("rev-parse", "--git-common-dir", cwd=top)
        common = (top / os.fsdecode(shared.output).removesuffix("\n")).resolve()
        if shared.ok and common.name == ".git":
            return common.parent
    return top


def is_pinned(memory: Memory) -> bool:
    return memory.text.startswith(PIN)


def with_pin(text: str, pinned: bool) -> str:
    """A memory's text with the mark of a pin, or without it."""
    bare = text.removeprefix(PIN)
    return PIN + bare if pinned else bare


def heading(memory: Memory) -> str:
    """A memory's id and date, and whether it holds everywhere."""
    day = time.strftime("%Y-%m-%d", time.localtime(memory.created))
    scope = "" if memory.folder else "  everywhere"
    return f"{memory.id}  {day}{scope}"
