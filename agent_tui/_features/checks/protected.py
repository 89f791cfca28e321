"""Finding the files that a gate relies on, and noticing when the agent weakens one."""

import asyncio
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._config.rules import is_path_pattern
from agent_tui._features.checks.checker import checker_of
from agent_tui._features.checks.patterns import TESTS
from agent_tui._features.checks.weakening import CHANGED, of_settings, of_test, rust_tests
from agent_tui._protocol.changes import is_cache
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.generated import generated
from agent_tui._system.files import digest_of
from agent_tui._system.folder import Folder
from agent_tui._system.project_files import file_names
from agent_tui._system.threads import in_thread

_SKIPPING = re.compile(rb"(?i)skip|xfail|ignore\]|pending|disabled|todo|expectedFailure|assume")
_COMPARED_BYTES = 1_000_000
"""A larger file is known by its digest alone, so any change to it counts."""


@dataclass(frozen=True)
class _Version:
    """A file at one time. `mark` differs when its content or a link's target does."""

    mark: str
    packed: bytes | None = field(default=None, compare=False)

    @classmethod
    def of(cls, content: bytes, target: str = "") -> "_Version":
        packed = zlib.compress(content, 1) if len(content) <= _COMPARED_BYTES else None
        return cls(f"{sha256(content).hexdigest()} {target}", packed)

    @property
    def content(self) -> bytes | None:
        return None if self.packed is None else zlib.decompress(self.packed)


class ProtectedFiles:
    """The files that must not be weakened while the agent works under a gate.

    Tests may be added to. The checker's files may not appear or change: the scripts that `command` runs, the settings
    of its programs, and what the user asked to `protect`. In a file of settings, the parts that are not the checker's
    may change, such as dependencies.
    """

    def __init__(
        self, folder: Folder, command: str, *, protect: Sequence[str] = (), unprotect: Sequence[str] = ()
    ) -> None:
        checker = checker_of(command, folder.root)
        own = [_user_pattern(folder, each) for each in protect]
        self.leaves_out_tests = False
        """Whether the user has unprotected a test. It is known once the baseline is taken."""
        self._programs = checker.programs
        self._folder = folder
        self._root = folder.root
        self._frozen = GitIgnoreSpec.from_lines(own)
        self._checker = GitIgnoreSpec.from_lines([*checker.patterns, *own])
        self._tests = GitIgnoreSpec.from_lines(TESTS)
        self._unprotected = GitIgnoreSpec.from_lines(_user_pattern(folder, each) for each in unprotect)
        self._baseline: dict[str, _Version] = {}

    async def take_baseline(self, originals: Mapping[str, bytes | None] | None = None) -> None:
        """Remember the files as they are now, or as `originals` has them, where None is for an absent file."""
        names = await self._listing()
        self._baseline = await in_thread(lambda: self._read(names))
        for name, content in (originals or {}).items():
            self._set(name, None if content is None else _Version.of(content))
        self.leaves_out_tests = any(map(self._holds_tests, self._unprotected.match_files(names)))

    async def accept(self, names: Sequence[str]) -> None:
        """Take these files as they are now for the baseline."""
        now = await in_thread(lambda: self._read(names))
        for name in names:
            self._set(name, now.get(name))

    def objections(self, contents: Mapping[Path, bytes | None]) -> dict[str, str]:
        """Say of each file that would be weakened by getting this content, or by being removed, how."""
        reasons = {}
        for path, content in contents.items():
            name = self._folder.name(path)
            if self.covers(name):
                reasons[name] = self._weakening(name, None if content is None else _Version.of(content))
        return {name: reason for name, reason in reasons.items() if reason}

    async def weakened(self, known: Iterable[str], *, only_these: bool = False) -> dict[str, str]:
        """Say of each file that is weaker than its baseline, how. `known` are paths that a listing may leave out."""
        names = set(known)
        if not only_these:
            names |= {*self._baseline, *await self._listing()}

        def compare() -> dict[str, str]:
            covered = filter(self.covers, sorted(names))
            reasons = {name: self._weakening(name, _version(self._root / name)) for name in covered}
            return {name: reason for name, reason in reasons.items() if reason}

        return await in_thread(compare)

    async def mentions_of_skipping(self) -> tuple[int, int]:
        """Count the words with which tests ask to be skipped: in the baseline, and now."""
        names = await self._listing()

        def mentions(versions: Mapping[str, _Version]) -> int:
            tests = (each for name, each in versions.items() if self._holds_tests(name) or name == "conftest.py")
            return sum(len(_SKIPPING.findall(each.content or b"")) for each in tests)

        return await in_thread(lambda: (mentions(self._baseline), mentions(self._read(names))))

    def covers(self, name: str) -> bool:
        if os.path.isabs(name) or not (self._checker.match_file(name) or self._holds_tests(name)):
            return False
        made = generated(name)
        is_installed = made is not None and made.kind == "dependencies" and not self._frozen.match_file(name)
        return not (is_installed or is_cache(name) or self._unprotected.match_file(name))

    def _holds_tests(self, name: str) -> bool:
        return self._tests.match_file(name) or ("cargo" in self._programs and name.endswith(".rs"))

    def _weakening(self, name: str, now: _Version | None) -> str:
        old = self._baseline.get(name)
        is_checker = self._checker.match_file(name)
        if old == now or (old is None and not is_checker):
            return ""
        before = old.content if old else b""
        after = now.content if now else b""
        is_test = self._tests.match_file(name)
        if before is None or after is None or self._frozen.match_file(name):
            reason = CHANGED
        elif old and is_test:
            reason = of_test(name, before, after)
        elif is_checker:
            reason = of_settings(name, before, after, self._programs)
        else:
            tests = rust_tests(before)
            reason = of_test(name, tests, rust_tests(after)) if tests else ""
        if reason and now is None:
            return "removes it"
        return "adds it" if reason == CHANGED and old is None else reason

    def _set(self, name: str, version: _Version | None) -> None:
        if version:
            self._baseline[name] = version
        else:
            self._baseline.pop(name, None)

    async def _listing(self) -> set[str]:
        return {*os.listdir(self._root), *await asyncio.to_thread(set, file_names(self._root))}

    def _read(self, names: Iterable[str]) -> dict[str, _Version]:
        versions = {name: _version(self._root / name) for name in names if self.covers(name)}
        return {name: version for name, version in versions.items() if version}


def _version(path: Path) -> _Version | None:
    """Read a file as it is now. None for what is no file."""
    try:
        if not path.is_file():
            return None
        target = os.readlink(path) if path.is_symlink() else ""
        if path.stat().st_size > _COMPARED_BYTES:
            return _Version(f"{digest_of(path)} {target}")
        return _Version.of(path.read_bytes(), target)
    except OSError:
        return _Version("unreadable")


def _user_pattern(folder: Folder, given: str) -> str:
    """Check a pattern that the user gave, and anchor it if it is a path such as ./data, which would match nothing."""
    pattern = re.sub(rf"\A(?:\.|{re.escape(str(folder.root))})/", "/", given)
    if not is_path_pattern(pattern):
        raise UsageError(f"{given!r} is no pattern. Write it as in .gitignore, such as 'data/*.csv'.")
    return pattern
