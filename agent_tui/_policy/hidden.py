"""Finding the files and folders that deny rules close to reading, so that the sandbox can hide them."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from agent_tui._config.rules import Rule
from agent_tui._policy.matching import covers_path
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.generated import generated
from agent_tui._system.folder import real

MOST_HIDDEN = 2000


def denied_paths(rules: Sequence[Rule], root: Path) -> list[Path]:
    """Return the topmost paths that exist and that a rule denies reading. Raises `ToolError` if they are too many."""
    patterns = [rule.pattern for rule in rules if rule.tool in ("read", "read_file") and rule.pattern]
    found = list(dict.fromkeys(path for pattern in patterns for path in _matches(pattern, root)))
    if len(found) > MOST_HIDDEN:
        raise ToolError(f"Deny rules close over {MOST_HIDDEN:,} files, too many to hide. Deny whole folders instead.")
    return found


def _matches(pattern: str, root: Path) -> Iterator[Path]:
    segments = Path(os.path.expanduser(pattern)).parts
    fixed = list(takewhile(lambda segment: not set(segment) & set("*?[\\"), segments))
    rest = segments[len(fixed) :]
    base = real(root.joinpath(*fixed))
    if base.exists() and covers_path(pattern, base, root) and not root.is_relative_to(base):
        yield base
    if "/" not in pattern.rstrip("/") and pattern not in ("..", "~"):  # a bare name matches at any depth
        yield from _search(pattern, root, root, depth=None)
    elif rest and rest != ("**",):
        yield from _search(pattern, base, root, depth=None if "**" in rest else len(rest))


def _search(pattern: str, folder: Path, root: Path, *, depth: int | None) -> Iterator[Path]:
    """Yield the matches below a folder. Dependencies and git's records are passed over, for speed."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.is_symlink():
            continue
        path = Path(entry.path)
        if covers_path(pattern, path, root):
            yield path
        elif entry.is_dir() and depth != 1 and not _is_passed_over(entry.name):
            yield from _search(pattern, path, root, depth=depth - 1 if depth else None)


def _is_passed_over(name: str) -> bool:
    made = generated(f"{name}/")
    return name == ".git" or (made is not None and made.kind == "dependencies")
