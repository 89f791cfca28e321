"""Ollama's own API, the only one through which its context size can be set."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Completion,
    Part,
    Request,
    ResultMessage,
    Text,
    Thinking,
    Usage,
    calls_of,
    text_of,
)
from agent_tui._protocol.text import scrub
from agent_tui._providers.assembly import complete, dropped, function_tools, parse_call
from agent_tui._providers.wire import Wire

DEFAULT_WINDOW = 32_768


class Ollama(Wire):
    OPTIONAL: ClassVar = {"reasoning_effort": ("think",)}
    path = "//api/chat"

    def reply(self, request: Request) -> "_Reply":
        return _Reply(len(repr(request.messages)), self.endpoint.window or DEFAULT_WINDOW)

    def body(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [{"role": "system", "content": request.system}] * bool(request.system)
        names: dict[str, str] = {}
        for message in request.messages:
            if isinstance(message, AssistantMessage):
                calls = calls_of(message.parts)
                names |= {call.id: call.name for call in calls}
                optional = {
                    "thinking": "".join(part.text for part in message.parts if isinstance(part, Thinking)),
                    "tool_calls": [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in calls],
                }
                messages.append(
                    {"role": "assistant", "content": text_of(message.parts)} | {k: v for k, v in optional.items() if v}
                )
            elif isinstance(message, ResultMessage):
                result = {"content": message.content, "tool_name": names[message.id], "tool_call_id": message.id}
                messages.append({"role": "tool", **result})
            else:
                images = {"images": [image.data for image in message.images]} if message.images else {}
                messages.append({"role": "user", "content": message.text, **images})
        options = {"num_ctx": self.endpoint.window or DEFAULT_WINDOW, **self.sampling()}
        options |= {"num_predict": most} if (most := self.endpoint.most_output(request)) else {}
        # Without `truncate` and `shift`, an overflow would silently lose the start of the conversation.
        body: dict[str, Any] = {
            "model": self.endpoint.model,
            "stream": True,
            "options": options,
            "truncate": False,
            "shift": False,
        }
        if effort := self.effort:
            body["think"] = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}.get(effort, effort)
        return body | ({"tools": function_tools(request.tools)} if request.tools else {}) | {"messages": messages}


class _Reply:
    def __init__(self, characters: int, window: int) -> None:
        self._characters = characters
        self._window = window
        self._text = self._thinking = ""
        self._calls: list[Call] = []
        self._reason: str | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        message = event.get("message") or {}
        if thinking := scrub(message.get("thinking") or ""):
            self._thinking += thinking
            yield ReasoningDelta(thinking)
        if text := scrub(message.get("content") or ""):
            self._text += text
            yield TextDelta(text)
        for call in message.get("tool_calls") or ():
            arguments = call["function"].get("arguments")
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            self._calls.append(parse_call(call.get("id") or "", call["function"]["name"], arguments))
        if event.get("done"):
            self._reason = event.get("done_reason") or "stop"
        if event.get("done") and "eval_count" in event:
            yield Usage(read := int(event.get("prompt_eval_count") or 0), 0, 0, int(event["eval_count"]))
            if self._characters > 8000 and read < self._characters // 12:
                said = (
                    f"Ollama reports reading only {read:,} tokens, so it may have cut the prompt to a window of "
                    f"under {self._window:,}."
                )
                yield Notice(f"{said} Upgrade it, or lower context_window.", "warning")

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        parts: list[Part] = [
            *[Thinking(self._thinking, {})] * bool(self._thinking),
            *[Text(self._text)] * bool(self._text),
        ]
        return complete([*parts, *self._calls], "max_tokens" if self._reason == "length" else "end")
