"""Deciding whether a repository can go back as one: refs, HEAD, index, stash and working files."""

import os
from collections.abc import Iterable

from agent_tui._ledger.gitdirs import HASH, GitDir, Side, short
from agent_tui._protocol.effects import ABSENT, GitContext
from agent_tui._system.git import GitResult, run_git

_SUBMODULE_MODE = 0o160000


class Repository:
    """A git folder whose changes are about to be played backwards.

    `context` is None for an old record. With `redo`, the changes are those of an undo, and so the context's reverse.
    `part` is the only folder of the work tree that was covered, if not all of it was.
    """

    def __init__(self, git: GitDir, context: GitContext | None, *, part: str, redo: bool) -> None:
        self.git = git
        self._context = context
        self._part = part
        self._refs = dict(git.moves)
        """For each ref, the value to go back to and the value that was left."""
        if context:
            self._refs = {name: (after, before) if redo else (before, after) for name, before, after in context.refs}
        self._moves = {name: pair for name, pair in self._refs.items() if pair[0] != pair[1]}

    @property
    def binds_files(self) -> bool:
        """Whether the working files make sense only with these changes. After a fetch or a new tag they do not."""
        git = self.git
        if git.changes_reftables:  # git merges tables as it goes, so what a command did to the stash may not show
            return True
        moved = any("refs/" not in name or "refs/heads/" in name for name in self._moves)
        return moved or git.comes_or_goes or bool(git.indexes) or git.stashes("before") != git.stashes("after")

    @property
    def dropped_stashes(self) -> set[str]:
        return self.git.stashes("after") - self.git.stashes("before")

    def holds(self, name: str) -> bool:
        """Whether a path lies in the work tree. That of a git folder outside the working folder may be anywhere."""
        top, _, last = self.git.name.rpartition("/")
        if last != ".git":
            return False  # a bare repository
        return not top or top.startswith("/") or name.startswith(f"{top}/")

    def objection(self) -> str | None:
        """Why none of the changes may be played backwards."""
        git = self.git
        if git.comes_or_goes and git.changes["HEAD"].after == ABSENT:
            there = git.read("HEAD", "now")
            return "there is another repository there now" if there and self._is_foreign("before") else None
        if git.comes_or_goes:
            return "the repository has been used since" if self._is_foreign("after") else None
        checks = (
            self._locked,
            self._moved_refs,
            self._moved_base,
            self._other_refs,
            self._staged,
            self._pruned,
            self._unseen_files,
        )
        return next(filter(None, (check() for check in checks)), None)

    def unseen_stash(self) -> str | None:
        """Why the stash has to stay, though the working files may go back."""
        if self._part and any(map(self._stash_reaches_out, self.dropped_stashes)):
            return f"the stash also holds changes outside {self._part}, which undo does not cover"
        return None

    def _locked(self) -> str | None:
        git = self.git
        scopes = git.scopes(self._moves, "now")
        for name in (*git.changes, *(f"{scope}index" for scope in scopes)):
            if f"{name}.lock" not in git.changes and os.path.lexists(git.path / f"{name}.lock"):
                return f"git is at work there, or has left {name}.lock behind"
        return None

    def _moved_refs(self) -> str | None:
        for name, sides in self._moves.items():
            if self.git.ref(name, "now") not in sides:
                return f"{short(name)} has moved since"
        return None

    def _other_refs(self) -> str | None:
        """Check what each ref would be afterwards. Packing moves no ref, but it changes what restoring a file does."""
        git = self.git
        if self._context and self._context.raced:  # a ref that was packed meanwhile seems not to have moved
            for name in set(git.loose_refs) - self._moves.keys():
                if git.changes[name].before == ABSENT and not git.read(name, "now"):
                    return f"git has packed {short(name)} since"
        for name in git.ref_names(git.changes, "before", "after", "now"):
            if name in self._moves:
                if git.ref(name, "before") != self._moves[name][0]:
                    return f"git has packed {short(name)} since"
            elif git.ref(name, "before") != git.ref(name, "now"):
                return f"{short(name)} has moved since"
        return None

    def _moved_base(self) -> str | None:
        """An index is a difference from its branch, so it only fits the commit that it was left with."""
        git = self.git
        if self._context is None:
            return None
        # A commit may hold the only copy of some work, once its branch is no longer checked out.
        recorded = [name.removesuffix("HEAD") for name in self._refs if name.rpartition("/")[2] == "HEAD"]
        for scope in (*git.scopes(self._moves, "now"), *(scope for scope in recorded if "refs/" not in scope)):
            for name in git.base_refs(scope):
                if git.ref(name, "now") in self._refs.get(name, ("",)):
                    continue
                if name == f"{scope}HEAD" and git.branch(scope, "now") != name:
                    return f"{short(git.branch(scope, 'now'))} has been checked out since"
                if name == f"{scope}HEAD" or "refs/" in name:
                    return f"{short(name)} has moved since"
                return "a merge, a rebase or the like has been begun or finished since"
        return None

    def _staged(self) -> str | None:
        git = self.git
        for index in git.indexes:
            is_known = git.staged(index, "now") in (git.staged(index, "before"), git.staged(index, "after"))
            if not is_known or self._seems_committed(index):
                return "something has been staged or committed since"
        return None

    def _seems_committed(self, index: str) -> bool:
        """Where the branch's commit at the time is not known: git has rewritten the index, and nothing is staged."""
        git = self.git
        scope = index.removesuffix("index")
        if self._context and not self._context.raced:
            return False
        if git.branch(scope, "now") in self._moves or f"{scope}HEAD" in self._moves:
            return False
        if git.read(index, "now") == git.read(index, "after") or git.is_back(index):
            return False
        return self._git("diff-index", "--cached", "--quiet", "HEAD", scope=scope).ok

    def _pruned(self) -> str | None:
        """Look for an object that the restored records would name, and that git has lost."""
        git = self.git
        if git.took_objects or any(inner.startswith("modules/") for inner in git.changes):
            return None
        needed = {wanted for wanted, _ in self._moves.values()} | git.stashes("before") | git.logged("before")
        for index in git.indexes:
            wanted = git.staged(index, "before")
            left = git.staged(index, "after")
            if isinstance(wanted, list) and isinstance(left, list):
                needed |= {blob for _, mode, blob, _ in set(wanted) - set(left) if mode != _SUBMODULE_MODE}
        names = "".join(f"{name}\n" for name in needed if HASH.fullmatch(name))
        if not names or b"promisor" in git.read("config", "now"):  # a partial clone lacks objects on purpose
            return None
        for line in self._git("cat-file", "--batch-check", given=names).output.decode().splitlines():
            if line.endswith(" missing"):
                return f"git no longer has {short(line.split()[0])}"
        return None

    def _unseen_files(self) -> str | None:
        """Look for a move between commits that may have changed files which were not covered."""
        git = self.git
        if not self._part:
            return None
        for index in git.indexes:
            scope = index.removesuffix("index")
            old, new = (git.ref(git.branch(scope, side), side) for side in ("before", "after"))
            if old and new and self._reaches_out(("diff-tree", old, new)):
                return f"it also concerns files outside {self._part}, which undo does not cover"
        return None

    def _stash_reaches_out(self, stash: str) -> bool:
        """A stash is a commit whose parents are HEAD, the index and perhaps the untracked files."""
        listings: list[tuple[str, ...]] = [
            ("diff-tree", f"{stash}^1", stash),
            ("diff-tree", f"{stash}^1", f"{stash}^2"),
        ]
        if self._git("cat-file", "-e", f"{stash}^3").ok:
            listings.append(("ls-tree", f"{stash}^3"))
        return any(map(self._reaches_out, listings))

    def _reaches_out(self, listing: Iterable[str]) -> bool:
        """Whether a git command lists a path outside the covered part, or cannot tell."""
        command, *commits = listing
        result = self._git(command, "-r", "-z", "--name-only", *commits)
        names = filter(None, os.fsdecode(result.output).split("\0"))
        return not result.ok or not all(name.startswith(self._part) for name in names)

    def _is_foreign(self, side: Side) -> bool:
        """Whether the repository holds a ref or staged content that it did not on that side of the effect."""
        git = self.git
        loose = [str(path.relative_to(git.path)) for path in (git.path / "refs").rglob("*")]
        known = git.ref_names(git.changes, side)
        for name in git.ref_names(["HEAD", "packed-refs", "reftable/tables.list", *loose], "now"):
            if git.ref(name, "now") not in ("", git.ref(name, side) if name in known else ""):
                return True
        known_index = git.staged("index", side) if "index" in git.changes else []
        return bool(git.read("index", "now")) and git.staged("index", "now") != known_index

    def _git(self, *arguments: str, scope: str = "", given: str = "") -> GitResult:
        # A partial clone must not go to the network.
        environment = {"GIT_DIR": str(self.git.path / scope), "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        return run_git(*arguments, cwd="/", environment=environment, given=given.encode())
