"""Retries, a circuit breaker for each model, and the user's fallbacks."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta, Waiting
from agent_tui._protocol.interfaces import Provider, StreamItem
from agent_tui._protocol.messages import Completion, Request, Usage
from agent_tui._providers.pricing import Facts

RETRIES = {"busy": 3, "unreachable": 1, "broken": 1, "stalled": 1, "slip": 2, "quota": 0, "auth": 0}
"""The faults that are not the request's own, so that trying again or elsewhere may help."""
FIRST_WAIT, LONGEST_WAIT, OPEN_SECONDS = 0.5, 120, 60


@dataclass
class Candidate:
    name: str
    provider: Provider
    facts: Facts
    shunned_until: float = 0
    """After that, one request without retries finds out whether it is back."""
    reached: bool = False
    """An address that has never answered is wrong or off, and waiting will not mend it."""


class Chain:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._active = candidates[0]

    def price(self, usage: Usage) -> float | None:
        return self._active.facts.price(usage)

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        usable = [each for each in self._candidates if each.shunned_until <= time.monotonic()] or self._candidates
        why = ""
        for candidate in usable:
            if candidate is not self._active:
                yield Notice(f"{why}Switching to {candidate.name}.", "warning")
            self._active, attempt, is_last = candidate, 0, candidate is usable[-1]
            while True:
                produced = False
                try:
                    async with aclosing(candidate.provider.stream(request)) as items:
                        async for item in items:
                            candidate.reached = True
                            produced = produced or isinstance(item, TextDelta | ReasoningDelta)
                            if isinstance(item, Completion):
                                candidate.shunned_until = 0
                                item = replace(item, model=candidate.name * (candidate is not self._candidates[0]))
                            yield item
                    return
                except ProviderError as error:
                    if produced or error.fault not in RETRIES:
                        raise
                    wait = (
                        FIRST_WAIT * 2**attempt * random.uniform(1, 1.3)
                        if error.retry_after is None
                        else error.retry_after
                    )
                    if (
                        attempt >= RETRIES[error.fault]
                        or wait > LONGEST_WAIT
                        or (error.fault == "unreachable" and not candidate.reached)
                        or (candidate.shunned_until and not is_last)
                    ):
                        candidate.shunned_until = time.monotonic() + max(OPEN_SECONDS, wait)
                        if is_last:
                            raise
                        why = f"{error} "
                        break
                    yield Waiting(str(error), wait)
                attempt += 1
                await asyncio.sleep(wait)

    async def close(self) -> None:
        for candidate in self._candidates:
            await candidate.provider.close()
