"""The events that scripts rely on. Fields and kinds may be added here, and never changed."""

from typing import Any

from agent_tui._protocol.events import Delegated, Done, Event, Noted, ReasoningDelta, TextDelta, ToolCalled, ToolResult


def public_event(event: Event, session: str) -> dict[str, Any] | None:
    match event:
        case TextDelta():
            return {"type": "text", "delta": event.delta}
        case Noted(report=True):
            return {"type": "text", "delta": event.text}
        case Delegated(record=ToolCalled() | ToolResult()) if inner := public_event(event.record, session):
            return {**inner, "agent": event.agent}
        case ReasoningDelta():
            return {"type": "reasoning", "delta": event.delta}
        case ToolCalled():
            return {"type": "tool_call", "id": event.id, "name": event.name, "arguments": event.arguments}
        case ToolResult():
            verdict = event.verdict.state if event.verdict else None
            fields = {"id": event.id, "ok": event.ok, "evidence": event.evidence}
            return {"type": "tool_result", **fields, "status": event.status, "verdict": verdict}
        case Done():
            usage = {name: getattr(event.usage, name) for name in ("input", "cache_read", "cache_write", "output")}
            fields = {"stop": event.stop, "text": event.text, "session": session}
            return {"type": "done", **fields, "usage": usage, "cost_usd": event.cost, "detail": event.detail}
    return None
