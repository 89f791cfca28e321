"""The events that scripts rely on. Fields and kinds may be added here and in docs/jsonl.schema.json, never changed."""

from typing import Any

from agent_tui._protocol import events
from agent_tui._protocol.events import Delegated, Event

_CARD = ("id", "title", "reason", "call", "command", "diff", "detail", "undo", "undoable", "where", "yes", "no")
_OF_A_CHILD = (events.ToolCalled, events.ToolResult, events.Notice)


def public_event(event: Event, session: str, attended: bool = False) -> dict[str, Any] | None:
    """Plain JSON data, or None for what is private. `attended` adds the kinds for a client that can answer and undo."""
    if isinstance(event, Delegated):
        inner = public_event(event.record, session, attended) if isinstance(event.record, _OF_A_CHILD) else None
        return inner and {**inner, "agent": event.agent}
    return _of_a_turn(event, session) or (_for_a_client(event) if attended else None)


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _preview(preview: events.Preview) -> dict[str, Any]:
    lines = [{"text": text, "loss": loss} for loss, text in preview.lines]
    return {**_fields(preview, "state", "summary", "diff", "caveat"), "lines": lines}


def _of_a_turn(event: Event, session: str) -> dict[str, Any] | None:
    match event:
        case events.TextDelta():
            return {"type": "text", "delta": event.delta}
        case events.Noted(report=True):
            return {"type": "text", "delta": event.text}
        case events.ReasoningDelta():
            return {"type": "reasoning", "delta": event.delta}
        case events.ToolCalled():
            return {"type": "tool_call", **_fields(event, "id", "name", "arguments")}
        case events.ToolResult():
            fields = _fields(event, "id", "ok", "evidence", "status", "summary")
            return {"type": "tool_result", **fields, "verdict": event.verdict.state if event.verdict else None}
        case events.Done():
            usage = _fields(event.usage, "input", "cache_read", "cache_write", "output")
            fields = {"stop": event.stop, "text": event.text, "session": session}
            return {"type": "done", **fields, "usage": usage, "cost_usd": event.cost, "detail": event.detail}
    return None


def _for_a_client(event: Event) -> dict[str, Any] | None:
    match event:
        case events.TurnStarted():
            return {"type": "turn", **_fields(event, "turn", "text")}
        case events.Progress():
            return {"type": "progress", **_fields(event, "id", "tail")}
        case events.Asked(card=card):
            scopes = [
                {"rules": list(scope.rules), "savable": scope.savable, "words": scope.words} for scope in card.scopes
            ]
            fields = _fields(card, *_CARD, "consequence", "afterwards")
            found = card.preview and _preview(card.preview)
            return {"type": "card", **fields, "scopes": scopes, "options": list(card.options), "preview": found}
        case events.Previewed(preview=events.Preview() as preview):
            return {"type": "preview", "card": event.card, **_preview(preview)}
        case events.Previewed():
            return {"type": "card_changed", **_fields(event, "card", "undo", "undoable")}
        case events.Answered():
            return {"type": "card_closed", **_fields(event, "card", "choice")}
        case events.ProgressView():
            rows = [_fields(row, "state", "text", "facts", "depth", "detail", "diff") for row in event.rows]
            progress = event.progress and {"done": event.progress[0], "total": event.progress[1]}
            fields = _fields(event, "id", "title", "summary", "finished")
            return {"type": "board", **fields, "rows": rows, "progress": progress}
        case events.RevertReported():
            lines = [{"text": text, "ok": ok} for ok, text in event.lines]
            return {"type": "reverted", **_fields(event, "headline", "complete"), "lines": lines}
    notice = notice_in(event)
    return {"type": "notice", **_fields(notice, "level", "text")} if notice else None


def notice_in(event: Event) -> events.Notice | None:
    """What a front end with no special place for an event tells its user."""
    match event:
        case events.Notice():
            return event
        case events.Nudged() | events.Compacted() if event.shown:
            return events.Notice(event.shown)
        case events.Waiting():
            return events.Notice(f"{event.reason} Trying again in {event.seconds:.0f} s.", "warning")
        case events.Drafted():
            return events.Notice(f"Edit this, and send it:\n{event.text}")
        case events.Rewound():
            return events.Notice(f"The conversation is back to before turn {event.turn}.")
    return None
