"""Splitting changed files into the user's source, and groups of what tools made."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui._protocol.effects import Change
from agent_tui._protocol.generated import Generated, generated
from agent_tui._system.git import run_git

_FEW_IGNORED = 10
"""So many changed files that git ignores are listed one by one: they may well be the user's notes and settings."""
_MOST_OWN_ROWS = 3
"""More generated folders of one kind share a row, as in a monorepo where each package has its own."""
_MOST_PATHSPECS = 200
_GIT_SECONDS = 2
_NO_PATH = "\0"
"""No path is this, or starts with it."""


@dataclass
class Group:
    """Changes that take one row. `tops` are the outermost folders, each with its slash, and the loose files."""

    kind: str
    tops: dict[str, None] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)


def grouped(changes: list[Change], root: Path, opened: tuple[str, ...] = ()) -> tuple[list[Change], list[Group]]:
    """The changes to source, and the groups. What git tracks is source, and so is what the user has `opened`."""
    by_top: dict[Generated, list[Change]] = {}
    source = _sort_by_name(changes, by_top, below="")
    own = _tracked(root, [found.top for found in by_top])
    for found in list(by_top):
        if found.top in own or any(f"{path}/".startswith(found.top) for path in opened):
            source += _sort_by_name(by_top.pop(found), by_top, below=found.top)
    groups: dict[str, Group] = {}
    of_kind = Counter(found.kind for found in by_top)
    for found, members in by_top.items():
        has_own_row = found.top.endswith("/") and found.kind != "cache" and of_kind[found.kind] <= _MOST_OWN_ROWS
        group = groups.setdefault(found.top if has_own_row else found.kind, Group(found.kind))
        group.tops[found.top] = None
        group.changes += members
    if len(source) > _FEW_IGNORED:
        source = _take_out_ignored(source, root, opened, groups)
    return source, list(groups.values())


def _sort_by_name(changes: list[Change], by_top: dict[Generated, list[Change]], *, below: str) -> list[Change]:
    """Add what looks generated under a folder to `by_top`, and return the rest."""
    rest = []
    top = _NO_PATH
    members: list[Change] = []
    plain_folder = _NO_PATH
    for change in changes:  # they come folder by folder, so most need no close look
        if not change.path.startswith(top):
            folder, _, name = change.path.rpartition("/")
            is_plain = folder == plain_folder and generated(name) is None
            found = None if is_plain else generated(change.path[len(below) :])
            if found is None or change.is_value:
                plain_folder = folder
                rest.append(change)
                continue
            members = by_top.setdefault(Generated(found.kind, below + found.top), [])
            top = below + found.top if found.top.endswith("/") else _NO_PATH
        members.append(change)
    return rest


def _listed(root: Path, options: str, paths: Iterable[str]) -> list[str]:
    """What `git ls-files` prints for some paths of the folder. Nothing, outside a repository."""
    inside = [path for path in dict.fromkeys(paths) if not path.startswith(("/", "../"))]
    if not inside:
        return []
    named = inside if len(inside) <= _MOST_PATHSPECS else []
    arguments = ("--literal-pathspecs", "ls-files", "-z", *options.split(), "--", *named)
    return os.fsdecode(run_git(*arguments, cwd=root, timeout=_GIT_SECONDS).output).split("\0")[:-1]


def _tracked(root: Path, tops: list[str]) -> set[str]:
    """Those of some generated-looking places in which git tracks a file."""
    found = map(generated, _listed(root, "--cached", tops))
    return {each.top for each in found if each}


def _take_out_ignored(
    source: list[Change], root: Path, opened: tuple[str, ...], groups: dict[str, Group]
) -> list[Change]:
    """Add to `groups` what git ignores, where that is much, and return the rest."""
    first_parts = (change.path.partition("/")[0] or "/" for change in source)
    ignored = set(_listed(root, "--others --ignored --exclude-standard --directory", first_parts))
    top_of_folder: dict[str, str] = {}
    by_top: dict[str, Group] = {}
    rest = []
    for change in source:
        folder = change.path[: change.path.rfind("/") + 1]
        if folder not in top_of_folder:
            above = (folder[: at + 1] for at, letter in enumerate(folder) if letter == "/")
            top_of_folder[folder] = next((each for each in above if each in ignored), "")
        top = top_of_folder[folder]
        if top or change.path in ignored:
            group = by_top.get(top) or by_top.setdefault(top, Group("ignored by git"))
            group.tops[top or change.path] = None
            group.changes.append(change)
        else:
            rest.append(change)
    for top, group in by_top.items():
        is_opened = any(f"{path}/".startswith(top) if top else path in group.tops for path in opened)
        if is_opened or len(group.changes) <= _FEW_IGNORED:
            rest += group.changes
        else:
            groups[f"ignored {top}"] = group
    return rest
