"""The MCP project's own servers from npm."""

import shutil

from tests.support.needs import TOOLS, need


def program(name):
    path = TOOLS / "mcp/node_modules/.bin" / f"mcp-server-{name}"
    need(path.exists() and shutil.which("node"), f"The MCP {name} server")
    return str(path)
