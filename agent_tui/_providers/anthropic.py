"""The wire format of Anthropic's Messages API."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from agent_tui._protocol.events import ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Completion,
    Image,
    Message,
    Part,
    ReplyStop,
    Request,
    Text,
    Thinking,
    Usage,
    UserMessage,
)
from agent_tui._protocol.text import scrub
from agent_tui._providers.assembly import (
    CACHED,
    complete,
    dropped,
    ended_badly,
    expecting_shape,
    parse_call,
    thinking_budget,
)
from agent_tui._providers.http import Refused
from agent_tui._providers.wire import Wire

_STOPS: dict[str, ReplyStop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_calls",
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "pause_turn": "pause",
    "model_context_window_exceeded": "context_exceeded",
}
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3|[a-z]+-4(-[0-5])?(-\d{8}|-latest)?$)")
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
"""The field that each kind of delta carries."""
_LEAST_THINKING_TOKENS = 1024


class Anthropic(Wire):
    """A provider that speaks the Messages API."""

    OPTIONAL: ClassVar = {
        "eager_input_streaming": ("eager_input_streaming",),
        "reasoning_effort": ("effort", "budget_tokens"),
        "thinking": ("adaptive", "thinking.type", "thinking.display", "thinking: extra"),
        "long replies": ("max_tokens",),
    }

    @property
    def path(self) -> str:
        if self.endpoint.provider == "vertex":
            return f"/models/{quote(self.endpoint.model, safe='@')}:streamRawPredict"
        return "/v1/messages"

    def reply(self, request: Request) -> "MessageReply":
        return MessageReply()

    def adapt(self, error: Refused, request: Request, body: dict[str, Any]) -> str | None:
        """Also ask for a shorter reply, if it is the room kept for that which makes the request too long."""
        if error.fault == "context" and "max_tokens" in str(error) and "long replies" not in self.rejected:
            self.rejected.add("long replies")
            return "long replies" if self.body(request) != body else None
        return super().adapt(error, request, body)

    def body(self, request: Request) -> dict[str, Any]:
        endpoint = self.endpoint
        adaptive = bool(endpoint.claude) and not _BEFORE_ADAPTIVE_THINKING.match(endpoint.claude)
        most = endpoint.most_output(request) or self._longest_reply(adaptive)
        body: dict[str, Any] = {"model": endpoint.model, "max_tokens": most, "stream": True}
        if endpoint.provider == "vertex":
            del body["model"]
            body["anthropic_version"] = "vertex-2023-10-16"
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **CACHED}]
        body["messages"] = _messages(request)

        if request.tools:
            # Without this, an argument is held back until it is whole, and a long one looks like a stall.
            eager = {} if "eager_input_streaming" in self.rejected else {"eager_input_streaming": True}
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema, **eager}
                for tool in request.tools
            ]
        effort = self.effort
        if adaptive and effort != "none" and "thinking" not in self.rejected:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if adaptive and effort:
            body["output_config"] = {"effort": claude_effort(effort)}
        elif effort and effort != "none" and most > _LEAST_THINKING_TOKENS and _may_think(body["messages"]):
            body["thinking"] = {"type": "enabled", "budget_tokens": min(thinking_budget(effort), most - 1)}
        return body | self.sampling()

    def _longest_reply(self, adaptive: bool) -> int:
        """The most tokens that the model can write, since the API wants a limit."""
        model = self.endpoint.claude
        if model.startswith("claude-3"):
            return 8192
        if "long replies" in self.rejected:
            return 32_000
        if adaptive:
            return 128_000
        return 64_000 if "-4-5" in model else 32_000


def claude_effort(effort: str) -> str:
    """A reasoning effort as Claude takes it. It has none below "low"."""
    return "low" if effort in ("none", "minimal") else effort


def _may_think(messages: list[dict[str, Any]]) -> bool:
    """Whether thinking with a budget may be on. It may not amid calls that began with none, or that have lost it."""
    first = None
    for message in reversed(messages):
        kind = message["content"][0]["type"]
        if message["role"] == "assistant":
            first = kind
        elif kind != "tool_result":
            break
    return first in (None, "thinking", "redacted_thinking")


def _messages(request: Request) -> list[dict[str, Any]]:
    """The conversation with alternating roles, and with marks for the prompt cache."""
    messages: list[dict[str, Any]] = []
    for message in request.messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        if blocks := _blocks(message):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += blocks
    # The end of the last request is marked too, since a cache hit is only looked for a few blocks back.
    from_user = [entry for entry in messages if entry["role"] == "user"]
    for entry in from_user[-2:]:
        entry["content"][-1] |= CACHED
    return messages


def user_blocks(text: str, images: Sequence[Image]) -> list[dict[str, Any]]:
    """The content of a user's message."""
    sources = [{"type": "base64", "media_type": each.media_type, "data": each.data} for each in images]
    return [*({"type": "image", "source": source} for source in sources), {"type": "text", "text": text}]


