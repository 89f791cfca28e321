"""What a session gives back."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict


class _Delta(TypedDict):
    """A piece of the model's answer, or of its reasoning."""

    type: Literal["text", "reasoning"]
    delta: str


class _ToolCall(TypedDict):
    """The model has called a tool."""

    type: Literal["tool_call"]
    id: str
    name: str
    arguments: dict[str, Any]


class _ToolResult(TypedDict):
    """A call has ended."""

    type: Literal["tool_result"]
    id: str
    ok: bool
    evidence: str
    status: str
    summary: str


class _Card(TypedDict):
    """A question that waits for `Session.answer`."""

    type: Literal["card"]
    id: str
    title: str
    reason: str
    command: str
    diff: str
    detail: str
    undoable: bool
    options: list[str]


class _Notice(TypedDict):
    """Something that the user should be told."""

    type: Literal["notice"]
    level: str
    text: str


class _Done(TypedDict):
    """The turn has ended."""

    type: Literal["done"]
    stop: str
    text: str
    usage: dict[str, int]
    cost_usd: float | None
    detail: str


class _Other(TypedDict):
    """The events whose fields are not typed here."""

    type: Literal["turn", "progress", "preview", "card_changed", "card_closed", "board", "reverted"]


Event = _Delta | _ToolCall | _ToolResult | _Card | _Notice | _Done | _Other
"""The events of `serve jsonl`, whose schema has every field."""


@dataclass(frozen=True)
class Totals:
    """The tokens that were used, and their cost. `cost_usd` is None where it is not known."""

    tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class Result:
    """How a turn ended. `stop` is "end" only for a clean finish, and `detail` says why it is anything else."""

    stop: str
    text: str
    detail: str
    totals: Totals


@dataclass(frozen=True)
class Reverted:
    """The report of an undo or redo. It is not `complete` if something had to be left."""

    complete: bool
    text: str
