"""The files that decide whether a gate passes, and that the agent under it may therefore not change."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._policy.shell import parse_line
from agent_tui._protocol.changes import is_cache
from agent_tui._protocol.errors import UsageError
from agent_tui._system.files import digest_of
from agent_tui._system.folder import Folder
from agent_tui._system.ripgrep import ripgrep
from agent_tui._system.threads import in_thread

_TESTS = (
    "tests/", "test/", "spec/", "__tests__/", "test_*.py", "tests.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb",
)  # fmt: skip
_PYTEST = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "/pytest.py", "/pytest/",
           "/pyproject.toml", "/tox.ini", "/setup.cfg", "sitecustomize.py")  # fmt: skip
_NODE = ("/package.json", "/jest.config.*", "/vitest.config.*", "/.mocharc.*")
# What a program takes its orders from.
_SETTINGS = {
    "pytest": _PYTEST, "tox": _PYTEST, "unittest": ("/unittest.py", "/unittest/"),
    "make": ("/GNUmakefile", "/[Mm]akefile"), "just": ("/[Jj]ustfile",),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn", "bun", "jest", "vitest"), _NODE),
}  # fmt: skip
_LEADS_IN = re.compile(r"timeout|time|env|nice|exec|xvfb-run|uv|poetry|run|-.*|\w+=.*|[\d.]+[smh]?")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|Rscript|(?:ba|z|da)?sh")


class Guarded:
    """Tests that exist must stay as they are. The checker, its settings and what is `named` must not appear either."""

    def __init__(self, folder: Folder, command: str, named: Sequence[str], excepted: Sequence[str]) -> None:
        self.patterns = [*dict.fromkeys(_checkers(folder, command)), *(_pattern(folder, each) for each in named)]
        self._root = folder.root
        self._fixed = GitIgnoreSpec.from_lines(self.patterns)
        self._tests = GitIgnoreSpec.from_lines(_TESTS)
        self._excepted = GitIgnoreSpec.from_lines(_pattern(folder, each) for each in excepted)
        self._before: dict[str, str] | None = None

    async def changed(self, touched: Iterable[str] = ()) -> list[str]:
        """Since the first call. `touched` are paths that the ledger knows of, which a listing may leave out."""
        names = {*touched, *(self._before or ()), *os.listdir(self._root)}
        listing = ["--files", "--null", "--hidden", "--glob", "!.git"]
        async with aclosing(ripgrep(listing, self._root, b"\0")) as records:
            names |= {os.fsdecode(record) async for record in records}
        now = await in_thread(lambda: {name: state for name in names if (state := self._state(name))})
        before = self._before = now if self._before is None else self._before
        added = (name for name in now if name not in before and self._fixed.match_file(name))
        return sorted({*(name for name in before if now.get(name) != before[name]), *added})

    def _state(self, name: str) -> str:
        guarded = self._fixed.match_file(name) or self._tests.match_file(name)
        if not guarded or is_cache(name) or self._excepted.match_file(name):
            return ""
        path = self._root / name
        with suppress(OSError):
            return f"{digest_of(path)} {path.is_symlink() and os.readlink(path)}" if path.is_file() else ""
        return "unreadable"


def _pattern(folder: Folder, given: str) -> str:
    """A path as a shell completes it would match nothing in a .gitignore."""
    pattern = re.sub(rf"\A(?:\.|{re.escape(str(folder.root))})/", "/", given)
    try:
        GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        raise UsageError(f"{given!r} is no pattern. Write it as in .gitignore, such as 'data/*.csv'.") from None
    return pattern


def _anchored(folder: Folder, path: Path) -> str:
    return "".join("/" + re.sub(r"([*?\[\\])", r"\\\1", part) for part in path.relative_to(folder.root).parts)


def _checkers(folder: Folder, command: str) -> Iterable[str]:
    here = folder.root
    for part in parse_line(command, folder.root).parts:
        words = [word or "" for word in part.words] or [""]
        if words[0] == "cd" and folder.holds(there := Path(os.path.normpath(here / words[-1]))):
            here = there
        started = next((word for word in words if not _LEADS_IN.fullmatch(word)), "")
        scripts = words[1:2] if words[0] in (".", "source") else [started] * ("/" in started)
        for at, word in enumerate(words):
            for name in _SETTINGS.get(Path(word).name, ()):
                yield from (name, _anchored(folder, here) * name.startswith("/") + name)
            if _INTERPRETER.fullmatch(Path(word).name) and "-c" not in words[at:]:
                first = next((each for each in words[at + 1 :] if not each.startswith("-")), "")
                scripts.append(f"{first.replace('.', '/')}.py" if words[at + 1 : at + 2] == ["-m"] else first)
        for script in filter(None, scripts):
            path = Path(os.path.normpath(here / script))
            if path.is_relative_to(folder.root) and path.is_file():
                yield _anchored(folder, path)
