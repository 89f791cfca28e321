"""Finding skills and commands, in the project and then among the user's own."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tui._config.claude_settings import claude_home, project_folders
from agent_tui._config.home import PROJECT_FOLDER, Home
from agent_tui._config.tool_names import our_tool_name
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import real
from agent_tui._system.front_matter import read_front_matter

NONE_FOUND = "There are none. Write .agent-tui/skills/NAME/SKILL.md or .agent-tui/commands/NAME.md."
_NAME = re.compile(r"\w[\w:-]{0,63}")
_DEPTH = 3
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0")
_NOT_HONOURED = ("model", "effort", "context", "agent", "hooks", "paths", "disallowed-tools", "shell")


@dataclass(frozen=True)
class Skill:
    """A named set of instructions in a file. A user's command is one that has no `folder`, and is not `for_model`."""

    name: str
    description: str
    body: str
    path: Path
    target: Path
    """Where `path` led when it was found."""
    folder: Path | None
    """The folder whose files can be read through it."""
    hint: str
    for_model: bool
    for_user: bool
    needs: tuple[str, ...]
    """Patterns of the tools without which it is not offered."""
    uses: tuple[str, ...]
    """Patterns of the tools that it would like, but can do without."""
    parameters: tuple[str, ...]
    """The names by which its text refers to the words of its argument."""
    ignored: tuple[str, ...]
    """Its fields that do something in Claude Code, and nothing here."""

    @property
    def is_command(self) -> bool:
        return self.folder is None


@dataclass
class Catalog:
    """The skills that were found, by name, and a message for each file that was left out."""

    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def find_skills(home: Home, root: Path, hides: Callable[[Path], bool]) -> Catalog:
    """Read the skills and commands for the folder `root`. Of two with one name, the nearer counts."""
    catalog = Catalog()
    seen: set[Path] = set()
    for place, project in _places(home, root):
        for path, command in (*_skill_files(place / "skills"), *_command_files(place / "commands")):
            target = real(path)
            if target in seen:
                continue
            seen.add(target)
            try:
                if hides(target) or (project and _leads_outside(path, project)):
                    raise UsageError(f"{path} leads outside the project or to a closed file.")
                skill = _read(path, command)
                catalog.skills.setdefault(skill.name, skill)
            except UsageError as error:
                catalog.problems.append(f"A {'command' if command else 'skill'} was left out. {error}")
    return catalog


def _places(home: Home, root: Path) -> Iterator[tuple[Path, Path | None]]:
    """The folders to look in, nearest first. Each comes with the project that its links must stay in, if any."""
    user = real(Path.home())
    folders = project_folders(root)
    for folder in folders:
        if folder != user:
            for name in (PROJECT_FOLDER, ".agents", ".claude"):
                yield folder / name, folders[-1]
    for folder in (home.config, user / ".agents", claude_home()):
        yield folder, None


def _leads_outside(path: Path, project: Path) -> bool:
    return not (real(path).is_relative_to(project) and real(path.parent).is_relative_to(project))


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []


def _skill_files(folder: Path, depth: int = 0) -> Iterator[tuple[Path, str]]:
    """Each SKILL.md below a folder, with the empty name that marks it as no command."""
    entries = _entries(folder)
    files = [entry for entry in entries if entry.name.lower() == "skill.md"]
    if depth and files:
        yield files[0], ""
    elif depth < _DEPTH:
        for entry in entries:
            yield from _skill_files(entry, depth + 1)


def _command_files(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[Path, str]]:
    """Each command's file below a folder, with its name: git/sync.md is git:sync."""
    for entry in _entries(folder):
        if entry.suffix.lower() == ".md":
            yield entry, ":".join((*above, entry.stem))
        elif len(above) < _DEPTH:
            yield from _command_files(entry, (*above, entry.name))


def _read(path: Path, command: str) -> Skill:
    """Read a skill's file, or that of the command with this name."""
    written, body = read_front_matter(path)
    fields = {key.lower().replace("_", "-"): value for key, value in written.items()}
    name = re.sub(r"[\s.]+", "-", command or _line(fields.get("name")) or path.parent.name).lower()
    if not _NAME.fullmatch(name):
        raise UsageError(f"{path}: {name!r} cannot be a name. Use up to 64 letters, digits and hyphens.")
    if not body:
        raise UsageError(f"{path} has no instructions in it.")
    hint = fields.get("argument-hint")
    description = _line(fields.get("description")) or body.partition("\n")[0].strip("# ")
    listed = _tool_names(fields.get("allowed-tools"))
    # By Claude Code's names, `allowed-tools` approves tools. By ours, it says that they are needed.
    approved = [tool for tool in listed if tool[0].isupper() or tool.startswith("mcp__")]
    needs = [tool for tool in listed if tool not in approved] + _tool_names(fields.get("tools"))
    ignored = [key for key in _NOT_HONOURED if fields.get(key) not in (None, "", "inherit")]
    return Skill(
        name,
        f"{description} {_line(fields.get('when-to-use'))}".strip(),
        body,
        needs=() if command else tuple(dict.fromkeys(map(our_tool_name, needs))),
        path=path,
        target=real(path),
        folder=None if command else real(path.parent),
        hint=f"[{_line(hint)}]" if isinstance(hint, list) else _line(hint),
        for_model=not command and _line(fields.get("disable-model-invocation")).lower() not in _YES,
        for_user=_line(fields.get("user-invocable")).lower() not in _NO,
        uses=tuple(map(our_tool_name, approved)),
        parameters=tuple(re.findall(r"\w+", _line(fields.get("arguments")))),
        ignored=("allowed-tools", *ignored) if approved else tuple(ignored),
    )


def _tool_names(listed: Any) -> list[str]:
    """The tools that a field lists. `Bash(git log:*)` counts as `Bash`."""
    return re.findall(r"[\w*-]+", re.sub(r"\([^)]*\)", "", _line(listed)))


def _line(value: Any) -> str:
    """A field's text, or the texts in its list, as one line."""
    # It goes no deeper, since YAML's aliases can nest without end.
    items = value if isinstance(value, list) else [value]
    return " ".join(" ".join(item for item in items if isinstance(item, str)).split())
