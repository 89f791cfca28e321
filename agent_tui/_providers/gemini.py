"""Gemini's own API."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar
from urllib.parse import quote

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
    Usage,
)
from agent_tui._protocol.text import scrub
from agent_tui._providers.assembly import complete, dropped, ended_badly, parse_call, thinking_budget
from agent_tui._providers.wire import Wire

_REFUSALS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "ESCALATION",
    "MODEL_ARMOR",
)
_STOPS: dict[str, ReplyStop] = {"STOP": "end", "MAX_TOKENS": "max_tokens", "CONTINUATION": "max_tokens"}
_SLIPS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
_SIGNATURE = "thoughtSignature"
_UNSIGNED = "skip_thought_signature_validator"


class Gemini(Wire):
    """A provider that speaks Gemini's `streamGenerateContent`."""

    OPTIONAL: ClassVar = {"reasoning_effort": ("thinking", "budget"), "thoughts": ("thinking", "include_thoughts")}

    @property
    def path(self) -> str:
        return f"/models/{quote(self.endpoint.model.removeprefix('models/'))}:streamGenerateContent?alt=sse"

    def reply(self, request: Request) -> "_Reply":
        return _Reply()

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        config = {"maxOutputTokens": self.endpoint.most_output(request), "thinkingConfig": self._thinking()}
        body["generationConfig"] = {name: value for name, value in config.items() if value} | self.sampling()
        if request.tools:
            declared = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
        return body | {"contents": _contents(request)}

    def _thinking(self) -> dict[str, Any]:
        thinking: dict[str, Any] = {} if "thoughts" in self.rejected else {"includeThoughts": True}
        effort = self.effort
        if effort and self.endpoint.model.startswith("gemini-2"):
            thinking["thinkingBudget"] = thinking_budget(effort)
        elif effort:
            thinking["thinkingLevel"] = {"none": "minimal", "max": "xhigh"}.get(effort, effort).upper()
        return thinking


def _contents(request: Request) -> list[dict[str, Any]]:
    """The conversation as Gemini's turns, of which the last must be the user's."""
    contents: list[dict[str, Any]] = []
    names: dict[str, dict[str, str]] = {}
    for message in request.messages:
        parts: list[dict[str, Any]]
        if isinstance(message, AssistantMessage):
            parts = _parts(message.parts, names)
        elif isinstance(message, ResultMessage):
            response = {"output" if message.ok else "error": message.content}
            parts = [{"functionResponse": {**names[message.id], "response": response}}]
        else:
            images = [{"inlineData": {"mimeType": each.media_type, "data": each.data}} for each in message.images]
            parts = [*images, {"text": message.text}]
        if not parts:
            continue
        role = "model" if isinstance(message, AssistantMessage) else "user"
        # A turn of results holds nothing else.
        if contents and contents[-1]["role"] == role and _is_result(parts[0]) == _is_result(contents[-1]["parts"][0]):
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts})
    if contents[-1]["role"] == "model":
        contents.append({"role": "user", "parts": [{"text": "Continue."}]})
    return contents


def _is_result(part: dict[str, Any]) -> bool:
    return "functionResponse" in part


def _parts(parts: tuple[Part, ...], names: dict[str, dict[str, str]]) -> list[dict[str, Any]]:
    """A reply's parts as Gemini takes them. Also notes in `names` how each call's result has to name it."""
    sent: list[dict[str, Any]] = []
    for part in parts:
        if isinstance(part, Call):
            extra = dict(part.extra or {})
            names[part.id] = {"name": part.name} | ({"id": extra.pop("id")} if "id" in extra else {})
            # A turn's first call must have a signature. Its own, in `extra`, replaces this placeholder.
            first = {} if any("functionCall" in each for each in sent) else {_SIGNATURE: _UNSIGNED}
            sent.append({"functionCall": {**names[part.id], "args": part.arguments}, **first, **extra})
        elif isinstance(part, Text):
            if part.text.strip():
                sent.append({"text": part.text})
        elif part.raw and sent and not part.text:  # the signature of the text before it
            sent[-1] = part.raw | sent[-1]
        elif part.raw and part.text:
            sent.append({"text": part.text, "thought": True, **part.raw})
    return sent


class _Reply:
    """Assembles one reply from the chunks of a Gemini stream."""

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._run: list[str] = []
        """The pieces of the text or the thought that is still growing."""
        self._run_is_thought = False
        self._reason: str | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._reason = _REFUSALS[0]
        for candidate in (event.get("candidates") or [])[:1]:
            self._reason = candidate.get("finishReason") or self._reason
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield from self._take_part(part)
        usage = event.get("usageMetadata") or {}
        if usage.get("promptTokenCount"):
            read = int(usage.get("cachedContentTokenCount", 0))
            output = int(usage.get("candidatesTokenCount", 0)) + int(usage.get("thoughtsTokenCount", 0))
            yield Usage(input=max(0, int(usage["promptTokenCount"]) - read), cache_read=read, output=output)

    def _take_part(self, part: dict[str, Any]) -> Iterator[StreamItem]:
        signature = {_SIGNATURE: part[_SIGNATURE]} if part.get(_SIGNATURE) else {}
        text = scrub(part.get("text") or "")
        if call := part.get("functionCall"):
            self._end_run({})
            extra = signature | ({"id": call["id"]} if call.get("id") else {})
            self._parts.append(
                parse_call(call.get("id") or "", call["name"], json.dumps(call.get("args")), extra or None)
            )
            return
        is_thought = bool(part.get("thought") and text)
        if text:
            if is_thought != self._run_is_thought:
                self._end_run({})
            self._run_is_thought = is_thought
            self._run.append(text)
            yield ReasoningDelta(text) if is_thought else TextDelta(text)
        if signature and is_thought:
            self._end_run(signature)
        elif signature:
            self._end_run({})
            self._parts.append(Thinking("", signature))

    def _end_run(self, signature: dict[str, Any]) -> None:
        if text := "".join(self._run):
            self._parts.append(Thinking(text, signature) if self._run_is_thought else Text(text))
        self._run = []

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        self._end_run({})
        stop = "refusal" if self._reason in _REFUSALS else _STOPS.get(self._reason)
        if stop is None:
            raise ended_badly(self._reason, "slip" if self._reason in _SLIPS else "rejected")
        return complete(self._parts, stop)
