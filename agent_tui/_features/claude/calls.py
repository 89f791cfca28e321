"""Our calls, as the calls that Claude Code would have made."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.shell_arguments import tidied

_PATCHED_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: *(.+?)\s*$", re.MULTILINE)
_OTHER_NAMES = {"Edit": ("MultiEdit",), "Agent": ("Task",), "Glob": ("LS",)}


@dataclass(frozen=True)
class TheirCall:
    """A tool's name and input, as a hook gets them."""

    name: str
    input: Mapping[str, Any]

    @property
    def names(self) -> tuple[str, ...]:
        """The names that a matcher may have for it, those of earlier versions included."""
        return (self.name, *_OTHER_NAMES.get(self.name, ()))

    def response(self, outcome: ToolOutcome) -> dict[str, Any]:
        """Word the call's outcome as a `tool_response`."""
        if self.name == "Bash":
            return {"stdout": outcome.printed, "stderr": "", "interrupted": False}
        if "file_path" in self.input:
            return {"filePath": self.input["file_path"], "success": outcome.ok}
        return {"output": outcome.printed, "success": outcome.ok}


def their_calls(context: FeatureContext, call: Call, intent: Intent) -> list[TheirCall]:
    """Translate a valid call. One that makes several edits or starts several children becomes several."""
    given = tidied(call.arguments) if call.name == "shell" else call.arguments
    path = str(next(iter(intent.writes or intent.reads), context.folder.root))
    match intent.tool:
        case "shell":
            command = intent.shell.command if intent.shell else given.get("command", "")
            return [TheirCall("Bash", {"command": command, "run_in_background": bool(given.get("background"))})]
        case "read_file":
            return [TheirCall("Read", {"file_path": path, **_some(given, "offset", "limit")})]
        case "write_file":
            return [TheirCall("Write", {"file_path": path, "content": given.get("content", "")})]
        case "edit_file":
            return [_edit(path, edit) for edit in _edits(given)]
        case "apply_patch":
            return list(_patched(context, str(given.get("input") or given.get("command")), intent))
        case "delete":  # Claude Code deletes and moves through its shell, so that is where its guards look
            return [_removal(Path(path))]
        case "move":
            words = ["mv", str(given.get("source")), str(given.get("destination"))]
            return [TheirCall("Bash", {"command": shlex.join(words)})]
        case "grep":
            return [TheirCall("Grep", {"path": path, **_some(given, "pattern", "glob")})]
        case "list_files":
            return [TheirCall("Glob", {"path": path, "pattern": given.get("glob") or "*"})]
        case "web_fetch":
            return [TheirCall("WebFetch", {"prompt": "", **given})]
        case "web_search":
            return [TheirCall("WebSearch", given)]
        case "skill":
            return [TheirCall("Skill", {"skill": given.get("name", ""), **_some(given, "args")})]
        case "delegate":
            kind = given.get("role") or "general-purpose"
            tasks = given["tasks"]
            return [TheirCall("Agent", {"prompt": task, "description": task, "subagent_type": kind}) for task in tasks]
    return [TheirCall(_mcp_name(context, intent.tool) or call.name, given)]


def _some(given: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: given[key] for key in keys if key in given}


def _edits(given: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The edits of a call that edit_file has accepted. Their list may have come as a string of JSON."""
    listed = given.get("edits")
    if isinstance(listed, str):
        listed = json.loads(listed)
    edits = list(listed or ())
    return [given, *edits] if given.get("old_string") else edits


def _edit(path: str, edit: Mapping[str, Any]) -> TheirCall:
    strings = _some(edit, "old_string", "new_string")
    return TheirCall("Edit", {"file_path": path, **strings, "replace_all": bool(edit.get("replace_all"))})


def _removal(path: Path) -> TheirCall:
    words = ["rm", "-rf", str(path)] if path.is_dir() else ["rm", str(path)]
    return TheirCall("Bash", {"command": shlex.join(words)})


def _patched(context: FeatureContext, patch: str, intent: Intent) -> Iterator[TheirCall]:
    """A call for each file of a patch, with the lines that it loses and gains."""
    sections: dict[Path, tuple[str, str]] = {}
    _, *pieces = _PATCHED_FILE.split(patch)
    for action, name, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        with suppress(ToolError):
            sections[context.folder.resolve(name)] = (action, body)
    for path in dict.fromkeys(intent.writes):
        action, body = sections.get(path, ("Update", patch))
        added = "\n".join(re.findall(r"(?m)^\+(.*)", body))
        if action == "Delete":
            yield _removal(path)
        elif action == "Add":
            yield TheirCall("Write", {"file_path": str(path), "content": f"{added}\n"})
        else:
            yield _edit(str(path), {"old_string": "\n".join(re.findall(r"(?m)^-(.*)", body)), "new_string": added})


def _mcp_name(context: FeatureContext, tool: str) -> str:
    if "_" not in tool:
        return ""
    from agent_tui._features.mcp.client import Client
    from agent_tui._features.mcp.tools import named

    try:
        servers = context.shared(Client).servers
    except KeyError:  # the session has no MCP server
        return ""
    for each in named(servers.all.values(), servers.taken):
        if each.real == tool:
            return re.sub(r"[^\w-]", "_", f"mcp__{each.server.name}__{each.listed.name}")
    return ""
