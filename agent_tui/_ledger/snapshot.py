"""A saved copy of the whole folder, kept up to date, which tells what a command changed. It never writes there."""

import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agent_tui._ledger import limits, states
from agent_tui._ledger.copying import Backlog, Copier, File
from agent_tui._ledger.index import (
    STAMP,
    Index,
    Tree,
    digest_in,
    inode_of,
    mode_of,
    size_of,
    stamp_of,
)
from agent_tui._ledger.listing import Key, Listing, joined, key_of
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.watcher import MARKER, Touched, open_watcher

_LINKS_A_LOOK = 50
_FOLDERS_AT_ONCE = 500
_LARGEST_READ_AGAIN = 64 << 20
_PAUSE_SECONDS = 0.002


class TooManyPaths(StoreError):
    """The folder is too large to be copied at all."""


class FolderSnapshot:
    """What each path held when it was last looked at, with a saved copy of each file.

    It serves one thread at a time, and is of no further use after an exception.
    Paths are relative to the first root, and absolute in the others.
    """

    def __init__(
        self, roots: Sequence[Path], left_out: Sequence[Path], copies: Copies, index: Index, tree: Tree
    ) -> None:
        self.gaps: dict[str, str] = {}
        """Why, for each path that has no copy. A whole tree's name ends in a slash."""
        self.listing = Listing(index, tree)
        self.backlog = Backlog()
        self.copier = Copier(copies, lambda key: self.path(joined(*key)), roots)
        self.looked = 0
        """When the last look began, in nanoseconds."""
        self.stop = threading.Event()
        self._root = str(roots[0])
        self._roots = ["", *map(str, roots[1:])]
        self._left_out = set(map(str, left_out))
        self._private = tuple(f"{path}/" for path in left_out if not roots[0].is_relative_to(path))
        self._copies = copies
        self._tree_of = lru_cache(maxsize=1000)(self._dependency_tree)
        self._watcher = open_watcher(roots)
        self._scanned = False
        self._touched: Touched = {}
        self._recheck: set[Key] = set()
        """The files that wait for room."""
        self._linked: dict[Key, int] = {}
        """When each file with further hard links was last looked at, oldest first. A change to one raises no event."""
        self._to_copy: dict[Key, os.stat_result] = {}
        self._new_links: set[int] = set()

    def check_copies(self) -> None:
        """Drop the cached roots that are no longer covered, and distrust each stamp whose copy has been swept."""
        known = self.listing.tree
        for root in [name for name in known if name.startswith("/") and os.path.dirname(name) not in known]:
            if root not in self._roots:
                self._forget(root)
        self.backlog.begin(thorough=False)
        folders = []
        for folder, entries in self.listing.tree.items():
            tree = self._tree_of(folder)
            if not (tree and self.backlog.defers_check(tree, folder, len(entries))):
                folders.append(folder)
        for start in range(0, len(folders), _FOLDERS_AT_ONCE):
            self._check_limits()
            self._check(folders[start : start + _FOLDERS_AT_ONCE])

    def _check(self, folders: list[str]) -> None:
        """Have each file in these folders read again whose copy has gone."""
        known = [(folder, self.listing.tree[folder]) for folder in folders if folder in self.listing.tree]
        digests = {digest_in(entry) for _, entries in known for entry in entries.values()}
        missing = self._copies.renew(sorted(digests - {""}))
        if not missing:
            return
        for folder, entries in known:
            for name in [name for name, entry in entries.items() if digest_in(entry) in missing]:
                self.listing.distrust((folder, name))
                self._recheck.add((folder, name))

    def look(
        self,
        progress: Callable[[int, int], None] = lambda *_: None,
        *,
        thorough: bool = False,
        suspects: Collection[str] = (),
        inodes: Collection[int] = (),
    ) -> None:
        """Find what has changed, and copy it. Many new dependencies are left to `catch_up`, fewer if `thorough`.

        `suspects` are looked at and, unless large, read even if they seem unchanged. All names of the `inodes` are
        looked at too.
        """
        self.looked = time.time_ns()
        self.backlog.begin(thorough=thorough)
        touched = self._watcher.drain()
        self._touched = touched or {}
        for key in map(key_of, suspects):
            entry = self.listing.get(key)
            if entry and digest_in(entry) and size_of(entry) <= _LARGEST_READ_AGAIN:
                self.listing.distrust(key)
            if stat.S_ISREG(mode_of(entry)):
                self._recheck.add(key)
        if touched is None or not self._scanned:
            self._recheck = set()
            for root in self._roots:
                self._scan(root, progress)
            self._scanned = True
        else:
            keys = {*touched, *self._recheck, *islice(self._linked, _LINKS_A_LOOK)}
            self._recheck = set()
            for folder, name in sorted(keys):
                if folder in self.listing.tree and self._visit(folder, name):
                    self._scan(joined(folder, name), progress)
            self._new_links.update(inodes)
            self._visit_links()
        for tree in self.backlog.too_large():
            self._give_up(tree, limits.DEPENDENCIES)
        self._copy(progress)

    def catch_up(self) -> None:
        """Copy some of the backlog. No change is taken in, since that is for `look` to find."""
        if folders := self.backlog.take_unchecked():
            self._check(folders)
            return
        tree, keys = self.backlog.take()
        files = []
        for folder, name in keys:
            try:
                info = os.lstat(self.path(joined(folder, name)))
            except OSError:
                continue
            if self.listing.get((folder, name)) == stamp_of(info):
                files.append(((folder, name), info))
            else:
                self._recheck.add((folder, name))
        saved = []
        for batch in self.copier.copy(files, in_background=True):
            for (folder, name), entry, gap in batch:
                if gap in limits.PASSING:
                    self._give_up(tree, gap)
                elif gap:
                    self.gaps[joined(folder, name)] = gap
                elif entry:
                    saved.append((folder, name, entry))
        self.listing.add_copies(saved)

    @property
    def links_looked(self) -> int:
        """Since when every file with further hard links has been looked at."""
        return next(iter(self._linked.values()), self.looked)

    def writes_seen(self, name: str) -> int:
        """How often, at least, a file was written between the last two looks."""
        return self._touched.get(key_of(name), 0)

    def name(self, path: str) -> str | None:
        """The name of an absolute path, or None if it is not covered."""
        if path == self._root or f"{path}/".startswith(self._private):
            return None
        if path.startswith(f"{self._root}/"):
            return path.removeprefix(f"{self._root}/")
        return path if any(path.startswith(f"{root}/") for root in self._roots[1:]) else None

    def path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self._root}/{name}"

    def close(self) -> None:
        self._watcher.close()

    def _check_limits(self) -> None:
        """Raise if the session has been closed, or the folder holds too many paths."""
        if self.stop.is_set():
            raise StoreError("the session was closed")
        if self.listing.paths + len(self._to_copy) > limits.MAX_PATHS:
            raise TooManyPaths(f"the folder holds more than {limits.MAX_PATHS:,} files")

    def _dependency_tree(self, folder: str) -> str:
        for root in self._roots[1:]:
            if folder.startswith(f"{root}/"):
                tree = limits.dependency_tree(folder.removeprefix(f"{root}/"))
                return tree and f"{root}/{tree}"
        return "" if folder.startswith("/") else limits.dependency_tree(folder)

    def _give_up(self, tree: str, reason: str) -> None:
        self.backlog.drop(tree)
        self.gaps[f"{tree}/"] = reason

    def _scan(self, top: str, progress: Callable[[int, int], None]) -> None:
        pending = [top]
        while pending:
            self._check_limits()
            progress(len(self._to_copy) + len(self.backlog), 0)
            folder = pending.pop()
            known = self.listing.tree.setdefault(folder, {})
            self._watcher.add(self.path(folder), folder, folder in self._roots)
            try:
                names = os.listdir(self.path(folder))
            except OSError as error:
                if error.errno not in states.NOTHING_THERE:
                    self.gaps[folder] = limits.UNREADABLE
                    continue
                names = []
            self.gaps.pop(folder, None)
            for name in known.keys() - names:  # a look at the path could find a name that differs only in case
                self._remove((folder, name))
            pending += [joined(folder, name) for name in names if self._visit(folder, name)]

    def _visit(self, folder: str, name: str) -> bool:
        """Bring one name up to date, but for copying it. True for a folder, which then has to be scanned."""
        key = (folder, name)
        named = joined(folder, name)
        path = self.path(named)
        old = self.listing.tree[folder].get(name)
        self._linked.pop(key, None)
        try:
            info = os.lstat(path)
            target = os.readlink(os.fsencode(path)) if stat.S_ISLNK(info.st_mode) else b""
        except OSError as error:
            if error.errno not in states.NOTHING_THERE:
                self.gaps[named] = limits.UNREADABLE
                return False
            info = None
        if info is None or stat.S_ISSOCK(info.st_mode) or path in self._left_out or name.startswith(MARKER):
            self._remove(key)
            return False
        is_folder = stat.S_ISDIR(info.st_mode)
        if stat.S_ISDIR(mode_of(old)) and not is_folder:
            self._forget(named)
        if is_folder or target:
            self.gaps.pop(named, None)
            self.listing.put(key, stamp_of(info) + target)
            return is_folder
        self._visit_file(key, info, old)
        return False

    def _visit_file(self, key: Key, info: os.stat_result, old: bytes | None) -> None:
        if info.st_nlink > 1:
            self._linked[key] = self.looked
            if not (old and inode_of(old) == info.st_ino):
                self._new_links.add(info.st_ino)
        is_same = old is not None and old[:STAMP] == stamp_of(info)
        if is_same and (digest_in(old) or self._stays_a_gap(joined(*key))):
            return
        tree = self._tree_of(key[0]) if stat.S_ISREG(info.st_mode) else ""
        if tree and (f"{tree}/" in self.gaps or self.backlog.defers(tree, key, info.st_size)):
            self.listing.put(key, stamp_of(info))
        else:
            self._to_copy[key] = info

    def _stays_a_gap(self, named: str) -> bool:
        return named in self.gaps and self.gaps[named] not in limits.PASSING

    def _visit_links(self) -> None:
        """Look at the older names of new hard links, which may have changed through them."""
        inodes = self._new_links
        if not inodes:
            return
        self._new_links = set()
        for key in self.listing.having(inodes):
            self._visit(*key)

    def _remove(self, key: Key) -> None:
        """Note that a path has gone."""
        if stat.S_ISDIR(mode_of(self.listing.get(key))):
            self._forget(joined(*key))
        self.gaps.pop(joined(*key), None)
        self._linked.pop(key, None)
        self.listing.put(key, None)

    def _forget(self, top: str) -> None:
        """Note that all below a folder has gone."""
        pending = [top]
        while pending:
            folder = pending.pop()
            for name, entry in list(self.listing.tree.get(folder, {}).items()):
                if stat.S_ISDIR(mode_of(entry)):
                    pending.append(joined(folder, name))
                self.gaps.pop(joined(folder, name), None)
                self._linked.pop((folder, name), None)
                self.listing.put((folder, name), None)
            self.listing.tree.pop(folder, None)
            self.gaps.pop(f"{folder}/", None)
            self.backlog.drop(folder)

    def _copy(self, progress: Callable[[int, int], None]) -> None:
        def priority(file: File) -> tuple[bool, int]:
            # Where room or time runs out, it is the large files and the dependencies that go without.
            (folder, _), info = file
            return bool(self._tree_of(folder)), info.st_size >> 20

        files = sorted(self._to_copy.items(), key=priority)
        self._to_copy = {}
        self._new_links = set()
        done = 0
        for batch in self.copier.copy(files):
            for key, entry, gap in batch:
                self.listing.put(key, entry)
                if gap:
                    self.gaps[joined(*key)] = gap
                else:
                    self.gaps.pop(joined(*key), None)
                if gap in limits.PASSING:
                    self._recheck.add(key)
            done += len(batch)
            progress(done, len(files))
            if done < len(files):
                self.stop.wait(_PAUSE_SECONDS)  # gives a file tool its turn at the store
                self._check_limits()
