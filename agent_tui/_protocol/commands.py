"""What a front end can tell a session."""

from typing import Literal

from msgspec import Struct

Choice = Literal["approve", "trust", "save", "decline"]


class Send(Struct, frozen=True, tag="send"):
    """Start a turn."""

    text: str


class Answer(Struct, frozen=True, tag="answer"):
    """Answer a card. `scope` is an index into its scopes."""

    card: str
    choice: Choice
    scope: int = 0
    note: str = ""


class Cancel(Struct, frozen=True, tag="cancel"):
    """Stop whatever is running."""


class Revert(Struct, frozen=True, tag="revert"):
    """Undo or redo effects (`c3`) or turns (`t2`); with none named, the latest."""

    direction: Literal["undo", "redo"]
    targets: tuple[str, ...] = ()
    everything: bool = False
    excepted: tuple[str, ...] = ()
    force: bool = False


Command = Send | Answer | Cancel | Revert
