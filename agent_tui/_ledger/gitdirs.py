"""What an effect did to a `.git`: its refs, the staging index, and objects that later commits may need."""

import os
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import ABSENT, Change, GitContext, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system import git_formats
from agent_tui._system.folder import Folder, work_tree_of

Side = Literal["before", "after", "now"]
"""When to look at a file: before the effect, as the effect left it, or on the disk now."""

HASH = re.compile("[0-9a-f]{40,}")
# Worktrees and submodules have git folders of their own inside this one. Such a prefix is called a scope here.
_SCOPE = r"((?:(?:worktrees|modules)/.+?/)??)(?<!logs/)"
_WORKTREE = re.compile(r"worktrees/[^/]+/$")
_REF = re.compile(_SCOPE + r"(HEAD|refs/.+)")
_REF_TABLE = re.compile(_SCOPE + r"(packed-refs|reftable/tables\.list)")
_LOG = re.compile(_SCOPE + r"logs/(HEAD|refs/(?!stash$).+)")
_STASH_LOG = re.compile(_SCOPE + "logs/refs/stash")
_OBJECT = re.compile(_SCOPE + "(lfs/)?objects/.+")
_INDEX = re.compile(_SCOPE + "index")
_SCRATCH = re.compile(
    _SCOPE + r"(COMMIT_EDITMSG|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|gc\.log|info/refs|objects/info/packs|rr-cache/.+)"
)
_SETTINGS = re.compile(_SCOPE + r"(config(\.worktree)?|description|hooks/.+|info/.+)")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge/onto", "rebase-apply/next")
"""What shows that a merge, a rebase or the like has been begun."""
_LISTED = 20


