"""Paths where a write would make a later, unasked step run code, or would loosen policy."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_tui._config.home import PROJECT_FOLDER
from agent_tui._protocol.generated import generated
from agent_tui._system.folder import Folder, pointed_to, real

_GIT = "git runs what its settings and hooks say"
_MCP = "MCP files name programs that agents start"
_SHELL = "your shell runs it"
_PLACES = {
    ".git": _GIT,
    ".gitconfig": _GIT,
    ".config/git": _GIT,
    ".githooks": _GIT,
    ".husky": _GIT,
    ".pre-commit-config.yaml": _GIT,
    PROJECT_FOLDER: "it holds this agent's settings and hooks",
    ".mcp.json": _MCP,
    "mcp.json": _MCP,
    "mcp_config.json": _MCP,
    "claude_desktop_config.json": _MCP,
    ".claude.json": _MCP,
    "mcp_servers.json": _MCP,
    **dict.fromkeys((".agents", ".claude", ".codex", ".cursor", ".gemini"), "it holds an agent's settings and hooks"),
    **dict.fromkeys((".vscode/tasks.json", ".vscode/settings.json"), "your editor runs what it names"),
    **dict.fromkeys((".envrc", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile"), _SHELL),
    ".ssh": "it controls who can log in and what ssh runs",
}


class Protected:
    """Knows which paths are protected in one folder."""

    def __init__(self, folder: Folder, settings_folder: Path, mcp_files: Sequence[str]) -> None:
        self._mcp_files = mcp_files
        self._folder = folder
        self._settings_folder = settings_folder

    def places(self) -> dict[Path, str]:
        """Return the protected places that their names do not give away, such as the targets of links."""
        root = self._folder.root
        named = {top / name: why for top in self._tops() for name, why in _PLACES.items()}
        places = {real(path): why for path, why in named.items() if path.is_symlink()}
        places[real(root / PROJECT_FOLDER / "settings.toml")] = _PLACES[PROJECT_FOLDER]
        places |= {real(root / os.path.expanduser(name)): _MCP for name in self._mcp_files}
        for own in (self._settings_folder, real(self._settings_folder / "settings.toml")):
            if not root.is_relative_to(own):
                places[own] = _PLACES[PROJECT_FOLDER]
        if (root / ".git").is_file():
            places[pointed_to(root / ".git")] = _GIT
        return places

    def to_guard(self, *, for_git: bool) -> list[Path]:
        """Return the protected places that exist, for a sandbox to make read-only.

        `for_git` leaves out what git has to write to change branches: its settings, and the files that it may track.
        """
        folder = self._folder
        tops = self._tops()
        gits = [*(top / ".git" for top in tops), *folder.outer_git()]
        found = [git / "hooks" if git.is_dir() else git for git in gits]
        if not for_git:
            found += [git / name for git in gits for name in ("config", "config.worktree")]
            found += [top / name for top in tops for name in _PLACES if name != ".git"]
            found += [place for place in self.places() if not (place / "HEAD").is_file()]
            found += [place for place in self._on_path(installers=True) if place != folder.root and folder.holds(place)]
        return [real(path) for path in dict.fromkeys(found) if os.path.exists(path)]

    def _tops(self) -> list[Path]:
        """Return the folders in which a project keeps its settings."""
        folder = self._folder
        return [folder.root, *filter(None, [folder.repository]), *folder.further]

    def _on_path(self, *, installers: bool) -> set[Path]:
        folders = {real(self._folder.root / entry) for entry in os.get_exec_path()}
        return {path for path in folders if not (installers and generated(f"{self._folder.name(path)}/"))}

    def reason(self, paths: list[Path], *, installers: bool = False) -> tuple[Path, str] | None:
        """Return the first of these paths that is protected, and why."""
        return next(self.among(paths, installers=installers), None)

    def among(self, paths: list[Path], *, installers: bool) -> Iterator[tuple[Path, str]]:
        """Yield each of these paths that is protected, and why.

        With `installers`, a folder such as `.venv/bin` is not, since installing a package writes there.
        """
        if not paths:
            return
        places = self.places()
        on_path = self._on_path(installers=installers)
        for path in paths:
            if why := self._why(path, places, on_path):
                yield path, why

    def _why(self, path: Path, places: dict[Path, str], on_path: set[Path]) -> str | None:
        padded = f"/{self._folder.name(path).lower()}/"  # many file systems ignore case
        for name, why in _PLACES.items():
            if f"/{name}/" in padded:
                return why
        for place, why in places.items():
            if path.is_relative_to(place):
                return why
        # Where the folder itself is on the PATH, its ordinary files (those with a suffix) must stay writable.
        if path.parent in on_path and (path.parent != self._folder.root or not path.suffix):
            return "it is on your PATH, so a command could run it"
        return None
