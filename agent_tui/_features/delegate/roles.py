"""Roles for child agents: Markdown files, whose front matter may narrow the tools and name a model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui._config.claude_settings import claude_home, project_folders
from agent_tui._config.home import PROJECT_FOLDER, Home
from agent_tui._config.rules import OTHER_AGENTS_TOOLS
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import real
from agent_tui._system.front_matter import markdown_files, read_front_matter

# Role files that were written for Claude Code use its names for tools, and its short names for models.
_TOOLS = {name: (own,) for name, own in OTHER_AGENTS_TOOLS.items()} | {"Bash": ("shell", "job")}
_SHORT_MODEL = re.compile(
    r"(?:inherit|default|best|sonnet|opus|opusplan|haiku|fable|mythos)(?:\[\w+\])?", re.IGNORECASE
)
_NOT_HONOURED = ("hooks", "skills", "mcpServers", "maxTurns", "memory", "isolation", "background", "effort")
# A field that narrows a role must not go unseen for the way that it is spelled.
_KEYS = {
    "tools": "tools",
    "allowedtools": "tools",
    "disallowedtools": "disallowedTools",
    "readonly": "read_only",
    "permissionmode": "permissionMode",
    "model": "model",
    "name": "name",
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


@dataclass(frozen=True)
class RoleFile:
    """A role's file, with its front matter."""

    path: Path
    fields: Mapping[str, object]

    @property
    def description(self) -> str:
        return " ".join(str(self.fields.get("description", "")).split())

    @property
    def ignored(self) -> list[str]:
        """Its fields that do something in Claude Code, and nothing here."""
        ignored = [key for key in _NOT_HONOURED if self.fields.get(key)]
        model = str(self.fields.get("model", ""))
        if model != "inherit" and _SHORT_MODEL.fullmatch(model):
            ignored.append("model")
        if self.fields.get("permissionMode") not in (None, "default", "plan"):
            ignored.append("permissionMode")
        if "(" in str(self.fields.get("tools", "")):
            ignored.append("the patterns in tools")
        return ignored


@dataclass
class Roles:
    """The roles that were found, by name, and why each of the others was left out, by its file's name."""

    files: dict[str, RoleFile] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def find_roles(home: Home, root: Path, hides: Callable[[Path], bool]) -> Roles:
    """Find the roles for a folder. The project's come before the user's, and may not be links that lead out of it."""
    folders = project_folders(root)
    own = [home.config, claude_home()]
    places = [folder / name for folder in folders for name in (PROJECT_FOLDER, ".claude")]
    roles = Roles()
    for place in dict.fromkeys([*places, *own]):
        for path in markdown_files(place / "agents"):
            try:
                if place not in own and (hides(real(path)) or not real(path).is_relative_to(folders[-1])):
                    raise UsageError(f"{path} leads outside the project or to a closed file.")
                fields, _ = _read(path)
            except UsageError as error:
                roles.problems.setdefault(path.stem, str(error))
                continue
            name = "-".join(str(fields.get("name") or path.stem).split())
            first = roles.files.get(name)
            if first and first.path.is_relative_to(place):
                roles.problems[str(path)] = f"{path} has the same name as {first.path}."
            elif name not in roles.problems and (fields or path.stem.lower() != "readme"):
                roles.files.setdefault(name, RoleFile(path, fields))
    return roles


def roles_of(context: FeatureContext) -> Roles:
    return find_roles(context.config.home, context.config.folder, context.tool_context.hides)


def _read(path: Path) -> tuple[dict[str, object], str]:
    written, body = read_front_matter(path)
    return {_field_name(str(key)): value for key, value in written.items()}, body


def _file_of(roles: Roles, name: str) -> Path:
    """Return the file of the role with this name, or else the file that is so named."""
    if name in roles.files:
        return roles.files[name].path
    if name in roles.problems:
        raise UsageError(roles.problems[name])
    for file in roles.files.values():
        if file.path.stem == name:
            return file.path
    known = f"There are: {', '.join(roles.files)}." if roles.files else f"Roles are files in {PROJECT_FOLDER}/agents/."
    raise UsageError(f"There is no role {name!r}. {known}")


def read_role(context: FeatureContext, name: str) -> Role:
    """Read the role with this name. Raises `UsageError` if there is none, or its file is wrong."""
    path = _file_of(roles_of(context), name)
    fields, body = _read(path)
    model = str(fields.get("model") or "")
    is_elsewhere = model.startswith("claude-") and "claude" not in context.model.name and ".claude" in path.parts
    return Role(
        description=str(fields.get("description", "")),
        persona=context.redacted(body.strip()),
        model="" if is_elsewhere or _SHORT_MODEL.fullmatch(model) else model,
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