class GitDir:
    """One effect's changes to one git folder. An `inner` path, and the name of a ref, is relative to that folder."""

    def __init__(self, root: Path, name: str, copies: Copies) -> None:
        self.name = name
        self.path = root / name
        self.changes: dict[str, Change] = {}
        self._copies = copies
        self._tables: dict[tuple[str, Side], tuple[dict[str, str], bool]] = {}

    @property
    def comes_or_goes(self) -> bool:
        """Whether the effect created or removed the repository."""
        head = self.changes.get("HEAD")
        return head is not None and ABSENT in (head.before, head.after)

    @property
    def changes_reftables(self) -> bool:
        return any(inner.endswith("reftable/tables.list") for inner in self.changes)

    def read(self, inner: str, side: Side) -> bytes:
        """A file's content, or nothing where it is missing or cannot be read."""
        with suppress(OSError, StoreError):
            if side == "now" or inner not in self.changes:
                return (self.path / inner).read_bytes() if (self.path / inner).is_file() else b""
            state: State = getattr(self.changes[inner], side)
            return self._copies.read(state.content) if state.kind == "file" else b""
        return b""

    def staged(self, index: str, side: Side) -> git_formats.Staged | bytes:
        is_sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", self.read("config", side))
        return git_formats.staged(self.read(index, side), 32 if is_sha256 else 20)

    @cached_property
    def indexes(self) -> list[str]:
        """The staging indexes among the changes."""
        return list(filter(_INDEX.fullmatch, self.changes))

    @property
    def loose_refs(self) -> list[str]:
        """The files among the changes that hold one ref each."""
        return [name for name, change in self.changes.items() if _REF.fullmatch(name) and change.after.kind == "file"]

    def _table(self, scope: str, side: Side) -> tuple[dict[str, str], bool]:
        """The refs that are packed or in reftables, and whether a loose file can override one."""
        if (scope, side) not in self._tables:
            reftables = os.fsdecode(self.read(f"{scope}reftable/tables.list", side)).split()
            refs = git_formats.packed_refs(self.read(f"{scope}packed-refs", side))
            for table in reftables:
                refs |= git_formats.reftable_refs(self.read(f"{scope}reftable/{table}", side))
            self._tables[scope, side] = {scope + name: value for name, value in refs.items()}, not reftables
        return self._tables[scope, side]

    def ref(self, name: str, side: Side) -> str:
        """A ref's value, wherever it is stored, or "" for a missing one."""
        match = _REF.fullmatch(name)
        table, has_loose = self._table(match[1] if match else name[: name.rfind("/") + 1], side)
        loose = os.fsdecode(self.read(name, side)).strip() if has_loose or not match else ""
        return loose or table.get(name, "")

    def ref_names(self, inners: Iterable[str], *sides: Side) -> list[str]:
        """The refs that are stored in these files."""
        names = set()
        for inner in inners:
            if _REF.fullmatch(inner):
                names.add(inner)
            elif match := _REF_TABLE.fullmatch(inner):
                for side in sides:
                    names.update(filter(_REF.fullmatch, self._table(match[1], side)[0]))
        return sorted(names)

    @cached_property
    def moves(self) -> dict[str, tuple[str, str]]:
        """The value before and after, of each ref that the effect moved."""
        names = self.ref_names(self.changes, "before", "after")
        pairs = {name: (self.ref(name, "before"), self.ref(name, "after")) for name in names}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def stashes(self, side: Side) -> set[str]:
        """The commits in the stashes that the effect changed. Of a stash in a reftable, only the top is known."""
        found = {self.ref(name, side) for name in self.moves if name.endswith("refs/stash")}
        for log in filter(_STASH_LOG.fullmatch, self.changes):
            found |= self._logged(log, side)
        return found - {""}

    def logged(self, side: Side) -> set[str]:
        """The commits that the reflogs among the changes name."""
        return {commit for log in filter(_LOG.fullmatch, self.changes) for commit in self._logged(log, side)}

    def _logged(self, log: str, side: Side) -> set[str]:
        commits = re.findall(r"(?m)^[0-9a-f]+ ([0-9a-f]+) ", os.fsdecode(self.read(log, side)))
        return {commit for commit in commits if commit.strip("0")}

    def branch(self, scope: str, side: Side) -> str:
        """The ref that holds the commit of a scope's work tree: its branch, or a detached HEAD."""
        head = self.ref(f"{scope}HEAD", side)
        if not head.startswith("ref: "):
            return f"{scope}HEAD"
        return _WORKTREE.sub("", scope) + head.removeprefix("ref: ")

    def scopes(self, moved: Iterable[str], side: Side) -> list[str]:
        """The scopes whose index or HEAD the effect changed, or that have one of the moved refs checked out."""
        moved = set(moved)
        found = {index.removesuffix("index") for index in self.indexes}
        found |= {name.removesuffix("HEAD") for name in moved if name.endswith("HEAD") and "refs/" not in name}
        for common in {name.partition("refs/heads/")[0] for name in moved if "refs/heads/" in name}:
            found |= {scope for scope in self._work_trees(common) if self.branch(scope, side) in moved}
        return sorted(found)

    def _work_trees(self, common: str) -> list[str]:
        """The scopes that share one set of branches."""
        return [common, *(f"{common}worktrees/{path.name}/" for path in (self.path / common).glob("worktrees/*"))]

    def base_refs(self, scope: str) -> list[str]:
        """The refs on which a scope's index and working files are based: HEAD, its branch, and any merge under way."""
        branches = (self.branch(scope, "before"), self.branch(scope, "after"))
        return [f"{scope}HEAD", *branches, *(scope + name for name in _UNDER_WAY)]

    def context(self, part: str) -> GitContext:
        """The values of the refs that undo will check, which can only be read now."""
        refs = dict(self.moves)
        for scope in self.scopes(self.moves, "after"):
            refs |= {name: (self.ref(name, "before"), self.ref(name, "after")) for name in self.base_refs(scope)}
        raced = any(self.read(name, "now") != self.read(name, "after") for name in (*self.indexes, *self.loose_refs))
        return GitContext(self.name, tuple((name, *pair) for name, pair in refs.items() if any(pair)), part, raced)

    def others_moved_head(self, others: Container[str]) -> bool:
        """Whether somebody committed or switched branch meanwhile, where the effect worked. They changed `others`.

        The order of the two is not known, so neither is the commit that the effect's index belongs to.
        """
        scopes = set(self.scopes(self.moves, "after"))
        for name in self.moves:
            common, is_branch, _ = name.partition("refs/heads/")
            work_trees = self._work_trees(common) if is_branch else []
            if all(self.branch(scope, "after") != name for scope in work_trees):
                scopes.update(work_trees)  # any of them may have had it checked out
        for scope in scopes:
            common = _WORKTREE.sub("", scope)
            tables = (f"{scope}reftable/tables.list", f"{common}reftable/tables.list", f"{common}packed-refs")
            if any(f"{self.name}/{inner}" in others for inner in (*self.base_refs(scope), *tables)):
                return True
        return False

    def worded(self) -> list[str]:
        """A line for each ref that the effect moved."""
        if self.comes_or_goes:
            return []
        place = "" if self.name == ".git" else f"{self.name}: "
        moves = list(self.moves.items())[:_LISTED]
        return [f"{place}{short(name)} {self._word_move(name, before, after)}" for name, (before, after) in moves]

    def _word_move(self, name: str, before: str, after: str) -> str:
        if not after:
            return f"deleted, was {short(before)}"
        move = f"{short(before)} → {short(after)}" if before else f"created at {short(after)}"
        last_log_line = self.read(f"logs/{name}", "now").rstrip(b"\n").rpartition(b"\n")[2]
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
                return self.staged(inner, "before") == self.staged(inner, "after")
            return bool(_LOG.fullmatch(inner)) and self.read(inner, "after").startswith(self.read(inner, "before"))
        return self.must_stay(inner)

    def is_as_left(self, inner: str, current: State) -> bool:
        """Whether a file that differs from what the effect left still means the same to git."""
        change = self.changes[inner]
        if _INDEX.fullmatch(inner) and current.kind == change.after.kind == "file":
            return self.staged(inner, "now") == self.staged(inner, "after")
        return bool(_REF.fullmatch(inner)) and self.ref(inner, "now") == self.ref(inner, "after")

    def is_back(self, inner: str) -> bool:
        """Whether an index already stages what it did before the effect."""
        return bool(_INDEX.fullmatch(inner)) and self.staged(inner, "now") == self.staged(inner, "before")

    def must_stay(self, inner: str) -> bool:
        """Whether a file is a new object, which later commits may need."""
        return not self.comes_or_goes and self.changes[inner].before == ABSENT and bool(_OBJECT.fullmatch(inner))

    @property
    def took_objects(self) -> bool:
        """Whether the effect removed or repacked objects, which an undo brings back."""
        return any(_OBJECT.fullmatch(inner) and change.after == ABSENT for inner, change in self.changes.items())


