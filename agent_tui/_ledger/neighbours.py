"""Instances telling each other what they have written, so that none takes another's work for its command's."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agent_tui._config.home import private_folder
from agent_tui._ledger.index import stamp_of, version_of
from agent_tui._protocol.errors import StoreError


class Neighbours:
    """An instance has an inbox in the folder `place` while it runs a command. Its first line lists the roots.

    Others add a line of paths, each with the version that they left there. All of it is only evidence, so a failure
    is no error.
    """

    def __init__(self, place: Path) -> None:
        self._place = place
        self._name = secrets.token_hex(8)
        self._inbox: BinaryIO | None = None

    def listen(self, roots: Sequence[str]) -> None:
        if self._inbox:
            return
        with suppress(OSError, StoreError):
            self._inbox = (private_folder(self._place) / self._name).open("a+b", buffering=0)
            fcntl.flock(self._inbox, fcntl.LOCK_EX)
            self._inbox.write(_line([os.path.join(root, "") for root in roots]))

    def stop_listening(self) -> None:
        if self._inbox:
            self._inbox.close()
            self._inbox = None
            with suppress(OSError):
                (self._place / self._name).unlink()

    def heard(self) -> dict[str, bytes]:
        """The version that others have left at each absolute path, since the last call."""
        found: dict[str, bytes] = {}
        if self._inbox:
            with suppress(OSError, ValueError):
                for line in self._inbox.read().splitlines():
                    found |= {path: bytes.fromhex(version) for path, version in json.loads(line).items()}
        return found

    def tell(self, paths: Iterable[str]) -> None:
        """Tell those who are listening that what is now at these absolute paths is our work."""
        try:
            inboxes = [name for name in os.listdir(self._place) if name != self._name]
        except OSError:
            return
        told = list(paths) if inboxes else []
        if not told:
            return
        for name in inboxes:
            with suppress(OSError, ValueError):
                _deliver(self._place / name, told)


def _deliver(inbox: Path, paths: list[str]) -> None:
    with open(os.open(inbox, os.O_RDWR | os.O_APPEND), "r+b") as file:
        roots = tuple(json.loads(file.readline()))
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            if versions := {path: _version(path).hex() for path in paths if path.startswith(roots)}:
                os.write(file.fileno(), _line(versions))
        else:
            inbox.unlink()  # its instance has died


def _version(path: str) -> bytes:
    try:
        return version_of(stamp_of(os.lstat(path)))
    except OSError:
        return b""


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
