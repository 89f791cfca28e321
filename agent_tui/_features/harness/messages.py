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
    """A piece of a message on the wire."""


class _Text(_Block, tag="text"):
    """Plain text."""

    text: str


class _Image(_Block, tag="image"):
    """An image. Only one in a `data:` URL can be sent to the model."""

    url: str


class _File(_Block, tag="file"):
    """An attachment, which cannot be sent to the model."""

    media_type: str
    url: str


class _Native(_Block, tag="native"):
    """Data that the harness passes back unread. Ours is a `_Signed`."""

    format: str
    data: Any


class _ToolUse(_Block, tag="tool_use"):
    """A call that the model has made."""

    id: str
    name: str
    input: Any


class _ToolResult(_Block, tag="tool_result"):
    """The result of a call."""

    tool_use_id: str
    content: Any
    is_error: bool
    media: list[_Image | _File] | None = None


class WireMessage(Struct, forbid_unknown_fields=True):
    """A message as the protocol has it."""

    role: Literal["user", "assistant", "developer"]
    content: list[_Text | _Image | _File | _Native | _ToolUse | _ToolResult]


class _Signed(Struct):
    """What only the provider understands. It is valid `after` the request with that digest, and no other."""

    part: Thinking | Call
    after: str


def messages_in(wire: WireMessage, strict: bool = False) -> list[Message]:
    """Turn a message into our own, without its native blocks.

    What no model could be sent becomes a mention, or with `strict` an error.
    """
    if wire.role == "assistant":
        parts = _parts(wire, None)
        return [AssistantMessage(parts)] if parts else []
    results = [block for block in wire.content if isinstance(block, _ToolResult)]
    media = [each for result in results for each in result.media or ()]
    texts: list[str] = []
    images: list[Image] = []
    for block in (*media, *wire.content):
        if isinstance(block, _Text) and block.text.strip():
            texts.append(block.text)
        elif isinstance(block, _Image | _File):
            if image := _image_in(block):
                images.append(image)
            elif strict:
                raise CallError("unsupported", _MEDIA)
            else:
                texts.append("[An attachment, which you cannot see.]")
    messages: list[Message] = [
        ResultMessage(each.tool_use_id, _text_in(each.content), not each.is_error) for each in results
    ]
    if texts or images:
        messages.append(UserMessage("\n\n".join(texts) or "[An image.]", tuple(images)))
    return messages


def _image_in(block: _Image | _File) -> Image | None:
    found = _DATA_URL.fullmatch(block.url) if isinstance(block, _Image) else None
    if found is None:
        return None
    return checked({"name": "image", "media_type": found[1], "data": found[2]}, Image)


def _text_in(content: Any) -> str:
    """A result's content as text. It may be a string, a list of text blocks or any other JSON."""
    blocks = content if isinstance(content, list) else ()
    if blocks and all(isinstance(each, dict) and each.get("type") == "text" for each in blocks):
        return "\n".join(str(each.get("text", "")) for each in blocks)
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _parts(wire: WireMessage, after: str | None) -> tuple[Part, ...]:
    """A reply's parts, with the native ones that are valid after this digest. Reasoning alone is no reply."""
    parts: list[Part] = []
    signed_calls: dict[str, Call] = {}
    for block in wire.content:
        if isinstance(block, _Text) and block.text.strip():
            parts.append(Text(block.text))
        elif isinstance(block, _ToolUse):
            call = call_for(block.id, block.name, block.input)
            if signed := signed_calls.get(block.id):
                call = structs.replace(call, extra=signed.extra, by=signed.by)
            parts.append(call)
        elif after and isinstance(block, _Native) and block.format == _NATIVE:
            native = checked(block.data, _Signed)
            if native.after != after:
                continue
            if isinstance(native.part, Call):
                signed_calls[native.part.id] = native.part
            else:
                parts.append(native.part)
    return () if all(isinstance(part, Thinking) for part in parts) else tuple(parts)


def call_for(id: str, name: str, given: Any) -> Call:
    """Make a call. An input that is no object is what the model wrote in place of one."""
    if isinstance(given, dict):
        return Call(id, name, given)
    return Call(id, name, {}, given if isinstance(given, str) else json.dumps(given))


def request_for(system: str, tools: tuple[ToolSpec, ...], conversation: Iterable[WireMessage]) -> tuple[Request, str]:
    """Make a request, and its digest. Providers refuse signed reasoning whose past has changed, so that is left out."""
    digest = hashlib.sha256(msgspec.json.encode((system, tools)))
    messages: list[Message] = []
    for wire in conversation:
        parts = _parts(wire, digest.hexdigest()) if wire.role == "assistant" else ()
        ours: list[Message] = [AssistantMessage(parts)] if parts else messages_in(wire, strict=True)
        for message in ours:
            digest.update(msgspec.json.encode(message))
            messages.append(message)
    return Request(system, tools, tuple(messages)), digest.hexdigest()


def reply_for(parts: Sequence[Part], after: str | None = None) -> Json:
    """Write a reply for the wire. With the digest of the request that it answers, it carries native parts too."""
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
    """Write messages for the wire. Results that follow one another share one message there."""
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
            else:
                reply = reply_for(each.parts)
                if reply["content"]:
                    transcript.append(reply)
        if results:
            transcript.append({"role": "user", "content": results})
    return transcript


def steps_in(messages: Sequence[Message]) -> list[tuple[Message, ...]]:
    """Group each reply with exactly one result for each call. A last reply stands alone: its results may yet come."""
    steps: list[tuple[Message, ...]] = []
    results: dict[str, ResultMessage] = {}
    for message in reversed(messages):
        if isinstance(message, ResultMessage):
            results[message.id] = message
        elif isinstance(message, UserMessage) or message is messages[-1]:
            steps.append((message,))
        else:
            answers = [
                results.get(call.id) or ResultMessage(call.id, INTERRUPTED, ok=False)
                for call in calls_of(message.parts)
            ]
            steps.append((message, *answers))
            results = {}
    return steps[::-1]
