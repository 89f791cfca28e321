"""The scratch copy in which a loop runs: what goes in, what a lap changed, and what must not change."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from agent_tui._features.loops.programs import LapError, environment, installed
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.generated import generated
from agent_tui._system.files import digest_of
from agent_tui._system.git import run_git
from agent_tui._system.stamps import Stamp, file_stamp, is_settled

Files = dict[str, str]
"""The state of each path: a file's SHA-256, with an x after it if it is executable; or SPECIAL."""
Changes = dict[str, str | None]
"""Like `Files`, with None for a path that is gone."""
SPECIAL = "link"
"""The state of a symbolic link, or of any other thing that is neither a plain file nor a folder."""
_OUTPUT = "agent_output.txt"
_QUARANTINED = (
    *".git .env* .ssh .aws .gnupg .netrc credentials".split(),
    *"id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx".split(),
)
_CACHES = (".git", "node_modules", ".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox")
_NOT_THE_LOOPS = (".git", "__pycache__", ".bounded-loops", ".ledger.jsonl", ".STATE.md.runtime")
_GIT_SETTINGS = ("user.name=agent-tui", "user.email=loop@example.invalid", f"core.hooksPath={os.devnull}", "gc.auto=0")


class Tampered(LapError):
    """A protected file was changed, added or removed."""

    def __init__(self, name: str, how: str) -> None:
        super().__init__(f"{name} is protected, and was {how}")
        self.name = name


@dataclass
class Survey:
    """The files of a loop's folder or a repository, the folders of the seed, and what is kept out of both."""

    files: Files = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    """Modules that a build wrote among the source, such as _version.py. They are copied, but git ignores them."""


@dataclass(frozen=True)
class Seed:
    """What a scratch copy is filled with. The names are relative to `source`, and the same in the copy."""

    source: Path
    files: Files
    folders: Sequence[str]
    is_repository: bool = False
    built: Sequence[str] = ()


@dataclass(frozen=True)
class Protection:
    """What no lap may touch. Nothing that matches `patterns` is changed, added or removed, and `files` stay too."""

    patterns: tuple[str, ...] = ()
    files: frozenset[str] = frozenset()

    def covers(self, name: str) -> bool:
        return name in self.files or matches(name, self.patterns)


