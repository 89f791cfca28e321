"""A saved copy of the whole folder, kept up to date, from which what a command changed is told. It only reads."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from agent_tui._ledger import limits, states
from agent_tui._ledger.index import (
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
from agent_tui._system.linux.inotify import Watcher

_Key = tuple[str, str]
_BATCH_FILES, _BATCH_BYTES, _SMALL = 8000, 32 << 20, 1 << 20


class TooManyPaths(StoreError):
    pass


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


class FolderSnapshot:
    """For one thread at a time. After an exception it is of no further use.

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
        self._watcher = Watcher(roots)
        self._scanned = False
        self._paths = sum(map(len, tree.values()))
        self._large: dict[str, bool] = {}
        self._recheck: set[_Key] = set()
        """Files with further hard links, whose changes raise no event here, and those that wait for room."""
        self._was: dict[_Key, bytes | None] = {}
        self._to_copy: dict[_Key, os.stat_result] = {}
        self._new_links: set[int] = set()

    def check_copies(self) -> None:
        """A cached stamp only spares reading a file while its copy is still there."""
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
            touched, self._recheck = touched | self._recheck, set()
            for folder, name in sorted(touched):
                if folder in self._tree and self._visit(folder, name):
                    self._scan(_joined(folder, name), progress)
            self._visit_links()
        self._copy(progress)

    def changes(self) -> Iterator[Change]:
        """Since the last `commit`."""
        for (folder, name), was in sorted(self._was.items()):
            now = self._tree.get(folder, {}).get(name)
            before, after = state_of(was), state_of(now)
            only_copied = was and now and before.kind != after.kind and was[: STAMP - 8] == now[: STAMP - 8]
            if before != after and not only_copied:
                yield Change(_joined(folder, name), before, after)

    def names_of(self, inode: int) -> list[str]:
        return [_joined(*key) for key in self._having({inode})]

    def commit(self) -> None:
        if self._was:
            self._index.store((folder, name, self._tree.get(folder, {}).get(name)) for folder, name in self._was)
        self._was = {}

    def close(self) -> None:
        self._watcher.close()

    def _go_on(self) -> None:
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
            known = self._tree.setdefault(folder := pending.pop(), {})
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
        key, named = (folder, name), _joined(folder, name)
        path, old = self._path(named), self._tree[folder].get(name)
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
        """The older name of a new hard link may have changed through it."""
        inodes, self._new_links = self._new_links, set()
        for key in self._having(inodes) if inodes else ():
            self._visit(*key)

    def _having(self, inodes: set[int]) -> list[_Key]:
        return [
            (folder, name)
            for folder, entries in self._tree.items()
            for name, entry in entries.items()
            if inode_of(entry) in inodes
        ]

    def _forget(self, top: str) -> None:
        pending = [top]
        while pending:
            for name, entry in list(self._tree.get(folder := pending.pop(), {}).items()):
                pending += [_joined(folder, name)] * stat.S_ISDIR(mode_of(entry))
                self.gaps.pop(_joined(folder, name), None)
                self._set((folder, name), None)
            self._tree.pop(folder, None)
            self._large.pop(folder, None)

    def _set(self, key: _Key, entry: bytes | None) -> None:
        entries, name = self._tree[key[0]], key[1]
        if (old := entries.get(name)) != entry:
            self._was.setdefault(key, old)
            self._paths += (old is None) - (entry is None)
            if entry is None:
                del entries[name]
            else:
                entries[name] = entry

    def _copy(self, progress: Callable[[int, int], None]) -> None:
        tree_of = lru_cache(maxsize=None)(limits.dependency_tree)
        # Where room or time runs out, it is the large files and the dependencies that go without.
        files = sorted(self._to_copy.items(), key=lambda file: (bool(tree_of(file[0][0])), file[1].st_size // _SMALL))
        self._to_copy, self._new_links, done = {}, set(), 0
        if len(files) > 1000:
            self._large = {tree: True for tree, large in self._large.items() if large}
        allowance = limits.Allowance(self._root, self._copies, self._large)
        while done < len(files):
            batch, size = [], 0
            for key, info in files[done : done + _BATCH_FILES]:
                batch.append((key, info))
                if (size := size + info.st_size) > _BATCH_BYTES:
                    break
            allowance.measure(min(size, limits.MAX_FILE_BYTES))
            with self._copies.batch():
                for key, info in batch:
                    self._copy_file(key, info, allowance.refusal(tree_of(key[0]), info))
            progress(done := done + len(batch), len(files))
            if done < len(files):
                self.stop.wait(0.002)  # lets a file tool at the store
                self._go_on()

    def _copy_file(self, key: _Key, info: os.stat_result, gap: str | None) -> None:
        named, entry = _joined(*key), stamp_of(info)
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
            if size <= _SMALL and len(data := os.read(descriptor, size + 1)) == size:
                return self._copies.save_bytes(data)
            with open(descriptor, "rb", closefd=False) as file:
                file.seek(0)
                return self._copies.save(file)
        finally:
            os.close(descriptor)
