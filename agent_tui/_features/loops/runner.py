"""What a runner is: the part of a loop that works on the scratch copy, one lap at a time."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent_tui._features.loops.scratch import Files
from agent_tui._features.loops.worksite import Site

if TYPE_CHECKING:
    from agent_tui._session.opening import SessionOpener


@dataclass
class Attempt:
    """A runner's part of one lap. It is filled in as the lap goes, so that one cut short still counts its tokens."""

    lap: int
    prompt: str
    output: str = ""
    claim: bool | None = None
    """Whether the runner says that it is done. None where it has no way to say."""
    tokens: int = 0
    cost: float | None = None
    halt: str = ""
    """Which limit of its own the runner has reached, if any."""


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """Where a runner works, and what it is given for the whole run."""

    site: Site
    files: Files
    """The files of the loop's folder, as the user consented to them."""
    tokens_left: int | None
    earlier_cost: float
    """The cost of the laps before a resume."""
    kept: bool
    tell: Callable[[str], None]
    """Takes a line on what is going on within a lap."""
    open_session: "SessionOpener"


LapRunner = Callable[[Attempt], Awaitable[None]]
OpenRunner = Callable[[Workspace], AbstractAsyncContextManager[LapRunner]]


@dataclass(frozen=True)
class Runner:
    """A runner that is ready to be opened. Nothing that it says ends the loop."""

    shown: str
    """What it will do, for the preview."""
    open: OpenRunner
    command: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """The environment variables that it needs, beyond those that every program gets."""
    is_confined: bool = True
    """False for one that needs its logins and its service, which the sandbox would take from it."""
