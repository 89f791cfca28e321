"""A SQLite database and its side files, which only make sense together."""

from contextlib import suppress
from pathlib import Path

from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies

SHARED_MEMORY = "-shm"
"""The side file that holds no data. SQLite makes it again."""
SIDES = ("-wal", "-journal", SHARED_MEMORY)
_START = b"SQLite format 3\0"


def main_name(name: str) -> str:
    """The database that a file would be a side file of, or else the name itself."""
    for side in SIDES:
        if name.endswith(side):
            return name.removesuffix(side)
    return name


def is_database(path: Path, change: Change | None, copies: Copies) -> bool:
    """Whether a file is a database now, or on either side of a change."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_START)) == _START:
                    return True
    for state in (change.before, change.after) if change else ():
        with suppress(StoreError):
            if state.kind == "file" and next(copies.pieces(state.content), b"").startswith(_START):
                return True
    return False


def holds_data(side: Path) -> bool:
    """Whether a side file has anything to apply. A journal that is kept between transactions starts with zeros."""
    if side.name.endswith(SHARED_MEMORY) or not side.is_file():
        return False
    with side.open("rb") as file:
        return any(file.read(8))
