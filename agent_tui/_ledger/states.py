"""Reading what is at a path, with a saved copy, and putting a state back."""

import os
import stat
from pathlib import Path

from agent_tui._protocol.effects import ABSENT, State
from agent_tui._store.copies import MAX_FILE_BYTES, Copies
from agent_tui._workspace.files import digest_of, write_file


def can_save(path: Path, info: os.stat_result) -> bool:
    if stat.S_ISREG(info.st_mode):
        return info.st_size <= MAX_FILE_BYTES and os.access(path, os.R_OK)
    return stat.S_ISDIR(info.st_mode) or stat.S_ISLNK(info.st_mode)


def read_state(path: Path, copies: Copies | None) -> State:
    """What is at `path` now. With `copies`, a file's content is saved there."""
    try:
        info = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    mode = stat.S_IMODE(info.st_mode)
    if stat.S_ISLNK(info.st_mode):
        return State("link", os.readlink(path))
    if stat.S_ISDIR(info.st_mode):
        return State("dir", "", mode)
    if not can_save(path, info):
        return State("unsaved", f"{info.st_ino}:{info.st_size}:{info.st_mtime_ns}", mode)
    if copies is None:
        return State("file", digest_of(path), mode)
    with path.open("rb") as file:
        return State("file", copies.save(file), mode)


def put_state(path: Path, current: State, wanted: State, copies: Copies) -> None:
    """Make `path`, which is in the state `current`, be in the state `wanted`. A folder is only removed if empty."""
    if wanted.kind == "file" and current.kind in ("dir", "link"):
        for _ in copies.pieces(wanted.content):  # nothing is removed for a copy that turns out to be damaged
            pass
    if current.kind == "dir" and wanted.kind != "dir":
        path.rmdir()
    elif current != ABSENT and (current.kind != wanted.kind or wanted.kind == "link"):
        path.unlink()
    if wanted == ABSENT:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if wanted.kind == "link":
        path.symlink_to(wanted.content)
    elif wanted.kind == "dir":
        path.mkdir(exist_ok=True)
        path.chmod(wanted.mode)
    elif (current.kind, current.content) == ("file", wanted.content):
        path.chmod(wanted.mode)
    else:
        write_file(path, copies.pieces(wanted.content), wanted.mode)
