"""Retries, a circuit breaker for each model, and the user's fallbacks."""

import random
import time
from asyncio import sleep
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from msgspec.structs import replace

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta, Waiting
from agent_tui._protocol.interfaces import Provider, StreamItem
from agent_tui._protocol.messages import Completion, Request, Usage
from agent_tui._providers.pricing import Facts
from agent_tui._providers.vision import without_images

RETRIES = {"busy": 3, "failing": 3, "unreachable": 1, "broken": 1, "stalled": 1, "slip": 2, "quota": 0, "auth": 0}
"""The further tries before the next model is asked, for each fault that is not the request's own."""
FIRST_WAIT = 0.5
LONGEST_STEP = 15
PATIENCE = 120
"""The seconds for which an overload is waited out."""
_AMID_AN_OVERLOAD = ("busy", "failing", "broken", "unreachable")
"""The faults that are waited out too, once a server has said that it is overloaded."""
_WAIT_BEFORE_A_FALLBACK = 5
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


@dataclass
class _Attempt:
    """One candidate's tries at one request. `due` is when the next may start, in seconds since the first."""

    candidate: Candidate
    faults: list[str] = field(default_factory=list)
    due: float = 0
    reason: str = ""


class Chain:
    """A provider that retries a failed request, and then passes it to the next of its candidates."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._active = candidates[0]
        """The one that was asked last, so that a switch is announced once."""
        self._answered = candidates[0]
        """The one whose stream ended last. Streams overlap, so it need not be the one that was asked last."""

    def price(self, usage: Usage) -> float | None:
        """The cost at the model whose stream has just ended."""
        return self._answered.facts.price(usage)

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        """Stream one reply. Reasoning that is given up for another try is closed by a `Completion` of stop "error"."""
        began = time.monotonic()
        queue = [_Attempt(each) for each in sorted(self._candidates, key=lambda each: each.skipped_until > began)]
        waited = 0.0
        why = ""
        while True:
            attempt = queue[0]
            candidate = attempt.candidate
            if attempt.faults:
                wait = max(0, attempt.due - waited)
                yield Waiting(attempt.reason, wait)
                await sleep(wait)
                waited += wait
            if candidate is not self._active:
                yield Notice(f"{why}Switching to {candidate.name}.", "warning")
            self._active = candidate
            stand_in = "" if candidate is self._candidates[0] else candidate.name
            given: set[type] = set()
            try:
                async with aclosing(candidate.provider.stream(_fitted(request, candidate))) as items:
                    async for item in items:
                        candidate.reached = True
                        given.add(type(item))
                        if isinstance(item, Completion):
                            candidate.skipped_until = 0
                            item = replace(item, model=stand_in)
                        yield item
                return
            except ProviderError as error:
                # Text that was given out cannot be taken back, so such a request is never sent again.
                if TextDelta in given or error.fault not in RETRIES:
                    raise
                waited = max(waited, time.monotonic() - began)  # a slow refusal counts too
                _requeue(queue, error, waited)
                if not queue:
                    raise
                why = f"{error} "
            finally:
                self._answered = candidate
            if ReasoningDelta in given:
                yield Completion((), "error", model=stand_in)

    async def close(self) -> None:
        for candidate in self._candidates:
            await candidate.provider.close()


def _fitted(request: Request, candidate: Candidate) -> Request:
    """The request, without its images for a model that is known not to see."""
    if candidate.facts.images is not False:
        return request
    return replace(request, messages=tuple(map(without_images, request.messages)))


def _requeue(queue: list[_Attempt], error: ProviderError, waited: float) -> None:
    """Deal with a failure of the first in the queue: it stays first, takes its turn among the others, or is out."""
    attempt = queue[0]
    candidate = attempt.candidate
    wait = _wait_after(error, len(attempt.faults))
    attempt.faults.append(error.fault)
    attempt.due = waited + wait
    attempt.reason = str(error)
    hopeless = wait > PATIENCE or (error.fault == "unreachable" and not candidate.reached)
    gives_way = len(queue) > 1 and (candidate.skipped_until > 0 or wait > _WAIT_BEFORE_A_FALLBACK)
    if attempt.faults.count(error.fault) <= RETRIES[error.fault] and not hopeless and not gives_way:
        return
    candidate.skipped_until = time.monotonic() + max(OPEN_SECONDS, wait)
    # A server that keeps failing while it says that there is no need to wait is not overloaded.
    passes = "busy" in attempt.faults and error.fault in _AMID_AN_OVERLOAD and error.retry_after != 0
    if hopeless or not passes or waited >= PATIENCE:
        queue.pop(0)
    queue.sort(key=lambda each: each.due)


def _wait_after(error: ProviderError, failures: int) -> float:
    """A doubling wait with jitter, or the one that the server asked for. A short one is believed only at first."""
    doubled = min(FIRST_WAIT * 2.0 ** min(failures, 30), LONGEST_STEP) * random.uniform(1, 1.3)
    if error.retry_after is None:
        return doubled
    return error.retry_after if failures < RETRIES["busy"] else max(error.retry_after, doubled)
