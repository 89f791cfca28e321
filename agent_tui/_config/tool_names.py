"""Our names for the tools that Claude Code's files name."""

from agent_tui._config.rules import OTHER_AGENTS_TOOLS


def our_tool_name(tool: str) -> str:
    """Return our name or pattern for a tool. `mcp__SERVER` stands for all of that server's, and our own names stay."""
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        return f"{server}_{name or '*'}"
    return OTHER_AGENTS_TOOLS.get(tool, tool)
