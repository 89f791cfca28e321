"""Which files git could bring back, for a preview to say what would really be lost."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent_tui._system.folder import work_tree_of
from agent_tui._system.git import run_git
from agent_tui._system.remade import blob_ids

_MAX_HASHED_BYTES = 200_000_000
_SHA1_DIGITS = 40

Earlier = Callable[[Iterable[str]], Mapping[str, list[bytes]]]
"""Gives what some files held before the agent changed them. For one that the agent made, that is one empty content."""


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

    def __init__(self, root: Path, earlier: Earlier | None = None) -> None:
        self.top = work_tree_of(root) or root
        """The top of the repository, which may lie above the working folder."""
        self._earlier = earlier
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

    def losses(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the files that hold work of the user's which git could not bring back, each with the reason."""
        reasons = {}
        for path in paths:
            if reason := self.loss(path):
                reasons[path] = reason
        earlier = self._earlier(reasons) if self._earlier else {}
        for path, contents in earlier.items():
            if contents == [b""] or any(self._holds(path, data) for data in contents):
                del reasons[path]
        return reasons

    def loss(self, path: str) -> str:
        """Say why git could not bring a file back, or return "" if it could."""
        if path not in self.blobs:
            return "not in git"
        with suppress(OSError):
            self._hashed_bytes += os.lstat(path).st_size
            if self._hashed_bytes > _MAX_HASHED_BYTES:
                return "may have changes that are not in git"
            data = os.readlink(os.fsencode(path)) if os.path.islink(path) else read_start(path, _MAX_HASHED_BYTES)
            if self._holds(path, data):
                return ""
        return "has changes that are not in git"

    def _holds(self, path: str, data: bytes) -> bool:
        blob = self.blobs.get(path, "")
        return blob in blob_ids(data, "sha1" if len(blob) == _SHA1_DIGITS else "sha256")

    def _list(self, *arguments: str, id_column: int) -> dict[str, str]:
        blobs = {}
        for record in git_records(self.top, *arguments):
            columns, _, name = record.partition("\t")
            blobs[str(self.top / name)] = columns.split()[id_column]
        return blobs
