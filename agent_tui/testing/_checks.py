"""What real providers refuse."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

_UNSIGNED = "skip_thought_signature_validator"


def turns_of(request: dict[str, Any]) -> list[dict[str, Any]]:
    return list(request.get("messages") or request.get("input") or request.get("contents") or ())


def prefix(request: dict[str, Any], turns: int) -> str:
    """What an Anthropic signature covers. Cache marks are no part of it."""
    text = json.dumps([request.get("system"), request.get("tools"), turns_of(request)[:turns]])
    return hashlib.sha256(text.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


def _pieces(turn: dict[str, Any]) -> list[dict[str, Any]]:
    inner = turn.get("parts", turn.get("content"))
    return inner if isinstance(inner, list) else [turn]


def _calls(piece: dict[str, Any]) -> list[str]:
    if call := piece.get("functionCall"):
        return [call.get("id") or f"of {call['name']}"]
    calls = [piece] if piece.get("type") in ("tool_use", "function_call") else piece.get("tool_calls", [])
    return [call.get("call_id") or call["id"] for call in calls]


def _answered(piece: dict[str, Any]) -> str | None:
    if response := piece.get("functionResponse"):
        return str(response.get("id") or f"of {response['name']}")
    return piece.get("tool_use_id") or piece.get("tool_call_id") or ("output" in piece and piece["call_id"]) or None


def _is_models(turn: dict[str, Any]) -> bool:
    return turn.get("role") in ("assistant", "model") or turn.get("type") in ("function_call", "reasoning")


def problems(request: dict[str, Any], wire: str, signed: dict[str, tuple[str, str, str]]) -> Iterator[str]:
    """`signed` has the wire, the model and the prefix of each signature that was given out."""
    waiting: list[str] = []
    used: set[str] = set()
    turns = turns_of(request)
    for at, turn in enumerate(turns):
        if not _pieces(turn) or (
            turn.get("role") == "assistant" and turn.get("content", "") is None and not _calls(turn)
        ):
            yield "A message has no content"
        if turn.get("type") == "reasoning" and not any(map(_is_models, turns[at + 1 : at + 2])):
            yield "A reasoning item was provided without its required following item"
        first_call = next((piece for piece in _pieces(turn) if "functionCall" in piece), None)
        if first_call and "thoughtSignature" not in first_call:
            yield "A function call is missing a thought_signature"
        for piece in _pieces(turn):
            if piece.get("type") == "text" and not piece["text"].strip():
                yield "Text content blocks must contain non-whitespace text"
            signature = piece.get("signature") or piece.get("encrypted_content") or piece.get("thoughtSignature")
            expected = wire, request.get("model", ""), prefix(request, at) if wire == "anthropic" and signature else ""
            if signature and signature != _UNSIGNED and signed.get(signature, expected) != expected:
                yield "Invalid signature. The block is bound to a different conversation"
            if answered := _answered(piece):
                if answered not in waiting:
                    yield f"The result {answered} answers no open call"
                    return
                waiting.remove(answered)
            elif waiting and not _is_models(turn):
                yield f"The call {waiting[0]} has no result"
            for call in _calls(piece):
                if call in used and not call.startswith("of "):
                    yield f"The id {call} is used twice"
                used.add(call)
                waiting.append(call)
    if waiting:
        yield f"The call {waiting[0]} has no result"