def _entries(root: Path, skips: Callable[[str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Yield all below `root` that is not skipped, parents first and without following links."""
    with os.scandir(root / prefix) as listing:
        entries = list(listing)
    for entry in entries:
        name = prefix + entry.name
        if skips(name):
            continue
        info = entry.stat(follow_symlinks=False)
        yield name, info
        if stat.S_ISDIR(info.st_mode):
            yield from _entries(root, skips, name + "/")


def _state(path: Path, info: os.stat_result) -> str:
    if not stat.S_ISREG(info.st_mode):
        return SPECIAL
    digest = digest_of(path)
    return f"{digest}x" if info.st_mode & stat.S_IXUSR else digest


def is_executable(state: str) -> bool:
    return state.endswith("x")


def digest_in(state: str) -> str:
    return state.removesuffix("x")


def state_of(path: Path) -> str | None:
    return _state(path, path.lstat()) if os.path.lexists(path) else None


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the path or its base name, in upper or lower case. This is how `forbid` is read."""
    path = name.lower()
    base = path.rpartition("/")[2]
    return any(fnmatchcase(path, pattern) or fnmatchcase(base, pattern) for pattern in map(str.lower, patterns))


def as_forbidden(pattern: str) -> str:
    """Write a pattern of .gitignore as `matches` reads it. A file's name then matches in the seed too."""
    pattern = pattern.removeprefix("/")
    return f"{pattern}*" if pattern.endswith("/") else pattern


def in_seed(name: str) -> bool:
    return name.partition("/")[0] == "seed"


def is_quarantined(base: str) -> bool:
    return matches(base, _QUARANTINED)


def survey(folder: Path, *, quarantine: bool) -> Survey:
    """Take stock of a loop's folder. Raises `UsageError` if its seed holds anything but plain files and folders."""
    found = Survey()

    def skips(name: str) -> bool:
        base = name.rpartition("/")[2]
        if not in_seed(name):
            return base in _NOT_THE_LOOPS or (folder / name / "pyvenv.cfg").exists()
        if quarantine and is_quarantined(base):
            found.withheld.append(name)
            return True
        return base == "__pycache__" or _is_installed(folder / name)

    try:
        for name, info in _entries(folder, skips):
            if stat.S_ISDIR(info.st_mode):
                if in_seed(name):
                    found.folders.append(name)
            elif stat.S_ISREG(info.st_mode) and name != "seed":
                found.files[name] = _state(folder / name, info)
            elif in_seed(name):
                kind = "a symbolic link" if stat.S_ISLNK(info.st_mode) else "of the wrong kind"
                raise UsageError(f"{folder / name} is {kind}. A seed is a folder of plain files and folders.")
    except OSError as error:
        raise UsageError(f"Cannot read the loop's folder: {describe(error)}") from error
    found.withheld.sort()
    return found


def _is_installed(path: Path) -> bool:
    """Whether a package manager made this folder. The copy borrows it: see `ProjectEnvironment`."""
    if path.name == "node_modules":
        return any(os.path.exists(path / mark) for mark in (".bin", ".package-lock.json", ".modules.yaml"))
    if path.name == ".venv":
        return os.path.isdir(path)
    return os.path.exists(path / "pyvenv.cfg") and os.path.lexists(path / "bin/python")


def difference(before: Mapping[str, str], after: Mapping[str, str]) -> Changes:
    """Return the new state of each path that differs, sorted by path."""
    return {name: after.get(name) for name, _ in sorted(before.items() ^ after.items())}


def put(path: Path, source: Path, state: str) -> None:
    """Copy a file, and give it the mode that its state calls for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)
    path.chmod(0o755 if is_executable(state) else 0o644)


def _remove_file(root: Path, name: str) -> None:
    """Remove a file, and the folders that it leaves empty."""
    (root / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-2]:  # not the root, nor a folder in it such as seed/
            (root / parent).rmdir()


def remove(root: Path) -> None:
    """Remove a folder with all in it, even read-only folders such as those of Go's module cache."""
    for parent, folders, _ in os.walk(root):
        for name in folders:
            path = Path(parent, name)
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)


def git(root: Path, *arguments: str) -> None:
    """Run git without the user's settings and hooks. Raises `LapError` if it fails."""
    done = run_git(*arguments, cwd=root, environment=environment(), settings=_GIT_SETTINGS, user_settings=False)
    if not done.ok:
        raise LapError(f"git {arguments[0]} failed: {done.errors}")


def _ignored_among(root: Path, names: Collection[str]) -> set[str]:
    """Return those of the names that the repository ignores. That of a folder ends in a slash."""
    if not names:
        return set()
    done = run_git("check-ignore", "-z", "--stdin", cwd=root, given=os.fsencode("\0".join(names)))
    return set(os.fsdecode(done.output).split("\0")) & set(names)


class Scratch:
    """A temporary folder that holds a loop's seed as `seed/`, or a repository's files at its top."""

    def __init__(self, root: Path, seed: Seed, protection: Protection) -> None:
        self.root = root
        self.files: Files = {}
        """The files as `refresh` last saw them."""
        self._seed = seed
        self._protection = protection
        self._seed_folders = set(seed.folders)
        self._first: Files = {}
        self._links: dict[str, str] = {}
        self._hashed: dict[str, tuple[Stamp, str]] = {}

    def fill(self) -> None:
        """Copy the seed. It is read back, since consent was given to these very bytes."""
        seed = self._seed
        for name in seed.folders:
            (self.root / name).mkdir()
        for name, state in seed.files.items():
            if state == SPECIAL:
                self._links[name] = os.readlink(seed.source / name)
                (self.root / name).symlink_to(self._links[name])
            else:
                put(self.root / name, seed.source / name, state)
        if changed := difference(seed.files, self.refresh()):
            raise LapError(f"{min(changed)} changed while it was being copied")
        for name in seed.built:
            with suppress(OSError):
                shutil.copy(seed.source / name, self.root / name)
        self._first = self.refresh()
        if installed("git"):
            git(self.root, "init", "-q", "--template=", "-b", "main")
            # A repository inside the seed, which quarantine would have left out, may have no commit to add.
            with suppress(LapError):
                git(self.root, "add", "-A", "--ignore-errors")
            git(self.root, "commit", "-q", "--allow-empty", "-m", "Seed")

    def restore(self, changes: Changes, stored: Callable[[str], Path]) -> None:
        """Make the changes of earlier laps again. `stored` finds the copy of a file by its state."""
        for name, state in changes.items():
            if state is None:
                _remove_file(self.root, name)
        for name, state in changes.items():
            if state and state != SPECIAL:
                put(self.root / name, stored(state), state)
        self.refresh()

    def refresh(self) -> Files:
        """Read the state of all files but caches. Compiled Python is removed, as it could stand in for its source."""
        files: Files = {}
        now = time.time_ns()
        for name, info in _entries(self.root, self._skips):
            if stat.S_ISDIR(info.st_mode):
                continue
            stamp = file_stamp(info)
            known = self._hashed.get(name)
            if known and known[0] == stamp:
                files[name] = known[1]
                continue
            files[name] = _state(self.root / name, info)
            if is_settled(info, now):
                self._hashed[name] = (stamp, files[name])
        self.files = files
        return files

    def _skips(self, name: str) -> bool:
        if name in self._seed.files or name in self._seed_folders:
            return False
        base = name.rpartition("/")[2]
        path = self.root / name
        if base == "__pycache__" and path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
            return True
        if self._seed.is_repository and generated(f"{base}/") and _ignored_among(self._seed.source, [f"{name}/"]):
            return True
        if base == "target":
            # Cargo's output is a cache, except under pytest, which would read a conftest.py in it.
            return "conftest.py" not in self._protection.patterns and (path / "CACHEDIR.TAG").exists()
        if base in (".venv", "venv"):
            return (path / "pyvenv.cfg").exists()
        return name == _OUTPUT or base in _CACHES

    def own_changes(self, before: Files) -> Changes:
        """Return what has changed since `before`, without what the repository ignores."""
        changes = difference(before, self.refresh())
        if not self._seed.is_repository:
            return changes
        ignored = _ignored_among(self._seed.source, changes.keys() - self._seed.files.keys())
        return {name: state for name, state in changes.items() if name not in ignored}

    def require_untouched(self) -> None:
        """Raise `Tampered` if a protected file was not as in the seed at the last `refresh`."""
        for name, target in self._links.items():
            if self.files.get(name) != SPECIAL or os.readlink(self.root / name) != target:
                raise Tampered(name, "changed")
        for name, state in difference(self._first, self.files).items():
            if not self._protection.covers(name):
                continue
            if state is None:
                raise Tampered(name, "removed")
            raise Tampered(name, "changed" if name in self._first else "added")

    def write_output(self, output: str) -> None:
        """Leave the runner's words where a gate of this format may look for them."""
        if self._seed.is_repository:
            return
        path = self.root / _OUTPUT
        path.unlink(missing_ok=True)  # the runner may have made it a link to somewhere else
        path.write_text(output, encoding="utf-8", errors="replace")
