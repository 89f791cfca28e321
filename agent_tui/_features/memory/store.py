"""The built-in memory store, on SQLite's full-text search."""

import asyncio
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agent_tui._config.home import Home
from agent_tui._protocol.extension import Memory
from agent_tui._store.database import connect, storing
from agent_tui._system.threads import finish

_SCHEMA = """CREATE VIRTUAL TABLE memories USING fts5(
    id UNINDEXED, text, folder UNINDEXED, created UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2'
)"""
_MOST_WORDS = 64
_SHORTEST_PREFIX = 3
_THREAD = ThreadPoolExecutor(1, "memory")
"""A thread of its own, since the shared threads may all be preparing calls that wait for the store."""
_IN_FOLDER = "SELECT * FROM memories WHERE (?1 IS NULL OR folder IN ('', ?1))"
_LATEST = "ORDER BY created DESC, rowid DESC LIMIT ?2"


class SqliteStore:
    """The memories of all folders, in one database. There is no file until something is remembered."""

    def __init__(self, home: Home) -> None:
        self._path = home.data / "memory.db"

    async def put(self, memory: Memory) -> None:
        await self._run(
            "INSERT OR REPLACE INTO memories (rowid, id, text, folder, created) "
            "VALUES ((SELECT rowid FROM memories WHERE id = ?1), ?1, ?2, ?3, ?4)",
            memory.id,
            memory.text,
            _stored(memory.folder),
            memory.created,
            create=True,
        )

    async def get(self, id: str) -> Memory | None:
        found = await self._run("SELECT * FROM memories WHERE id = ?", id)
        return found[0] if found else None

    async def delete(self, id: str) -> None:
        await self._run("DELETE FROM memories WHERE id = ?", id)

    async def search(self, query: str, folder: str | None, limit: int) -> Sequence[Memory]:
        place = _stored(folder) if folder else folder
        if not query.strip():
            return await self._run(f"{_IN_FOLDER} {_LATEST}", place, limit)
        if words := _any_word_of(query):
            found = await self._run(f"{_IN_FOLDER} AND memories MATCH ?3 ORDER BY rank LIMIT ?2", place, limit, words)
            if found:
                return found
        # Chinese and Japanese have no spaces at which to find words.
        containing = f"{_IN_FOLDER} AND instr(lower(text), lower(?3)) {_LATEST}"
        return await self._run(containing, place, limit, query.strip())

    async def _run(self, statement: str, *values: object, create: bool = False) -> list[Memory]:
        def run() -> list[Memory]:
            with storing(f"use the memory in {self._path}"), closing(connect(self._path, _SCHEMA)) as database:
                rows = database.execute(statement, values).fetchall()
            return [Memory(name, text, _restored(folder), created) for name, text, folder, created in rows]

        if not (create or self._path.exists()):
            return []
        return await finish(asyncio.get_running_loop().run_in_executor(_THREAD, run))


def _any_word_of(query: str) -> str:
    """A full-text query for any of the words. They are quoted, so that none is taken for the syntax of a search."""
    words = re.findall(r"\w+", query)[:_MOST_WORDS]
    return " OR ".join(f'"{word}"*' if len(word) >= _SHORTEST_PREFIX else f'"{word}"' for word in words)


def _stored(folder: str) -> str | bytes:
    """A folder's name as SQLite takes it: text has to be Unicode, which a name need not be."""
    return folder if folder.isprintable() else folder.encode(errors="surrogateescape")


def _restored(folder: str | bytes) -> str:
    return folder if isinstance(folder, str) else folder.decode(errors="surrogateescape")
