"""Telling by its path whether a file is one that tools make: a dependency, a build's output or a cache."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["dependencies", "build output", "cache"]

SESSION_TEMP = "agent-tui-tmp-"
"""How the name of a session's own temp folder begins."""

DISPOSABLE = rf"__pycache__ \.(?:pytest|mypy|ruff)_cache \.hypothesis {SESSION_TEMP}\w+"
"""Patterns for the names of the caches that never hold anybody's work, so that git need not be asked about them."""

_FOLDERS: dict[Kind, str] = {
    "dependencies": r"node_modules bower_components \.pnpm-store \.?venv[\w.-]* site-packages \.tox \.nox Pods",
    "build output": r"build _build dist out target obj cmake-build-[\w-]+ [^/]+\.egg-info htmlcov coverage \.next "
    r"\.nuxt \.svelte-kit \.build zig-out blib",
    "cache": rf"{DISPOSABLE} \.import_linter_cache \.cache \.gradle \.turbo \.vite \.parcel-cache \.zig-cache",
}
_FILES: dict[Kind, str] = {
    "build output": r"[^/]*\.(?:o|class|tsbuildinfo)",
    "cache": r"[^/]*\.py[co] \.coverage \.eslintcache \.DS_Store",
}


def _pattern(names: dict[Kind, str], end: str) -> re.Pattern[str]:
    """One group for each kind, in the order of `names`."""
    groups = "|".join(f"({'|'.join(alternatives.split())})" for alternatives in names.values())
    return re.compile(f"(?:^|/)(?:{groups})(?={end})")


_IN_FOLDER = _pattern(_FOLDERS, "/")
_FILE = _pattern(_FILES, r"\Z")


@dataclass(frozen=True)
class Generated:
    """What made a path. `top` is the outermost folder of that kind, with its slash, or else the file itself."""

    kind: Kind
    top: str


def generated(path: str) -> Generated | None:
    """What a relative path looks like, or None for source. A folder's own path has to end in a slash.

    It goes by names alone, and some projects keep their own work in a folder called `build`. So before anything is
    treated as expendable, ask git whether it is ignored.
    """
    if "/" in path and (match := _IN_FOLDER.search(path)):
        return Generated([*_FOLDERS][(match.lastindex or 1) - 1], path[: match.end() + 1])
    if match := _FILE.search(path):
        return Generated([*_FILES][(match.lastindex or 1) - 1], path)
    return None
