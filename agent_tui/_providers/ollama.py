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
    """A provider that speaks Ollama's `/api/chat`."""

    OPTIONAL: ClassVar = {"reasoning_effort": ("think",)}
    path = "//api/chat"

    def reply(self, request: Request) -> "_Reply":
        return _Reply(len(repr(request.messages)), self.endpoint.window or DEFAULT_WINDOW)

    def body(self, request: Request) -> dict[str, Any]:
        options = {"num_ctx": self.endpoint.window or DEFAULT_WINDOW, **self.sampling()}
        if most := self.endpoint.most_output(request):
            options["num_predict"] = most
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
        if request.tools:
            body["tools"] = function_tools(request.tools)
        return body | {"messages": _messages(request)}


def _messages(request: Request) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    if request.system:
        messages.append({"role": "system", "content": request.system})
    names: dict[str, str] = {}
    for message in request.messages:
        if isinstance(message, AssistantMessage):
            names |= {call.id: call.name for call in calls_of(message.parts)}
            messages.append(_assistant(message))
        elif isinstance(message, ResultMessage):
            result = {"content": message.content, "tool_name": names[message.id], "tool_call_id": message.id}
            messages.append({"role": "tool", **result})
        else:
            images = {"images": [image.data for image in message.images]} if message.images else {}
            messages.append({"role": "user", "content": message.text, **images})
    return messages


def _assistant(message: AssistantMessage) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": "assistant", "content": text_of(message.parts)}
    if thinking := "".join(part.text for part in message.parts if isinstance(part, Thinking)):
        entry["thinking"] = thinking
    if calls := calls_of(message.parts):
        entry["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls
        ]
    return entry


class _Reply:
    """Assembles one reply from the lines of an Ollama stream. `characters` is the size of what was sent."""

    def __init__(self, characters: int, window: int) -> None:
        self._characters = characters
        self._window = window
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[Call] = []
        self._reason: str | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        message = event.get("message") or {}
        if thinking := scrub(message.get("thinking") or ""):
            self._thinking.append(thinking)
            yield ReasoningDelta(thinking)
        if text := scrub(message.get("content") or ""):
            self._text.append(text)
            yield TextDelta(text)
        for call in message.get("tool_calls") or ():
            arguments = call["function"].get("arguments")
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            self._calls.append(parse_call(call.get("id") or "", call["function"]["name"], arguments))
        if event.get("done"):
            self._reason = event.get("done_reason") or "stop"
        if event.get("done") and "eval_count" in event:
            read = int(event.get("prompt_eval_count") or 0)
            yield Usage(input=read, output=int(event["eval_count"]))
            # No real text has twelve characters to a token, so the server must have left some out.
            if self._characters > 8000 and read < self._characters // 12:
                said = (
                    f"Ollama reports reading only {read:,} tokens, so it may have cut the prompt to a window of "
                    f"under {self._window:,}."
                )
                yield Notice(f"{said} Upgrade it, or lower context_window.", "warning")

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        parts: list[Part] = []
        if self._thinking:
            parts.append(Thinking("".join(self._thinking), {}))
        if self._text:
            parts.append(Text("".join(self._text)))
        return complete([*parts, *self._calls], "max_tokens" if self._reason == "length" else "end")
