"""Roles for child agents: Markdown files, whose front matter may narrow the tools and name a model."""

import re
from dataclasses import dataclass
from pathlib import Path

from agent_tui._config.home import PROJECT_FOLDER
from agent_tui._kit.kit import Kit
from agent_tui._protocol.errors import UsageError
from agent_tui._workspace.folder import real

# Role files that were written for Claude Code use its names for tools, and its short names for models.
_TOOLS = {
    "Read": ("read_file",), "Grep": ("grep",), "Glob": ("list_files",), "LS": ("list_files",), "Bash": ("shell", "job"),
    "Edit": ("edit_file",), "MultiEdit": ("edit_file",), "Write": ("write_file",), "WebFetch": ("web_fetch",),
    "WebSearch": ("web_search",), "Task": ("delegate",),
}  # fmt: skip
_SAME_MODEL = ("inherit", "sonnet", "opus", "haiku")


@dataclass(frozen=True)
class Role:
    description: str = ""
    persona: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    read_only: bool = False


def role_files(kit: Kit) -> dict[str, Path]:
    """The project's come before the user's. One of the project's may not lead out of it, or to a closed file."""
    root, found = kit.config.folder, dict[str, Path]()
    for place in (root / PROJECT_FOLDER, root / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            if kit.bench.folder.holds(real(path)) and not kit.bench.hides(real(path)):
                found.setdefault(path.stem, path)
    for place in (kit.config.home.config, Path.home() / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            found.setdefault(path.stem, path)
    return found


def read_role(kit: Kit, name: str) -> Role:
    from agent_tui._workspace.front_matter import read_front_matter

    if (path := (files := role_files(kit)).get(name)) is None:
        known = f"There are: {', '.join(files)}." if files else f"Roles are files in {PROJECT_FOLDER}/agents/."
        raise UsageError(f"There is no role {name!r}. {known}")
    fields, body = read_front_matter(path)
    listed, model = fields.get("tools"), str(fields.get("model") or "")
    names = re.findall(r"[\w-]+", listed) if isinstance(listed, str) else listed
    if not isinstance(names, list | None):
        raise UsageError(f"{path}: `tools` is a list of the tools' names.")
    flag = str(fields.get("read_only", fields.get("readonly", "false"))).lower()
    if flag not in ("true", "yes", "false", "no"):
        raise UsageError(f"{path}: `read_only` is true or false.")
    tools = None if names is None else ("retrieve", *(own for each in names for own in _TOOLS.get(each, (str(each),))))
    description, model = str(fields.get("description", "")), model * (model not in _SAME_MODEL)
    return Role(description, kit.redacted(body.strip()), model, tools, flag in ("true", "yes"))
