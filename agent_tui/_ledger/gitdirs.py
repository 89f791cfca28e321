"""What is special about the files in a `.git`: refs, the staging index, and objects that later commits may need."""

import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.git import run_git

_Side = Literal["before", "after", "now"]
"""When to look at a file: before the effect, as the effect left it, or on the disk now."""

# Worktrees and submodules have git folders of their own inside this one.
_NESTED = r"((?:(?:worktrees|modules)/.+?/)??)"
_REF = re.compile(_NESTED + r"(HEAD|refs/.+|reftable/tables\.list)")
_PACKED = re.compile(_NESTED + "packed-refs")
_LOG = re.compile(_NESTED + r"logs/(HEAD|refs/(?!stash$).+)")
_OBJECT = re.compile(_NESTED + "(lfs/)?objects/.+")
_INDEX = re.compile(_NESTED + "index")
_SCRATCH = re.compile(_NESTED + "(COMMIT_EDITMSG|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE)")
_HASH = re.compile("[0-9a-f]{40,}")
_LISTED = 20

# Offsets in the index file and its entries, from gitformat-index(5).
_FIRST_ENTRY = 12
_MODE = 24
_OBJECT_NAME = 40
_FLAGS = 60
_PATH = 62
_HAS_MORE_FLAGS = 0x4000


def staged(index: bytes) -> object:
    """What an index stages, without the file times that `git status` rewrites. A form not known stands for itself."""
    with suppress(struct.error, ValueError):
        signature, version, number = struct.unpack_from(">4sII", index)
        if number and (signature != b"DIRC" or version not in (2, 3)):
            return index
        entries = []
        at = _FIRST_ENTRY
        for _ in range(number):
            (flags,) = struct.unpack_from(">H", index, at + _FLAGS)
            start = at + _PATH
            if flags & _HAS_MORE_FLAGS:
                start += 2
            end = index.index(b"\0", start)
            entries.append(index[at + _MODE : at + _MODE + 4] + index[at + _OBJECT_NAME : end])
            at += (end - at + 8) // 8 * 8  # entries are padded to eight bytes
        if index[at : at + 4] != b"link":  # a split index has more entries in another file
            return entries
    return index


