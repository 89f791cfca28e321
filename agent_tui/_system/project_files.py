"""The files of a folder as git sees them. Outside a repository, its .gitignore files count all the same."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._config.rules import is_path_pattern
from agent_tui._system.git import run_git

_GIT_SECONDS = 20
_MAX_IGNORE_BYTES = 1_000_000


def ignore_spec(lines: Iterable[str]) -> GitIgnoreSpec:
    """Compile lines in the syntax of .gitignore. As in git, an invalid one matches nothing."""
    return GitIgnoreSpec.from_lines(filter(is_path_pattern, lines))


@dataclass(frozen=True)
class _Rules:
    """What is ignored in one folder: by git's own list, or else by the ignore files down to there."""

    listed: frozenset[str] | None = None
    specs: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    def within(self, folder: str) -> "_Rules":
        """Return the rules for the entries of a folder, which may have an ignore file of its own."""
        if self.listed is not None:
            return self
        with suppress(OSError):
            file = Path(folder, ".gitignore")
            if file.is_file() and file.stat().st_size <= _MAX_IGNORE_BYTES:
                spec = ignore_spec(file.read_text("utf-8-sig", "surrogateescape").splitlines())
                return _Rules(specs=((os.path.join(folder, ""), spec), *self.specs))
        return self

    def ignore(self, path: str) -> bool:
        """Whether a path is ignored. That of a folder ends in a slash."""
        if self.listed is not None:
            return path in self.listed
        for folder, spec in self.specs:
            verdict = spec.check_file(path.removeprefix(folder)).include
            if verdict is not None:
                return verdict
        return False


def _rules_of_git(folder: str) -> _Rules | None:
    """Ask git what it ignores below a folder. None if that is in no repository, or is itself ignored by one."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    result = run_git(*listing, cwd=folder, timeout=_GIT_SECONDS)
    names = os.fsdecode(result.output).split("\0")[:-1]
    if not result.ok or "./" in names:
        return None
    return _Rules(listed=frozenset(os.path.join(folder, name) for name in names))


@dataclass
class ProjectFiles:
    """Walks `path`, which may lie in the working folder `root`, and notes what it passes over.

    Links are yielded, and never followed.
    """

    root: Path
    path: Path
    include_ignored: bool = False
    ignored: list[str] = field(default_factory=list)
    """Whole paths. Those of folders end in a slash."""
    unreadable: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Path]:
        if not self.path.is_dir():
            yield self.path
            return
        pending = [(str(self.path), self._first_rules())]
        while pending:
            folder, rules = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError:
                self.unreadable.append(f"{folder}/")
                continue
            if entries.pop(".git", None) and folder != str(self.path) and not self.include_ignored:
                rules = _rules_of_git(folder) or _Rules()
            rules = rules.within(folder)
            for _, entry in sorted(entries.items()):
                is_folder = entry.is_dir(follow_symlinks=False)
                path = f"{entry.path}/" if is_folder else entry.path
                if rules.ignore(path):
                    self.ignored.append(path)
                elif is_folder:
                    pending.append((entry.path, rules))
                elif entry.is_symlink() or entry.is_file():
                    yield Path(path)

    def _first_rules(self) -> _Rules:
        if self.include_ignored:
            return _Rules(listed=frozenset())
        if of_git := _rules_of_git(str(self.path)):
            return of_git
        rules = _Rules()
        for above in reversed(self.path.parents):
            if above.is_relative_to(self.root):
                rules = rules.within(str(above))
        # Whoever names an ignored folder wants to see into it.
        return _Rules() if rules.ignore(f"{self.path}/") else rules


def file_names(root: Path) -> Iterator[str]:
    """Yield the relative name of each file in the working folder that is not ignored."""
    prefix = os.path.join(root, "")
    return (str(path).removeprefix(prefix) for path in ProjectFiles(root, root))
