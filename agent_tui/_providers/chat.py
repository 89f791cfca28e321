"""Chat Completions, as OpenAI and the many servers that copy it speak it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import urlsplit

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Completion,
    Part,
    ReplyStop,
    Request,
    ResultMessage,
    Text,
    Thinking,
    Usage,
    UserMessage,
    calls_of,
    text_of,
)
from agent_tui._protocol.text import scrub
from agent_tui._providers.assembly import complete, dropped, function_tools, parse_call
from agent_tui._providers.http import DONE, Refused
from agent_tui._providers.wire import Wire

_STOPS: dict[str, ReplyStop] = {
    "length": "max_tokens", "content_filter": "refusal", "model_length": "context_exceeded",
    "error": "error", "insufficient_system_resource": "error",
}  # fmt: skip


class Chat(Wire):
    OPTIONAL: ClassVar = {
        **{name: (name,) for name in ("stream_options", "max_tokens", "reasoning_content", "cache_control")},
        "reasoning_effort": ("reasoning_effort", "reasoning.effort", "reasoningeffort"),
        "patterns": ("pattern must start",),
    }

    @property
    def path(self) -> str:
        return "/v1" * ("bare address" in self.rejected) + "/chat/completions"

    def reply(self, request: Request) -> "_Reply":
        return _Reply()

    def adapt(self, error: Refused, request: Request, body: dict[str, Any]) -> str | None:
        if error.status == 404 and not urlsplit(self.endpoint.url).path and "bare address" not in self.rejected:
            self.rejected.add("bare address")
            return "bare address"
        return super().adapt(error, request, body)

    def body(self, request: Request) -> dict[str, Any]:
        endpoint, mistral = self.endpoint, self.endpoint.provider == "mistral"
        name = _nine_characters if mistral else str
        messages: list[dict[str, Any]] = [{"role": "system", "content": request.system}] * bool(request.system)
        for message in request.messages:
            if isinstance(message, AssistantMessage):
                needs = {"reasoning_content": ""} if endpoint.provider == "deepseek" and calls_of(message.parts) else {}
                messages.append(self._without_rejected(needs | _assistant(message, name)))
            elif isinstance(message, ResultMessage):
                messages.append({"role": "tool", "tool_call_id": name(message.id), "content": message.content})
            else:  # many chat templates insist that roles alternate
                before = messages[-1]["role"] if messages else ""
                if mistral and before == "tool":
                    messages.append({"role": "assistant", "content": "I have the results."})
                earlier = messages.pop()["content"] if before == "user" else ""
                messages.append({"role": "user", "content": _user_content(earlier, message)})
        body: dict[str, Any] = {"model": endpoint.model, "stream": True, **self.sampling()}
        body |= {} if mistral else {"stream_options": {"include_usage": True}}
        if tools := function_tools(request.tools):
            body["tools"] = _without_patterns(tools) if "patterns" in self.rejected else tools
        if most := endpoint.most_output(request):
            body["max_completion_tokens" if "max_tokens" in self.rejected else "max_tokens"] = most
        if effort := self.effort:
            body |= (
                {"reasoning": {"effort": effort}} if endpoint.provider == "openrouter" else {"reasoning_effort": effort}
            )
        if endpoint.provider == "openrouter" and endpoint.model.startswith("anthropic/"):
            body["cache_control"] = {"type": "ephemeral"}
        return self._without_rejected(body) | {"messages": messages}

    def _without_rejected(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self.rejected}


def _without_patterns(node: Any) -> Any:
    """llama-server refuses a whole request for one pattern that is not anchored. Calls are still held to them."""
    if isinstance(node, dict):
        return {key: _without_patterns(v) for key, v in node.items() if key != "pattern" or not isinstance(v, str)}
    return list(map(_without_patterns, node)) if isinstance(node, list) else node


def _nine_characters(identifier: str) -> str:
    """The only ids that Mistral takes."""
    fits = len(identifier) == 9 and identifier.isalnum()
    return identifier if fits else hashlib.sha256(identifier.encode()).hexdigest()[:9]


def _user_content(earlier: str | list[dict[str, Any]], message: UserMessage) -> str | list[dict[str, Any]]:
    if isinstance(earlier, str) and not message.images:
        return f"{earlier}\n\n{message.text}" if earlier else message.text
    parts = [{"type": "text", "text": earlier}] * bool(earlier) if isinstance(earlier, str) else earlier
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    return [*parts, {"type": "text", "text": message.text}, *images]


def _assistant(message: AssistantMessage, name: Callable[[str], str]) -> dict[str, Any]:
    calls = [
        {
            "id": name(call.id),
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            **(call.extra or {}),
        }
        for call in calls_of(message.parts)
    ]
    entry: dict[str, Any] = {"role": "assistant", "content": text_of(message.parts) or (None if calls else "")}
    for part in message.parts:
        entry |= part.raw if isinstance(part, Thinking) else {}
    return entry | ({"tool_calls": calls} if calls else {})


@dataclass
class _CallDraft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] | None = None


class _Reply:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._replays_reasoning = False
        self._details: dict[tuple[Any, Any], dict[str, Any]] = {}
        self._calls: list[_CallDraft] = []
        self._by_index: dict[int, _CallDraft] = {}
        self._reason: str | None = None
        self._refused = False
        self._cost: float | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        if event is DONE:
            self._reason = self._reason or "stop"
        for choice in (event.get("choices") or [])[:1]:
            # A server that ignores `stream` sends the whole message at once.
            yield from self._take_delta(choice.get("delta") or choice.get("message") or {})
            if self._reason not in _STOPS:
                self._reason = choice.get("finish_reason") or self._reason
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._cost = float(usage["cost"]) if isinstance(usage.get("cost"), int | float) else self._cost
            yield _usage(usage)

    def _take_delta(self, delta: dict[str, Any]) -> Iterator[StreamItem]:
        content, reasoning = delta.get("content") or "", delta.get("reasoning_content") or delta.get("reasoning") or ""
        if isinstance(content, list):
            reasoning += "".join(piece.get("text", "") for part in content for piece in part.get("thinking", []))
            content = "".join(part.get("text", "") for part in content)
        self._replays_reasoning |= bool(delta.get("reasoning_content"))
        self._refused |= bool(delta.get("refusal"))
        if reasoning:
            self._reasoning.append(reasoning)
            yield ReasoningDelta(scrub(reasoning))
        if text := content + (delta.get("refusal") or ""):
            self._text.append(text)
            yield TextDelta(scrub(text))
        for detail in delta.get("reasoning_details") or []:
            kept = self._details.setdefault((detail.get("index"), detail.get("type")), {})
            for name, value in detail.items():
                joins = name in ("text", "summary") and isinstance(value, str)
                kept[name] = (kept.get(name) or "") + value if joins else value or kept.get(name, value)
        for fragment in delta.get("tool_calls") or []:
            self._take_call(fragment)

    def _take_call(self, fragment: dict[str, Any]) -> None:
        index, identifier, function = (
            fragment.get("index"),
            str(fragment.get("id") or ""),
            fragment.get("function") or {},
        )
        if index is not None:
            draft = self._by_index.get(index)
        else:
            draft = next((each for each in reversed(self._calls) if identifier in ("", each.id)), None)
        arguments = function.get("arguments")
        arguments = "" if arguments is None else arguments if isinstance(arguments, str) else json.dumps(arguments)
        # With no id to go by, a name after finished arguments is all that tells of a new call.
        follows = draft and function.get("name") and (arguments or index is None) and _is_whole(draft)
        if draft is None or follows or (identifier and draft.id and identifier != draft.id):
            self._calls.append(draft := _CallDraft())
        if index is not None:
            self._by_index[index] = draft
        draft.id, draft.name = draft.id or identifier, draft.name or function.get("name") or ""
        draft.arguments.append(arguments)
        if extra := fragment.get("extra_content"):
            draft.extra = {"extra_content": extra}

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        stop = _STOPS.get(self._reason, "refusal" if self._refused else "end")
        if stop == "error":
            raise ProviderError(f"The reply ended with the reason {self._reason!r}.", "rejected")
        text, reasoning = scrub("".join(self._text)), scrub("".join(self._reasoning))
        raw: dict[str, Any] = {"reasoning_content": reasoning} if self._replays_reasoning else {}
        raw |= {"reasoning_details": list(self._details.values())} if self._details else {}
        parts: list[Part] = [Thinking(reasoning, raw)] if reasoning or raw else []
        parts += [Text(text)] if text else []
        for draft in self._calls:
            arguments = "".join(draft.arguments)
            if arguments or stop == "end":  # in a reply that was cut, no arguments means that none came yet
                parts.append(parse_call(draft.id, draft.name, arguments, draft.extra))
        return complete(parts, stop, self._cost)


def _is_whole(draft: _CallDraft) -> bool:
    if not "".join(draft.arguments[-3:]).rstrip().endswith("}"):
        return False
    return parse_call("", "", "".join(draft.arguments)).malformed is None


def _usage(usage: dict[str, Any]) -> Usage:
    details, prompt = usage.get("prompt_tokens_details") or {}, int(usage.get("prompt_tokens") or 0)
    read = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
    write = int(details.get("cache_write_tokens") or 0)
    output = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt)
    return Usage(max(0, prompt - read - write), read, write, output)
