"""OpenAI Responses, with nothing stored at OpenAI."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from agent_tui._protocol.events import ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Completion,
    Part,
    ReplyStop,
    Request,
    ResultMessage,
    Text,
    Thinking,
    ToolSpec,
    Usage,
)
from agent_tui._protocol.text import scrub
from agent_tui._providers.assembly import cache_key, complete, dropped, ended_badly, parse_call
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.faults import fault
from agent_tui._providers.wire import Wire

_INCOMPLETE: dict[str, ReplyStop] = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_LEAST_OUTPUT_TOKENS = 16
_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class Responses(Wire):
    """A provider that speaks the Responses API."""

    OPTIONAL: ClassVar = {
        "custom tools": ("custom", "grammar"),
        "summary": ("reasoning.summary", "reasoning summar"),
        "reasoning_effort": ("effort", "is not supported with the"),
        "include": ("encrypted content is not", "'include'"),
        "prompt_cache_key": ("prompt_cache_key",),
        "max_output_tokens": ("max_output_tokens",),
    }
    path = "/responses"

    def reply(self, request: Request) -> "_Reply":
        return _Reply(self.endpoint)

    @property
    def _has_custom_tools(self) -> bool:
        return self.endpoint.provider != "xai" and "custom tools" not in self.rejected

    def body(self, request: Request) -> dict[str, Any]:
        free_form = {tool.name for tool in request.tools if tool.grammar and self._has_custom_tools}
        items: list[dict[str, Any]] = []
        call_types: dict[str, str] = {}
        for message in request.messages:
            if isinstance(message, AssistantMessage):
                output = _output(message.parts, free_form)
                call_types |= {item["call_id"]: item["type"] for item in output if "call_id" in item}
                items += output
            elif isinstance(message, ResultMessage):
                kind = call_types.get(message.id, "function_call")
                items.append({"type": f"{kind}_output", "call_id": message.id, "output": message.content})
            else:
                images = [{"type": "input_image", "image_url": each.url, "detail": "auto"} for each in message.images]
                items.append({"role": "user", "content": [{"type": "input_text", "text": message.text}, *images]})
        thinks = not self.endpoint.model.startswith(("gpt-3", "gpt-4"))
        reasoning = {"effort": self.effort, "summary": "auto" if thinks and "summary" not in self.rejected else None}
        most = self.endpoint.most_output(request)
        optional = {
            "tools": [_tool(tool, free_form) for tool in request.tools],
            "reasoning": {name: value for name, value in reasoning.items() if value},
            "include": ["reasoning.encrypted_content"] if thinks else None,
            "prompt_cache_key": cache_key(request),
            "max_output_tokens": max(_LEAST_OUTPUT_TOKENS, most) if most else None,
            "instructions": request.system,
        }
        body = {"model": self.endpoint.model, "stream": True, "store": False, **self.sampling()}
        body |= {name: value for name, value in optional.items() if value and name not in self.rejected}
        return body | {"input": items}


def _tool(tool: ToolSpec, free_form: set[str]) -> dict[str, Any]:
    named = {"name": tool.name, "description": tool.description}
    if tool.name in free_form:
        return {"type": "custom", **named, "format": {"type": "grammar", "syntax": "lark", "definition": tool.grammar}}
    return {"type": "function", **named, "parameters": tool.schema, "strict": False}


def _output(parts: tuple[Part, ...], free_form: set[str]) -> list[dict[str, Any]]:
    """A reply as input items. Messages and calls lose their ids, which would tie each to the reasoning before it."""
    items: list[dict[str, Any]] = []
    phase: dict[str, Any] = {}
    for part in parts:
        if isinstance(part, Call) and part.name in free_form and isinstance(part.arguments.get("input"), str):
            text = part.arguments["input"]
            items.append({"type": "custom_tool_call", "call_id": part.id, "name": part.name, "input": text})
        elif isinstance(part, Call):
            arguments = json.dumps(part.arguments, ensure_ascii=False)
            items.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments})
        elif isinstance(part, Text):
            if part.text.strip():
                items.append({"role": "assistant", "content": part.text, **phase})
        elif "phase" in part.raw:
            phase = part.raw
        elif "type" in part.raw:  # a stored session may hold reasoning in the form of Chat Completions
            items.append(part.raw)
    # The server refuses a reasoning item that nothing follows.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    return items


class _Reply:
    """Assembles one reply from the events of a Responses stream."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._items: dict[int, dict[str, Any]] = {}
        self._streamed: dict[int, list[str]] = {}
        self._end: dict[str, Any] | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        kind = event.get("type")
        index = event.get("output_index", 0)
        if kind in _TEXT:
            self._streamed.setdefault(index, []).append(event["delta"])
            yield TextDelta(scrub(event["delta"]))
        elif kind in _REASONING:
            yield ReasoningDelta(scrub(event["delta"]))
        elif kind == "response.output_item.done":
            self._items[index] = event["item"]
        elif kind == "error":
            raise fault(self._endpoint, 200, event)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end = response = {"status": kind.partition(".")[2], **event["response"]}
            if usage := response.get("usage"):
                details = usage.get("input_tokens_details") or {}
                read = int(details.get("cached_tokens") or 0)
                write = int(details.get("cache_write_tokens") or 0)
                yield Usage(max(0, int(usage["input_tokens"]) - read - write), read, write, int(usage["output_tokens"]))
            if kind == "response.failed":
                raise fault(self._endpoint, 200, response.get("error") or "no reason given")

    def completion(self) -> Completion:
        if self._end is None:
            raise dropped()
        reason = (self._end.get("incomplete_details") or {}).get("reason")
        stop = _INCOMPLETE.get(reason or "") if reason or self._end["status"] == "incomplete" else "end"
        if stop is None:
            raise ended_badly(reason, "rejected")
        streamed: dict[int, dict[str, Any]] = {
            at: {"type": "message", "content": [{"text": "".join(pieces)}]} for at, pieces in self._streamed.items()
        }
        # A finished item is better than its deltas. The last event's list serves where none came on its own.
        items = streamed | (self._items or dict(enumerate(self._end.get("output") or [])))
        parts: list[Part] = []
        for _, item in sorted(items.items()):
            if item["type"] == "function_call" and (item.get("arguments") or stop == "end"):
                parts.append(parse_call(item.get("call_id") or "", item["name"], item.get("arguments") or ""))
            elif item["type"] == "custom_tool_call" and stop == "end":  # in a cut reply, nothing shows if it is whole
                parts.append(parse_call(item.get("call_id") or "", item["name"], json.dumps({"input": item["input"]})))
            elif item["type"] == "message":
                if any("refusal" in each for each in item["content"]):
                    stop = "refusal"
                if item.get("phase"):
                    parts.append(Thinking("", {"phase": item["phase"]}))
                text = "".join(each.get("text") or each.get("refusal") or "" for each in item["content"])
                parts.append(Text(scrub(text)))
            elif item["type"] == "reasoning":
                text = "\n\n".join(each.get("text", "") for each in item.get("summary") or item.get("content") or ())
                kept: dict[str, Any] = {
                    name: item[name] for name in ("type", "id", "summary", "encrypted_content") if name in item
                }
                parts.append(Thinking(scrub(text), kept if item.get("encrypted_content") else {}))
        cost = (self._end.get("usage") or {}).get("cost")
        return complete(parts, stop, float(cost) if isinstance(cost, int | float) else None)
