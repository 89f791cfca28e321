"""The loops that come with the program, and run by name."""

import os
from pathlib import Path

from agent_tui._system.folder import real

_PACKAGE = real(__file__).parents[2]
_INSTALLED = _PACKAGE / "_loops"


def folder() -> Path:
    """Return where they lie: in the installed package, or beside it in a checkout."""
    return _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "loops"


def names() -> list[str]:
    return sorted(file.parent.name for file in folder().glob("*/loop.yaml"))


def named(path: Path) -> Path | None:
    """Return the loop that a bare name stands for. Anything of the user's with that name comes first."""
    return folder() / path if str(path) in names() and not os.path.lexists(path) else None


def is_installed(loop: Path) -> bool:
    """Whether a loop is part of the installed package, to which no result is written."""
    return loop.is_relative_to(_INSTALLED)


def how_to_copy(loop: Path) -> str:
    return f"A loop of the catalog is never changed. `agent-tui loop new {loop.name} DIR` makes a copy of your own."
