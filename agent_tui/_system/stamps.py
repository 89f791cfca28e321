"""Telling whether a file has changed, without reading it. The supervisor loads this, so it imports next to nothing."""

import os
import time

Stamp = tuple[int, int, int, int, int]
"""A file's mode, inode, size, and times of modification and of change. A plain tuple, since scans make many."""
NO_STAMP: Stamp = (0, 0, 0, 0, 0)
"""The stamp of a path at which there is nothing."""

_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000
_ROUND_NS = 10_000_000


def file_stamp(info: os.stat_result) -> Stamp:
    """Return a value that differs after any change to the file, provided that it `is_settled`."""
    return info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def is_settled(info: os.stat_result, now_ns: int | None = None) -> bool:
    """Whether the file's stamp can be trusted. Within one tick of the file system's clock, it could change unseen."""
    if now_ns is None:
        now_ns = time.time_ns()
    # A round time suggests a file system with a coarse clock, such as FAT.
    tick = _FINE_TICK_NS if info.st_ctime_ns % _ROUND_NS else _COARSE_TICK_NS
    return now_ns - info.st_ctime_ns > tick


def stored_stamp(path: os.PathLike[str]) -> str:
    """Return a stamp to keep between runs, or "" for a missing file. Its form is stored data.

    It holds only the size and the time of modification, which survive a copy or a new mount of the folder.
    """
    try:
        info = os.stat(path)
    except OSError:
        return ""
    return f"{info.st_size} {info.st_mtime_ns}"
