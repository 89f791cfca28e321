"""Showing the redactor the folder's secret files, so that it knows their values when a command prints them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent_tui._store.redact import Redactor
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.document import Document, unify
from agent_tui._system.stamps import Stamp, file_stamp

UNCOVERED_BY_MOVE = "under its new name, a secret file's values would no longer be hidden"
"""Why a card asks about such a move."""

_SKIPPED = {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__", "target", ".cache"}
_MAX_FOLDERS = 1000
_MAX_BYTES = 100_000


class SecretFiles:
    """Finds files such as `.env`, and has the redactor learn each again whenever it changes."""

    def __init__(self, root: Path, redactor: Redactor) -> None:
        self._root = root
        self._redactor = redactor
        self._learnt: dict[Path, Stamp] = {}

    def learn(self, named: Iterable[Path]) -> None:
        """Learn what is new. The tree is searched once; the top folder and the `named` paths, every time."""
        for path in {*self._nested, *self._learnt, *_search(self._root, 1), *filter(is_secret_file, named)}:
            with suppress(OSError):
                info = path.stat()
                stamp = file_stamp(info)
                if self._learnt.get(path) != stamp and path.is_file() and info.st_size <= _MAX_BYTES:
                    self._learnt[path] = stamp
                    if document := Document.decode(path.read_bytes()):
                        self._redactor.learn_file(unify(document.text))

    @cached_property
    def _nested(self) -> list[Path]:
        return list(_search(self._root, _MAX_FOLDERS))


def _search(root: Path, most_folders: int) -> Iterator[Path]:
    """Yield the secret files of so many folders, the nearest first."""
    pending = deque([str(root)])
    for _ in range(most_folders):
        if not pending:
            return
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED:
                        pending.append(entry.path)
                elif is_secret_file(entry.name):
                    yield Path(entry.path)
