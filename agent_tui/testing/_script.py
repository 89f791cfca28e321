"""A scripted reply, and its events in each wire format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

_FRAGMENT = 12


@dataclass(frozen=True)
class Reply:
    """What the server answers to one request.

    `calls` are pairs of a tool's name and its arguments; arguments given as a string are sent as they are.
    `usage` has the keys `input`, `cache_read`, `cache_write` and `output`, or is None to report none.
    `stop` may also be `drop`, to close the connection early, or `hang`, to keep it open and silent.
    With a `status` other than 200, `text` is the error's message.
    """

    text: str = ""
    _: KW_ONLY
    calls: Sequence[tuple[str, Mapping[str, Any] | str]] = ()
    reasoning: str = ""
    stop: Literal["end", "max_tokens", "refusal", "drop", "hang"] = "end"
    usage: Mapping[str, int] | None = field(default_factory=lambda: {"input": 100, "output": 20})
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def _fragments(value: Mapping[str, Any] | str) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value)
    size = max(_FRAGMENT, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat_events(reply: Reply, number: int) -> Iterator[Any]:
    def chunk(delta: dict[str, Any], reason: str | None = None) -> dict[str, Any]:
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield from (chunk({"reasoning_content": piece}) for piece in _fragments(reply.reasoning))
    yield from (chunk({"content": piece}) for piece in _fragments(reply.text))
    for index, (name, arguments) in enumerate(reply.calls):
        yield chunk({"tool_calls": [{"index": index, "id": f"call_{number}_{index}", "function": {"name": name}}]})
        for piece in _fragments(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    if reply.stop in ("drop", "hang"):
        return
    reasons = {"end": "tool_calls" if reply.calls else "stop", "max_tokens": "length", "refusal": "content_filter"}
    yield chunk({}, reasons[reply.stop])
    if reply.usage is not None:
        read, write = reply.usage.get("cache_read", 0), reply.usage.get("cache_write", 0)
        usage = {
            "prompt_tokens": reply.usage.get("input", 0) + read + write,
            "completion_tokens": reply.usage.get("output", 0),
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": write},
        }
        yield {"choices": [], "usage": usage}
    yield "[DONE]"


def anthropic_events(reply: Reply, number: int) -> Iterator[Any]:
    names = {
        "input": "input_tokens",
        "cache_read": "cache_read_input_tokens",
        "cache_write": "cache_creation_input_tokens",
    }
    usage = reply.usage and {wire: reply.usage.get(name, 0) for name, wire in names.items()}
    yield {"type": "message_start", "message": {"usage": usage}}
    blocks: list[tuple[dict[str, Any], list[dict[str, str]]]] = []
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _fragments(reply.reasoning)]
        signature = {"type": "signature_delta", "signature": f"signed-{number}"}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]))
    if reply.text:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _fragments(reply.text)])
        )
    for index, (name, arguments) in enumerate(reply.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _fragments(arguments)]
        blocks.append(({"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.stop in ("drop", "hang"):
        return
    reason = reply.stop if reply.stop != "end" else "tool_use" if reply.calls else "end_turn"
    usage = reply.usage and {"output_tokens": reply.usage.get("output", 0)}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}
