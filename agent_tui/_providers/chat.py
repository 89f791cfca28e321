"""Chat Completions, as OpenAI and the many servers that copy it speak it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import StringIO
from itertools import zip_longest
from typing import Any, ClassVar
from urllib.parse import urlsplit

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
from agent_tui._providers.assembly import CACHED, cache_key, complete, dropped, ended_badly, function_tools, parse_call
from agent_tui._providers.http import DONE, Refused
from agent_tui._providers.wire import Wire

_STOPS: dict[str, ReplyStop] = {
    "length": "max_tokens",
    "content_filter": "refusal",
    "model_length": "context_exceeded",
    "error": "error",
    "insufficient_system_resource": "error",
}
_WANTS_REASONING = re.compile(
    r"(?i)reasoning_content.*(passed back|is missing|is required)|missing\W+reasoning_content"
)
_REPLAYED = {"reasoning": "replayed reasoning", "thinking_chunk": "replayed thinking"}
"""The names under which these are left out. A request has a field `reasoning` of its own."""


class Chat(Wire):
    """A provider that speaks Chat Completions, with the quirks of the servers that are known to have some."""

    OPTIONAL: ClassVar = {
        "stream_options": ("stream_options",),
        "max_tokens": ("max_tokens",),
        "reasoning_content": ("reasoning_content",),
        "cache_control": ("cache_control",),
        "reasoning_effort": ("reasoning_effort", "reasoning.effort", "reasoningeffort"),
        "patterns": ("pattern must start",),
        "prompt_cache_key": ("prompt_cache_key",),
        "replayed reasoning": ("reasoning",),
        "replayed thinking": ("think",),
    }

    @property
    def path(self) -> str:
        return "/v1/chat/completions" if "bare address" in self.rejected else "/chat/completions"

    def reply(self, request: Request) -> "_Reply":
        return _Reply()

    def adapt(self, error: Refused, request: Request, body: dict[str, Any]) -> str | None:
        """Also fill in missing reasoning, and try under `/v1` if an address with no path is not found."""
        if _WANTS_REASONING.search(str(error)):
            self.rejected.add("no reasoning")
            self.rejected.discard("reasoning_content")
            return "no reasoning" if self.body(request) != body else None
        if error.status == 404 and not urlsplit(self.endpoint.url).path and "bare address" not in self.rejected:
            self.rejected.add("bare address")
            return "bare address"
        return super().adapt(error, request, body)

    def body(self, request: Request) -> dict[str, Any]:
        endpoint = self.endpoint
        body: dict[str, Any] = {"model": endpoint.model, "stream": True, **self.sampling()}
        if endpoint.provider != "mistral":
            body["stream_options"] = {"include_usage": True}
        if tools := function_tools(request.tools):
            body["tools"] = _without_patterns(tools) if "patterns" in self.rejected else tools
        if most := endpoint.most_output(request):
            body["max_completion_tokens" if "max_tokens" in self.rejected else "max_tokens"] = most
        if self.effort and endpoint.provider == "openrouter":
            body["reasoning"] = {"effort": self.effort}
        elif self.effort == "none" and endpoint.provider == "deepseek":
            body["thinking"] = {"type": "disabled"}
        elif self.effort:
            body["reasoning_effort"] = self.effort
        if endpoint.provider == "mistral":
            body["prompt_cache_key"] = cache_key(request)
        messages = self._messages(request)
        if endpoint.claude and endpoint.provider == "openrouter":
            body |= CACHED
        elif endpoint.claude and "cache_control" not in self.rejected:
            _mark_for_the_cache(messages)
        return {name: value for name, value in body.items() if name not in self.rejected} | {"messages": messages}

    def _messages(self, request: Request) -> list[dict[str, Any]]:
        provider = self.endpoint.provider
        wire_id = _nine_characters if provider == "mistral" else str
        messages: list[dict[str, Any]] = []
        if request.system:
            messages.append({"role": "system", "content": request.system})
        for message in request.messages:
            if isinstance(message, AssistantMessage):
                messages.append(self._with_reasoning(_assistant(message, wire_id), message))
            elif isinstance(message, ResultMessage):
                messages.append({"role": "tool", "tool_call_id": wire_id(message.id), "content": message.content})
            else:  # many chat templates insist that roles alternate
                before = messages[-1]["role"] if messages else ""
                if provider == "mistral" and before == "tool":
                    messages.append({"role": "assistant", "content": "I have the results."})
                earlier = messages.pop()["content"] if before == "user" else ""
                messages.append({"role": "user", "content": _user_content(earlier, message)})
        return messages

    def _with_reasoning(self, entry: dict[str, Any], message: AssistantMessage) -> dict[str, Any]:
        """Add a reply's reasoning in the form in which it came. Some servers want the field even where none is left."""
        if self.endpoint.provider == "deepseek":
            entry["reasoning_content"] = ""
        for part in message.parts:
            if isinstance(part, Thinking):
                entry |= part.raw
        entry = {name: value for name, value in entry.items() if _REPLAYED.get(name, name) not in self.rejected}
        if "no reasoning" in self.rejected:
            entry["reasoning_content"] = entry.get("reasoning_content") or " "
        if chunk := entry.pop("thinking_chunk", None):
            entry["content"] = [chunk, {"type": "text", "text": entry["content"]}] if entry["content"] else [chunk]
        return entry


