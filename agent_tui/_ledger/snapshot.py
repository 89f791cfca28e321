"""A saved copy of the whole folder, kept up to date, which tells what a command changed. It never writes there."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from agent_tui._ledger import limits, states
from agent_tui._ledger.index import (
    BEFORE_CHANGE_TIME,
    STAMP,
    Index,
    Tree,
    digest_in,
    distrusted,
    inode_of,
    mode_of,
    settled_stamp,
    stamp_of,
    state_of,
)
from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.watcher import open_watcher

_Key = tuple[str, str]
"""A folder, and a name in it."""
_File = tuple[_Key, os.stat_result]
_BATCH_FILES = 8000
_BATCH_BYTES = 32 << 20
_SMALL = 1 << 20
_MANY_FILES = 1000
_PAUSE_SECONDS = 0.002


class TooManyPaths(StoreError):
    """The folder is too large to be copied at all."""


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _next_batch(files: list[_File], start: int) -> tuple[list[_File], int]:
    """The files to copy in one write to the store, and their size."""
    batch = []
    size = 0
    for key, info in files[start : start + _BATCH_FILES]:
        batch.append((key, info))
        size += info.st_size
        if size > _BATCH_BYTES:
            break
    return batch, size


class FolderSnapshot:
    """What each path held when it was last looked at, with a saved copy of each file.

    It serves one thread at a time, and is of no further use after an exception.
    Paths are relative to the first root, and absolute in the others.
    """

    def __init__(
        self, roots: Sequence[Path], left_out: Sequence[Path], copies: Copies, index: Index, tree: Tree
    ) -> None:
        self.gaps: dict[str, str] = {}
        """Why, for each path that has no copy."""
        self.stop = threading.Event()
        self._root = str(roots[0])
        self._roots = ["", *map(str, roots[1:])]
        self._left_out = set(map(str, left_out))
        self._copies = copies
        self._index = index
        self._tree = tree
        self._watcher = open_watcher(roots)
        self._scanned = False
        self._paths = sum(map(len, tree.values()))
        self._large: dict[str, bool] = {}
        self._recheck: set[_Key] = set()
        """Files with further hard links, whose changes raise no event here, and those that wait for room."""
        self._was: dict[_Key, bytes | None] = {}
        """The entry at the last `commit`, of each path that has changed since."""
        self._to_copy: dict[_Key, os.stat_result] = {}
        self._new_links: set[int] = set()

    def check_copies(self) -> None:
        """Drop the cached roots that are no longer covered, and distrust each stamp whose copy has been swept."""
        for root in [name for name in self._tree if name.startswith("/") and os.path.dirname(name) not in self._tree]:
            if root not in self._roots:
                self._forget(root)
        for entries in self._tree.values():
            self._go_on()
            missing = self._copies.renew(filter(None, map(digest_in, entries.values())))
            entries.update({name: distrusted(entry) for name, entry in entries.items() if digest_in(entry) in missing})

    def look(self, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """Find what has changed, and copy it."""
        touched = self._watcher.drain()
        if touched is None or not self._scanned:
            for root in self._roots:
                self._scan(root, progress)
            self._scanned = True
        else:
            touched = touched | self._recheck
            self._recheck = set()
            for folder, name in sorted(touched):
                if folder in self._tree and self._visit(folder, name):
                    self._scan(_joined(folder, name), progress)
            self._visit_links()
        self._copy(progress)

    def changes(self) -> Iterator[Change]:
        """What has changed since the last `commit`."""
        for (folder, name), was in sorted(self._was.items()):
            now = self._tree.get(folder, {}).get(name)
            before = state_of(was)
            after = state_of(now)
            # A file that has merely gained or lost its copy has not changed.
            same_file = was and now and was[:BEFORE_CHANGE_TIME] == now[:BEFORE_CHANGE_TIME]
            only_copied = same_file and before.kind != after.kind
            if before != after and not only_copied:
                yield Change(_joined(folder, name), before, after)

    def names_of(self, inode: int) -> list[str]:
        """The paths of all hard links to one file."""
        return [_joined(*key) for key in self._having({inode})]

    def commit(self) -> None:
        """Save the changes to the index, and count changes from here on."""
        if self._was:
            self._index.store((folder, name, self._tree.get(folder, {}).get(name)) for folder, name in self._was)
        self._was = {}

    def close(self) -> None:
        self._watcher.close()

    def _go_on(self) -> None:
        """Raise if the work has to stop."""
        if self.stop.is_set():
            raise StoreError("the session was closed")
        if self._paths + len(self._to_copy) > limits.MAX_PATHS:
            raise TooManyPaths(f"the folder holds more than {limits.MAX_PATHS:,} files")

    def _path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self._root}/{name}"

    def _scan(self, top: str, progress: Callable[[int, int], None]) -> None:
        pending = [top]
        while pending:
            self._go_on()
            progress(len(self._to_copy), 0)
            folder = pending.pop()
            known = self._tree.setdefault(folder, {})
            self._watcher.add(self._path(folder), folder, folder in self._roots)
            try:
                names = os.listdir(self._path(folder))
            except OSError as error:
                if error.errno not in states.NOTHING_THERE:
                    self.gaps[folder] = limits.UNREADABLE
                    continue
                names = []
            self.gaps.pop(folder, None)
            pending += [_joined(folder, name) for name in {*names, *known} if self._visit(folder, name)]

    def _visit(self, folder: str, name: str) -> bool:
        """Bring one name up to date, but for copying it. True for a folder, which then has to be scanned."""
        key = (folder, name)
        named = _joined(folder, name)
        path = self._path(named)
        old = self._tree[folder].get(name)
        try:
            info = os.lstat(path)
            target = os.readlink(os.fsencode(path)) if stat.S_ISLNK(info.st_mode) else b""
        except OSError as error:
            if error.errno not in states.NOTHING_THERE:
                self.gaps[named] = limits.UNREADABLE
                return False
            info = None
        if info and (stat.S_ISSOCK(info.st_mode) or path in self._left_out):
            info = None
        is_folder = bool(info and stat.S_ISDIR(info.st_mode))
        if stat.S_ISDIR(mode_of(old)) and not is_folder:
            self._forget(named)
        if info is None or is_folder or target:
            self.gaps.pop(named, None)
            self._set(key, info and stamp_of(info) + target)
            return is_folder
        if not old or old[:STAMP] != stamp_of(info) or not (old[STAMP:] or self._stays_a_gap(named)):
            self._to_copy[key] = info
            if info.st_nlink > 1 and not (old and inode_of(old) == info.st_ino):
                self._new_links.add(info.st_ino)
        elif info.st_nlink > 1 and old[STAMP:]:
            self._recheck.add(key)
        return False

    def _stays_a_gap(self, named: str) -> bool:
        return named in self.gaps and self.gaps[named] not in limits.PASSING

    def _visit_links(self) -> None:
        """Look at the older names of new hard links, which may have changed through them."""
        inodes = self._new_links
        if not inodes:
            return
        self._new_links = set()
        for key in self._having(inodes):
            self._visit(*key)

    def _having(self, inodes: set[int]) -> list[_Key]:
        return [
            (folder, name)
            for folder, entries in self._tree.items()
            for name, entry in entries.items()
            if inode_of(entry) in inodes
        ]

    def _forget(self, top: str) -> None:
        """Note that all below a folder has gone."""
        pending = [top]
        while pending:
            folder = pending.pop()
            for name, entry in list(self._tree.get(folder, {}).items()):
                if stat.S_ISDIR(mode_of(entry)):
                    pending.append(_joined(folder, name))
                self.gaps.pop(_joined(folder, name), None)
                self._set((folder, name), None)
            self._tree.pop(folder, None)
            self._large.pop(folder, None)

    def _set(self, key: _Key, entry: bytes | None) -> None:
        folder, name = key
        entries = self._tree[folder]
        old = entries.get(name)
        if old == entry:
            return
        self._was.setdefault(key, old)
        if entry is None:
            del entries[name]
            self._paths -= 1
        else:
            entries[name] = entry
            if old is None:
                self._paths += 1

    def _copy(self, progress: Callable[[int, int], None]) -> None:
        tree_of = lru_cache(maxsize=None)(limits.dependency_tree)

        def priority(file: _File) -> tuple[bool, int]:
            # Where room or time runs out, it is the large files and the dependencies that go without.
            (folder, _), info = file
            return bool(tree_of(folder)), info.st_size // _SMALL

        files = sorted(self._to_copy.items(), key=priority)
        self._to_copy = {}
        self._new_links = set()
        if len(files) > _MANY_FILES:  # a tree that was small may have grown
            self._large = {tree: True for tree, large in self._large.items() if large}
        allowance = limits.Allowance(self._root, self._copies, self._large)
        done = 0
        while done < len(files):
            batch, size = _next_batch(files, done)
            allowance.measure(min(size, limits.MAX_FILE_BYTES))
            with self._copies.batch():
                for key, info in batch:
                    self._copy_file(key, info, allowance.refusal(tree_of(key[0]), info))
            done += len(batch)
            progress(done, len(files))
            if done < len(files):
                self.stop.wait(_PAUSE_SECONDS)  # gives a file tool its turn at the store
                self._go_on()

    def _copy_file(self, key: _Key, info: os.stat_result, gap: str | None) -> None:
        """Save a file and note its entry. `gap` is the reason why it gets no copy, if there is one."""
        named = _joined(*key)
        entry = stamp_of(info)
        if gap is None:
            try:
                entry = settled_stamp(info) + bytes.fromhex(self._save(self._path(named), info.st_size))
            except FileNotFoundError:
                self._set(key, None)
                return
            except OSError:
                gap = limits.UNREADABLE
        if gap:
            self.gaps[named] = gap
        else:
            self.gaps.pop(named, None)
        if gap in limits.PASSING or (info.st_nlink > 1 and not gap):
            self._recheck.add(key)
        self._set(key, entry)

    def _save(self, path: str, size: int) -> str:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            if size <= _SMALL:
                data = os.read(descriptor, size + 1)  # the extra byte shows whether it has grown
                if len(data) == size:
                    return self._copies.save_bytes(data)
            with open(descriptor, "rb", closefd=False) as file:
                file.seek(0)
                return self._copies.save(file)
        finally:
            os.close(descriptor)
