"""The folder that the agent works in, and how a path that the model names is found."""

import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent_tui._protocol.errors import ToolError
from agent_tui._system.temp import SessionTemp

_MOST_TRACKED_FILES = 200_000


def real(path: Path | str) -> Path:
    """Return the absolute path with all links resolved. It need not exist."""
    return Path(os.path.realpath(path))


def outermost(folders: list[Path]) -> list[Path]:
    """Return those of these folders that lie in none of the others, each once."""
    return [folder for folder in dict.fromkeys(folders) if set(folders).isdisjoint(folder.parents)]


@dataclass(frozen=True)
class Folder:
    """The working folder, with the others that the agent may use and those that it may not."""

    root: Path
    further: tuple[Path, ...] = ()
    """The folders that the user added."""
    private: tuple[Path, ...] = ()
    """The agent's own data, closed to every tool."""
    narrow: bool = False
    """Below the top of a repository, undo and the sandbox keep to this folder."""
    temp: SessionTemp | None = None
    """Where the session's files below /tmp really lie."""

    def holds(self, path: Path) -> bool:
        """Whether a resolved path lies in the working folder or an added one."""
        return any(path.is_relative_to(root) for root in (self.root, *self.further))

    @property
    def holds_home(self) -> bool:
        return _holds_home(self.root)

    def outer_git(self) -> tuple[Path, ...]:
        """Return where git keeps its records, if that is outside: in a worktree, or below the top of a repository."""
        top = work_tree_of(self.root)
        if top is None or _holds_home(top):
            return ()
        git = real(_git_folder(top))
        return () if self.holds(git) else (git,)

    @cached_property
    def _above(self) -> tuple[Path | None, str]:
        """The top of the repository, if that is outside, and the reason not to cover it, if there is one."""
        top = work_tree_of(self.root)
        if top is None or self.holds(top):
            return None, ""
        if _holds_home(top):
            return top, "it is your home folder"
        if self.narrow:
            return top, "`whole_repository` is off"
        if _tracked_files(top) > _MOST_TRACKED_FILES:
            return top, f"it tracks over {_MOST_TRACKED_FILES:,} files"
        return top, ""

    @property
    def repository(self) -> Path | None:
        """The top of the repository that the folder lies in, where all of that is covered too."""
        top, objection = self._above
        return None if objection else top

    @property
    def uncovered(self) -> str:
        """A sentence for the user, where the folder lies in a repository of which the rest is not covered."""
        top, objection = self._above
        if not objection:
            return ""
        return f"Undo covers this folder, but not the rest of the repository at {top}: {objection}."

    def beyond(self) -> tuple[Path, ...]:
        """Return what undo covers and a command may change, besides the working folder. One may lie in another."""
        repository = (self.repository,) if self.repository else ()
        return (*self.further, *repository, *self.outer_git())

    def is_temp(self, path: Path) -> bool:
        """Whether a resolved path lies in the session's own temp folder, which holds nobody else's files."""
        return self.temp is not None and self.temp.path in path.parents

    def is_private(self, path: Path) -> bool:
        return any(path.is_relative_to(private) for private in self.private)

    def name(self, path: Path) -> str:
        """Return a path as it is shown: relative to the folder where it can be. `root / name` gives the path back."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def shortened(self, label: str) -> str:
        """Return a label with its absolute paths in the rest of the repository written from here, as in `../api/`."""
        if self.repository is None:
            return label
        for depth, above in enumerate(self.root.parents, 1):
            label = re.sub(rf"(?<![^\s(]){re.escape(str(above))}(?![^\s/])", "/".join([".."] * depth), label)
            if above == self.repository:
                break
        return label

    def resolve(self, text: str, follow: bool = True) -> Path:
        """Return an absolute path with no links in it, except, without `follow`, a link at its very end."""
        if not text or "\0" in text:
            raise ToolError("The path is empty or holds a NUL character.")
        path = self.root / os.path.expanduser(text)
        if self.temp and not self.holds(path):
            path = self.temp.locate(path)
        return real(path) if follow or path.name == ".." else real(path.parent) / path.name

    def find(self, text: str, follow: bool = True) -> tuple[Path, str]:
        """Like `resolve`, but fall back on the one existing name that looks the same.

        Also return a note for the model, if that or a link led somewhere else.
        """
        named = self.resolve(text, follow=False)
        found = _lookalike(named) or named
        path = real(found) if follow else real(found.parent) / found.name
        if found != named:
            return path, f"There is no file of exactly that name, so {self.name(found)!a} was used."
        if path != named:
            return path, f"{self.name(named)} is a link to {self.name(path)}."
        return path, ""


def _holds_home(place: Path) -> bool:
    return real(Path.home()).is_relative_to(place)


def work_tree_of(path: Path) -> Path | None:
    """Return the top of the nearest repository that a folder is, or lies in."""
    for place in (path, *path.parents):
        with suppress(OSError, ValueError):
            if (_git_folder(place) / "HEAD").is_file():
                return place
    return None


def pointed_to(git_file: Path) -> Path:
    """Return the folder that the `.git` file of a worktree or a submodule names."""
    pointer = os.fsdecode(git_file.read_bytes()).removeprefix("gitdir:").strip()
    return real(git_file.parent / pointer.replace("\0", ""))


def _tracked_files(top: Path) -> int:
    """Return the number of entries in a repository's index, which its header gives."""
    entry = top / ".git"
    with suppress(OSError, ValueError):
        git = pointed_to(entry) if entry.is_file() else entry
        with (git / "index").open("rb") as index:
            return int.from_bytes(index.read(12)[8:])
    return 0


def _git_folder(place: Path) -> Path:
    """Return the folder that `place/.git` is, or that it points to as a worktree or a submodule."""
    entry = place / ".git"
    if not entry.is_file():
        return entry
    target = pointed_to(entry)
    # The pointer alone proves nothing: a command could have written it.
    back = target / "gitdir"
    if back.is_file() and real(target / back.read_text().strip()) == entry:
        return target.parent.parent  # a worktree's records are in REPOSITORY/worktrees/NAME
    for parent in target.parents:
        if parent.name == ".git":  # a submodule's records are in those of the repository that holds it
            return target if place.is_relative_to(parent.parent) else entry
    return entry


def _lookalike(path: Path) -> Path | None:
    """Return the path if it exists, or else the only one that a reader could not tell from it."""
    if os.path.lexists(path):
        return path
    parent = _lookalike(path.parent)
    if parent is None:
        return None
    try:
        names = [name for name in os.listdir(parent) if _appearance(name) == _appearance(path.name)]
    except OSError:
        return None
    return parent / names[0] if len(names) == 1 else None


def _appearance(name: str) -> str:
    """Remove differences in Unicode form and in the kind of space."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFKC", name))
