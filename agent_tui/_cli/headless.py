"""`agent-tui run`: one turn with no screen."""

import asyncio
import json
import os
import signal
import sys
from typing import Any

from agent_tui._config.settings import Config
from agent_tui._host.session import Session
from agent_tui._host.wiring import choose_model, open_session
from agent_tui._protocol.commands import Cancel, Send
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import (
    Compacted,
    Done,
    Event,
    Notice,
    Nudged,
    ReasoningDelta,
    Replied,
    TextDelta,
    ToolCalled,
    ToolResult,
    Waiting,
)
from agent_tui._protocol.exhibits import exhibit_in
from agent_tui._protocol.text import dollars, one_line, sanitise
from agent_tui._workspace.document import Document


def read_prompt(prompt: str) -> str:
    if prompt == "-":
        document = Document.decode(sys.stdin.buffer.read())
        if document is None:
            raise UsageError("Standard input is not text, so it cannot be the prompt.")
        prompt = document.text
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return prompt


def run_turn(config: Config, prompt: str, as_json: bool) -> int:
    async def run() -> int:
        session = await open_session(config, await choose_model(config), attended=False)
        printer = _Printer(session, as_json)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, session.send, Cancel())
        try:
            for notice in session.notices:
                printer.show(notice)
            session.watch(printer.show)
            session.send(Send(prompt))
            await session.idle()
        finally:
            await session.close()
        return 0 if printer.clean else 1

    return asyncio.run(run())


def public_event(event: Event, session: str) -> dict[str, Any] | None:
    """The events that scripts rely on. Fields may be added here, and never changed."""
    match event:
        case TextDelta():
            return {"type": "text", "delta": event.delta}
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


class _Printer:
    """The answer, or the events, go to standard output; all else goes to standard error."""

    def __init__(self, session: Session, as_json: bool) -> None:
        self.clean = False
        self._session = session
        self._as_json = as_json
        self._line_is_open = False

    def show(self, event: Event) -> None:
        if isinstance(event, Done):
            self.clean = event.stop == "end"
        if not self._as_json:
            self._narrate(event)
        elif public := public_event(event, self._session.id):
            self._write(json.dumps(public) + "\n")
        if isinstance(event, Notice):
            _tell(f"agent-tui: {event.text}")
        elif isinstance(event, Nudged | Compacted):
            _tell(f"agent-tui: {event.shown}")
        elif isinstance(event, Waiting):
            _tell(f"agent-tui: {event.reason} Trying again in {event.seconds:.0f} s.")
        elif isinstance(event, Done) and (event.detail or not self.clean):
            _tell(f"agent-tui: {event.detail or 'The turn was stopped.'}")

    def _narrate(self, event: Event) -> None:
        match event:
            case TextDelta() if text := sanitise(event.delta):
                self._write(text)
                self._line_is_open = not text.endswith("\n")
            case Replied() if self._line_is_open:
                self._write("\n")
                self._line_is_open = False
            case ToolCalled() if (exhibit := exhibit_in(event.name, event.arguments)) and not exhibit.asks:
                self._write(exhibit.plain() + "\n")
            case ToolResult():
                call = self._session.archive.results[event.evidence]
                facts = [event.status, event.summary, event.verdict.state if event.verdict else "", event.evidence]
                _tell(f"{call.tool} {one_line(call.subject, 100)} [{', '.join(filter(None, facts))}]")
            case Done() if event.usage.total:
                cost = "cost unknown" if event.cost is None else dollars(event.cost)
                _tell(f"[{event.usage.prompt:,} tokens in, {event.usage.output:,} out, {cost}, {event.seconds:.1f} s]")

    def _write(self, text: str) -> None:
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._session.send(Cancel())


def _tell(text: str) -> None:
    print(sanitise(text), file=sys.stderr)