class GitDir:
    """One effect's changes to one git folder. An `inner` path is relative to that folder."""

    def __init__(self, root: Path, name: str, copies: Copies) -> None:
        self.name = name
        self.changes: dict[str, Change] = {}
        self._path = root / name
        self._copies = copies

    @property
    def comes_or_goes(self) -> bool:
        """Whether the effect created or removed the repository."""
        head = self.changes.get("HEAD")
        return head is not None and ABSENT in (head.before, head.after)

    def _read(self, inner: str, side: _Side) -> bytes:
        """A file's content, or nothing where it is missing or cannot be read."""
        with suppress(OSError, StoreError):
            if side == "now" or inner not in self.changes:
                return (self._path / inner).read_bytes() if (self._path / inner).is_file() else b""
            state: State = getattr(self.changes[inner], side)
            return self._copies.read(state.content) if state.kind == "file" else b""
        return b""

    def _refs(self, inners: Iterable[str], side: _Side) -> dict[str, str]:
        """The refs in these files, with those that are packed beside them."""
        matches = []
        for inner in inners:
            match = _REF.fullmatch(inner) or _PACKED.fullmatch(inner)
            if match and not _LOG.fullmatch(inner):
                matches.append(match)
        refs: dict[str, str] = {}
        for prefix in {match[1] for match in matches}:
            packed = os.fsdecode(self._read(prefix + "packed-refs", side))
            refs |= {prefix + name: value for value, name in re.findall(r"(?m)^([0-9a-f]+) (.+)$", packed)}
        for name in {*refs, *(match[0] for match in matches if match.re is _REF)}:
            refs[name] = os.fsdecode(self._read(name, side)).strip() or refs.get(name, "")
        return {name: value for name, value in refs.items() if value}

    def moves(self) -> dict[str, tuple[str, str]]:
        """The value before and after, of each ref that the effect moved. A missing ref has the value ""."""
        before = self._refs(self.changes, "before")
        after = self._refs(self.changes, "after")
        pairs = {name: (before.get(name, ""), after.get(name, "")) for name in sorted({*before, *after})}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def worded(self) -> list[str]:
        """A line for each ref that the effect moved."""
        if self.comes_or_goes:
            return []
        place = "" if self.name == ".git" else f"{self.name}: "
        moves = list(self.moves().items())[:_LISTED]
        return [f"{place}{_short(name)} {self._word_move(name, before, after)}" for name, (before, after) in moves]

    def _word_move(self, name: str, before: str, after: str) -> str:
        if not after:
            return f"deleted, was {_short(before)}"
        move = f"{_short(before)} → {_short(after)}" if before else f"created at {_short(after)}"
        last_log_line = self._read(f"logs/{name}", "now").rstrip(b"\n").rpartition(b"\n")[2]
        why = last_log_line.partition(b"\t")[2].decode(errors="replace")
        return f"{move} ({why[:100]})" if why else move

    def is_noise(self, inner: str) -> bool:
        """Whether a change is not worth recording.

        New objects and reflog lines harm nothing, and keep an undone commit within reach.
        """
        change = self.changes[inner]
        if self.comes_or_goes:
            return False
        if change.before.kind == change.after.kind == "file":
            if _INDEX.fullmatch(inner):
                return staged(self._read(inner, "before")) == staged(self._read(inner, "after"))
            return bool(_LOG.fullmatch(inner)) and self._read(inner, "after").startswith(self._read(inner, "before"))
        return change.before == ABSENT and bool(_OBJECT.fullmatch(inner))

    def objection(self) -> str | None:
        """Why none of these changes may be played backwards."""
        if self.comes_or_goes and self.changes["HEAD"].after == ABSENT:
            there = self._read("HEAD", "now")
            return "there is another repository there now" if there and self._is_foreign("before") else None
        if self.comes_or_goes:
            return "the repository has been used since" if self._is_foreign("after") else None
        # Packing moves no ref, but taking it back would.
        now = self._refs(self.changes, "now")
        known = (self._refs(self.changes, "before"), self._refs(self.changes, "after"))
        for name in sorted(set(now).union(*known)):
            if all(now.get(name) != side.get(name) for side in known):
                return f"{_short(name)} has moved since"
        for name, (wanted, _) in self.moves().items():
            index = name.removesuffix("HEAD") + "index"
            if index in self.changes and self._stages_other_content(index):
                return "something has been staged or committed since"
            if "/" not in name.partition("refs/")[0] and self._is_pruned(wanted):
                return f"git no longer has the commit {_short(wanted)}"
        return None

    def _stages_other_content(self, index: str) -> bool:
        known = (staged(self._read(index, "before")), staged(self._read(index, "after")))
        return staged(self._read(index, "now")) not in known

    def _is_foreign(self, side: _Side) -> bool:
        """Whether the repository holds a ref or staged content that it did not on that side of the effect."""
        inners = [str(path.relative_to(self._path)) for path in (self._path / "refs").rglob("*")]
        now = self._refs(["HEAD", *inners], "now")
        if not now.items() <= self._refs(self.changes, side).items():
            return True
        index = self._read("index", "now")
        known_index = self._read("index", side) if "index" in self.changes else b""
        return bool(index) and staged(index) != staged(known_index)

    def _is_pruned(self, value: str) -> bool:
        """Whether git has lost a commit, and the undo would not bring it back."""
        if not _HASH.fullmatch(value) or any(map(_OBJECT.fullmatch, self.changes)):
            return False
        # A partial clone must not go to the network for it.
        environment = {"GIT_DIR": str(self._path), "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        return run_git("cat-file", "-e", value, environment=environment).status == 1

    def is_as_left(self, inner: str, current: State) -> bool:
        """Whether a file that differs from what the effect left still means the same to git."""
        change = self.changes[inner]
        if _INDEX.fullmatch(inner) and current.kind == change.after.kind == "file":
            return staged(self._read(inner, "now")) == staged(self._read(inner, "after"))
        if _REF.fullmatch(inner) and current == ABSENT and change.before.kind == "file":
            return self._refs([inner], "now").get(inner) == self._refs([inner], "after").get(inner, "")
        return False

    def must_stay(self, inner: str) -> bool:
        """Whether a file is a new object, which later commits may need."""
        return not self.comes_or_goes and self.changes[inner].before == ABSENT and bool(_OBJECT.fullmatch(inner))

    def is_scratch(self, inner: str) -> bool:
        """Whether git rewrites a file in passing, so that a later change to it is no conflict."""
        return bool(_SCRATCH.fullmatch(inner) or _LOG.fullmatch(inner))


def _short(ref: str) -> str:
    return ref[:7] if _HASH.fullmatch(ref) else re.sub(r"^(ref: )?refs/(heads/)?", "", ref)[:80]


def git_dirs(root: Path, changes: Iterable[Change], copies: Copies) -> dict[str, GitDir]:
    """Group the changes that lie in git folders by their folder."""
    found: dict[str, GitDir] = {}
    for change in changes:
        if inside := in_git(change.path):
            name, inner = inside
            found.setdefault(name, GitDir(root, name, copies)).changes[inner] = change
    return found


def sifted(root: Path, changes: list[Change], copies: Copies) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The changes worth recording, and the refs that they move, in words."""
    folders = git_dirs(root, changes, copies).values()
    noise = {change.path for each in folders for inner, change in each.changes.items() if each.is_noise(inner)}
    refs = tuple(line for each in folders for line in each.worded())
    return tuple(change for change in changes if change.path not in noise), refs
