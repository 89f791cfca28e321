"""Reading what is at a path, with a saved copy, and putting a state back."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from agent_tui._protocol.effects import ABSENT, State
from agent_tui._store.copies import MAX_FILE_BYTES, Copies
from agent_tui._system.files import digest_of, write_file

NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def can_save(path: Path, info: os.stat_result) -> bool:
    """Whether enough can be saved of a path to put it back."""
    if stat.S_ISREG(info.st_mode):
        return info.st_size <= MAX_FILE_BYTES and os.access(path, os.R_OK)
    return stat.S_ISDIR(info.st_mode) or stat.S_ISLNK(info.st_mode)


def unsaved(mode: int, inode: int, size: int, modified: int) -> State:
    """The state of a file that has no copy, which is known only by its stamp."""
    return State("unsaved", f"{inode}:{size}:{modified}", stat.S_IMODE(mode))


def unsaved_state(path: Path) -> State:
    info = path.lstat()
    return unsaved(info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns)


def has_stamp(path: Path, state: State) -> bool:
    """Whether a file is still the one that an `unsaved` state was taken of."""
    return unsaved_state(path) == state


@contextmanager
def permitted(path: Path, bits: int) -> Iterator[None]:
    """For a moment, give ourselves the access to a file or folder of ours that a command took away."""
    try:
        info = path.lstat()
    except OSError:
        info = None
    if info is None or not _needs_unlocking(info, bits):
        yield
        return
    path.chmod(info.st_mode | bits)
    try:
        yield
    finally:
        path.chmod(info.st_mode)


def _needs_unlocking(info: os.stat_result, bits: int) -> bool:
    is_ours = info.st_uid == os.geteuid()
    is_root = info.st_uid == 0  # root needs no permission
    return is_ours and not is_root and not stat.S_ISLNK(info.st_mode) and info.st_mode & bits != bits


def read_own_state(path: Path, copies: Copies | None) -> State:
    """As `read_state`, for an undo, which may unlock a file to read it."""
    state = read_state(path, copies)
    if state.kind != "unsaved":
        return state
    with permitted(path, 0o400):
        return replace(read_state(path, copies), mode=state.mode)


def read_state(path: Path, copies: Copies | None) -> State:
    """What is at `path` now. With `copies`, a file's content is saved there."""
    try:
        info = path.lstat()
    except OSError as error:
        if error.errno in NOTHING_THERE:
            return ABSENT
        raise
    mode = stat.S_IMODE(info.st_mode)
    if stat.S_ISLNK(info.st_mode):
        return State("link", os.readlink(path))
    if stat.S_ISDIR(info.st_mode):
        return State("dir", "", mode)
    if not can_save(path, info):
        return unsaved(info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns)
    if copies is None:
        return State("file", digest_of(path), mode)
    with path.open("rb") as file:
        return State("file", copies.save(file), mode)


def put_state(path: Path, current: State, wanted: State, copies: Copies, *, unlink: bool, sync: bool) -> None:
    """Make `path`, which is in the state `current`, be in the state `wanted`. A folder is only removed if empty."""
    kind = "file" if current.kind == "unsaved" and path.is_file() else current.kind
    if wanted.kind == "file" and kind not in ("file", "absent"):
        copies.check(wanted.content)  # nothing is removed for a copy that turns out to be damaged
    if kind == "dir" and wanted.kind != "dir":
        path.rmdir()
    elif current != ABSENT and (kind != wanted.kind or wanted.kind == "link"):
        path.unlink()
    if wanted == ABSENT:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if wanted.kind == "link":
        path.symlink_to(wanted.content)
    elif wanted.kind == "dir":
        path.mkdir(exist_ok=True)
        path.chmod(wanted.mode)
    elif (current.kind, current.content) == ("file", wanted.content) and not (unlink and path.stat().st_nlink > 1):
        path.chmod(wanted.mode)
    else:
        write_file(path, copies.pieces(wanted.content), wanted.mode, unlink=unlink, sync=sync)
