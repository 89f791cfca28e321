"""One agent of a session: the main one, or a child."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from agent_tui._engine.loop import Loop
from agent_tui._engine.route import Route
from agent_tui._protocol.events import Delegated, Event, Previewed, Record, Waiting
from agent_tui._protocol.interfaces import Log, Provider
from agent_tui._providers.pricing import Facts

ACTING: ContextVar["Agent | None"] = ContextVar("acting", default=None)
"""The child whose task is running. Tools are shared by the family, and learn from this who is calling."""


@dataclass(frozen=True)
class Mind:
    name: str
    provider: Provider
    facts: Facts


@dataclass(eq=False)
class Agent:
    """The main agent's `id` is empty."""

    id: str
    loop: Loop
    route: Route
    mind: Mind
    depth: int = 0
    parent: "Agent | None" = None


@dataclass
class Branch:
    """A child's part of the journal."""

    agent: str
    trunk: Log
    watchers: list[Callable[[Event], None]] = field(default_factory=list)

    def record(self, record: Record) -> None:
        self.trunk.record(Delegated(self.agent, record))
        for watcher in self.watchers:
            watcher(record)

    def emit(self, event: Event) -> None:
        if isinstance(event, Previewed | Waiting):
            self.trunk.emit(event)

    def catch_up(self) -> None:
        self.trunk.catch_up()
