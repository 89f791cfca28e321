"""Roles for child agents: Markdown files, whose front matter may narrow the tools and name a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui._config.home import PROJECT_FOLDER
from agent_tui._config.rules import OTHER_AGENTS_TOOLS
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import real

# Role files that were written for Claude Code use its names for tools, and its short names for models.
_TOOLS = {name: (own,) for name, own in OTHER_AGENTS_TOOLS.items()} | {"Bash": ("shell", "job")}
_SAME_MODEL = ("inherit", "sonnet", "opus", "haiku")
# A field that narrows a role must not go unseen for the way that it is spelled.
_KEYS = {
    "tools": "tools", "allowedtools": "tools", "disallowedtools": "disallowedTools", "readonly": "read_only",
    "permissionmode": "permissionMode", "model": "model", "description": "description",
}  # fmt: skip


@dataclass(frozen=True)
class Role:
    description: str = ""
    persona: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    read_only: bool = False


def role_files(context: FeatureContext) -> dict[str, Path]:
    """The project's come before the user's. One of the project's may not lead out of it, or to a closed file."""
    root, found = context.config.folder, dict[str, Path]()
    for place in (root / PROJECT_FOLDER, root / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            if context.folder.holds(real(path)) and not context.tool_context.hides(real(path)):
                found.setdefault(path.stem, path)
    for place in (context.config.home.config, Path.home() / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            found.setdefault(path.stem, path)
    return found


def read_role(context: FeatureContext, name: str) -> Role:
    from agent_tui._system.front_matter import read_front_matter

    if (path := (files := role_files(context)).get(name)) is None:
        known = f"There are: {', '.join(files)}." if files else f"Roles are files in {PROJECT_FOLDER}/agents/."
        raise UsageError(f"There is no role {name!r}. {known}")
    written, body = read_front_matter(path)
    fields = {_KEYS.get(re.sub(r"[-_ ]", "", str(key)).lower(), key): value for key, value in written.items()}
    tools, model = _tools(context, path, fields, "tools"), str(fields.get("model") or "")
    if barred := _tools(context, path, fields, "disallowedTools"):
        barred += ("delete", "move") * ("write_file" in barred)
        tools = tuple(name for name in (list(context.tools) if tools is None else tools) if name not in barred)
    flag = str(fields.get("read_only", "false")).lower()
    if flag not in ("true", "yes", "false", "no"):
        raise UsageError(f"{path}: `read_only` is true or false.")
    read_only = flag in ("true", "yes") or fields.get("permissionMode") == "plan"
    description, model = str(fields.get("description", "")), model * (model not in _SAME_MODEL)
    return Role(description, context.redacted(body.strip()), model, tools and ("retrieve", *tools), read_only)


def _tools(context: FeatureContext, path: Path, fields: Mapping[str, object], key: str) -> tuple[str, ...] | None:
    """None for no list, and for `*`."""
    if (listed := fields.get(key)) in (None, "*", ["*"]):
        return None
    entries = listed if isinstance(listed, list) else [listed]
    if not all(isinstance(each, str) for each in entries):
        raise UsageError(f"{path}: `{key}` is a list of the tools' names.")
    names = re.findall(r"[\w-]+", re.sub(r"\(.*?\)", "", " ".join(map(str, entries))))
    return tuple(own for name in names for own in _own_names(context, name))


def _own_names(context: FeatureContext, name: str) -> Sequence[str]:
    if not name.startswith("mcp__"):
        return _TOOLS.get(name, (name,))
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return [f"{server}_{tool}"] if tool else [each for each in [*context.tools] if each.startswith(f"{server}_")]
