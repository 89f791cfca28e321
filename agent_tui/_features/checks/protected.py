"""Finding the files that a gate relies on, and noticing when the agent changes one."""

import asyncio
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._features.checks.patterns import SETTINGS_OF, TESTS
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.changes import is_cache
from agent_tui._protocol.errors import UsageError
from agent_tui._system.files import digest_of
from agent_tui._system.folder import Folder
from agent_tui._system.project_files import file_names
from agent_tui._system.threads import in_thread

_WRAPPER_WORD = re.compile(r"timeout|time|env|nice|exec|xvfb-run|uv|poetry|run|-.*|\w+=.*|[\d.]+[smh]?")
"""A word that may stand before the real program: a wrapper, an option, a variable or a duration."""
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|Rscript|(?:ba|z|da)?sh")


class ProtectedFiles:
    """The files that must not change while the agent works under a gate.

    Tests that exist must stay as they are, but new ones may be written. Files that match `patterns` may not appear
    either: the scripts that `command` runs, the settings of its programs, and what the user asked to `protect`.
    """

    def __init__(
        self, folder: Folder, command: str, *, protect: Sequence[str] = (), unprotect: Sequence[str] = ()
    ) -> None:
        self.patterns = list(dict.fromkeys(_checker_patterns(folder, command)))
        self.patterns += [_user_pattern(folder, each) for each in protect]
        self._root = folder.root
        self._fixed = GitIgnoreSpec.from_lines(self.patterns)
        self._tests = GitIgnoreSpec.from_lines(TESTS)
        self._unprotected = GitIgnoreSpec.from_lines(_user_pattern(folder, each) for each in unprotect)
        self._baseline: dict[str, str] = {}

    async def take_baseline(self) -> None:
        """Remember the files as they are now."""
        self._baseline = await self._states(())

    async def changed(self, created: Iterable[str]) -> list[str]:
        """List what differs from the baseline. `created` are new paths that ignore rules may hide from a listing."""
        now = await self._states([*created, *self._baseline])
        altered = [name for name, state in self._baseline.items() if now.get(name) != state]
        added = [name for name in now if name not in self._baseline and self._fixed.match_file(name)]
        return sorted(altered + added)

    async def _states(self, known: Iterable[str]) -> dict[str, str]:
        names = {*known, *os.listdir(self._root)}
        names |= await asyncio.to_thread(set, file_names(self._root))

        def read() -> dict[str, str]:
            states = {name: _state(self._root / name) for name in names if self._is_protected(name)}
            return {name: state for name, state in states.items() if state}

        return await in_thread(read)

    def _is_protected(self, name: str) -> bool:
        if not (self._fixed.match_file(name) or self._tests.match_file(name)):
            return False
        return not (is_cache(name) or self._unprotected.match_file(name))


def _state(path: Path) -> str:
    """Return a text that differs when the file's content or a link's target does. It is empty for what is no file."""
    try:
        if not path.is_file():
            return ""
        target = os.readlink(path) if path.is_symlink() else ""
        return f"{digest_of(path)} {target}"
    except OSError:
        return "unreadable"


def _user_pattern(folder: Folder, given: str) -> str:
    """Check a pattern that the user gave, and anchor it if it is a path such as ./data, which would match nothing."""
    pattern = re.sub(rf"\A(?:\.|{re.escape(str(folder.root))})/", "/", given)
    try:
        GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        raise UsageError(f"{given!r} is no pattern. Write it as in .gitignore, such as 'data/*.csv'.") from None
    return pattern


def _anchored(folder: Folder, path: Path) -> str:
    """Return the pattern that matches only this path."""
    parts = path.relative_to(folder.root).parts
    return "".join("/" + re.sub(r"([*?\[\\])", r"\\\1", part) for part in parts)


def _checker_patterns(folder: Folder, command: str) -> Iterator[str]:
    """Yield a pattern for each script that the command runs, and for the settings of each program that it names."""
    here = folder.root
    for part in parse_line(command, folder.root).parts:
        words = [word or "" for word in part.words]
        if not words:
            continue
        if words[0] == "cd":
            there = Path(os.path.normpath(here / words[-1]))
            if folder.holds(there):
                here = there
        for word in words:
            for pattern in SETTINGS_OF.get(Path(word).name, ()):
                yield pattern
                if pattern.startswith("/"):
                    yield _anchored(folder, here) + pattern
        for script in _scripts(words):
            path = Path(os.path.normpath(here / script))
            if path.is_relative_to(folder.root) and path.is_file():
                yield _anchored(folder, path)


def _scripts(words: list[str]) -> Iterator[str]:
    """Yield the words of one simple command that may name a script which it runs."""
    if words[0] in (".", "source"):
        yield from words[1:2]
    else:
        programs = [word for word in words if not _WRAPPER_WORD.fullmatch(word)]
        if programs and "/" in programs[0]:
            yield programs[0]
    for index, word in enumerate(words):
        if not _INTERPRETER.fullmatch(Path(word).name):
            continue
        arguments = words[index + 1 :]
        operands = [each for each in arguments if not each.startswith("-")]
        if "-c" in arguments or not operands:
            continue
        if arguments[0] == "-m":
            yield operands[0].replace(".", "/") + ".py"
        else:
            yield operands[0]
