"""The scratch copy in which a loop runs: what goes in, what a lap changed, and what must not change."""

import os
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from agent_tui._features.loops.programs import LapError, environment, installed
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._system.files import digest_of

Files = dict[str, str]
"""The state of each path: a file's SHA-256, with an x after it if it is executable; or ODD."""
Changes = dict[str, str | None]
"""Like `Files`, with None for a path that is gone."""
ODD = "link"
OUTPUT = "agent_output.txt"
_QUARANTINED = (
    ".git", ".env*", ".ssh", ".aws", ".gnupg", ".netrc", "credentials", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
    "*.pem", "*.key", "*.p12", "*.pfx",
)  # fmt: skip
# The last three would be imported in place of pytest.
PYTEST_FILES = (
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg",
    "pytest.py", "pytest/*", "_pytest/*",
)  # fmt: skip
_CACHES = (".git", "node_modules", ".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox")
_NOT_THE_LOOPS = (".git", "__pycache__", ".bounded-loops", ".ledger.jsonl", ".STATE.md.runtime")
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000


def _entries(root: Path, skips: Callable[[str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Parents first, without following links."""
    with os.scandir(root / prefix) as listing:
        entries = list(listing)
    for entry in entries:
        if not skips(name := prefix + entry.name):
            yield name, (info := entry.stat(follow_symlinks=False))
            if stat.S_ISDIR(info.st_mode):
                yield from _entries(root, skips, name + "/")


def _state(path: Path, info: os.stat_result) -> str:
    return digest_of(path) + "x" * bool(info.st_mode & stat.S_IXUSR) if stat.S_ISREG(info.st_mode) else ODD


def state_of(path: Path) -> str | None:
    return _state(path, path.lstat()) if os.path.lexists(path) else None


def matches(name: str, patterns: Sequence[str]) -> bool:
    """By path or by base name, in any case."""
    name = name.lower()
    return any(fnmatchcase(each, pattern.lower()) for pattern in patterns for each in (name, name.rpartition("/")[2]))


def in_seed(name: str) -> bool:
    return name.partition("/")[0] == "seed"


def survey(folder: Path, quarantine: bool) -> tuple[Files, list[str], list[str]]:
    """A loop folder's files, the seed's folders, and what quarantine keeps out of both."""
    files, folders, withheld = Files(), list[str](), list[str]()

    def skips(name: str) -> bool:
        base = name.rpartition("/")[2]
        if not in_seed(name):
            return base in _NOT_THE_LOOPS or (folder / name / "pyvenv.cfg").exists()
        if quarantine and matches(base, _QUARANTINED):
            withheld.append(name)
            return True
        return base == "__pycache__"

    try:
        for name, info in _entries(folder, skips):
            if stat.S_ISDIR(info.st_mode):
                folders += [name] * in_seed(name)
            elif stat.S_ISREG(info.st_mode) and name != "seed":
                files[name] = _state(folder / name, info)
            elif in_seed(name):
                kind = "a symbolic link" if stat.S_ISLNK(info.st_mode) else "of the wrong kind"
                raise UsageError(f"{folder / name} is {kind}. A seed is a folder of plain files and folders.")
    except OSError as error:
        raise UsageError(f"Cannot read the loop's folder: {describe(error)}") from error
    return files, folders, sorted(withheld)


def difference(before: Mapping[str, str], after: Mapping[str, str]) -> Changes:
    return {name: after.get(name) for name, _ in sorted(before.items() ^ after.items())}


def put(path: Path, source: Path, state: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)
    path.chmod(0o755 if state.endswith("x") else 0o644)


def clear_away(root: Path, name: str) -> None:
    """Remove a file, and the folders that it leaves empty."""
    (root / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-2]:
            (root / parent).rmdir()


def remove(root: Path) -> None:
    """Go's module cache, for one, leaves folders that cannot be written."""
    for parent, folders, _ in os.walk(root):
        for path in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)


def git(root: Path, *arguments: str) -> None:
    """Without the user's settings and hooks."""
    variables = environment() | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    settings = ("user.name=agent-tui", "user.email=loop@example.invalid", f"core.hooksPath={os.devnull}", "gc.auto=0")
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    done = subprocess.run(command, cwd=root, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise LapError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")


class Scratch:
    """`root` holds the seed as `seed/`. `guarded` are the patterns of the paths that must stay as they were."""

    def __init__(self, root: Path, guarded: Sequence[str]) -> None:
        self.root = root
        self.files: Files = {}
        """As last seen."""
        self._guarded = guarded
        self._seed: Files = {}
        self._seeded: set[str] = set()
        self._known: dict[str, tuple[tuple[int, ...], str]] = {}

    def fill(self, folder: Path, files: Files, folders: Sequence[str]) -> None:
        """Copy the seed. It is read back, since consent was given to these very bytes."""
        self._seed, self._seeded = {name: state for name, state in files.items() if in_seed(name)}, {*folders}
        for name in folders:
            (self.root / name).mkdir()
        for name, state in self._seed.items():
            put(self.root / name, folder / name, state)
        if changed := difference(self._seed, self.look()):
            raise LapError(f"{next(iter(changed))} changed while it was being copied")
        if installed("git"):
            git(self.root, "init", "-q", "--template=", "-b", "main")
            # A repository inside the seed, which quarantine would have left out, may have no commit to add.
            with suppress(LapError):
                git(self.root, "add", "-A", "--ignore-errors")
            git(self.root, "commit", "-q", "--allow-empty", "-m", "Seed")

    def restore(self, changes: Changes, stored: Callable[[str], Path]) -> None:
        for name in (name for name, state in changes.items() if state is None):
            clear_away(self.root, name)
        for name, state in changes.items():
            if state and state != ODD:
                put(self.root / name, stored(state), state)
        self.look()

    def look(self) -> Files:
        """The files as they are now, but for caches. Compiled Python is removed: it could stand in for its source."""
        files, now = Files(), time.time_ns()
        for name, info in _entries(self.root, self._skips):
            if not stat.S_ISDIR(info.st_mode):
                stamp = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
                if (known := self._known.get(name)) and known[0] == stamp:
                    files[name] = known[1]
                    continue
                files[name] = _state(self.root / name, info)
                # A newer file could change again within one tick of the file system's clock.
                if now - info.st_ctime_ns > (_TICK_NS if info.st_ctime_ns % 10**9 else _COARSE_TICK_NS):
                    self._known[name] = stamp, files[name]
        self.files = files
        return files

    def _skips(self, name: str) -> bool:
        if name in self._seed or name in self._seeded:
            return False
        base, path = name.rpartition("/")[2], self.root / name
        if base == "__pycache__" and path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
            return True
        if base == "target":  # Cargo's; pytest would look into it
            return "conftest.py" not in self._guarded and (path / "CACHEDIR.TAG").exists()
        return name == OUTPUT or base in _CACHES or (base in (".venv", "venv") and (path / "pyvenv.cfg").exists())

    def require_untouched(self, files: Files) -> None:
        for name, state in difference(self._seed, files).items():
            if matches(name, self._guarded):
                what = "removed" if state is None else "changed" if name in self._seed else "added"
                raise LapError(f"{name} is protected, and was {what}")

    def tell(self, output: str) -> None:
        """Leave the runner's words where a gate of this format may look for them."""
        (self.root / OUTPUT).unlink(missing_ok=True)
        (self.root / OUTPUT).write_text(output, encoding="utf-8", errors="replace")
