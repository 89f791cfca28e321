"""What a front end can tell a session."""

from typing import Literal

from msgspec import Struct

from agent_tui._protocol.effects import Change
from agent_tui._protocol.messages import Image

Choice = Literal["approve", "trust", "save", "decline"]
Mode = Literal["ask", "undoable", "all", "read-only"]


class Send(Struct, frozen=True, tag="send"):
    """Start a turn."""

    text: str
    images: tuple[Image, ...] = ()


class Steer(Struct, frozen=True, tag="steer"):
    """Say something to the running turn, before its next step. With no turn running, it starts one."""

    text: str


class RunCommand(Struct, frozen=True, tag="run_command"):
    """Run the user's own shell line, as a turn without the model, which hears of it later."""

    command: str


class SetApproval(Struct, frozen=True, tag="set_approval"):
    """Change what runs without a card."""

    mode: Mode


class Compact(Struct, frozen=True, tag="compact"):
    """Summarise finished work now. `focus` says what to keep."""

    focus: str = ""


class Rewind(Struct, frozen=True, tag="rewind"):
    """Go back to just before the message that started a turn."""

    turn: int
    what: Literal["conversation", "files", "both"]


class Answer(Struct, frozen=True, tag="answer"):
    """Answer a card. `scope` is an index into its scopes. Of a card with options, `note` is the one chosen."""

    card: str
    choice: Choice
    scope: int = 0
    note: str = ""
    unticked: tuple[int, ...] = ()
    """Of a card with `ticks`, the indexes of those that the user left out."""


class Cancel(Struct, frozen=True, tag="cancel"):
    """Stop whatever is running."""


class Hunk(Struct, frozen=True):
    """One hunk of a change's diff. `old` and `new` are its lines on each side, as the bounds of a slice."""

    change: Change
    old: tuple[int, int]
    new: tuple[int, int]


class Revert(Struct, frozen=True, tag="revert"):
    """Undo or redo effects (`c3`) or turns (`t2`); with none named, the latest."""

    direction: Literal["undo", "redo"]
    targets: tuple[str, ...] = ()
    everything: bool = False
    excepted: tuple[str, ...] = ()
    force: bool = False
    paths: tuple[str, ...] = ()
    """Only these files and folders."""
    hunk: Hunk | None = None
    """Undo just this, in place of any effect."""


Command = Send | Steer | RunCommand | SetApproval | Compact | Rewind | Answer | Cancel | Revert
