"""Every trick that makes the program start and exit sooner, each with its reason.

Besides these, one rule holds in this package: a command imports the engine inside its function, never at the top of its
module. `--help` and shell completion load every command's module, and the app has to paint before the engine is loaded.
"""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from agent_tui._config.settings import Config
    from agent_tui._session.models import Model
    from agent_tui._session.opening import Extender
    from agent_tui._session.session import Session

_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_THREAD_SWITCH_SECONDS = 0.001


def before_any_command() -> None:
    """Make the imports that follow cheaper."""
    # Loading makes many objects and no garbage, so Python's usual threshold would run the collector often, in vain.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # httpx imports its own command line, and with it Rich and Pygments, unless that import fails. None makes it fail.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def load_command(place: str) -> click.Command:
    """Import the command at `module:name` in this package, so that a run pays only for the command that it uses."""
    module, name = place.split(":")
    command: click.Command = getattr(import_module(f"agent_tui._cli.{module}"), name)
    return command


def before_app_loads() -> None:
    """Put the first paint and the first keys ahead of all else, until `after_app_loads`."""
    # Loading makes no garbage that is worth looking for.
    gc.disable()
    # A thread that loads or copies must not hold up the echo of a key. Python's default lets it run for 5 ms.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)


def after_app_loads() -> None:
    """Turn the collector back on. Only the first call does anything."""
    if not gc.isenabled():
        # All that was made so far lives as long as the app, so the collector need never look at it.
        gc.freeze()
        gc.enable()


async def open_session_lazily(
    config: "Config", model: "Model | None" = None, *, attended: bool, extensions: Sequence["Extender"] = ()
) -> "Session":
    """Open a session, and load the engine only then. Most loops run without it."""
    from agent_tui._features.registry import open_session

    return await open_session(config, model, attended=attended, extensions=extensions)


def before_exit() -> None:
    """Spare Python its search for garbage on the way out, since the system frees all the memory anyway."""
    gc.freeze()
