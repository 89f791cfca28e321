"""Caps. Steps and time count for each turn; tokens and dollars count from the program's launch."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from agent_tui._agent.meter import Tally
from agent_tui._config.settings import Settings
from agent_tui._protocol.events import Replied, Stop
from agent_tui._protocol.text import count, dollars


@dataclass(frozen=True)
class TurnEnd:
    """Why a turn ends. `top_up` is set where more of a cap would let it go on, and says how much more."""

    stop: Stop
    detail: str = ""
    top_up: str = ""


class OutOfTime(Exception):
    """The turn's cap on time is reached. Any other timeout in a turn is an ordinary error."""


@dataclass
class Budget:
    """What has been spent since launch, against caps that a top-up raises. An agent and its subagents share one."""

    settings: Settings
    token_cap: int | None
    cost_cap: float | None
    spent: Tally = field(default_factory=Tally)

    def overspent(self) -> TurnEnd | None:
        settings = self.settings
        spent = self.spent
        if settings.max_cost and self.cost_cap and spent.priced >= self.cost_cap:
            detail = f"{dollars(spent.priced)} is spent, and the cap is {dollars(self.cost_cap)}."
            return TurnEnd("budget", detail, dollars(settings.max_cost))
        if settings.max_tokens and self.token_cap and spent.tokens >= self.token_cap:
            detail = f"{spent.tokens:,} tokens are used, and the cap is {self.token_cap:,}."
            return TurnEnd("budget", detail, count(settings.max_tokens, "token"))
        return None

    def top_up(self) -> None:
        """Raise the cap that `overspent` names by its setting's amount."""
        settings = self.settings
        spent = self.spent
        if settings.max_cost and self.cost_cap and spent.priced >= self.cost_cap:
            self.cost_cap = spent.priced + settings.max_cost
        elif settings.max_tokens and self.token_cap and spent.tokens >= self.token_cap:
            self.token_cap = spent.tokens + settings.max_tokens

    def take_over(self, earlier: "Budget") -> None:
        self.spent = earlier.spent
        # A top-up holds only for as long as the setting that it raised stays the same.
        if self.settings.max_tokens == earlier.settings.max_tokens:
            self.token_cap = earlier.token_cap
        if self.settings.max_cost == earlier.settings.max_cost:
            self.cost_cap = earlier.cost_cap


class Limits:
    """Enforces the caps on steps, time, tokens and dollars.

    A subagent counts its own steps, and spends from the budget of its `parent`.
    """

    def __init__(self, settings: Settings, parent: "Limits | None" = None) -> None:
        self.budget: Budget = parent.budget if parent else Budget(settings, settings.max_tokens, settings.max_cost)
        self._settings = settings
        self._steps = 0
        self._clock: asyncio.Timeout | None = None
        """The running turn's. None between turns."""

    def take_over(self, earlier: "Limits") -> None:
        """Go on from what was spent and topped up in the session before this one."""
        self.budget.take_over(earlier.budget)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Count and time one turn. Raises `OutOfTime` when the time is up, even during a stream or a command."""
        self._steps = 0
        clock = self._clock = asyncio.timeout(self._settings.max_time)
        try:
            async with clock:
                yield
        except TimeoutError:
            if clock.expired():
                raise OutOfTime from None
            raise
        finally:
            self._clock = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the turn's clock: the time that the user takes over a card is not the model's."""
        clock = self._clock
        deadline = clock.when() if clock else None
        if clock is None or deadline is None or clock.expired():
            yield
            return
        now = asyncio.get_running_loop().time
        left = deadline - now()
        clock.reschedule(None)
        try:
            yield
        finally:
            if self._clock is clock:  # a background job's card can outlast the turn
                clock.reschedule(now() + left)

    def spend(self, step: Replied) -> None:
        """Count a reply against the caps. An aside, such as a summary, costs tokens but is not a step."""
        if not step.aside:
            self._steps += 1
        self.budget.spent = self.budget.spent.plus(step)

    def afresh(self) -> None:
        """Count steps from nothing, as for a new lap."""
        self._steps = 0

    @property
    def at_last_step(self) -> bool:
        """Whether the next step is the last. A cap of one or two steps leaves none to spare for summing up."""
        cap = self._settings.max_steps
        return cap > 2 and self._steps + 1 == cap

    def reached(self) -> TurnEnd | None:
        """The cap that forbids another step, if one does."""
        if end := self.overspent():
            return end
        return self.out_of_steps() if self._steps >= self._settings.max_steps else None

    def overspent(self) -> TurnEnd | None:
        """The cap on dollars or tokens that is used up, if one is."""
        return self.budget.overspent()

    def out_of_steps(self) -> TurnEnd:
        steps = count(self._settings.max_steps, "step")
        return TurnEnd("max_steps", f"The turn reached its cap of {steps}.", steps)

    def out_of_time(self) -> TurnEnd:
        seconds = f"{self._settings.max_time:g} s"
        return TurnEnd("max_time", f"The turn reached its cap of {seconds}.", seconds)

    def top_up(self) -> None:
        """Allow as much again of the budget that `reached` names. Steps and time start afresh with every turn."""
        self.budget.top_up()
