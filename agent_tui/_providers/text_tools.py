"""Tools through text, for servers that have none, and calls written as text by any model."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from msgspec.structs import replace

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import Provider, StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Completion,
    Message,
    Part,
    Request,
    ResultMessage,
    Text,
    Thinking,
    ToolSpec,
    UserMessage,
    calls_of,
    text_of,
)
from agent_tui._providers.written_calls import ASKS_FOR_AN_EXAMPLE, OPENINGS, written_calls

_GUIDE = """
You have these tools:
<tools>{}</tools>

To use one, end your reply with its call, in this form:
<tool_call>{{"name": "tool_name", "arguments": {{"argument": "value"}}}}</tool_call>
The result then comes in a <tool_response>. Never write one yourself."""
_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_JSON_CALL = ('{"name"', '{\n  "name"')
_SLIPS = 2
"""How many unreadable calls in a row make us give up the server's own tools."""


def as_text(request: Request) -> Request:
    """Rewrite a request for a server without tools: they go into the prompt, and calls and results become text."""

    def written(message: Message) -> Message:
        if isinstance(message, ResultMessage):
            return UserMessage(f"<tool_response>\n{message.content}\n</tool_response>")
        if isinstance(message, UserMessage):
            return message
        calls = [
            json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
            for call in calls_of(message.parts)
        ]
        lines = [text_of(message.parts), *(f"<tool_call>{call}</tool_call>" for call in calls)]
        return AssistantMessage((Text("\n".join(filter(None, lines))),))

    tools = []
    for tool in request.tools:
        parameters = {key: value for key, value in tool.schema.items() if key != "type"}  # it is always an object
        tools.append({"name": tool.name, "description": tool.description, "parameters": parameters})
    guide = "\n" + _GUIDE.format(json.dumps(tools, ensure_ascii=False, separators=(",", ":"))) if tools else ""
    return replace(request, system=request.system + guide, tools=(), messages=tuple(map(written, request.messages)))


class _CallFilter:
    """Holds back what may turn out to be a call, and passes a leading <think> on as reasoning."""

    def __init__(self) -> None:
        self.shown = 0
        self._held = ""
        self._state: Literal["start", "thinking", "text", "call"] = "start"

    def take(self, delta: str) -> list[TextDelta | ReasoningDelta]:
        """Add a piece of the stream, and return what can now be shown."""
        if self._state == "call":  # the rest is read from the finished reply
            return []
        self._held += delta
        items: list[TextDelta | ReasoningDelta] = []
        if self._state == "start":
            self._classify_start()
        if self._state == "thinking":
            thought, closed, rest = self._held.partition("</think>")
            end = len(thought) if closed else _safe_end(thought, ("</think>",))
            if end:
                items.append(ReasoningDelta(thought[:end]))
            if closed:
                self._state = "text"
                self._held = rest
            else:
                self._held = thought[end:]
        if self._state == "text":
            if not self.shown:
                self._held = self._held.lstrip()
            if end := _safe_end(self._held, OPENINGS):
                items.append(TextDelta(self._held[:end]))
                self.shown += end
                self._held = self._held[end:]
            if self._held.startswith(OPENINGS):
                self._state = "call"
        return items

    def _classify_start(self) -> None:
        """Leave the first state once the reply has said enough to tell how it begins."""
        start = self._held.lstrip()
        if start.startswith("<think>"):
            self._state = "thinking"
            self._held = start.removeprefix("<think>")
        elif start.startswith(_JSON_CALL):
            self._state = "call"
        elif not any(opening.startswith(start) for opening in ("<think>", *_JSON_CALL)):
            self._state = "text"


def _safe_end(text: str, marks: tuple[str, ...]) -> int:
    """Where the first of these marks, or what may become one, begins."""
    for found in re.finditer(r"[<\[]", text):
        rest = text[found.start() : found.start() + 20]
        if any(rest.startswith(mark) or mark.startswith(rest) for mark in marks):
            return found.start()
    return len(text)


class TextTools:
    """Wraps a provider, to read calls that are written as text and to offer tools as text where need be.

    `native` is whether the server's own tools are used. With `adapts`, it gives them up when they fail.
    """

    def __init__(self, inner: Provider, native: bool, adapts: bool) -> None:
        self._inner = inner
        self._native = native
        self._adapts = adapts
        self._slips = 0

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        while True:
            call_filter = _CallFilter()
            try:
                async with aclosing(self._inner.stream(request if self._native else as_text(request))) as items:
                    async for item in items:
                        if isinstance(item, TextDelta):
                            for piece in call_filter.take(item.delta):
                                yield piece
                        elif isinstance(item, Completion):
                            self._slips = 0
                            item = self._read(item, request)
                            if rest := text_of(item.parts).lstrip()[call_filter.shown :]:
                                yield TextDelta(rest)
                            yield item
                        else:
                            yield item
                return
            except ProviderError as error:
                if error.fault == "slip":
                    self._slips += 1
                if not (self._native and self._adapts and (error.fault == "no_tools" or self._slips >= _SLIPS)):
                    raise
                self._native = False
                yield Notice(f"{error} Tools go through text from here on.", "warning")
                if call_filter.shown:
                    raise

    def _read(self, completion: Completion, request: Request) -> Completion:
        """Move a leading <think> and any written calls out of the reply's text, into parts of their own."""
        text = original = text_of(completion.parts)
        kept = [part for part in completion.parts if not isinstance(part, Text)]
        if thought := _THINK.match(text):
            kept.insert(0, Thinking(thought[1], {}))
            text = text[thought.end() :]
        last = request.messages[-1] if request.messages else None
        if completion.stop == "end" and not (isinstance(last, UserMessage) and ASKS_FOR_AN_EXAMPLE.search(last.text)):
            text, calls = written_calls(text, _callable_tools(request))
            kept += calls
        if text == original:
            return completion
        parts: list[Part] = [part for part in kept if isinstance(part, Thinking)]
        if text.strip():
            parts.append(Text(text))
        calls = calls_of(tuple(kept))
        stop = "tool_calls" if completion.stop == "end" and calls else completion.stop
        return replace(completion, parts=(*parts, *calls), stop=stop)

    async def close(self) -> None:
        await self._inner.close()


def _callable_tools(request: Request) -> dict[str, ToolSpec]:
    """The tools that a written call may name. `apply_patch` is taken from any model that may edit, offered or not."""
    tools = {tool.name: tool for tool in request.tools}
    if "edit_file" in tools:
        tools.setdefault("apply_patch", ToolSpec("apply_patch", "", {"properties": {"input": {"type": "string"}}}))
    return tools
