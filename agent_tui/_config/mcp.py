"""The `[mcp]` table of the settings, and where other programs keep their MCP servers."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

PROJECT_FILES = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
_USER_FILES = (".claude.json", ".mcp.json", ".claude/mcp_servers.json", ".cursor/mcp.json")
_APP_FILES = ("Claude/claude_desktop_config.json", "Code/User/mcp.json")


class Mcp(Struct, frozen=True, forbid_unknown_fields=True):
    """How MCP servers are found and waited for, and how many tokens their tools may take in a request."""

    discover: bool = True
    direct_tokens: Annotated[int, Meta(ge=0)] = 3000
    wait: Annotated[float, Meta(ge=0)] = 15
    timeout: Annotated[float, Meta(gt=0)] = 120


def usual_files(folder: Path) -> list[Path]:
    """Return the files in which other programs list MCP servers: those that exist, the project's first."""
    home = Path.home()
    apps = (Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config"), home / "Library/Application Support")
    paths = [
        *(folder / name for name in PROJECT_FILES),
        *(home / name for name in _USER_FILES),
        *(place / name for place in apps for name in _APP_FILES),
    ]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
