"""Which files get a copy before a command runs, and how to word those that do not."""

import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress

from agent_tui._protocol.text import count, one_line
from agent_tui._store.copies import MAX_FILE_BYTES as MAX_FILE_BYTES
from agent_tui._store.copies import Copies

MAX_PATHS = 1_000_000
DEPENDENCY_FILES = 30_000
DEPENDENCY_BYTES = 1_000_000_000
SECONDS = 120
DISK_RESERVE = 100_000_000

UNREADABLE = "unreadable"
_DEPENDENCIES = "a large dependency tree"
_DISK = "the disk is nearly full"
_QUOTA = "undo_quota_mb is reached"
_TIME = "copying took over two minutes"
PASSING = (_DISK, _QUOTA)
"""Reasons that may have gone by the next command."""
_TREES = {"node_modules", ".venv", "venv", "site-packages", ".tox", ".nox", "target", ".gradle", "Pods", ".terraform"}
_NAMED_PATHS = 3
_MOST_PLACES = 100


def dependency_tree(folder: str) -> str:
    """The outermost dependency tree that a folder lies in, or ""."""
    parts = folder.split("/")
    for depth, part in enumerate(parts, 1):
        if part in _TREES:
            return "/".join(parts[:depth])
    return ""


def _is_large(path: str) -> bool:
    files = size = 0
    for parent, _, names in os.walk(path):
        files += len(names)
        for name in names:
            with suppress(OSError):
                size += os.lstat(f"{parent}/{name}").st_size
        if files > DEPENDENCY_FILES or size > DEPENDENCY_BYTES:
            return True
    return False


class Allowance:
    """The room and time that one round of copying has left.

    `large` outlasts the round: it remembers which dependency trees are too large.
    """

    def __init__(self, root: str, copies: Copies, large: dict[str, bool]) -> None:
        self._root = root
        self._copies = copies
        self._large = large
        self._deadline = time.monotonic() + SECONDS
        self._disk = 0
        self._quota = 0

    def measure(self, wanted: int) -> None:
        """Look at the room again, making way for `wanted` bytes if old copies can go."""
        if self._copies.used + wanted > self._copies.quota:
            self._copies.sweep(wanted + self._copies.quota // 10)
        self._disk = self._copies.free - DISK_RESERVE
        self._quota = self._copies.quota - self._copies.used

    def refusal(self, tree: str, info: os.stat_result) -> str | None:
        """Why a file gets no copy. Otherwise its size is counted as spent."""
        if not stat.S_ISREG(info.st_mode):
            return "not a plain file"
        if tree and tree not in self._large:
            self._large[tree] = _is_large(os.path.join(self._root, tree))
        if tree and self._large[tree]:
            return _DEPENDENCIES
        if info.st_size > MAX_FILE_BYTES:
            return "over 1 GB"
        if 2 * info.st_size > self._disk:  # it is written to the log first
            return _DISK
        if info.st_size > self._quota:
            return _QUOTA
        if time.monotonic() > self._deadline:
            return _TIME
        self._disk -= 2 * info.st_size
        self._quota -= info.st_size
        return None


def places(gaps: Mapping[str, str]) -> list[str]:
    """The paths that have no copy. Where there are too many to list, folders stand for what is below them."""
    names = {dependency_tree(path) if reason == _DEPENDENCIES else path for path, reason in gaps.items()}
    depth = max((name.count("/") for name in names), default=0)
    while len(names) > _MOST_PLACES and depth >= 0:
        names = {os.path.dirname(name) if name.count("/") == depth else name for name in names}
        depth -= 1
    return sorted(names)


def word_gaps(gaps: Mapping[str, str]) -> str:
    """Word the paths that have no copy, as in `big.iso (over 1 GB); node_modules/ (a large dependency tree)`."""
    groups: dict[str, set[str]] = {}
    tree = ""
    for path, reason in gaps.items():
        name = path
        if reason == _DEPENDENCIES:
            if not tree or not path.startswith(tree):  # a tree's many files come together
                tree = dependency_tree(path) + "/"
            name = tree
        groups.setdefault(reason, set()).add(name)
    said = []
    for reason, paths in groups.items():
        names = ", ".join(one_line(path, 80) for path in sorted(paths)[:_NAMED_PATHS])
        if len(paths) > _NAMED_PATHS:
            names += f" and {count(len(paths) - _NAMED_PATHS, 'other')}"
        said.append(f"{names} ({reason})")
    return "; ".join(said)
