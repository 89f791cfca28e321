"""Claude Code's settings files: the user's, the project's and the local one.

Deny and ask rules hold at once. Allow rules, added folders and hooks wait until the user has trusted their file.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tui._config.claude_hooks import ClaudeHook, read_hooks
from agent_tui._config.claude_rules import Kind, from_claude
from agent_tui._config.grants import Grants
from agent_tui._config.home import Home, shortened
from agent_tui._config.rules import Rule
from agent_tui._protocol.errors import UsageError

_HONOURED = ("$schema", "permissions", "hooks", "disableAllHooks")
_HONOURED_PERMISSIONS = ("allow", "ask", "deny", "additionalDirectories")
_OUR_TOOLS = {"rm *": "delete", "mv *": "move"}
"""Claude Code has no such tools, so who closes these commands there means all deleting or moving."""
_MOST_BYTES = 2_000_000


@dataclass
class ClaudeSettings:
    """What holds of those files, and what does not."""

    allow: list[Rule] = field(default_factory=list)
    ask: list[Rule] = field(default_factory=list)
    deny: list[Rule] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    hooks: list[ClaudeHook] = field(default_factory=list)
    hooks_are_off: bool = False
    waiting: dict[Path, str] = field(default_factory=dict)
    """What each file has that waits for trust, as lines of `name = value`."""
    unhonoured: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """Why, for each file that could not be read at all."""

    def trust(self, home: Home) -> None:
        """Accept what waits. Each file is trusted by itself, so the user's own is accepted once for all folders."""
        for file, text in self.waiting.items():
            Grants(home, file).trust(text)


def claude_home() -> Path:
    """Return the folder of the user's own files for Claude Code."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").expanduser()


def project_folders(folder: Path) -> list[Path]:
    """Return a folder, and those above it up to the top of its repository."""
    chain = [folder, *folder.parents]
    for count, place in enumerate(chain, 1):
        if os.path.exists(place / ".git"):
            return chain[:count]
    return [folder]


def distrust_claude_settings(home: Home, folder: Path) -> None:
    """Withdraw the trust in a project's files. In the home folder, those are the user's own."""
    for file in _project_files(folder):
        Grants(home, file).trust(None)


def read_claude_settings(home: Home, folder: Path) -> ClaudeSettings:
    """Read the files that bear on a folder. Nothing in them is an error: what is wrong is named in the result."""
    found = ClaudeSettings()
    own = claude_home() / "settings.json"
    for file in dict.fromkeys([own, *_project_files(folder)]):
        if not os.path.isfile(file):
            continue
        name = str(shortened(file)) if file == own else os.path.relpath(file, folder)
        try:
            written = _load(file)
        except (OSError, ValueError, RecursionError) as error:
            found.unread.append(f"{name} could not be read, so none of its rules and hooks holds: {error}.")
            continue
        source = _File(file, name, folder=folder, is_own=file == own)
        source.add_to(found, written, home)
        found.unhonoured += [f"{name}: {problem}." for problem in source.problems]
    if found.hooks_are_off:
        found.hooks = []
    return found


def _project_files(folder: Path) -> Iterator[Path]:
    for place in reversed(project_folders(folder)):
        for name in ("settings.json", "settings.local.json"):
            if os.path.isfile(place / ".claude" / name):
                yield place / ".claude" / name


def _load(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MOST_BYTES:
        raise ValueError("it is too large")
    data = file.read_bytes()
    written = json.loads(data) if data.strip() else {}
    if not isinstance(written, dict) or not isinstance(written.get("permissions") or {}, dict):
        raise ValueError("it and its `permissions` have to be JSON objects")
    return written


class _File:
    """One settings file that is being read. `problems` says what of it is not honoured."""

    def __init__(self, path: Path, name: str, *, folder: Path, is_own: bool) -> None:
        self.problems: list[str] = []
        self._path = path
        self._name = name
        self._folder = folder
        self._is_own = is_own
        self._project = project_folders(folder)[-1] if is_own else path.parent.parent

    def add_to(self, found: ClaudeSettings, written: dict[str, Any], home: Home) -> None:
        permissions = written.get("permissions") or {}
        found.deny += self._rules(permissions, "deny")
        found.ask += self._rules(permissions, "ask")
        allow = self._rules(permissions, "allow")
        folders = self._folders(permissions)
        hooks = read_hooks(written.get("hooks") or {}, self._project, self.problems)
        turns_hooks_off = written.get("disableAllHooks") is True

        others = [key for key in written if key not in _HONOURED]
        others += [f"permissions.{key}" for key in permissions if key not in _HONOURED_PERMISSIONS]
        if others:
            self.problems.append(f"these settings have no effect here: {', '.join(others)}")

        loosening = {
            "allow": list(map(str, allow)),
            "additionalDirectories": folders,
            "hooks": list(map(str, hooks)),
            "disableAllHooks": turns_hooks_off,
        }
        name = self._name if self._is_own else f".claude/{self._path.name}"  # the same from any folder below
        text = "\n".join(f"{key} in {name} = {json.dumps(value)}" for key, value in loosening.items() if value)
        if text and not Grants(home, self._path).trusts(text):
            found.waiting[self._path] = text
            return
        found.allow += allow
        found.folders += folders
        found.hooks += [hook for hook in hooks if hook not in found.hooks]
        found.hooks_are_off |= turns_hooks_off

    def _texts(self, permissions: dict[str, Any], key: str) -> list[str]:
        listed = permissions.get(key) or []
        entries = listed if isinstance(listed, list) else [listed]
        if not all(isinstance(entry, str) for entry in entries):
            self.problems.append(f"an entry of `{key}` is not a text, and was left out")
        return [entry.replace("\xa0", " ") for entry in entries if isinstance(entry, str)]

    def _rules(self, permissions: dict[str, Any], kind: Kind) -> list[Rule]:
        base = self._path.parent if self._is_own else self._project
        rules = []
        for text in self._texts(permissions, kind):
            if not self._is_own and self._project != self._folder:  # its author started at the file's own folder
                text = re.sub(r"^(Read|Edit|Write)\((?:\./|(?=[\w.][^/]*/[^)]))", r"\1(/", text)
            try:
                rules.append(from_claude(text, kind, base=base, origin=self._name))
            except UsageError as error:
                self.problems.append(f"a rule in `{kind}` does not hold: {str(error).rstrip('.')}")
        if kind == "allow":
            return rules
        commands = [rule.pattern for rule in rules if rule.tool == "shell"]
        return rules + [Rule(tool, None, self._name) for command, tool in _OUR_TOOLS.items() if command in commands]

    def _folders(self, permissions: dict[str, Any]) -> list[str]:
        folders = []
        for text in self._texts(permissions, "additionalDirectories"):
            path = os.path.normpath(self._project / os.path.expanduser(text))
            if os.path.isdir(path):
                folders.append(path)
            else:
                self.problems.append(f"the added folder {text} does not exist")
        return folders
