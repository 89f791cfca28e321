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
"""The further tries for each fault that is not the request's own, so that trying again or elsewhere may help."""
FIRST_WAIT = 0.5
LONGEST_WAIT = 120
OPEN_SECONDS = 60
"""How long a model that has failed is passed over."""


@dataclass
class Candidate:
    """The main model or a fallback, with what is known of its health."""

    name: str
    provider: Provider
    facts: Facts
    skipped_until: float = 0
    """After that, one request without retries finds out whether it is back."""
    reached: bool = False
    """Whether it has ever answered. If not, its address is wrong or off, and waiting will not fix that."""


class Chain:
    """A provider that retries a failed request, and then passes it to the next of its candidates."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._active = candidates[0]

    def price(self, usage: Usage) -> float | None:
        return self._active.facts.price(usage)

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        usable = [each for each in self._candidates if each.skipped_until <= time.monotonic()] or self._candidates
        why = ""
        for candidate in usable:
            if candidate is not self._active:
                yield Notice(f"{why}Switching to {candidate.name}.", "warning")
            self._active = candidate
            is_last = candidate is usable[-1]
            fallback_name = "" if candidate is self._candidates[0] else candidate.name
            attempt = 0
            while True:
                produced = False
                try:
                    async with aclosing(candidate.provider.stream(request)) as items:
                        async for item in items:
                            candidate.reached = True
                            produced = produced or isinstance(item, TextDelta | ReasoningDelta)
                            if isinstance(item, Completion):
                                candidate.skipped_until = 0
                                item = replace(item, model=fallback_name)
                            yield item
                    return
                except ProviderError as error:
                    # Text that the user has seen cannot be taken back, so such a request is never sent again.
                    if produced or error.fault not in RETRIES:
                        raise
                    wait = _wait_after(error, attempt)
                    if (
                        attempt >= RETRIES[error.fault]
                        or wait > LONGEST_WAIT
                        or (error.fault == "unreachable" and not candidate.reached)
                        or (candidate.skipped_until and not is_last)
                    ):
                        candidate.skipped_until = time.monotonic() + max(OPEN_SECONDS, wait)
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


def _wait_after(error: ProviderError, attempt: int) -> float:
    """The seconds that the server asked for, or else a doubling wait with jitter."""
    if error.retry_after is not None:
        return error.retry_after
    return FIRST_WAIT * 2.0**attempt * random.uniform(1, 1.3)
