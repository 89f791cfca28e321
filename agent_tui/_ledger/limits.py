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
_DISK, _QUOTA, _TIME = "the disk is nearly full", "undo_quota_mb is reached", "copying took over two minutes"
PASSING = (_DISK, _QUOTA)
"""Reasons that may have gone by the next command."""
_TREES = {"node_modules", ".venv", "venv", "site-packages", ".tox", ".nox", "target", ".gradle", "Pods", ".terraform"}


def dependency_tree(folder: str) -> str:
    """The outermost such tree that a folder lies in, if any."""
    parts = folder.split("/")
    return next(("/".join(parts[: at + 1]) for at, part in enumerate(parts) if part in _TREES), "")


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
    """For one round of copying. `large` lasts longer: it remembers which dependency trees are too large."""

    def __init__(self, root: str, copies: Copies, large: dict[str, bool]) -> None:
        self._root = root
        self._copies = copies
        self._large = large
        self._deadline = time.monotonic() + SECONDS
        self._disk = self._quota = 0

    def measure(self, wanted: int) -> None:
        """Look at the room again, making way for `wanted` bytes if old copies can go."""
        if self._copies.used + wanted > self._copies.quota:
            self._copies.sweep(wanted + self._copies.quota // 10)
        self._disk, self._quota = self._copies.free - DISK_RESERVE, self._copies.quota - self._copies.used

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
        self._disk, self._quota = self._disk - 2 * info.st_size, self._quota - info.st_size
        return None


def word_gaps(gaps: Mapping[str, str]) -> str:
    """Such as `big.iso (over 1 GB); node_modules/ (a large dependency tree)`."""
    groups: dict[str, dict[str, None]] = {}
    tree = "\0"
    for path, reason in gaps.items():
        if reason == _DEPENDENCIES and not path.startswith(tree):
            tree = dependency_tree(path) + "/"
        groups.setdefault(reason, {})[tree if reason == _DEPENDENCIES else path] = None
    said = []
    for reason, paths in groups.items():
        more = f" and {count(len(paths) - 3, 'other')}" if len(paths) > 3 else ""
        said.append(f"{', '.join(one_line(path, 80) for path in sorted(paths)[:3])}{more} ({reason})")
    return "; ".join(said)
