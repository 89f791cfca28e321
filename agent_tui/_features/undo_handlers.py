"""The undo handlers for changes that are not to files. They need no session, so `agent-tui undo` has them too."""

from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from agent_tui._config.home import Home
from agent_tui._ledger.values import UndoHandler
from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import AgentError
from agent_tui._session.store import SessionStore, open_store
from agent_tui._system.folder import Folder

_MODULES = {"memory": "agent_tui._features.memory.undo", "job": "agent_tui._features.schedule.undo"}


def undo_handlers(home: Home) -> dict[str, UndoHandler]:
    async def keep(module: str, change: Change, force: bool) -> bool:
        return bool(await import_module(module).keep(home, change, force))

    return {name: partial(keep, module) for name, module in _MODULES.items()}


async def open_saved(home: Home, folder: Path, name: str | None) -> SessionStore | None:
    """Open a saved session, to look at it or undo it. None where the folder has none."""
    store = await open_store(home, folder, name, undo_handlers(home))
    if store and _has_calls_of_extensions(store):
        # With a plug-in gone, all else can still be undone, and the report names the call that could not.
        with suppress(AgentError):
            store.ledger.undo_handlers.update(_plugin_handlers(home, store.folder))
    return store


def _has_calls_of_extensions(store: SessionStore) -> bool:
    changes = (entry.original for effect in store.effects for entry in effect.entries.values())
    return any(change.is_value and change.path.partition(":")[0] not in _MODULES for change in changes)


def _plugin_handlers(home: Home, folder: Folder) -> dict[str, UndoHandler]:
    """The handlers of the tools of those plug-ins that the settings name."""
    from agent_tui._config.settings import load_config
    from agent_tui._features.plugins.functions import Function
    from agent_tui._features.plugins.plugins import extensions_of
    from agent_tui._session.user_change import own_redactor

    redact = own_redactor(home).text
    handlers = {}
    for extension in extensions_of(load_config(home, folder.root)):
        for tool in extension.tools:
            handlers.update(Function(tool, redact, folder).undo_handlers)
    return handlers
