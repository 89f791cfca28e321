"""The tools of `serve mcp` for saved sessions. Their docstrings are what the other agent reads."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from agent_tui._config.settings import Config
from agent_tui._features.undo_handlers import open_saved
from agent_tui._frontends.shared.text_views import clipped, excerpt
from agent_tui._protocol.errors import UsageError
from agent_tui._session.store import SessionStore, effect_fields, list_sessions

_MOST_BYTES = 40_000


@dataclass(frozen=True)
class Records:
    """The tools that read this folder's saved sessions."""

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
            for effect in store.effects:
                if effect.id == change:
                    text, cut = clipped([store.diff(effect).encode(errors="replace")], _MOST_BYTES)
                    return {"text": text, "cut": cut}
            raise UsageError(f"Session {store.entry.id} has no change {change!r}.")

    async def read_evidence(
        self, id: str | None = None, grep: str | None = None, lines: str | None = None, session: str | None = None
    ) -> dict[str, Any]:
        """List the full tool results of a session, or read one by its `id`, such as e1. `grep` is a regular
        expression, and `lines` a range such as 100:150; use them where the text is `cut`."""
        if id is None and (grep or lines):
            raise UsageError("`grep` and `lines` need the `id` of a result.")
        with closing(await self._open(session)) as store:
            if id is None:
                rows = [
                    {"id": name, "tool": call.tool, "subject": call.subject, "status": call.result.status}
                    for name, call in store.results.items()
                ]
                return {"session": store.entry.id, "results": rows}
            text, cut = excerpt(store, id, grep=grep or None, lines=lines or None, most=_MOST_BYTES)
            return {"text": text, "cut": cut}

    async def _open(self, name: str | None) -> SessionStore:
        """Open the named session, or the latest. Those of other folders are not served."""
        ids = [entry.id for entry in list_sessions(self.config.home, self.config.folder)]
        is_there = bool(ids) if name is None else name in ids
        if not is_there:
            raise UsageError(
                f"This folder has no saved session {name!r}." if name else "This folder has no saved session."
            )
        store = await open_saved(self.config.home, self.config.folder, name)
        assert store
        return store
