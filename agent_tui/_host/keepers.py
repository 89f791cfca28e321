"""What takes back the changes that are no files. They need no session, so `agent-tui undo` has them too."""

from functools import partial
from importlib import import_module

from agent_tui._config.home import Home
from agent_tui._ledger.values import Keeper
from agent_tui._protocol.effects import Change

_MODULES = {"memory": "agent_tui._memory.keeper", "job": "agent_tui._schedule.keeper"}


def keepers(home: Home) -> dict[str, Keeper]:
    async def keep(module: str, change: Change, force: bool) -> bool:
        return bool(await import_module(module).keep(home, change, force))

    return {name: partial(keep, module) for name, module in _MODULES.items()}
