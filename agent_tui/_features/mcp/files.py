"""Finding servers in the `mcpServers` files of this and other programs."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_tui._config.home import shortened
from agent_tui._config.mcp import PROJECT_FILES, usual_files
from agent_tui._config.settings import Config
from agent_tui._features.mcp.definition import Definition, read_text
from agent_tui._protocol.errors import UsageError

# What is never closed matches too, or each later opening would search the rest of the file again.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?(?:\*/|\Z))")
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")


def definitions(config: Config) -> tuple[list[Definition], list[str]]:
    """Find the first definition of each name, and say what was wrong with the files that were skipped.

    A fault in a file that the user named raises `UsageError`.
    """
    found: list[Definition] = []
    problems = []
    for name in reversed(config.settings.mcp_config):
        found += _in_named_file(name, config.folder)
    if config.settings.mcp.discover:
        for path in usual_files(config.folder):
            try:
                found += _discovered(path, config.folder)
            except UsageError as error:
                problems.append(f"{error} Its MCP servers are left out.")
    first: dict[str, Definition] = {}
    for each in found:
        first.setdefault(each.name, each)
    return list(first.values()), problems


def _in_named_file(name: str, folder: Path) -> list[Definition]:
    path = folder / os.path.expanduser(name)
    servers = _servers(_parsed(path), path)
    if servers is None:
        raise _no_key(path)
    return [Definition(key, raw, source=name, place=str(path), given=True) for key, raw in servers.items()]


def _discovered(path: Path, folder: Path) -> Iterator[Definition]:
    in_project = path in (folder / name for name in PROJECT_FILES) and folder != Path.home()
    source = str(path.relative_to(folder) if in_project else shortened(path))
    whole = _parsed(path)
    only_for_servers = "mcp" in path.name  # the other files hold other settings too
    if only_for_servers and _servers(whole, path) is None and whole.keys() - {"inputs", "$schema"}:
        raise _no_key(path)
    # Claude Code keeps the servers that were added for one project in the user's file.
    local = whole["projects"].get(str(folder)) if isinstance(whole.get("projects"), dict) else None
    for table, place in ((local, f"{path} for {folder}"), (whole, str(path))):
        if isinstance(table, dict):
            for name, raw in (_servers(table, path) or {}).items():
                yield Definition(name, raw, source, place)


def _no_key(path: Path) -> UsageError:
    return UsageError(f'{path} has no "mcpServers" or "servers" key. Write {{"mcpServers": {{"NAME": {{...}}}}}}.')


def _servers(table: dict[str, Any], path: Path) -> dict[str, Any] | None:
    servers = table.get("mcpServers", table.get("servers"))
    if servers is not None and not isinstance(servers, dict):
        raise UsageError(f"In {path}, the servers must be an object with a key for each name.")
    return servers


def _parsed(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        try:
            value = json.loads(text)
        except ValueError:
            value = json.loads(_without_comments(text).rstrip() or "{}")
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise UsageError(f"{path} does not hold a JSON object.")
    return value


def _without_comments(text: str) -> str:
    """Blank out the comments and trailing commas that VS Code allows. An error keeps its line and column."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
    return text
