"""Saving copies of a snapshot's files, now or in the background."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_tui._ledger import limits
from agent_tui._ledger.index import distrusted, settled_stamp, stamp_of
from agent_tui._ledger.listing import Key
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.linux.inotify import is_shared
from agent_tui._system.linux.writers import is_being_written

File = tuple[Key, os.stat_result]

AT_ONCE = (2000, 64 << 20)
"""So many files and bytes of dependencies are copied in one look. The rest is left to the background."""
AT_ONCE_IF_THOROUGH = (30_000, 1_000_000_000)
_BATCH_FILES = 8000
_BATCH_BYTES = 32 << 20
_BACKGROUND_FILES = 500
_BACKGROUND_SHARE = 0.8
"""Of the quota. The rest is kept for the user's own files."""
_SMALL = 1 << 20
_DIRTY_SECONDS = 60
"""After this long, the system has written a mapped page back, and the next write to it changes the file's stamp."""


class Copied(NamedTuple):
    """A file's new entry, which is None if it has gone, and the reason why it has no copy, if there is one."""

    key: Key
    entry: bytes | None
    gap: str | None = None


class Backlog:
    """The files of dependency trees that are still to be copied, or whose copies are still to be checked."""

    def __init__(self) -> None:
        self._trees: dict[str, dict[Key, int]] = {}
        self._unchecked: dict[str, list[tuple[str, int]]] = {}
        """By tree, the folders whose copies from an earlier session may have gone, each with its number of files."""
        self._grown: set[str] = set()
        self._files_left = 0
        self._bytes_left = 0

    def __len__(self) -> int:
        return sum(map(len, self._trees.values()))

    @property
    def trees(self) -> list[str]:
        return list(self._trees | self._unchecked)

    def begin(self, *, thorough: bool) -> None:
        """Start a look."""
        self._files_left, self._bytes_left = AT_ONCE_IF_THOROUGH if thorough else AT_ONCE
        self._grown = set()

    def defers(self, tree: str, key: Key, size: int) -> bool:
        """Take a file on, unless this look still has time for it."""
        if key not in self._trees.get(tree, ()) and self._files_left > 0 and size <= self._bytes_left:
            self._files_left -= 1
            self._bytes_left -= size
            return False
        self._trees.setdefault(tree, {})[key] = size
        self._grown.add(tree)
        return True

    def defers_check(self, tree: str, folder: str, files: int) -> bool:
        """Take on the check of a folder's copies, unless there is still time for it."""
        self._files_left -= files
        if self._files_left < 0:
            self._unchecked.setdefault(tree, []).append((folder, files))
        return self._files_left < 0

    def take_unchecked(self) -> list[str]:
        """Hand over a few folders, if any are left."""
        taken = []
        total = 0
        while self._unchecked and total < _BACKGROUND_FILES:
            tree, folders = next(iter(self._unchecked.items()))
            folder, files = folders.pop()
            taken.append(folder)
            total += files
            if not folders:
                del self._unchecked[tree]
        return taken

    def too_large(self) -> list[str]:
        return [tree for tree in self._grown if sum(self._trees.get(tree, {}).values()) > limits.DEPENDENCY_BYTES]

    def take(self) -> tuple[str, list[Key]]:
        """Hand over a few files of one tree: so few that a command which comes meanwhile hardly has to wait."""
        tree, files = next(iter(self._trees.items()))
        keys: list[Key] = []
        total = 0
        while files and len(keys) < _BACKGROUND_FILES and total < _BATCH_BYTES:
            key, size = files.popitem()
            keys.append(key)
            total += size
        if not files:
            del self._trees[tree]
        return tree, keys

    def drop(self, tree: str) -> None:
        self._trees.pop(tree, None)
        self._unchecked.pop(tree, None)


class Copier:
    """Saves files to the store, as far as there is room. `path_of` says where a file is."""

    def __init__(self, copies: Copies, path_of: Callable[[Key], str], roots: Sequence[Path]) -> None:
        self.is_local = not any(map(is_shared, roots))
        self._copies = copies
        self._path_of = path_of

    def copy(self, files: list[File], *, in_background: bool = False) -> Iterator[list[Copied]]:
        """Yields what became of the files, once for each write to the store."""
        allowance = limits.Allowance(self._copies, _BACKGROUND_SHARE if in_background else 1)
        done = 0
        while done < len(files):
            batch, size = _next_batch(files, done)
            done += len(batch)
            try:
                allowance.measure(min(size, limits.MAX_FILE_BYTES))
                with self._copies.batch():
                    copied = [self._copy_file(key, info, allowance.refusal(info)) for key, info in batch]
            except StoreError:
                # A command that fills the disk has to be recorded all the same.
                if self._copies.free > limits.DISK_RESERVE:
                    raise
                copied = [Copied(key, stamp_of(info), limits.DISK) for key, info in batch]
            yield copied

    def _copy_file(self, key: Key, info: os.stat_result, gap: str | None) -> Copied:
        if gap:
            return Copied(key, stamp_of(info), gap)
        try:
            descriptor = os.open(self._path_of(key), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                stamp = settled_stamp(info)
                if self.is_local and time.time() - info.st_mtime < _DIRTY_SECONDS and is_being_written(descriptor):
                    stamp = distrusted(stamp)
                return Copied(key, stamp + bytes.fromhex(self._save(descriptor, info.st_size)))
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return Copied(key, None)
        except OSError:
            return Copied(key, stamp_of(info), limits.UNREADABLE)

    def _save(self, descriptor: int, size: int) -> str:
        if size <= _SMALL:
            data = os.read(descriptor, size + 1)  # the extra byte shows whether it has grown
            if len(data) == size:
                return self._copies.save_bytes(data)
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return self._copies.save(file)


def _next_batch(files: list[File], start: int) -> tuple[list[File], int]:
    """The files to copy in one write to the store, and their size."""
    batch = []
    size = 0
    for key, info in files[start : start + _BATCH_FILES]:
        batch.append((key, info))
        size += info.st_size
        if size > _BATCH_BYTES:
            break
    return batch, size
