"""Driving the agent from Python. docs/python.md is the manual."""

from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.extension import Attempt, Call, Extension, Memory, MemoryStore, Message, Reply, Request, Tool
from agent_tui.api._results import Event, Result, Reverted, Totals
from agent_tui.api._session import Session, open_session, tick
from agent_tui.api._tool import tool
from agent_tui.api._turn import Turn

__all__ = [
    "AgentError",
    "Attempt",
    "Call",
    "Event",
    "Extension",
    "Memory",
    "MemoryStore",
    "Message",
    "Reply",
    "Request",
    "Result",
    "Reverted",
    "Session",
    "Tool",
    "Totals",
    "Turn",
    "UsageError",
    "open_session",
    "tick",
    "tool",
]
