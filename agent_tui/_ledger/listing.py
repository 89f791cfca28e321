"""What a snapshot knows of each path: its entry now, and the one that it had at the last commit."""

from collections.abc import Container, Iterator

from agent_tui._ledger.index import STAMP, Index, Tree, digest_in, distrusted, inode_of, size_of, state_of, version_of
from agent_tui._protocol.effects import Change

Key = tuple[str, str]
"""A folder, and a name in it."""

_WORTH_RELEASING = 100_000


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def key_of(name: str) -> Key:
    folder, _, last = name.rpartition("/")
    return folder, last


class Listing:
    """The entries of all covered paths. It never looks at the disk, and `commit` saves it to the index."""

    def __init__(self, index: Index, tree: Tree) -> None:
        self.tree = tree
        self.paths = sum(map(len, tree.values()))
        """The number of entries."""
        self._index = index
        self._was: dict[Key, bytes | None] = {}
        """The entry at the last `commit`, of each path that has changed since."""

    def get(self, key: Key) -> bytes | None:
        folder, name = key
        return self.tree.get(folder, {}).get(name)

    def put(self, key: Key, entry: bytes | None) -> None:
        """Note a change. An entry of None says that the path has gone."""
        folder, name = key
        entries = self.tree[folder]
        old = entries.get(name)
        if old == entry:
            return
        self._was.setdefault(key, old)
        if entry is None:
            del entries[name]
            self.paths -= 1
        else:
            entries[name] = entry
            if old is None:
                self.paths += 1

    def distrust(self, key: Key) -> None:
        """Make a file's entry match no stamp, so that the file is read again. That is no change."""
        folder, name = key
        self.tree[folder][name] = distrusted(self.tree[folder][name])

    def add_copies(self, saved: list[tuple[str, str, bytes]]) -> None:
        """Take the new entries of files that have only gained a copy, by folder and name. That is no change."""
        for folder, name, entry in saved:
            self.tree[folder][name] = entry
        self._index.store(row for row in saved if row[:2] not in self._was)

    def changes(self) -> Iterator[Change]:
        """What has changed since the last `commit`."""
        for (folder, name), was in sorted(self._was.items()):
            now = self.get((folder, name))
            before = state_of(was)
            after = state_of(now)
            # A file that has merely gained or lost its copy has not changed.
            only_copied = version_of(was) == version_of(now) and before.kind != after.kind
            if before != after and not only_copied:
                yield Change(joined(folder, name), before, after)

    def entries(self, name: str) -> tuple[bytes | None, bytes | None]:
        """A path's entry at the last `commit`, and now."""
        key = key_of(name)
        now = self.get(key)
        return self._was.get(key, now), now

    def versions(self) -> dict[bytes, bytes]:
        """The entries with a copy, old and new, of all that has changed since the last `commit`, by their version."""
        entries = (entry for key in self._was for entry in self.entries(joined(*key)))
        return {version_of(entry): entry for entry in entries if entry and digest_in(entry)}

    def having(self, inodes: set[int]) -> list[Key]:
        """The keys of all hard links to these files."""
        return [
            (folder, name)
            for folder, entries in self.tree.items()
            for name, entry in entries.items()
            if inode_of(entry) in inodes
        ]

    def names_of(self, inodes: set[int]) -> list[str]:
        """The paths of all hard links to these files."""
        return [joined(*key) for key in self.having(inodes)]

    def commit(self, unsettled: Container[str] = ()) -> set[str]:
        """Save the changes to the index, and count changes from here on, except those of the `unsettled` paths.

        Returns the digests of the large copies that no path has any more.
        """
        kept = {key: was for key, was in self._was.items() if unsettled and joined(*key) in unsettled}
        done = [(*key, self.get(key)) for key in self._was if key not in kept]
        if done:
            self._index.store(done)
        replaced = set()
        for folder, name, now in done:
            was = self._was[folder, name]
            if was and size_of(was) >= _WORTH_RELEASING and digest_in(was) not in ("", digest_in(now)):
                replaced.add(was[STAMP:])
        self._was = kept
        if replaced:
            replaced -= {entry[STAMP:] for entry in kept.values() if entry}
            for entries in self.tree.values():
                replaced.difference_update([entry[STAMP:] for entry in entries.values()])
        return {digest.hex() for digest in replaced}
