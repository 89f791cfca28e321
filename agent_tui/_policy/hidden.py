"""Finding the files and folders that deny rules close to reading, so that the sandbox can hide them."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from pathlib import Path

from agent_tui._config.rules import Rule
from agent_tui._policy.matching import covers_path, is_bare_name, split_at_wildcard
from agent_tui._policy.places import is_passed_over
from agent_tui._policy.reach import READING_RULES
from agent_tui._protocol.errors import ToolError

MOST_HIDDEN = 2000


def denied_paths(rules: Sequence[Rule], root: Path) -> list[Path]:
    """Return the topmost paths that exist and that a rule denies reading. Raises `ToolError` if they are too many."""
    patterns = [rule.pattern for rule in rules if rule.tool in READING_RULES and rule.pattern]
    found = list(dict.fromkeys(path for pattern in patterns for path in _matches(pattern, root)))
    if len(found) > MOST_HIDDEN:
        raise ToolError(f"Deny rules close over {MOST_HIDDEN:,} files, too many to hide. Deny whole folders instead.")
    return found


def _matches(pattern: str, root: Path) -> Iterator[Path]:
    base, rest = split_at_wildcard(pattern, root)
    if os.path.exists(base) and covers_path(pattern, base, root) and not root.is_relative_to(base):
        yield base
    if is_bare_name(pattern):
        entries = _walk(str(root), depth=None)
    elif rest and rest != ("**",):
        entries = _walk(str(base), depth=None if "**" in rest else len(rest))
    else:
        return
    segments = Path(pattern).parts
    # This runs before every command, so only names that may match get the full test.
    last = next((segment for segment in reversed(segments) if segment != "**"), "*")
    may_match = re.compile(translate("*" if "\\" in last else last.replace("[^", "[!")), re.IGNORECASE).match
    # `name/**` covers all that is in a folder but not the folder, so a made-up entry is tested in its place.
    child = "any" if segments[-1] == "**" else ""
    found: set[Path] = set()
    for entry in entries:
        if may_match(entry.name) and (entry.is_dir() or not child):
            path = Path(entry.path)
            if covers_path(pattern, path / child, root) and found.isdisjoint(path.parents):
                found.add(path)
                yield path


def _walk(folder: str, *, depth: int | None) -> Iterator[os.DirEntry[str]]:
    """Yield what is below a folder, each folder before its content. Dependencies and git's records are passed over."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.is_symlink()]
    except OSError:
        return
    yield from entries
    if depth == 1:
        return
    for entry in entries:
        if entry.is_dir() and not is_passed_over(entry.name):
            yield from _walk(entry.path, depth=depth - 1 if depth else None)
