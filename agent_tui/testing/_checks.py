"""The checks by which the scripted server refuses a request that a real provider would refuse."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

_UNSIGNED = "skip_thought_signature_validator"
_CALL_ITEMS = ("function_call", "custom_tool_call")


def turns_of(request: dict[str, Any]) -> list[dict[str, Any]]:
    return list(request.get("messages") or request.get("input") or request.get("contents") or ())


def prefix(request: dict[str, Any], turns: int) -> str:
    """A digest of the request up to this turn, without cache marks. It is what an Anthropic signature covers."""
    text = json.dumps([request.get("system"), request.get("tools"), turns_of(request)[:turns]])
    return hashlib.sha256(text.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


def _pieces(turn: dict[str, Any]) -> list[dict[str, Any]]:
    """A turn's blocks or parts, in any wire format."""
    inner = turn.get("parts", turn.get("content"))
    return inner if isinstance(inner, list) and turn.get("role") != "tool" else [turn]


def _calls(piece: dict[str, Any]) -> list[str]:
    """The ids of the calls in a piece. Gemini's may have none, and then go by their tool's name."""
    if call := piece.get("functionCall"):
        return [call.get("id") or f"of {call['name']}"]
    calls = [piece] if piece.get("type") in ("tool_use", *_CALL_ITEMS) else piece.get("tool_calls", [])
    return [call.get("call_id") or call["id"] for call in calls]


def _answered(piece: dict[str, Any]) -> str | None:
    """The id of the call whose result this piece is, if it is one."""
    if response := piece.get("functionResponse"):
        return str(response.get("id") or f"of {response['name']}")
    if "output" in piece:
        return str(piece["call_id"])
    return piece.get("tool_use_id") or piece.get("tool_call_id")


def _is_models(turn: dict[str, Any]) -> bool:
    return turn.get("role") in ("assistant", "model") or turn.get("type") in (*_CALL_ITEMS, "reasoning")


def problems(request: dict[str, Any], wire: str, signed: dict[str, tuple[str, str, str]]) -> Iterator[str]:
    """Say what a provider would find wrong with this request.

    `signed` has the wire format, the model and the prefix of each signature that was given out.
    """
    waiting: list[str] = []
    used: set[str] = set()
    turns = turns_of(request)
    call_types = {turn.get("call_id"): turn["type"] for turn in turns if turn.get("type") in _CALL_ITEMS}
    for at, turn in enumerate(turns):
        if (
            "output" in turn
            and turn.get("call_id") in call_types
            and turn["type"] != f"{call_types[turn['call_id']]}_output"
        ):
            yield f"No tool call found for the {turn['type']} with call_id {turn['call_id']}"
        yield from _problems_of_turn(turn, following=turns[at + 1 : at + 2])
        for piece in _pieces(turn):
            if piece.get("type") == "text" and not piece["text"].strip():
                yield "Text content blocks must contain non-whitespace text"
            signature = piece.get("signature") or piece.get("encrypted_content") or piece.get("thoughtSignature")
            covered = prefix(request, at) if wire == "anthropic" and signature else ""
            expected = (wire, request.get("model", ""), covered)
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


def _problems_of_turn(turn: dict[str, Any], following: list[dict[str, Any]]) -> Iterator[str]:
    says_nothing = turn.get("role") == "assistant" and turn.get("content", "") is None and not _calls(turn)
    if says_nothing or not _pieces(turn):
        yield "A message has no content"
    if turn.get("type") == "reasoning" and not any(map(_is_models, following)):
        yield "A reasoning item was provided without its required following item"
    calls = [piece for piece in _pieces(turn) if "functionCall" in piece]
    if calls and "thoughtSignature" not in calls[0]:
        yield "A function call is missing a thought_signature"
