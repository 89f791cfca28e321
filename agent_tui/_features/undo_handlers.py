"""What takes back the changes that are no files. They need no session, so `agent-tui undo` has them too."""

from functools import partial
from importlib import import_module
from pathlib import Path

from agent_tui._config.home import Home
from agent_tui._ledger.values import UndoHandler
from agent_tui._protocol.effects import Change
from agent_tui._session.store import SessionStore, open_store

_MODULES = {"memory": "agent_tui._features.memory.undo", "job": "agent_tui._features.schedule.undo"}


def undo_handlers(home: Home) -> dict[str, UndoHandler]:
    async def keep(module: str, change: Change, force: bool) -> bool:
        return bool(await import_module(module).keep(home, change, force))

    return {name: partial(keep, module) for name, module in _MODULES.items()}


async def open_saved(home: Home, folder: Path, name: str | None) -> SessionStore | None:
    """Open a saved session, to look at it or undo it. None where the folder has none."""
    return await open_store(home, folder, name, undo_handlers(home))
