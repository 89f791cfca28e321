"""Messages as the protocol has them, to and from our own."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from agent_tui._agent.context.history import INTERRUPTED
from agent_tui._features.harness.errors import CallError, checked
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Image,
    Message,
    Part,
    Request,
    ResultMessage,
    Text,
    Thinking,
    ToolSpec,
    UserMessage,
    calls_of,
)

Json = dict[str, Any]
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)", re.DOTALL)
_NATIVE = "agent-tui/part"
_MEDIA = "Only PNG, JPEG, GIF and WebP images in base64 data: URLs can be sent to the model."


class _Block(Struct, forbid_unknown_fields=True, tag_field="type"):
    pass


class _Text(_Block, tag="text"):
    text: str


class _Image(_Block, tag="image"):
    url: str


class _File(_Block, tag="file"):
    media_type: str
    url: str


class _Native(_Block, tag="native"):
    format: str
    data: Any


class _ToolUse(_Block, tag="tool_use"):
    id: str
    name: str
    input: Any


class _ToolResult(_Block, tag="tool_result"):
    tool_use_id: str
    content: Any
    is_error: bool
    media: list[_Image | _File] | None = None


class Said(Struct, forbid_unknown_fields=True):
    """A message on the wire."""

    role: Literal["user", "assistant", "developer"]
    content: list[_Text | _Image | _File | _Native | _ToolUse | _ToolResult]


class _Signed(Struct):
    """What only the provider understands. It is valid `after` the request with that digest, and no other."""

    part: Thinking | Call
    after: str


def plain(said: Said, strict: bool = False) -> list[Message]:
    """Without native blocks. What no model could be sent becomes a mention, or with `strict` an error."""
    if said.role == "assistant":
        return [AssistantMessage(parts)] if (parts := _parts(said, None)) else []
    results = [block for block in said.content if isinstance(block, _ToolResult)]
    texts, images = list[str](), list[Image]()
    for block in (*(medium for result in results for medium in result.media or ()), *said.content):
        if isinstance(block, _Text) and block.text.strip():
            texts.append(block.text)
        elif isinstance(block, _Image) and (found := _DATA_URL.fullmatch(block.url)):
            images.append(checked({"name": "image", "media_type": found[1], "data": found[2]}, Image))
        elif isinstance(block, _Image | _File):
            if strict:
                raise CallError("unsupported", _MEDIA)
            texts.append("[An attachment, which you cannot see.]")
    answers = [ResultMessage(each.tool_use_id, _text_in(each.content), not each.is_error) for each in results]
    return [*answers, *[UserMessage("\n\n".join(texts) or "[An image.]", tuple(images))] * bool(texts or images)]


def _text_in(content: Any) -> str:
    blocks = content if isinstance(content, list) else ()
    if blocks and all(isinstance(each, dict) and each.get("type") == "text" for each in blocks):
        return "\n".join(str(each.get("text", "")) for each in blocks)
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _parts(said: Said, after: str | None) -> tuple[Part, ...]:
    parts, extras = list[Part](), dict[str, Call]()
    for block in said.content:
        if isinstance(block, _Text) and block.text.strip():
            parts.append(Text(block.text))
        elif isinstance(block, _ToolUse):
            call, signed = call_for(block.id, block.name, block.input), extras.get(block.id)
            parts.append(structs.replace(call, extra=signed.extra, by=signed.by) if signed else call)
        elif after and isinstance(block, _Native) and block.format == _NATIVE:
            native = checked(block.data, _Signed)
            if native.after == after and isinstance(native.part, Call):
                extras[native.part.id] = native.part
            elif native.after == after:
                parts.append(native.part)
    return tuple(parts) if any(not isinstance(part, Thinking) for part in parts) else ()


def call_for(id: str, name: str, given: Any) -> Call:
    """An input that is a string is what the model wrote in place of an object."""
    if isinstance(given, dict):
        return Call(id, name, given)
    return Call(id, name, {}, given if isinstance(given, str) else json.dumps(given))


def request_for(system: str, tools: tuple[ToolSpec, ...], conversation: Iterable[Said]) -> tuple[Request, str]:
    """Also gives its digest. A provider refuses signed reasoning whose past has changed, so that is left out."""
    digest, messages = hashlib.sha256(msgspec.json.encode((system, tools))), list[Message]()
    for said in conversation:
        parts = _parts(said, digest.hexdigest()) if said.role == "assistant" else ()
        for message in [AssistantMessage(parts)] if parts else plain(said, strict=True):
            digest.update(msgspec.json.encode(message))
            messages.append(message)
    return Request(system, tools, tuple(messages)), digest.hexdigest()


def reply_for(parts: Sequence[Part], after: str | None = None) -> Json:
    """With the digest of the request that it answers, it carries the provider's own parts too."""
    blocks: list[Json] = []
    for part in parts:
        if after and (isinstance(part, Thinking) or (isinstance(part, Call) and part.extra)):
            bare = structs.replace(part, arguments={}) if isinstance(part, Call) else part
            blocks.append({"type": "native", "format": _NATIVE, "data": msgspec.to_builtins(_Signed(bare, after))})
        if isinstance(part, Text):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, Call):
            given = part.arguments if part.malformed is None else part.malformed
            blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": given})
    return {"role": "assistant", "content": blocks}


def media_for(images: Iterable[Image]) -> list[Json]:
    return [{"type": "image", "url": image.url} for image in images]


def transcript_of(messages: Iterable[Message]) -> list[Json]:
    transcript: list[Json] = []
    for _, group in groupby(messages, lambda message: isinstance(message, ResultMessage)):
        results: list[Json] = []
        for each in group:
            if isinstance(each, ResultMessage):
                fields = {"tool_use_id": each.id, "content": each.content, "is_error": not each.ok}
                results.append({"type": "tool_result", **fields})
            elif isinstance(each, UserMessage):
                content = [{"type": "text", "text": each.text}, *media_for(each.images)]
                transcript.append({"role": "user", "content": content})
            elif (reply := reply_for(each.parts))["content"]:
                transcript.append(reply)
        transcript += [{"role": "user", "content": results}] * bool(results)
    return transcript


def steps_in(messages: Sequence[Message]) -> list[tuple[Message, ...]]:
    """Each reply with exactly one result for each call. A last reply stands alone, as its results may yet come."""
    steps: list[tuple[Message, ...]] = []
    results: dict[str, ResultMessage] = {}
    for message in reversed(messages):
        if isinstance(message, ResultMessage):
            results[message.id] = message
        elif isinstance(message, UserMessage) or message is messages[-1]:
            steps.append((message,))
        else:
            calls = calls_of(message.parts)
            steps.append((message, *(results.get(c.id) or ResultMessage(c.id, INTERRUPTED, False) for c in calls)))
            results = {}
    return steps[::-1]
