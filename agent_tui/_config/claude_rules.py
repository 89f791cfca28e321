"""Turning Claude Code's permission rules into ours."""

import os
import re
from pathlib import Path
from typing import Literal

from agent_tui._config.rules import OTHER_AGENTS_TOOLS, Rule, escaped, spaced
from agent_tui._config.tool_names import our_tool_name
from agent_tui._protocol.errors import UsageError

Kind = Literal["allow", "ask", "deny"]

_RULE = re.compile(r"([\w*-]+)(?:\((.*)\))?", re.DOTALL)
# To Claude Code, Read and Edit stand for all its tools that read or change files.
_ON_PATHS = {
    "Read": "read",
    "Edit": "write",
    "Write": "write_file",
    "MultiEdit": "edit_file",
    "NotebookEdit": "edit_file",
    "Grep": "grep",
    "Glob": "list_files",
    "LS": "list_files",
}


def from_claude(text: str, kind: Kind, *, base: Path, origin: str) -> Rule:
    """Return our rule for one of Claude Code's. Raises `UsageError`, with the reason, for one that cannot be honoured.

    `base` is where a pattern such as `/src/**` starts: the project's folder, or `~/.claude` for the user's own file.
    `origin` is as for `Rule`. An allow rule is never made wider than its author meant, but the others may be.
    """
    match = _RULE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is not a rule")
    tool = match[1]
    pattern = (match[2] or "").strip()
    if pattern == "*":
        pattern = ""
    if tool.startswith("mcp__") and not pattern:
        ours = f"tool({our_tool_name(tool)})"
    elif tool not in OTHER_AGENTS_TOOLS:
        raise UsageError(f"{text!r} is about {tool}, a tool that this agent does not have")
    elif not pattern:
        ours = _ON_PATHS.get(tool) or OTHER_AGENTS_TOOLS[tool]
    elif tool == "Bash":
        ours = f"shell({_command(text, pattern, kind)})"
    elif tool in _ON_PATHS:
        ours = f"{_ON_PATHS[tool]}({_path(pattern, base)})"
    elif tool == "WebFetch" and pattern.startswith("domain:"):
        ours = f"web_fetch({pattern.removeprefix('domain:').strip().lower()})"
    elif tool == "Skill":
        ours = f"skill({re.sub(r'[ :][*]$', '', pattern)})"  # any arguments may follow its name
    else:
        raise UsageError(f"{text!r} has a pattern, which a rule for {OTHER_AGENTS_TOOLS[tool]} cannot have")
    return Rule.parse(ours, origin)


def _command(text: str, pattern: str, kind: Kind) -> str:
    pattern = spaced(pattern)
    if re.search(r"[;&|<>\n]", re.sub(r"'[^']*'|\"[^\"]*\"", "", pattern)):
        if "*" in pattern:
            raise UsageError(f"{text!r} has a wildcard in a line of several commands, and ours match one command")
        return f"= {pattern}"
    if kind != "allow":
        return pattern  # these are matched with wildcards anywhere
    if re.fullmatch(r"[^*]*\w\*", pattern):  # `ls*` also means `lsof`, but is written for `ls -l`
        return f"{pattern[:-1]} *"
    if "*" in pattern.removesuffix(" *"):
        raise UsageError(f"{text!r} has a wildcard before its end, which an allow rule cannot have")
    return pattern


def _path(pattern: str, base: Path) -> str:
    """Claude Code's `//x` is a path on the machine, and its `/x` starts at the settings' own place."""
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return os.path.join(escaped(str(base)), pattern[1:])
    return pattern
