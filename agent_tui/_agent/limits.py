"""Caps. Steps and time count for each turn; tokens and dollars count from the program's launch."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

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


class Limits:
    """A child's has steps of its own, and spends from its `parent`'s budget."""

    def __init__(self, settings: Settings, parent: "Limits | None" = None) -> None:
        self._settings = settings
        self._root: Limits = parent._root if parent else self
        self._steps = 0
        self._spent = Tally()
        self._token_cap = settings.max_tokens
        self._cost_cap = settings.max_cost
        self._clock: asyncio.Timeout | None = None

    def take_over(self, earlier: "Limits") -> None:
        """Go on from what was spent and topped up in the session before this one."""
        self._spent = earlier._spent
        if self._settings.max_tokens == earlier._settings.max_tokens:
            self._token_cap = earlier._token_cap
        if self._settings.max_cost == earlier._settings.max_cost:
            self._cost_cap = earlier._cost_cap

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` when the time is up, in the middle of a stream or a command too."""
        self._steps = 0
        async with asyncio.timeout(self._settings.max_time) as self._clock:
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time that the user takes over a card is not the model's."""
        clock, now = self._clock, asyncio.get_running_loop().time
        if clock is None or (deadline := clock.when()) is None or clock.expired():
            yield
            return
        left = deadline - now()
        clock.reschedule(None)
        try:
            yield
        finally:
            clock.reschedule(now() + left)

    def spend(self, step: Replied) -> None:
        self._steps += not step.aside
        self._root._spent = self._root._spent.plus(step)

    def afresh(self) -> None:
        """Count steps from nothing, as for a new lap."""
        self._steps = 0

    @property
    def at_last_step(self) -> bool:
        """A cap of one or two steps leaves none to spare for summing up."""
        return self._steps + 1 == self._settings.max_steps > 2

    def reached(self) -> TurnEnd | None:
        return self.overspent() or (self.out_of_steps() if self._steps >= self._settings.max_steps else None)

    def overspent(self) -> TurnEnd | None:
        if self._root is not self:
            return self._root.overspent()
        settings, spent = self._settings, self._spent
        if settings.max_cost and self._cost_cap and spent.priced >= self._cost_cap:
            detail = f"{dollars(spent.priced)} is spent, and the cap is {dollars(self._cost_cap)}."
            return TurnEnd("budget", detail, dollars(settings.max_cost))
        if settings.max_tokens and self._token_cap and spent.tokens >= self._token_cap:
            detail = f"{spent.tokens:,} tokens are used, and the cap is {self._token_cap:,}."
            return TurnEnd("budget", detail, count(settings.max_tokens, "token"))
        return None

    def out_of_steps(self) -> TurnEnd:
        steps = count(self._settings.max_steps, "step")
        return TurnEnd("max_steps", f"The turn reached its cap of {steps}.", steps)

    def out_of_time(self) -> TurnEnd:
        seconds = f"{self._settings.max_time:g} s"
        return TurnEnd("max_time", f"The turn reached its cap of {seconds}.", seconds)

    def top_up(self) -> None:
        """Allow as much again of the budget that `reached` names. Steps and time start afresh with every turn."""
        settings, spent = self._settings, self._spent
        if settings.max_cost and self._cost_cap and spent.priced >= self._cost_cap:
            self._cost_cap = spent.priced + settings.max_cost
        elif settings.max_tokens and self._token_cap and spent.tokens >= self._token_cap:
            self._token_cap = spent.tokens + settings.max_tokens
