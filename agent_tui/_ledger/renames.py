"""Telling a moved file from one that was deleted and another that was made."""

import os
import unicodedata
from collections import Counter
from contextlib import suppress
from pathlib import Path

from agent_tui._protocol.effects import ABSENT, Change


def renames(changes: list[Change]) -> dict[str, str]:
    """For each file that arrived, the one path that the same content left."""
    left = [change for change in changes if change.before.kind == "file" and change.after == ABSENT]
    came = [change for change in changes if change.after.kind == "file" and change.before == ABSENT]
    sources = {change.before.content: change.path for change in left}
    departures = Counter(change.before.content for change in left)
    arrivals = Counter(change.after.content for change in came)
    return {
        change.path: sources[change.after.content]
        for change in came
        if departures[change.after.content] == arrivals[change.after.content] == 1
    }


def respellings(root: Path, changes: list[Change]) -> dict[str, str]:
    """For each absent path that finds a file all the same, the path of that file, as after `mv a A` on a Mac.

    Of each change, `after` is taken to be what is on disk.
    """
    present = {_folded(change.path): change.path for change in changes if change.before == ABSENT != change.after}
    absent = (change.path for change in changes if change.after == ABSENT) if present else ()
    twins = {name: present.get(_folded(name)) for name in absent}
    return {name: twin for name, twin in twins.items() if twin and _is_other_spelling(root, name, twin)}


def _is_other_spelling(root: Path, name: str, stored: str) -> bool:
    """Whether a name finds a file, though the folders list only the `stored` spelling."""
    folder = root
    with suppress(OSError):
        for part, stored_part in zip(Path(name).parts, Path(stored).parts, strict=True):
            if part != stored_part and part not in os.listdir(folder):
                return os.path.lexists(root / name)
            folder /= part
    return False


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
