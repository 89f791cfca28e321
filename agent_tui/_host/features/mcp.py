"""MCP servers in a session."""

from typing import Any

from agent_tui._host.session import Session


async def attach(session: Session) -> None:
    pass


async def add_servers(session: Session, servers: dict[str, dict[str, Any]]) -> None:
    """Start servers that the caller has consent for, given as the value of an `mcpServers` key. Returns at once."""
