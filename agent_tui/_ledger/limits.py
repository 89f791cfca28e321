"""Which files get a copy before a command runs, and how to word those that do not."""

import os
import stat
import time
from collections.abc import Mapping

from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count, one_line
from agent_tui._store.copies import MAX_FILE_BYTES as MAX_FILE_BYTES
from agent_tui._store.copies import Copies

MAX_PATHS = 1_000_000
DEPENDENCY_BYTES = 5_000_000_000
SECONDS = 120
DISK_RESERVE = 100_000_000

UNREADABLE = "unreadable"
DEPENDENCIES = "over 5 GB of dependencies or build output"
NOT_YET = "still being copied"
DISK = "the disk is nearly full"
_QUOTA = "undo_quota_mb is reached"
_TIME = "copying took over two minutes"
PASSING = (DISK, _QUOTA)
"""Reasons that may have gone by the next command."""
_BLOCK = 512
_NAMED_PATHS = 3
_MOST_PLACES = 100


def dependency_tree(folder: str) -> str:
    """The outermost folder of dependencies, build output or caches that a relative folder is or lies in, or ""."""
    made = generated(f"{folder}/")
    return made.top.removesuffix("/") if made else ""


class Allowance:
    """The room and time that one round of copying has left. It may use only a `share` of the quota."""

    def __init__(self, copies: Copies, share: float = 1) -> None:
        self._copies = copies
        self._whole_quota = int(copies.quota * share)
        self._deadline = time.monotonic() + SECONDS
        self._disk = 0
        self._quota = 0

    def measure(self, wanted: int) -> None:
        """Look at the room again, making way for `wanted` bytes if old copies can go."""
        quota = self._copies.quota
        if self._copies.used + wanted > self._whole_quota:
            self._copies.sweep(wanted + quota - self._whole_quota + quota // 10)
        self._disk = self._copies.free - DISK_RESERVE
        self._quota = self._whole_quota - self._copies.used

    def refusal(self, info: os.stat_result) -> str | None:
        """Why a file gets no copy. Otherwise its size is counted as spent."""
        if not stat.S_ISREG(info.st_mode):
            return "not a plain file"
        if info.st_size > MAX_FILE_BYTES:
            return "over 1 GB"
        size = min(info.st_size, info.st_blocks * _BLOCK)  # the holes of a sparse file take no room
        if 2 * size > self._disk:  # it is written to the log first
            return DISK
        if size > self._quota:
            return _QUOTA
        if time.monotonic() > self._deadline:
            return _TIME
        self._disk -= 2 * size
        self._quota -= size
        return None


def reason_for(path: str, gaps: Mapping[str, str]) -> tuple[str, str]:
    """The file or the whole tree that a path without a copy is listed as, and why it has none."""
    name = path
    while name not in gaps and name.strip("/"):
        name = os.path.dirname(name.removesuffix("/")) + "/"
    return (name, gaps[name]) if name in gaps else (path, "not covered")


def places(gaps: Mapping[str, str]) -> list[str]:
    """The paths that have no copy. Where there are too many to list, folders stand for what is below them."""
    names = {path.removesuffix("/") for path in gaps}
    depth = max((name.count("/") for name in names), default=0)
    while len(names) > _MOST_PLACES and depth >= 0:
        names = {os.path.dirname(name) if name.count("/") == depth else name for name in names}
        depth -= 1
    return sorted(names)


def word_gaps(gaps: Mapping[str, str]) -> str:
    """Word the paths that have no copy, as in `big.iso (over 1 GB); pipe (not a plain file)`."""
    groups: dict[str, set[str]] = {}
    for path, reason in gaps.items():
        groups.setdefault(reason, set()).add(path)
    said = []
    for reason, paths in groups.items():
        names = ", ".join(one_line(path, 80) for path in sorted(paths)[:_NAMED_PATHS])
        if len(paths) > _NAMED_PATHS:
            names += f" and {count(len(paths) - _NAMED_PATHS, 'other')}"
        said.append(f"{names} ({reason})")
    return "; ".join(said)
