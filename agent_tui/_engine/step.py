"""One model call: stream it, retry it where that is safe, and record it however it ends."""

import asyncio
import random
import re
import secrets
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from agent_tui._context.history import History
from agent_tui._engine.bounds import Bounds
from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, Replied, TextDelta, ToolCalled, Waiting
from agent_tui._protocol.interfaces import Provider
from agent_tui._protocol.messages import Call, Completion, Part, ReplyStop, Request, Text, Thinking, Usage, calls_of
from agent_tui._protocol.text import scrub
from agent_tui._store.journal import Journal

_RETRIES = {"busy": 3, "unreachable": 1, "broken": 1}
_LONGEST_WAIT = 60
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass
class Stepper:
    provider: Provider
    price: Callable[[Usage], float | None]
    journal: Journal
    history: History
    bounds: Bounds
    _warned: bool = False

    async def step(self) -> Replied:
        request, attempt = self.history.request(), 0
        while True:
            streamed: list[TextDelta | ReasoningDelta] = []
            try:
                return await self._attempt(request, streamed)
            except ProviderError as error:
                wait = error.retry_after if error.retry_after is not None else 0.5 * 2**attempt * random.uniform(1, 1.3)
                if streamed or attempt >= _RETRIES.get(error.fault, 0) or wait > _LONGEST_WAIT:
                    raise
                if error.fault == "busy":
                    self.journal.emit(Notice(f"{error} Trying again in {wait:.0f} s.", "warning"))
                attempt += 1
                await asyncio.sleep(wait)

    async def _attempt(self, request: Request, streamed: list[TextDelta | ReasoningDelta]) -> Replied:
        usage: Usage | None = None
        try:
            async with aclosing(self.provider.stream(request)) as stream:
                async for item in stream:
                    if isinstance(item, Usage):
                        usage = item
                    elif isinstance(item, Completion):
                        completion = item
                    elif isinstance(item, Notice):
                        self.journal.record(item)
                    elif isinstance(item, Waiting):
                        self.journal.emit(item)
                    else:
                        streamed.append(item)
                        self.journal.emit(item)
        except BaseException as error:
            if streamed or usage:  # what was said is kept, and what was used is counted
                stop: ReplyStop = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
                self._record(request, Completion(_partial(streamed), stop), usage)
            raise
        return self._record(request, completion, usage)

    def _record(self, request: Request, completion: Completion, usage: Usage | None) -> Replied:
        taken: set[str] = set()
        parts = tuple(self._identified(part, taken) if isinstance(part, Call) else part for part in completion.parts)
        cost = completion.cost if completion.cost is not None or usage is None else self.price(usage)
        replied = Replied(parts, completion.stop, usage, cost, 0 if usage else len(repr((request, parts))) // 4)
        self.bounds.spend(replied)
        self.journal.record(replied)
        if cost is None and self.price(Usage()) is not None and completion.stop not in ("cancelled", "error"):
            self._warn_unmetered()
        for call in calls_of(parts):
            self.journal.record(ToolCalled(call.id, call.name, call.arguments))
        return replied

    def _warn_unmetered(self) -> None:
        if not self._warned:
            self._warned = True
            self.journal.emit(
                Notice("The server reports no usage, so cost is unknown and a cap on it cannot hold.", "warning")
            )

    def _identified(self, call: Call, taken: set[str]) -> Call:
        """The provider's id is kept, unless it is missing, used before or not one that every provider takes."""
        if not _CALL_ID.fullmatch(call.id) or call.id in taken or call.id in self.history.call_ids:
            call = replace(call, id="c" + secrets.token_hex(4))
        taken.add(call.id)
        return call


def _partial(streamed: list[TextDelta | ReasoningDelta]) -> tuple[Part, ...]:
    """Unfinished reasoning has no signature, so it is kept for the user and never sent back."""
    reasoning = scrub("".join(item.delta for item in streamed if isinstance(item, ReasoningDelta)))
    text = scrub("".join(item.delta for item in streamed if isinstance(item, TextDelta)))
    return (*([Thinking(reasoning, {})] if reasoning else []), *([Text(text)] if text.strip() else []))
