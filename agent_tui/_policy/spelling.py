"""Whether a file system takes two spellings of a name for the same, as those of macOS do. Nothing is written."""

import os
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_NEIGHBOURS = 50


def composed(text: str) -> str:
    """Return the text in one Unicode form."""
    return unicodedata.normalize("NFC", text)


def without_case(text: str) -> str:
    """Return the text in one Unicode form and one case."""
    return composed(composed(text).casefold())


def ignores_case(path: Path) -> bool:
    """Whether the case of a name makes no difference where this path lies."""
    return bool(_finds_respelt(path, str.swapcase))


def ignores_form(path: Path) -> bool:
    """Whether the Unicode form of a name makes no difference where this path lies."""
    found = _finds_respelt(path, _other_form)
    if found is None:  # no name there has two forms
        return sys.platform == "darwin" or ignores_case(path)
    return found


def _other_form(name: str) -> str:
    return unicodedata.normalize("NFD", name) if name == composed(name) else composed(name)


def _finds_respelt(path: Path, respell: Callable[[str], str]) -> bool | None:
    """Look the nearest file up under another spelling. None if no name near the path has one."""
    for known in _near(path):
        other = respell(known.name)
        if other != known.name and os.path.lexists(known):
            return _is_same_entry(known, known.with_name(other))
    return None


def _near(path: Path) -> Iterator[Path]:
    """Yield the path and some of its neighbours, and then the same for each folder above."""
    for place in (path, *path.parents):
        yield place
        with suppress(OSError), os.scandir(place.parent) as entries:
            yield from [Path(entry.path) for entry in islice(entries, _MOST_NEIGHBOURS)]


def _is_same_entry(one: Path, other: Path) -> bool:
    """Whether both names are found, though the folder lists only one. Inode numbers would not tell on all systems."""
    with suppress(OSError):
        return os.path.lexists(other) and not {one.name, other.name} <= set(os.listdir(one.parent))
    return False
