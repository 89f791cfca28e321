"""What policy says of a call."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agent_tui._config.rules import Rule
from agent_tui._protocol.events import Scope
from agent_tui._protocol.text import one_line

WRITES_ASK = "writes ask first (ask_writes)"


@dataclass(frozen=True)
class Decision:
    """What is to happen to a call, and why."""

    action: Literal["allow", "ask", "deny"]
    reason: str
    scopes: tuple[Scope, ...] = ()
    """The rules that its card offers to remember."""
    unasked: bool = False
    """It is a command that runs code which nobody has approved. So it is guarded, and looked at afterwards."""
    deletes: tuple[Path, ...] = ()
    """The decision rests on what these paths hold, which policy cannot see: it is reversed if that warrants it."""


UNDOABLE = Decision("allow", "it is sandboxed and can be undone (--approve undoable)", unasked=True)


def cite(rule: Rule, kind: str) -> str:
    """Name a rule in a reason."""
    return f"the {kind} rule {one_line(str(rule))} from {rule.origin}"


def allowed_by(rule: Rule) -> Decision:
    return Decision("allow", cite(rule, "allow"))
