"""A scripted reply, and its events in each wire format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

_FRAGMENT = 12


@dataclass(frozen=True)
class Reply:
    """What the server answers to one request.

    `calls` are pairs of a tool's name and its arguments; arguments given as a string are sent as they are.
    A free-form tool's text is its argument `input`.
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
    """Cut a text, or arguments as JSON, into the small pieces in which a stream delivers it."""
    text = value if isinstance(value, str) else json.dumps(value)
    size = max(_FRAGMENT, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat_events(reply: Reply, number: int, signature: str) -> Iterator[Any]:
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
        prompt, read, write, output = _counts(reply)
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": write},
        }
        yield {"choices": [], "usage": usage}
    yield "[DONE]"


def anthropic_events(reply: Reply, number: int, signature: str) -> Iterator[Any]:
    names = {
        "input": "input_tokens",
        "cache_read": "cache_read_input_tokens",
        "cache_write": "cache_creation_input_tokens",
    }
    usage = reply.usage and {wire: reply.usage.get(name, 0) for name, wire in names.items()}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    blocks: list[tuple[dict[str, Any], list[dict[str, str]]]] = []
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _fragments(reply.reasoning)]
        signed = {"type": "signature_delta", "signature": signature}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signed]))
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _fragments(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(reply.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _fragments(arguments)]
        blocks.append(({"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.stop in ("drop", "hang"):
        return
    reason: str = reply.stop
    if reason == "end":
        reason = "tool_use" if reply.calls else "end_turn"
    usage = reply.usage and {"output_tokens": reply.usage.get("output", 0)}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _counts(reply: Reply) -> tuple[int, int, int, int]:
    """The whole prompt, cache reads, cache writes and output."""
    usage = reply.usage or {}
    read = usage.get("cache_read", 0)
    write = usage.get("cache_write", 0)
    return usage.get("input", 0) + read + write, read, write, usage.get("output", 0)


def _parsed(arguments: Mapping[str, Any] | str) -> Any:
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def responses_events(reply: Reply, number: int, signature: str) -> Iterator[Any]:
    items: list[dict[str, Any]] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": signature})
    if reply.text or reply.stop == "refusal":
        part = {"type": "refusal", "refusal": reply.text} if reply.stop == "refusal" else {"text": reply.text}
        content = [{"type": "output_text", **part}]
        items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    for index, (name, arguments) in enumerate(reply.calls):
        call = {"call_id": f"call_{number}_{index}", "name": name, "arguments": "".join(_fragments(arguments))}
        items.append({"type": "function_call", "id": f"fc_{number}_{index}", **call})
    for index, item in enumerate(items):
        kinds = {"reasoning": ("reasoning_summary_text", reply.reasoning), "message": ("output_text", reply.text)}
        kind, text = kinds.get(item["type"], ("function_call_arguments", item.get("arguments", "")))
        yield from (
            {"type": f"response.{kind}.delta", "output_index": index, "delta": piece} for piece in _fragments(text)
        )
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    if reply.stop not in ("drop", "hang"):
        prompt, read, write, output = _counts(reply)
        details = {"cached_tokens": read, "cache_write_tokens": write}
        counts = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
        usage: Any = reply.usage and {**counts, "input_tokens_details": details}
        cut = {"incomplete_details": {"reason": "max_output_tokens"}} if reply.stop == "max_tokens" else {}
        yield {
            "type": f"response.{'incomplete' if cut else 'completed'}",
            "response": {"id": f"resp_{number}", "usage": usage, **cut},
        }


def as_custom_calls(events: Iterator[Any], names: set[str]) -> Iterator[Any]:
    """The events of a Responses stream, in which the calls of these free-form tools carry their bare `input`."""
    for event in events:
        item = event.get("item", {})
        if item.get("type") == "function_call" and item["name"] in names:
            text = item.pop("arguments")
            with suppress(ValueError, KeyError, TypeError):
                text = json.loads(text)["input"]
            item |= {"type": "custom_tool_call", "input": text}
            for piece in _fragments(text):
                yield {
                    "type": "response.custom_tool_call_input.delta",
                    "output_index": event["output_index"],
                    "delta": piece,
                }
        yield event


def gemini_events(reply: Reply, number: int, signature: str) -> Iterator[Any]:
    parts: list[dict[str, Any]] = [{"text": piece, "thought": True} for piece in _fragments(reply.reasoning)]
    parts += [{"text": piece} for piece in _fragments(reply.text)]
    calls: list[dict[str, Any]] = [
        {"functionCall": {"name": name, "args": _parsed(arguments)}} for name, arguments in reply.calls
    ]
    first, *rest = calls or [{"text": ""}]
    for part in (*parts, {**first, "thoughtSignature": signature}, *rest):
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    if reply.stop not in ("drop", "hang"):
        prompt, read, _, output = _counts(reply)
        reason = {"end": "STOP", "max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}[reply.stop]
        usage = {"promptTokenCount": prompt, "cachedContentTokenCount": read, "candidatesTokenCount": output}
        yield {"candidates": [{"finishReason": reason}], "usageMetadata": usage}


def ollama_events(reply: Reply, number: int, signature: str) -> Iterator[Any]:
    messages: list[dict[str, Any]] = [{"thinking": piece} for piece in _fragments(reply.reasoning)]
    messages += [{"content": piece} for piece in _fragments(reply.text)]
    messages += [
        {"tool_calls": [{"function": {"name": name, "arguments": _parsed(given)}}]} for name, given in reply.calls
    ]
    yield from ({"message": {"role": "assistant", **message}, "done": False} for message in messages)
    if reply.stop not in ("drop", "hang"):
        prompt, _, _, output = _counts(reply)
        counts = {"prompt_eval_count": prompt, "eval_count": output} if reply.usage else {}
        yield {"done": True, "done_reason": "length" if reply.stop == "max_tokens" else "stop", **counts}