def _mark_for_the_cache(messages: list[dict[str, Any]]) -> None:
    """Have a gateway cache Claude's prompt: to the system prompt, and to the ends of this request and of the last."""
    ends: list[dict[str, Any]] = []
    for message, following in zip_longest(messages, messages[1:]):
        if message["role"] == "assistant" or not message["content"]:
            continue
        content = message["content"]
        if message["role"] != "tool" and isinstance(content, str):
            message["content"] = [{"type": "text", "text": content}]
        if message["role"] == "system":
            message["content"] = [{"type": "text", "text": content, **CACHED}]
        elif following is None or following["role"] == "assistant":
            ends.append(message)
    for message in ends[-2:]:
        marked = message if message["role"] == "tool" else message["content"][-1]
        marked |= CACHED


def _without_patterns(node: Any) -> Any:
    """A schema without its patterns, since llama-server refuses a whole request for one that is not anchored.

    Calls are still checked against them here.
    """
    if isinstance(node, dict):
        return {key: _without_patterns(v) for key, v in node.items() if key != "pattern" or not isinstance(v, str)}
    return list(map(_without_patterns, node)) if isinstance(node, list) else node


def _nine_characters(identifier: str) -> str:
    """A call's id in the only form that Mistral takes."""
    fits = len(identifier) == 9 and identifier.isalnum()
    return identifier if fits else hashlib.sha256(identifier.encode()).hexdigest()[:9]


def _user_content(earlier: str | list[dict[str, Any]], message: UserMessage) -> str | list[dict[str, Any]]:
    """A user message's content, joined to that of the user message just before it."""
    if isinstance(earlier, str) and not message.images:
        return f"{earlier}\n\n{message.text}" if earlier else message.text
    if isinstance(earlier, str):
        earlier = [{"type": "text", "text": earlier}] if earlier else []
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    return [*earlier, {"type": "text", "text": message.text}, *images]


def _assistant(message: AssistantMessage, wire_id: Callable[[str], str]) -> dict[str, Any]:
    calls = [
        {
            "id": wire_id(call.id),
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            **(call.extra or {}),
        }
        for call in calls_of(message.parts)
    ]
    entry: dict[str, Any] = {"role": "assistant", "content": text_of(message.parts) or (None if calls else "")}
    if calls:
        entry["tool_calls"] = calls
    return entry