def _blocks(message: Message) -> list[dict[str, Any]]:
    if isinstance(message, UserMessage):
        return user_blocks(message.text, message.images)
    if isinstance(message, AssistantMessage):
        return [block for block in map(_block, message.parts) if block]
    failed = {} if message.ok else {"is_error": True}
    return [{"type": "tool_result", "tool_use_id": message.id, "content": message.content, **failed}]


def _block(part: Part) -> dict[str, Any]:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, Text):
        return {"type": "text", "text": part.text} if part.text.strip() else {}
    return part.raw


class MessageReply:
    """Assembles one reply from the events of a Messages stream."""

    def __init__(self) -> None:
        self._blocks: dict[int, dict[str, Any]] = {}
        self._fragments: dict[int, dict[str, list[str]]] = {}
        self._closed: set[int] = set()
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None
        self._ended = False

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        match event.get("type"):
            case "message_start":
                yield from self._count(event["message"].get("usage"))
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self._fragments[event["index"]] = {}
                yield from _shown("text", block.get("text"))
                yield from _shown("thinking", block.get("thinking"))
            case "content_block_delta" if event["delta"].get("type") in _FIELDS:
                name = _FIELDS[event["delta"]["type"]]
                self._fragments[event["index"]].setdefault(name, []).append(event["delta"][name] or "")
                yield from _shown(name, event["delta"][name])
            case "content_block_stop":
                self._closed.add(event["index"])
            case "message_delta":
                self._reason = event["delta"].get("stop_reason") or self._reason
                yield from self._count(event.get("usage"))
            case "message_stop":
                self._ended = True

    def _count(self, usage: dict[str, Any] | None) -> Iterator[Usage]:
        if usage:
            self._usage |= {name: value for name, value in usage.items() if value is not None}
            yield Usage(
                input=int(self._usage.get("input_tokens", 0)),
                cache_read=int(self._usage.get("cache_read_input_tokens", 0)),
                cache_write=int(self._usage.get("cache_creation_input_tokens", 0)),
                output=int(self._usage.get("output_tokens", 0)),
                cache_write_1h=int(self._usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0),
            )

    def completion(self) -> Completion:
        if not self._ended:
            raise dropped()
        stop = _STOPS.get(self._reason or "end_turn")
        if stop is None:
            raise ended_badly(self._reason, "rejected")
        with expecting_shape():
            return complete([self._part(index) for index in self._blocks], stop)

    def _part(self, index: int) -> Part:
        block = dict(self._blocks[index])
        joined = {name: "".join(pieces) for name, pieces in self._fragments[index].items()}
        arguments = joined.pop("partial_json", "")
        block |= {name: (block.get(name) or "") + text for name, text in joined.items()}
        if block["type"] == "text":
            return Text(scrub(block["text"]))
        if block["type"] == "tool_use":
            if index not in self._closed and not arguments:
                return Call(block.get("id") or "", block["name"], {}, malformed="")
            arguments = arguments or json.dumps(block.get("input"))
            return parse_call(block.get("id") or "", block["name"], arguments)
        if arguments:
            block["input"] = parse_call("", "", arguments).arguments
        unsigned = block["type"] == "thinking" and not block.get("signature")
        return Thinking(scrub(block.get("thinking") or ""), {} if unsigned else block)


def _shown(field: str, text: str | None) -> Iterator[StreamItem]:
    if text and field in ("text", "thinking"):
        yield TextDelta(scrub(text)) if field == "text" else ReasoningDelta(scrub(text))
