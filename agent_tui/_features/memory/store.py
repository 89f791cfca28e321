"""Our memory store, on SQLite's full-text search."""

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
_THREAD = ThreadPoolExecutor(1, "memory")
"""Its own, since the shared threads may all be preparing calls that wait for the store."""
_IN_FOLDER = "SELECT * FROM memories WHERE (?1 IS NULL OR folder IN ('', ?1))"


class SqliteStore:
    """There is no file until something is remembered."""

    def __init__(self, home: Home) -> None:
        self._path = home.data / "memory.db"

    async def put(self, memory: Memory) -> None:
        await self._run(
            "INSERT OR REPLACE INTO memories (rowid, id, text, folder, created) "
            "VALUES ((SELECT rowid FROM memories WHERE id = ?1), ?1, ?2, ?3, ?4)",
            memory.id, memory.text, _stored(memory.folder), memory.created, create=True,
        )  # fmt: skip

    async def get(self, id: str) -> Memory | None:
        return next(iter(await self._run("SELECT * FROM memories WHERE id = ?", id)), None)

    async def delete(self, id: str) -> None:
        await self._run("DELETE FROM memories WHERE id = ?", id)

    async def search(self, query: str, folder: str | None, limit: int) -> Sequence[Memory]:
        latest, place = "ORDER BY created DESC, rowid DESC LIMIT ?2", folder and _stored(folder)
        if not query.strip():
            return await self._run(f"{_IN_FOLDER} {latest}", place, limit)
        # Quoted, so that nothing in a question is taken for the syntax of a search.
        words = " OR ".join(
            f'"{word}"*' if word[2:] else f'"{word}"' for word in re.findall(r"\w+", query)[:_MOST_WORDS]
        )
        ranked = f"{_IN_FOLDER} AND memories MATCH ?3 ORDER BY rank LIMIT ?2"
        found = await self._run(ranked, place, limit, words) if words else []
        # Chinese and Japanese have no spaces at which to find words.
        inside = f"{_IN_FOLDER} AND instr(lower(text), lower(?3)) {latest}"
        return found or await self._run(inside, place, limit, query.strip())

    async def _run(self, statement: str, *values: object, create: bool = False) -> list[Memory]:
        def run() -> list[Memory]:
            with storing(f"use the memory in {self._path}"), closing(connect(self._path, _SCHEMA)) as database:
                rows = database.execute(statement, values).fetchall()
            return [Memory(name, text, _restored(folder), created) for name, text, folder, created in rows]

        if not (create or self._path.exists()):
            return []
        return await finish(asyncio.get_running_loop().run_in_executor(_THREAD, run))


def _stored(folder: str) -> str | bytes:
    """SQLite takes no text that is not Unicode, which a folder's name need not be."""
    return folder if folder.isprintable() else folder.encode(errors="surrogateescape")


def _restored(folder: str | bytes) -> str:
    return folder if isinstance(folder, str) else folder.decode(errors="surrogateescape")