@dataclass
class _CallDraft:
    """A call whose fragments are still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] | None = None


class _Reply:
    """Assembles one reply from the chunks of a Chat Completions stream."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = ""
        self._signature: dict[str, str] = {}
        self._details: list[dict[str, Any]] = []
        self._open_details: dict[tuple[Any, Any], dict[str, Any]] = {}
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
            if isinstance(usage.get("cost"), int | float):
                self._cost = float(usage["cost"])
            yield _usage(usage)

    def _take_delta(self, delta: dict[str, Any]) -> Iterator[StreamItem]:
        content = delta.get("content") or ""
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or ""
        if reasoning:
            self._reasoning_field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if isinstance(content, list):
            for chunk in (part for part in content if part.get("type") == "thinking"):
                self._reasoning_field = "thinking_chunk"
                reasoning += "".join(piece.get("text", "") for piece in chunk.get("thinking", []))
                if chunk.get("signature"):
                    self._signature = {"signature": chunk["signature"]}
            content = "".join(part.get("text", "") for part in content)
        self._refused |= bool(delta.get("refusal"))
        if reasoning:
            self._reasoning.append(reasoning)
            yield ReasoningDelta(scrub(reasoning))
        if text := content + (delta.get("refusal") or ""):
            self._text.append(text)
            yield TextDelta(scrub(text))
        for detail in delta.get("reasoning_details") or []:
            self._take_detail(detail)
        for fragment in delta.get("tool_calls") or []:
            self._take_call(fragment)

    def _take_detail(self, detail: dict[str, Any]) -> None:
        """Merge a fragment of `reasoning_details`, which must be sent back whole."""
        key = (detail.get("index"), detail.get("type"))
        kept = self._open_details.get(key)
        # Encrypted ones come whole, and may share an index.
        if kept is None or (detail.get("data") and kept.get("data")):
            kept = self._open_details[key] = {}
            self._details.append(kept)
        for name, value in detail.items():
            if name in ("text", "summary") and isinstance(value, str):
                if not isinstance(kept.get(name), StringIO):
                    kept[name] = StringIO()
                kept[name].write(value)
            elif value or name not in kept:
                kept[name] = value

    def _to_replay(self, reasoning: str) -> dict[str, Any]:
        """The fields in which the reasoning goes back. Details hold all that `reasoning` does."""
        raw: dict[str, Any] = {}
        if self._reasoning_field == "thinking_chunk":
            thinking = [{"type": "text", "text": reasoning}]
            raw["thinking_chunk"] = {"type": "thinking", "thinking": thinking, **self._signature}
        elif self._reasoning_field == "reasoning_content" or (self._reasoning_field and not self._details):
            raw[self._reasoning_field] = reasoning
        if self._details:
            raw["reasoning_details"] = [
                {name: value.getvalue() if isinstance(value, StringIO) else value for name, value in detail.items()}
                for detail in self._details
            ]
        return raw

    def _draft_for(self, index: int | None, identifier: str) -> _CallDraft | None:
        """The call that a fragment seems to continue. Some servers send no index, and some no id either."""
        if index is not None:
            return self._by_index.get(index)
        for draft in reversed(self._calls):
            if identifier in ("", draft.id):
                return draft
        return None

    def _take_call(self, fragment: dict[str, Any]) -> None:
        index = fragment.get("index")
        identifier = str(fragment.get("id") or "")
        function = fragment.get("function") or {}
        arguments = function.get("arguments")
        if arguments is None:
            arguments = ""
        elif not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        draft = self._draft_for(index, identifier)
        # With no id to go by, a name after finished arguments is all that tells of a new call.
        follows = draft and function.get("name") and (arguments or index is None) and _is_whole(draft)
        if draft is None or follows or (identifier and draft.id and identifier != draft.id):
            draft = _CallDraft()
            self._calls.append(draft)
        if index is not None:
            self._by_index[index] = draft
        draft.id = draft.id or identifier
        draft.name = draft.name or function.get("name") or ""
        draft.arguments.append(arguments)
        if extra := fragment.get("extra_content"):
            draft.extra = {"extra_content": extra}

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        stop = _STOPS.get(self._reason, "refusal" if self._refused else "end")
        if stop == "error":
            raise ended_badly(self._reason, "busy")
        reasoning = scrub("".join(self._reasoning))
        raw = self._to_replay(reasoning)
        parts: list[Part] = []
        if reasoning or raw:
            parts.append(Thinking(reasoning, raw))
        if text := scrub("".join(self._text)):
            parts.append(Text(text))
        for draft in self._calls:
            arguments = "".join(draft.arguments)
            if arguments or stop == "end":  # in a reply that was cut, no arguments means that none came yet
                parts.append(parse_call(draft.id, draft.name, arguments, draft.extra))
        return complete(parts, stop, self._cost)


def _is_whole(draft: _CallDraft) -> bool:
    """Whether the arguments are a complete JSON object. The look at their end saves parsing them at every fragment."""
    if not "".join(draft.arguments[-3:]).rstrip().endswith("}"):
        return False
    return parse_call("", "", "".join(draft.arguments)).malformed is None


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    prompt = int(usage.get("prompt_tokens") or 0)
    read = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
    write = int(details.get("cache_write_tokens") or 0)
    # Some servers count reasoning in the total, and not in `completion_tokens`.
    output = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt)
    return Usage(max(0, prompt - read - write), read, write, output)
