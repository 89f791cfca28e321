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
    "tools": "tools",
    "allowedtools": "tools",
    "disallowedtools": "disallowedTools",
    "readonly": "read_only",
    "permissionmode": "permissionMode",
    "model": "model",
    "description": "description",
}


@dataclass(frozen=True)
class Role:
    """A role as its file gives it. With `tools` of None, a child has those of its parent."""

    description: str = ""
    persona: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    read_only: bool = False


def role_files(context: FeatureContext) -> dict[str, Path]:
    """Find the file of each role, by its name. The project's come before the user's.

    One of the project's is left out if it links to a file outside the folder, or to one that may not be read.
    """
    root = context.config.folder
    found: dict[str, Path] = {}
    for place in (root / PROJECT_FOLDER, root / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            if context.folder.holds(real(path)) and not context.tool_context.hides(real(path)):
                found.setdefault(path.stem, path)
    for place in (context.config.home.config, Path.home() / ".claude"):
        for path in sorted((place / "agents").glob("*.[mM][dD]")):
            found.setdefault(path.stem, path)
    return found


def read_role(context: FeatureContext, name: str) -> Role:
    """Read the role with this name. Raises `UsageError` if there is none, or its file is wrong."""
    from agent_tui._system.front_matter import read_front_matter

    files = role_files(context)
    if name not in files:
        known = f"There are: {', '.join(files)}." if files else f"Roles are files in {PROJECT_FOLDER}/agents/."
        raise UsageError(f"There is no role {name!r}. {known}")
    path = files[name]
    written, body = read_front_matter(path)
    fields = {_field_name(str(key)): value for key, value in written.items()}
    model = str(fields.get("model") or "")
    return Role(
        description=str(fields.get("description", "")),
        persona=context.redacted(body.strip()),
        model="" if model in _SAME_MODEL else model,
        tools=_allowed_tools(context, path, fields),
        read_only=_is_read_only(path, fields),
    )


def _field_name(key: str) -> str:
    return _KEYS.get(re.sub(r"[-_ ]", "", key).lower(), key)


def _is_read_only(path: Path, fields: Mapping[str, object]) -> bool:
    flag = str(fields.get("read_only", "false")).lower()
    if flag not in ("true", "yes", "false", "no"):
        raise UsageError(f"{path}: `read_only` is true or false.")
    return flag in ("true", "yes") or fields.get("permissionMode") == "plan"


def _allowed_tools(context: FeatureContext, path: Path, fields: Mapping[str, object]) -> tuple[str, ...] | None:
    tools = _tool_list(context, path, fields, "tools")
    if barred := _tool_list(context, path, fields, "disallowedTools"):
        if "write_file" in barred:  # Claude Code has no such tools, so its role files cannot name them
            barred += ("delete", "move", "apply_patch")
        if "edit_file" in barred:
            barred += ("apply_patch",)
        offered = context.tools if tools is None else tools
        tools = tuple(name for name in offered if name not in barred)
    if not tools:
        return tools
    return ("retrieve", *tools)  # a result that was cut can only be read with this


def _tool_list(context: FeatureContext, path: Path, fields: Mapping[str, object], key: str) -> tuple[str, ...] | None:
    """Read a field that lists tools, by our names for them. Returns None if it is missing or `*`."""
    listed = fields.get(key)
    if listed in (None, "*", ["*"]):
        return None
    entries = listed if isinstance(listed, list) else [listed]
    if not all(isinstance(each, str) for each in entries):
        raise UsageError(f"{path}: `{key}` is a list of the tools' names.")
    text = re.sub(r"\(.*?\)", "", " ".join(map(str, entries)))  # `Bash(git diff:*)` counts as `Bash`
    tools: list[str] = []
    for name in re.findall(r"[\w-]+", text):
        tools += _own_names(context, name)
    return tuple(tools)


def _own_names(context: FeatureContext, name: str) -> Sequence[str]:
    """Translate a tool's name from Claude Code's. `mcp__SERVER` stands for all the tools of that server."""
    if not name.startswith("mcp__"):
        return _TOOLS.get(name, (name,))
    server, _, tool = name.removeprefix("mcp__").partition("__")
    if tool:
        return [f"{server}_{tool}"]
    # The names are copied first, since a server may add tools while this runs in a thread.
    return [each for each in list(context.tools) if each.startswith(f"{server}_")]
