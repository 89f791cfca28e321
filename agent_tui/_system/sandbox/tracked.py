"""Which files git could bring back, for a preview to say what would really be lost."""

import hashlib
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent_tui._system.git import run_git

_MAX_HASHED_BYTES = 200_000_000
_SHA1_DIGITS = 40


def git_records(root: Path, *arguments: str) -> list[str]:
    """Return the NUL-separated records that git prints, or none if it fails."""
    result = run_git(*arguments, cwd=root)
    return os.fsdecode(result.output).split("\0")[:-1] if result.ok else []


def read_start(path: str, most: int) -> bytes:
    """Return up to `most` bytes of a regular file, and nothing of anything else."""
    if not os.path.isfile(path):  # opening a pipe would disturb it
        return b""
    with open(path, "rb") as file:
        return file.read(min(most, os.fstat(file.fileno()).st_size))


class TrackedFiles:
    """The files of which git has a copy. It hashes them itself, since `git status` may run the repository's filters."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._hashed_bytes = 0

    @cached_property
    def blobs(self) -> dict[str, str]:
        """The id of git's copy of each file, by absolute path."""
        return self._list("ls-files", "-z", "--stage", id_column=1)

    def forget_staged(self) -> None:
        """Count only what is committed, for a command that rewrites the index."""
        self.blobs = self._list("ls-tree", "-z", "-r", "HEAD", id_column=2)

    def forget_all(self) -> None:
        """Count nothing, for a command that deletes git's copies."""
        self.blobs = {}

    def loss(self, path: str) -> str:
        """Say why git could not bring a file back, or return "" if it could."""
        blob = self.blobs.get(path)
        if blob is None:
            return "not in git"
        with suppress(OSError):
            self._hashed_bytes += os.lstat(path).st_size
            if self._hashed_bytes > _MAX_HASHED_BYTES:
                return "may have changes that are not in git"
            data = os.readlink(os.fsencode(path)) if os.path.islink(path) else read_start(path, _MAX_HASHED_BYTES)
            algorithm = "sha1" if len(blob) == _SHA1_DIGITS else "sha256"
            for form in (data, data.replace(b"\r\n", b"\n")):  # git may have converted the line endings
                if hashlib.new(algorithm, b"blob %d\0%s" % (len(form), form)).hexdigest() == blob:
                    return ""
        return "has changes that are not in git"

    def _list(self, *arguments: str, id_column: int) -> dict[str, str]:
        blobs = {}
        for record in git_records(self._root, *arguments):
            columns, _, name = record.partition("\t")
            blobs[str(self._root / name)] = columns.split()[id_column]
        return blobs
