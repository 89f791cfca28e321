"""The tools of `serve mcp` for saved sessions. Their docstrings are what the other agent reads."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from agent_tui._config.settings import Config
from agent_tui._features.undo_handlers import open_saved
from agent_tui._protocol.errors import UsageError
from agent_tui._session.store import (
    SessionStore,
    compile_pattern,
    effect_fields,
    list_sessions,
    parse_range,
)

_MOST_BYTES = 40_000


def _clipped(blocks: Iterable[bytes]) -> dict[str, Any]:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > _MOST_BYTES:
            break
    return {"text": data[:_MOST_BYTES].decode(errors="replace"), "cut": len(data) > _MOST_BYTES}


@dataclass(frozen=True)
class Records:
    config: Config

    async def list_sessions(self) -> dict[str, Any]:
        """List agent-tui's saved sessions of this folder, latest first."""
        entries = list_sessions(self.config.home, self.config.folder)
        return {"sessions": [{"id": each.id, "title": each.title, "updated": each.updated} for each in entries]}

    async def read_ledger(self, session: str | None = None, change: str | None = None) -> dict[str, Any]:
        """List what a session (by default the latest) changed, and whether it can be undone. With the id of a
        `change`, such as c1, give its diff."""
        with closing(await self._open(session)) as store:
            if change is None:
                return {"session": store.entry.id, "changes": list(map(effect_fields, store.effects))}
            if (effect := next((each for each in store.effects if each.id == change), None)) is None:
                raise UsageError(f"Session {store.entry.id} has no change {change!r}.")
            return _clipped([store.diff(effect).encode(errors="replace")])

    async def read_evidence(
        self, id: str | None = None, grep: str | None = None, lines: str | None = None, session: str | None = None
    ) -> dict[str, Any]:
        """List the full tool results of a session, or read one by its `id`, such as e1. `grep` is a regular
        expression, and `lines` a range such as 100:150; use them where the text is `cut`."""
        first, last = parse_range(lines) if lines else (1, None)
        if id is None and (grep or lines):
            raise UsageError("`grep` and `lines` need the `id` of a result.")
        with closing(await self._open(session)) as store:
            if id is None:
                rows = [
                    {"id": name, "tool": call.tool, "subject": call.subject, "status": call.result.status}
                    for name, call in store.results.items()
                ]
                return {"session": store.entry.id, "results": rows}
            with store.evidence.open(id) as reader:
                if grep:
                    return _clipped(f"{line}\n".encode() for line in reader.grep(compile_pattern(grep), first, last))
                return _clipped(reader.lines(first, last))

    async def _open(self, name: str | None) -> SessionStore:
        """Only this folder's sessions are served."""
        ids = [entry.id for entry in list_sessions(self.config.home, self.config.folder)]
        if (name is None and ids) or name in ids:
            store = await open_saved(self.config.home, self.config.folder, name)
            assert store
            return store
        raise UsageError("This folder has no saved session" + (f" {name!r}." if name else "."))
