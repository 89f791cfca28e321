"""Finding skills and commands, in the project and then among the user's own."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tui._config.home import PROJECT_FOLDER, Home
from agent_tui._config.rules import OTHER_AGENTS_TOOLS
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.interfaces import Tool
from agent_tui._system.folder import real
from agent_tui._system.front_matter import read_front_matter

NONE_FOUND = "There are none. Write .agent-tui/skills/NAME/SKILL.md or .agent-tui/commands/NAME.md."
_NAME = re.compile(r"\w[\w:-]{0,63}")
_DEPTH = 3


@dataclass(frozen=True)
class Skill:
    """It is offered only where each pattern of `needs` matches a tool. `tools` are added when it is opened.

    A command is one that is not `for_model`. The files of `folder` can be read through the skill.
    """

    name: str
    description: str
    body: str
    needs: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    path: Path | None = None
    target: Path | None = None
    """Where `path` led when it was found."""
    folder: Path | None = None
    hint: str = ""
    for_model: bool = True
    for_user: bool = True


@dataclass
class Catalog:
    """`problems` name the files that were passed over."""

    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def find_skills(home: Home, root: Path, hides: Callable[[Path], bool]) -> Catalog:
    """Of two with one name, the nearer counts."""
    catalog, seen, user = Catalog(), set(), real(Path.home())
    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    project = [each for each in (root, *root.parents) if each.is_relative_to(top) and each != user]
    places: list[tuple[Path, Path | None]] = [
        *((each / name, top) for each in project for name in (PROJECT_FOLDER, ".agents", ".claude")),
        *((each, None) for each in (home.config, user / ".agents", user / ".claude")),
    ]
    for place, within in places:
        for path, command in (*_skill_files(place / "skills"), *_command_files(place / "commands")):
            if (target := real(path)) in seen:
                continue
            seen.add(target)
            try:
                if hides(target) or (within and not all(real(at).is_relative_to(within) for at in (path, path.parent))):
                    raise UsageError(f"{path} leads outside the project or to a closed file.")
                skill = _read(path, command)
                catalog.skills.setdefault(skill.name, skill)
            except UsageError as error:
                catalog.problems.append(f"A {'command' if command else 'skill'} was left out. {error}")
    return catalog


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []


def _skill_files(folder: Path, depth: int = 0) -> Iterator[tuple[Path, str]]:
    entries = _entries(folder)
    if depth and (file := next((each for each in entries if each.name.lower() == "skill.md"), None)):
        yield file, ""
    elif depth < _DEPTH:
        for entry in entries:
            yield from _skill_files(entry, depth + 1)


def _command_files(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[Path, str]]:
    """Each with its name, in which a colon follows a subfolder's."""
    for entry in _entries(folder):
        if entry.suffix.lower() == ".md":
            yield entry, ":".join((*above, entry.stem))
        elif len(above) < _DEPTH:
            yield from _command_files(entry, (*above, entry.name))


def _read(path: Path, command: str) -> Skill:
    written, body = read_front_matter(path)
    fields = {key.lower().replace("_", "-"): value for key, value in written.items()}
    name = re.sub(r"[\s.]+", "-", command or _line(fields.get("name")) or path.parent.name).lower()
    if not _NAME.fullmatch(name):
        raise UsageError(f"{path}: {name!r} cannot be a name. Use up to 64 letters, digits and hyphens.")
    if not body:
        raise UsageError(f"{path} has no instructions in it.")
    needs = re.findall(r"[\w*-]+", re.sub(r"\([^)]*\)", "", _line(fields.get("allowed-tools") or fields.get("tools"))))
    hint = fields.get("argument-hint")
    return Skill(
        name,
        _line(fields.get("description")) or body.partition("\n")[0].strip("# "),
        body,
        needs=() if command else tuple(dict.fromkeys(map(_our_name, needs))),
        path=path,
        target=real(path),
        folder=None if command else real(path.parent),
        hint=f"[{_line(hint)}]" if isinstance(hint, list) else _line(hint),
        for_model=not command and _line(fields.get("disable-model-invocation")).lower() not in ("true", "yes"),
        for_user=_line(fields.get("user-invocable")).lower() not in ("false", "no"),
    )


def _line(value: Any) -> str:
    """One level deep only, since YAML's aliases can nest without end."""
    items = value if isinstance(value, list) else [value]
    return " ".join(" ".join(item for item in items if isinstance(item, str)).split())


def _our_name(tool: str) -> str:
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        return f"{server}_{name or '*'}"
    return OTHER_AGENTS_TOOLS.get(tool, tool)
