"""What a client of `serve jsonl` can send. docs/jsonl.schema.json publishes it."""

from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, field

from agent_tui._frontends.serve.channel import BadFrame
from agent_tui._protocol.commands import Choice
from agent_tui._protocol.text import one_line


class _Request(Struct, kw_only=True, forbid_unknown_fields=True):
    """What all requests share. Unknown fields are refused: an undo with a misspelt `except` would take too much."""

    ref: str | int | None = None


class Picture(Struct, forbid_unknown_fields=True):
    """An image of a prompt. `data` is base64."""

    media_type: str
    data: str


class Prompt(_Request, tag="prompt"):
    """A message that starts a turn."""

    text: str
    images: tuple[Picture, ...] = ()


class Steer(_Request, tag="steer"):
    """A message for the running turn."""

    text: str


class Slash(_Request, tag="slash"):
    """A slash command."""

    text: str


class Answer(_Request, tag="answer"):
    """The answer to the open card."""

    card: str
    choice: Choice
    scope: int = 0
    note: str = ""


class Cancel(_Request, tag="cancel"):
    """Stops what runs, and drops what waits."""


class Undo(_Request, tag="undo"):
    """Takes changes back."""

    ids: tuple[str, ...] = ()
    everything: bool = field(default=False, name="all")
    excepted: tuple[str, ...] = field(default=(), name="except")
    force: bool = False


class Redo(Undo, tag="redo"):
    """Brings undone changes back."""


class Ledger(_Request, tag="ledger"):
    """Asks for the list of changes."""


class Evidence(_Request, tag="evidence"):
    """Asks for a tool result, or for part of it."""

    id: str
    grep: str | None = None
    lines: str | None = None


class SetApproval(_Request, tag="set_approval"):
    """Changes the approval mode."""

    mode: Literal["ask", "undoable", "all"]


Request = Prompt | Steer | Slash | Answer | Cancel | Undo | Redo | Ledger | Evidence | SetApproval
TYPES = tuple(str(kind.__struct_config__.tag) for kind in get_args(Request))


def request_in(frame: dict[str, Any]) -> Request:
    """The request that a JSON object holds. Raises `BadFrame`."""
    if frame.get("type") not in TYPES:
        raise BadFrame(f"The `type` of a request is one of: {', '.join(TYPES)}.")
    try:
        request: Request = msgspec.convert(frame, Request)
    except msgspec.ValidationError as error:
        raise BadFrame(f"That is no valid `{frame['type']}`: {one_line(str(error))}") from error
    return request