def is_scratch(inner: str) -> bool:
    """Whether git rewrites a file in passing, so that a later change to it is no conflict."""
    return bool(_SCRATCH.fullmatch(inner) or _LOG.fullmatch(inner))


def is_setting(inner: str) -> bool:
    """Whether a file is one that people edit, and no part of the repository's state."""
    return bool(_SETTINGS.fullmatch(inner))


def short(ref: str) -> str:
    """A commit or a ref as git shows it."""
    return ref[:7] if HASH.fullmatch(ref) else re.sub(r"^(ref: )?refs/(heads/)?", "", ref)[:80]


def git_dirs(root: Path, changes: Iterable[Change], copies: Copies) -> dict[str, GitDir]:
    """Group the changes that lie in git folders by their folder."""
    found: dict[str, GitDir] = {}
    for change in changes:
        if inside := in_git(change.path):
            name, inner = inside
            if name not in found:
                found[name] = GitDir(root, name, copies)
            found[name].changes[inner] = change
    return found


def sifted(root: Path, changes: list[Change], copies: Copies) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The changes worth recording, and the refs that they move, in words."""
    folders = git_dirs(root, changes, copies).values()
    noise = {change.path for each in folders for inner, change in each.changes.items() if each.is_noise(inner)}
    refs = tuple(line for each in folders for line in each.worded())
    return tuple(change for change in changes if change.path not in noise), refs


def part_of(folder: Folder, git: GitDir) -> str:
    """Where the folder lies in this repository, such as `app/`, if it lies below the top."""
    top = work_tree_of(folder.root)
    if top is None or top == folder.root or git.path not in folder.outer_git():
        return ""
    return f"{folder.root.relative_to(top)}/"


def contexts(folder: Folder, repositories: Iterable[GitDir]) -> tuple[GitContext, ...]:
    """The context to record for each repository."""
    return tuple(git.context(part_of(folder, git) if folder.uncovered else "") for git in repositories)


def mixed_up(repositories: Iterable[GitDir], others: Container[str]) -> set[str]:
    """The paths of the changes in repositories where somebody else's work is mixed up with the effect's."""
    mixed = (git for git in repositories if git.others_moved_head(others))
    return {change.path for git in mixed for change in git.changes.values()}
