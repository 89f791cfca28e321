"""Copies that share their blocks with the original, on a file system that can do that, such as Btrfs or XFS."""

import hashlib
import os
import secrets
import sys
from collections.abc import Iterator
from fcntl import ioctl
from pathlib import Path
from typing import BinaryIO

from agent_tui._config.home import private_folder

_FICLONE = 0x40049409


class Clones:
    """A folder of reflinked files, each named by its digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._refused: set[int] = set()
        """The devices from which no clone can be made."""

    def make(self, file: BinaryIO) -> tuple[str, int] | None:
        """Clone a file, and return its digest and size. None where that cannot be done."""
        try:
            device = os.fstat(file.fileno()).st_dev
        except OSError:  # it is in memory
            return None
        if sys.platform != "linux" or device in self._refused:
            return None
        temporary = private_folder(self._folder) / f"{secrets.token_hex(8)}.tmp"
        try:
            with open(os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "rb") as clone:
                ioctl(clone, _FICLONE, file.fileno())
                digest = hashlib.file_digest(clone, "sha256").hexdigest()
                size = clone.tell()
                os.fsync(clone.fileno())
            temporary.replace(self._folder / digest)
        except OSError:
            self._refused.add(device)
            temporary.unlink(missing_ok=True)
            return None
        return digest, size

    def pieces(self, digest: str, size: int) -> Iterator[bytes]:
        """A clone's content in pieces of this size, or nothing if it has gone."""
        try:
            file = (self._folder / digest).open("rb")
        except FileNotFoundError:
            return
        with file:
            yield from iter(lambda: file.read(size), b"")

    def remove(self, digest: str) -> None:
        (self._folder / digest).unlink(missing_ok=True)

    def all(self) -> dict[str, int]:
        """The size of each clone, by its digest."""
        return {path.name: path.stat().st_size for path in self._folder.glob("*") if not path.suffix}
