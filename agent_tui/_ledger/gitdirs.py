"""What is special about the files in a `.git`: refs, the staging index, and objects that later commits may need."""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies

_NESTED = r"((?:(?:worktrees|modules)/.+?/)??)"
_REF = re.compile(_NESTED + r"(HEAD|refs/.+|reftable/tables\.list)")
_PACKED = re.compile(_NESTED + "packed-refs")
_LOG = re.compile(_NESTED + r"logs/(HEAD|refs/(?!stash$).+)")
_OBJECT = re.compile(_NESTED + "(lfs/)?objects/.+")
_INDEX = re.compile(_NESTED + "index")
_SCRATCH = re.compile(_NESTED + "(COMMIT_EDITMSG|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE)")
_LISTED = 20


def staged(index: bytes) -> object:
    """What an index stages, without the file times that `git status` rewrites. A form not known stands for itself."""
    with suppress(struct.error, ValueError):
        signature, version, number = struct.unpack_from(">4sII", index)
        entries, at = [], 12
        for _ in range(number if signature == b"DIRC" and version in (2, 3) else 0):
            start = at + 62 + 2 * bool(struct.unpack_from(">H", index, at + 60)[0] & 0x4000)
            end = index.index(b"\0", start)
            entries.append(index[at + 24 : at + 28] + index[at + 40 : end])
            at += (end - at + 8) // 8 * 8
        if len(entries) == number and index[at : at + 4] != b"link":
            return entries
    return index


class GitDir:
    """One effect's changes to one git folder."""

    def __init__(self, root: Path, name: str, copies: Copies) -> None:
        self.name = name
        self.changes: dict[str, Change] = {}
        self._path = root / name
        self._copies = copies

    @property
    def comes_or_goes(self) -> bool:
        return bool((head := self.changes.get("HEAD")) and ABSENT in (head.before, head.after))

    def _read(self, inner: str, side: str) -> bytes:
        """`side` is "before", "after" or "now"."""
        with suppress(OSError, StoreError):
            if side == "now" or inner not in self.changes:
                return (self._path / inner).read_bytes() if (self._path / inner).is_file() else b""
            state: State = getattr(self.changes[inner], side)
            return self._copies.read(state.content) if state.kind == "file" else b""
        return b""

    def _refs(self, inners: Iterable[str], side: str) -> dict[str, str]:
        """The refs in these files, with those that are packed beside them."""
        matches = [
            match
            for inner in inners
            if not _LOG.fullmatch(inner)
            if (match := _REF.fullmatch(inner) or _PACKED.fullmatch(inner))
        ]
        refs: dict[str, str] = {}
        for prefix in {match[1] for match in matches}:
            packed = os.fsdecode(self._read(prefix + "packed-refs", side))
            refs |= {prefix + name: value for value, name in re.findall(r"(?m)^([0-9a-f]+) (.+)$", packed)}
        for name in {*refs, *(match[0] for match in matches if match.re is _REF)}:
            refs[name] = os.fsdecode(self._read(name, side)).strip() or refs.get(name, "")
        return {name: value for name, value in refs.items() if value}

    def moves(self) -> dict[str, tuple[str, str]]:
        before, after = self._refs(self.changes, "before"), self._refs(self.changes, "after")
        pairs = {name: (before.get(name, ""), after.get(name, "")) for name in sorted({*before, *after})}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def worded(self) -> list[str]:
        lines = []
        for name, (before, after) in [] if self.comes_or_goes else list(self.moves().items())[:_LISTED]:
            why = self._read(f"logs/{name}", "now").rstrip(b"\n").rpartition(b"\n")[2].partition(b"\t")[2]
            move = f"{_short(before)} → {_short(after)}" if before and after else f"created at {_short(after)}"
            place = "" if self.name == ".git" else f"{self.name}: "
            said = f"{place}{_short(name)} {move if after else f'deleted, was {_short(before)}'}"
            lines.append(said + (f" ({why.decode(errors='replace')[:100]})" if why and after else ""))
        return lines

    def is_noise(self, inner: str) -> bool:
        """New objects and reflog lines harm nothing, and keep an undone commit within reach."""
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
        now, *known = (self._refs(self.changes, side) for side in ("now", "before", "after"))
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
        now, *known = (staged(self._read(index, side)) for side in ("now", "before", "after"))
        return now not in known

    def _is_foreign(self, side: str) -> bool:
        """Whether the repository holds a ref or staged content that it did not on that side of the effect."""
        inners = [str(path.relative_to(self._path)) for path in (self._path / "refs").rglob("*")]
        now, known = self._refs(["HEAD", *inners], "now"), self._refs(self.changes, side)
        index, known_index = self._read("index", "now"), self._read("index", side) if "index" in self.changes else b""
        return not now.items() <= known.items() or bool(index and staged(index) != staged(known_index))

    def _is_pruned(self, value: str) -> bool:
        git = shutil.which("git")
        if not git or not re.fullmatch("[0-9a-f]{40,}", value) or any(map(_OBJECT.fullmatch, self.changes)):
            return False
        environment = {"GIT_DIR": str(self._path), "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        return subprocess.run([git, "cat-file", "-e", value], env=environment, capture_output=True).returncode == 1

    def is_as_left(self, inner: str, current: State) -> bool:
        """Whether a file that differs from what the effect left still means the same to git."""
        change = self.changes[inner]
        if _INDEX.fullmatch(inner) and current.kind == change.after.kind == "file":
            return staged(self._read(inner, "now")) == staged(self._read(inner, "after"))
        if _REF.fullmatch(inner) and current == ABSENT and change.before.kind == "file":
            return self._refs([inner], "now").get(inner) == self._refs([inner], "after").get(inner, "")
        return False

    def must_stay(self, inner: str) -> bool:
        return not self.comes_or_goes and self.changes[inner].before == ABSENT and bool(_OBJECT.fullmatch(inner))

    def is_scratch(self, inner: str) -> bool:
        return bool(_SCRATCH.fullmatch(inner) or _LOG.fullmatch(inner))


def _short(ref: str) -> str:
    return ref[:7] if re.fullmatch("[0-9a-f]{40,}", ref) else re.sub(r"^(ref: )?refs/(heads/)?", "", ref)[:80]


def git_dirs(root: Path, changes: Iterable[Change], copies: Copies) -> dict[str, GitDir]:
    found: dict[str, GitDir] = {}
    for change in changes:
        if inside := in_git(change.path):
            found.setdefault(inside[0], GitDir(root, inside[0], copies)).changes[inside[1]] = change
    return found


def sifted(root: Path, changes: list[Change], copies: Copies) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The changes worth recording, and the refs that they move, in words."""
    folders = git_dirs(root, changes, copies).values()
    noise = {change.path for each in folders for inner, change in each.changes.items() if each.is_noise(inner)}
    refs = tuple(line for each in folders for line in each.worded())
    return tuple(change for change in changes if change.path not in noise), refs
