"""The interfaces through which the agent uses providers and tools."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from agent_tui._protocol.effects import Change, CommandEnd, EffectClass, Intent, Verdict
from agent_tui._protocol.events import Event, Notice, Preview, ReasoningDelta, Record, TextDelta, Waiting
from agent_tui._protocol.messages import Completion, Request, ToolSpec, Usage

StreamItem = TextDelta | ReasoningDelta | Notice | Waiting | Usage | Completion


class Provider(Protocol):
    """A way to ask a model."""

    def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        """Yield deltas and running usage totals, then one `Completion`; or raise `ProviderError`."""

    async def close(self) -> None: ...


class Log(Protocol):
    """Where an agent's events go: the journal, or a child's branch of it."""

    @property
    def in_memory(self) -> bool:
        """Whether the session is ephemeral, so that no view of its records may be paged to disk."""

    def watch(self, watcher: Callable[[Event], None]) -> None: ...

    def record(self, record: Record) -> None: ...

    def emit(self, event: Event) -> None: ...

    def read_new(self) -> None: ...


class Output(Protocol):
    """Where a call writes its result. What is written is redacted and kept as evidence."""

    @property
    def tail(self) -> bytes:
        """The last of what was written."""

    @property
    def full(self) -> bool:
        """The size limit is reached, and further writes are dropped."""

    def write(self, data: str | bytes) -> None: ...


@dataclass(frozen=True)
class ToolOutcome:
    """How a call ended. `footer` reaches the model even when the output is cut."""

    ok: bool = True
    summary: str = ""
    footer: str = ""
    verdict: Verdict | None = None
    seen: tuple[tuple[str, str], ...] = ()
    left: asyncio.Future[None] | None = None
    """Done when what the call left running has ended."""
    left_daemon: bool = False
    """What it left running started by itself, as a build tool's server does, and may serve later commands."""
    values: tuple[Change, ...] = ()
    """What it changed that is no file, for the ledger."""
    command: CommandEnd | None = None
    numbered: bool = False
    """The output is a file's numbered lines, so a long one is given from its start."""
    whole: str = ""
    """The output again, where the model needs all of it however long it is, as with a skill's instructions."""
    printed: str = ""
    """The end of the output. The tool runner fills it in for the `later` hooks."""


Run = Callable[[Output], Awaitable[ToolOutcome]]


@dataclass(frozen=True)
class Action:
    """A validated call that has not changed anything yet."""

    intent: Intent
    run: Run
    preview: Callable[[], Awaitable[Preview]] | None = None
    """Finds out what the call would do, and touches nothing."""
    atomic: bool = False
    """It is short, and a cancel waits for its end, so that its `values` reach the ledger."""
    guarded: Callable[[Sequence[Path]], Run] | None = None
    """Returns a `run` that cannot write these paths, for a command that nobody was asked about."""
    reached: Callable[[], str] = str
    """Says which hosts it has reached since this was last called, as what undo cannot take back."""


@dataclass(frozen=True)
class Tool:
    """Something that the model can call.

    `effect` is the mildest class that its calls can have. `prepare` runs in a thread and may raise `ToolError`.
    One that is `on_demand` is left out of the request, and reached through `describe` and `invoke`.
    """

    spec: ToolSpec
    effect: EffectClass
    prepare: Callable[[dict[str, Any]], Action]
    on_demand: bool = False
