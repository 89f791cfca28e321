"""Tokens and cost, as a view of the journal."""

import operator
from dataclasses import dataclass, field

from msgspec.structs import astuple, replace

from agent_tui._protocol.events import Compacted, Delegated, Event, Replied, TurnStarted
from agent_tui._protocol.messages import Usage


@dataclass(frozen=True)
class Tally:
    """The tokens and cost of some steps.

    `priced` is the cost of the steps whose price is known; `unpriced` counts the others.
    """

    usage: Usage = field(default_factory=Usage)
    priced: float = 0
    unpriced: int = 0
    estimated: int = 0
    """Tokens guessed for steps on which the server reported none."""

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.priced

    @property
    def tokens(self) -> int:
        return self.usage.total + self.estimated

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.usage + other.usage,
            self.priced + other.priced,
            self.unpriced + other.unpriced,
            self.estimated + other.estimated,
        )

    def __sub__(self, other: "Tally") -> "Tally":
        usage = Usage(*map(operator.sub, astuple(self.usage), astuple(other.usage)))
        return Tally(
            usage, self.priced - other.priced, self.unpriced - other.unpriced, self.estimated - other.estimated
        )

    def plus(self, step: Replied) -> "Tally":
        return self + Tally(
            usage=step.usage or Usage(),
            priced=step.cost or 0,
            unpriced=1 if step.cost is None else 0,
            estimated=step.estimate,
        )


class Meter:
    """Running totals for the turn, the session and each caller, and the size of the context."""

    def __init__(self, window: int | None, has_price: bool) -> None:
        self.window = window
        self.has_price = has_price
        self.turn = Tally()
        self.session = Tally()
        self.caller = ""
        self.callers: dict[str, Tally] = {}
        self.context = 0
        """The size of the conversation at the last step, which is not the sum of all steps."""
        self.context_is_estimate = False
        self.stand_in = ""
        """The fallback that gave the last reply, if one did."""

    def apply(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self.turn = Tally()
            self.caller = event.caller
        elif isinstance(event, Replied):
            self._count(event)
        elif isinstance(event, Delegated) and isinstance(event.record, Replied):
            # A subagent's reply is paid for, but says nothing about the main conversation's size.
            self._count(replace(event.record, aside=True))
        elif isinstance(event, Compacted) and event.tokens:
            self.context = event.tokens
            self.context_is_estimate = True

    def _count(self, reply: Replied) -> None:
        self.turn = self.turn.plus(reply)
        self.session = self.session.plus(reply)
        self.callers[self.caller] = self.callers.get(self.caller, Tally()).plus(reply)
        if reply.cost:
            self.has_price = True
        if not reply.aside:
            self.context = reply.usage.total if reply.usage else reply.estimate
            self.context_is_estimate = reply.usage is None
            self.stand_in = reply.model

    @property
    def turn_cost(self) -> float | None:
        """The turn's cost: None, and never zero, for a model with no known price."""
        return self.turn.cost if self.has_price else None
