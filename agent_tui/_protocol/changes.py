"""Describing a set of changes in words, and telling which of their paths are worth naming."""

import re
from collections import Counter
from collections.abc import Iterable

from agent_tui._protocol.effects import ABSENT, Change
from agent_tui._protocol.generated import DISPOSABLE, generated
from agent_tui._protocol.text import count, one_line

_IN_GIT = re.compile(r"((?:.*?/)??[^/]*\.git)/(.+)", re.DOTALL)
_IN_CACHE = re.compile(f"/(?:{'|'.join(DISPOSABLE.split())})/")


def in_git(path: str) -> tuple[str, str] | None:
    """The git folder that a path lies in, and the rest of the path."""
    match = _IN_GIT.fullmatch(path) if ".git/" in path else None
    return (match[1], match[2]) if match else None


def is_cache(path: str) -> bool:
    """Whether a path is, or lies in, a cache that never holds anybody's work. A session's temp folder is one."""
    return _IN_CACHE.search(f"/{path}/") is not None


def verb(change: Change) -> str:
    if change.before == ABSENT:
        return "created"
    return "deleted" if change.after == ABSENT else "changed"


def worth_naming(changes: Iterable[Change]) -> list[Change]:
    """The files among some changes, without git's own and those of caches."""
    files = (each for each in changes if {each.before.kind, each.after.kind} - {"dir", "absent", "value"})
    return [each for each in files if not in_git(each.path) and not is_cache(each.path)]


def names_of(changes: Iterable[Change]) -> list[str]:
    """The paths worth naming, as `short_names` gives them."""
    return short_names(change.path for change in worth_naming(changes))


def short_names(paths: Iterable[str]) -> list[str]:
    """Source first, and then one name for each generated folder and each git folder. Caches are left out."""
    source = []
    folders: dict[str, None] = {}
    for path in paths:
        if inside := in_git(path):
            folders[f"{inside[0]}/"] = None
        elif is_cache(path):
            continue
        elif made := generated(path):
            folders[made.top] = None
        else:
            source.append(path)
    return [*(path for path in source if f"{path}/" not in folders), *folders]


def tally(changes: Iterable[Change]) -> str:
    """Changes in figures, such as "deleted 14 files, changed 1"."""
    verbs = Counter(map(verb, worth_naming(changes)))
    said: list[str] = []
    for name in ("deleted", "changed", "created"):
        if number := verbs[name]:
            said.append(f"{name} {number:,}" if said else f"{name} {count(number, 'file')}")
    return ", ".join(said)


def listed(changes: Iterable[Change], most: int, quote: str = "") -> str:
    """Changes by name, such as "created a, b; deleted c". A file counts by its first change."""
    first: dict[str, Change] = {}
    for change in worth_naming(changes):
        first.setdefault(change.path, change)
    names: dict[str, list[str]] = {}
    for change in list(first.values())[:most]:
        names.setdefault(verb(change), []).append(f"{quote}{one_line(change.path, 100)}{quote}")
    parts = [f"{did} {', '.join(paths)}" for did, paths in names.items()]
    if len(first) > most:
        parts.append(f"and {len(first) - most:,} more")
    return "; ".join(parts) or "changed no file"
