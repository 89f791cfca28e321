"""Gemini's own API."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar
from urllib.parse import quote

from agent_tui._protocol.errors import ProviderError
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
from agent_tui._providers.assembly import complete, dropped, parse_call, thinking_budget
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
_STOPS: dict[str, ReplyStop] = {"STOP": "end", "MAX_TOKENS": "max_tokens", "CONTINUATION": "pause"}
_SLIPS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
_SIGNATURE = "thoughtSignature"
_UNSIGNED = "skip_thought_signature_validator"


class Gemini(Wire):
    OPTIONAL: ClassVar = {"reasoning_effort": ("thinking", "budget"), "thoughts": ("thinking", "include_thoughts")}

    @property
    def path(self) -> str:
        return f"/models/{quote(self.endpoint.model.removeprefix('models/'))}:streamGenerateContent?alt=sse"

    def reply(self, request: Request) -> "_Reply":
        return _Reply()

    def body(self, request: Request) -> dict[str, Any]:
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
            role = "model" if isinstance(message, AssistantMessage) else "user"
            # A turn of results holds nothing else.
            if (
                parts
                and contents
                and contents[-1]["role"] == role
                and _is_result(parts[0]) == _is_result(contents[-1]["parts"][0])
            ):
                contents[-1]["parts"] += parts
            elif parts:
                contents.append({"role": role, "parts": parts})
        if contents[-1]["role"] == "model":
            contents.append({"role": "user", "parts": [{"text": "Continue."}]})
        thinking: dict[str, Any] = {} if "thoughts" in self.rejected else {"includeThoughts": True}
        if (effort := self.effort) and self.endpoint.model.startswith("gemini-2"):
            thinking["thinkingBudget"] = thinking_budget(effort)
        elif effort:
            thinking["thinkingLevel"] = {"none": "minimal", "max": "xhigh"}.get(effort, effort).upper()
        config = {"maxOutputTokens": self.endpoint.most_output(request), "thinkingConfig": thinking}
        body: dict[str, Any] = {"systemInstruction": {"parts": [{"text": request.system}]}} if request.system else {}
        body["generationConfig"] = {name: value for name, value in config.items() if value} | self.sampling()
        if request.tools:
            declared = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": t.schema} for t in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
        return body | {"contents": contents}


def _is_result(part: dict[str, Any]) -> bool:
    return "functionResponse" in part


def _parts(parts: tuple[Part, ...], names: dict[str, dict[str, str]]) -> list[dict[str, Any]]:
    """Notes in `names` how each call's result has to name it."""
    sent: list[dict[str, Any]] = []
    for part in parts:
        if isinstance(part, Call):
            extra = dict(part.extra or {})
            names[part.id] = {"name": part.name} | ({"id": extra.pop("id")} if "id" in extra else {})
            first = {} if any("functionCall" in each for each in sent) else {_SIGNATURE: _UNSIGNED}
            sent.append({"functionCall": {**names[part.id], "args": part.arguments}, **first, **extra})
        elif isinstance(part, Text):
            sent += [{"text": part.text}] * bool(part.text.strip())
        elif part.raw and sent and not part.text:  # the signature of the text before it
            sent[-1] = part.raw | sent[-1]
        elif part.raw and part.text:
            sent.append({"text": part.text, "thought": True, **part.raw})
    return sent


class _Reply:
    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._reason: str | None = None

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._reason = _REFUSALS[0]
        for candidate in (event.get("candidates") or [])[:1]:
            self._reason = candidate.get("finishReason") or self._reason
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield from self._take_part(part)
        if (usage := event.get("usageMetadata") or {}).get("promptTokenCount"):
            read, output = int(usage.get("cachedContentTokenCount", 0)), int(usage.get("candidatesTokenCount", 0))
            yield Usage(
                max(0, int(usage["promptTokenCount"]) - read), read, 0, output + int(usage.get("thoughtsTokenCount", 0))
            )

    def _take_part(self, part: dict[str, Any]) -> Iterator[StreamItem]:
        signature, text = {_SIGNATURE: part[_SIGNATURE]} if part.get(_SIGNATURE) else {}, scrub(part.get("text") or "")
        last = self._parts[-1] if self._parts else None
        if call := part.get("functionCall"):
            extra = signature | ({"id": call["id"]} if call.get("id") else {})
            self._parts.append(
                parse_call(call.get("id") or "", call["name"], json.dumps(call.get("args")), extra or None)
            )
        elif part.get("thought") and text:
            earlier = last.text if isinstance(last, Thinking) and not last.raw else ""
            self._parts[len(self._parts) - bool(earlier) :] = [Thinking(earlier + text, signature)]
            yield ReasoningDelta(text)
        else:
            if text:
                earlier = last.text if isinstance(last, Text) else ""
                self._parts[len(self._parts) - bool(earlier) :] = [Text(earlier + text)]
                yield TextDelta(text)
            self._parts += [Thinking("", signature)] * bool(signature)

    def completion(self) -> Completion:
        if self._reason is None:
            raise dropped()
        if (stop := "refusal" if self._reason in _REFUSALS else _STOPS.get(self._reason)) is None:
            raise ProviderError(
                f"The reply ended with the reason {self._reason!r}.", "slip" if self._reason in _SLIPS else "rejected"
            )
        return complete(self._parts, stop)
