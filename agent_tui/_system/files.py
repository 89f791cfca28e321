"""Writing a file so that a failure leaves it as it was and a success changes only its content."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from agent_tui._system.attributes import copy_attributes

_HOLE = bytes(65536)


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_real_folder(path: Path) -> bool:
    """Whether a path is a folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def walk(path: Path) -> Iterator[Path]:
    """Yield a path and all below it, parents first, without following links."""
    pending = [path]
    while pending:
        current = pending.pop()
        yield current
        if is_real_folder(current):
            pending += sorted(current.iterdir(), reverse=True)


def missing_parents(path: Path) -> list[Path]:
    """Return the folders above a path that do not exist, outermost first."""
    return [parent for parent in reversed(path.parents) if not os.path.lexists(parent)]


def write_file(
    path: Path, pieces: Iterable[bytes], mode: int | None = None, *, unlink: bool = False, sync: bool = True
) -> None:
    """Replace a file in one step, keeping its mode, owner and extended attributes.

    Where replacing would lose something (further hard links, an owner that we cannot set) or is not permitted,
    the content is written in place. With `unlink`, further hard links keep the old content instead.
    """
    old = _regular_file(path)
    if old and ((old.st_nlink > 1 and not unlink) or not _can_replace(path, old)):
        _overwrite(path, pieces)
        if mode is not None and mode != stat.S_IMODE(old.st_mode):
            path.chmod(mode)
        return
    temporary = path.with_name(f".agent-tui-{secrets.token_hex(4)}.tmp")
    try:
        # A new file gets what the umask allows. Otherwise it is private until its mode has been set.
        permissions = 0o666 if old is None and mode is None else 0o600
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
            _write_sparsely(file, pieces)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        if old:
            os.chown(temporary, old.st_uid, old.st_gid)
            copy_attributes(path, temporary)
            shutil.copystat(path, temporary)
            os.utime(temporary)  # copystat also copied the old times
        if mode is not None:
            temporary.chmod(mode)
        os.replace(temporary, path)
    except OSError as error:  # name the file, not its temporary stand-in
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _write_sparsely(file: BinaryIO, pieces: Iterable[bytes]) -> None:
    """Write a new file, with holes for long runs of zeros, so that a sparse file comes back no larger than it was."""
    for piece in pieces:
        for start in range(0, len(piece), len(_HOLE)):
            block = piece[start : start + len(_HOLE)]
            if block == _HOLE:
                file.seek(len(block), os.SEEK_CUR)
            else:
                file.write(block)
    file.truncate()


def remove_leftovers(folders: Iterable[Path]) -> None:
    """Remove the temporary files of writes that a crash cut short."""
    for folder in set(folders):
        with suppress(OSError):
            for leftover in folder.glob(".agent-tui-" + "[0-9a-f]" * 8 + ".tmp"):
                leftover.unlink()


def _regular_file(path: Path) -> os.stat_result | None:
    try:
        info = path.lstat()
    except FileNotFoundError:
        return None
    return info if stat.S_ISREG(info.st_mode) else None


def _can_replace(path: Path, old: os.stat_result) -> bool:
    """Whether a new file with the same owner can be renamed over this one. A mounted file cannot be."""
    owned = os.geteuid() == 0 or (old.st_uid == os.geteuid() and old.st_gid in (os.getegid(), *os.getgroups()))
    return owned and os.access(path.parent, os.W_OK) and path.parent.stat().st_dev == old.st_dev


def _overwrite(path: Path, pieces: Iterable[bytes]) -> None:
    """Write in place. The content is staged first, since `pieces` may fail, or come from the file itself."""
    with TemporaryFile() as staged, os.fdopen(os.open(path, os.O_WRONLY), "wb") as file:
        staged.writelines(pieces)
        size = staged.tell()
        old_size = os.fstat(file.fileno()).st_size
        if size > old_size and hasattr(os, "posix_fallocate"):
            try:  # claim the room first, so that a full disk is met before any byte is lost
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                file.truncate(old_size)
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
        staged.seek(0)
        shutil.copyfileobj(staged, file)
        file.truncate()
        os.fsync(file.fileno())
