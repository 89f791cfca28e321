"""The folder that the agent works in, and how a path that the model names is found."""

import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_tui._protocol.errors import ToolError


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


@dataclass(frozen=True)
class Folder:
    """`further` are the folders that the user added. `private` are the agent's own data, closed to every tool."""

    root: Path
    further: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in (self.root, *self.further))

    @property
    def holds_home(self) -> bool:
        return real(Path.home()).is_relative_to(self.root)

    def outer_git(self) -> tuple[Path, ...]:
        """Where git keeps its records, if that is outside: in a worktree, or below the top of a repository."""
        for place in (self.root, *self.root.parents):
            if real(Path.home()).is_relative_to(place):
                break
            with suppress(OSError, ValueError):
                if (git := place / ".git").is_file():
                    git = real(place / git.read_text().removeprefix("gitdir:").strip())
                    # The pointer alone proves nothing: a command could have written it.
                    back = real(git / (git / "gitdir").read_text().strip()) if (git / "gitdir").is_file() else None
                    outer = next((each for each in git.parents if each.name == ".git"), None)
                    submodule = outer and place.is_relative_to(outer.parent)
                    git = git.parent.parent if back == place / ".git" else git if submodule else place / ".git"
                if (git / "HEAD").is_file():
                    return () if self.holds(real(git)) else (real(git),)
        return ()

    def is_private(self, path: Path) -> bool:
        return any(path.is_relative_to(private) for private in self.private)

    def name(self, path: Path) -> str:
        """Relative to the folder where it can be. `root / name` gives the path back."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def resolve(self, text: str, follow: bool = True) -> Path:
        """An absolute path with no links in it, except, without `follow`, a link at its very end."""
        if not text or "\0" in text:
            raise ToolError("The path is empty or holds a NUL character.")
        path = self.root / os.path.expanduser(text)
        return real(path) if follow or path.name == ".." else real(path.parent) / path.name

    def find(self, text: str, follow: bool = True) -> tuple[Path, str]:
        """Like `resolve`, but falls back on the one existing name that looks the same. Also says what it followed."""
        named = self.resolve(text, follow=False)
        found = named if os.path.lexists(named) else _lookalike(named) or named
        path = real(found) if follow else real(found.parent) / found.name
        if found != named:
            return path, f"There is no file of exactly that name, so {self.name(found)!a} was used."
        return path, f"{self.name(named)} is a link to {self.name(path)}." if path != named else ""


def _lookalike(path: Path) -> Path | None:
    """Names that differ in Unicode form or in the kind of space cannot be told apart by a reader."""

    def plain(name: str) -> str:
        return re.sub(r"\s", " ", unicodedata.normalize("NFKC", name))

    if os.path.lexists(path):
        return path
    parent = _lookalike(path.parent)
    try:
        names = [name for name in os.listdir(parent) if plain(name) == plain(path.name)] if parent else []
    except OSError:
        return None
    return parent / names[0] if parent and len(names) == 1 else None
