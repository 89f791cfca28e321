"""One model call: make room for it, stream it, and record it however it ends."""

import asyncio
import re
import secrets
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from agent_tui._agent.context.compactor import Compactor
from agent_tui._agent.context.history import History
from agent_tui._agent.detectors import runaway_start
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.limits import Limits
from agent_tui._protocol.errors import ProviderError, UsageError
from agent_tui._protocol.events import Notice, ReasoningDelta, Replied, TextDelta, ToolCalled, Waiting
from agent_tui._protocol.interfaces import Log, Provider
from agent_tui._protocol.messages import (
    Call,
    Completion,
    Part,
    ReplyStop,
    Request,
    Text,
    Thinking,
    Usage,
    calls_of,
    text_of,
    unwrapped,
)
from agent_tui._protocol.text import scrub

CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_ABOUT_IMAGES = re.compile(r"(?i)\b(images?|image_url|vision|multi-?modal)\b")
_OVERFLOWS = 2
"""How often a request that was refused as too long is shrunk and sent again."""
_CHECK_EVERY = 1000
"""The characters streamed between two checks for a runaway reply."""


class Runaway(Exception):
    """The reply was cut for repeating itself. What it said before that is recorded."""


class _Streamed:
    """The text and reasoning received so far, which are kept if the stream does not finish."""

    def __init__(self) -> None:
        self.said = {ReasoningDelta: "", TextDelta: ""}
        self._unchecked = 0

    def add(self, item: TextDelta | ReasoningDelta, guard: bool) -> None:
        kind = type(item)
        self.said[kind] += item.delta
        self._unchecked += len(item.delta)
        if guard and self._unchecked > _CHECK_EVERY:
            self._unchecked = 0
            start = runaway_start(self.said[kind])
            if start is not None:
                self.said[kind] = self.said[kind][:start]
                raise Runaway

    def parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        if reasoning := scrub(self.said[ReasoningDelta]):
            # Unfinished reasoning has no signature, so it is kept for the user and never sent back.
            parts.append(Thinking(reasoning, {}))
        text = scrub(self.said[TextDelta])
        if text.strip():
            parts.append(Text(text))
        return tuple(parts)


@dataclass
class Stepper:
    """Sends requests to the model and records its replies.

    `guards` is whether a reply that keeps repeating itself is cut.
    """

    provider: Provider
    price: Callable[[Usage], float | None]
    journal: Log
    history: History
    compactor: Compactor
    limits: Limits
    guards: bool
    hooks: Hooks
    redact: Callable[[str], str]
    takes_images: bool = True
    stands_in: str = ""
    """The model's name, where it is not the session's."""
    _warned: bool = False
    _own_window: tuple[int | None] | None = None
    """The main model's window, while a fallback's smaller one is in force. The tuple tells "unknown" from "unset"."""

    def use(self, provider: Provider, price: Callable[[Usage], float | None], takes_images: bool) -> None:
        """Switch to another model."""
        self.provider = provider
        self.price = price
        self.takes_images = takes_images
        self._own_window = None

    async def step(self) -> Replied:
        """Get the model's next reply, compacting the history first if it is too long."""
        for trim in self.hooks.trim:
            self.history.close_step()
            if trimmed := await trim(self.history.units):
                self.journal.record(trimmed)
        for _ in range(2):  # what is left is denser than what went, so once may not be enough
            if not (self.compactor.is_tight and await self.make_room()):
                break
        window = self.compactor.window
        reply = await self._fitted()
        if reply.model and self.compactor.window != window:
            self._own_window = self._own_window or (window,)
        elif not reply.model and self._own_window:
            self.compactor.window = self._own_window[0]
            self._own_window = None
        return reply

    async def _fitted(self) -> Replied:
        """Ask, and if the server refuses the request for its size or its earlier images, ask again with less."""
        for _ in range(_OVERFLOWS):
            try:
                return await self.ask(await self._request())
            except ProviderError as error:
                if self._blames_earlier_images(error):
                    self.journal.record(Notice(self.redact(f"{error} Trying without the earlier images."), "warning"))
                    self.takes_images = False
                    continue
                if error.fault != "context":
                    raise
                self.journal.record(Notice(self.redact(f"{error} Making room."), "warning"))
                window = self.compactor.window
                self.compactor.overflowed(error.window)
                if not await self.make_room():
                    self.compactor.window = error.window or window
                    raise
        return await self.ask(await self._request())

    async def _request(self) -> Request:
        request = self.history.request(self.takes_images)
        for assemble in self.hooks.assemble:
            request = await assemble(request)
        return request

    def _blames_earlier_images(self, error: ProviderError) -> bool:
        sent = self.takes_images and self.history.has_earlier_images and not self.history.units[-1].images
        return sent and error.fault != "context" and bool(_ABOUT_IMAGES.search(str(error)))

    async def make_room(self, focus: str | None = None) -> bool:
        """Compact the history, and return whether anything changed. A `focus`, even "", means that the user asked."""
        optional = focus is not None and not self.compactor.is_tight
        if compacted := await self.compactor.make(partial(self._summarise, optional), focus):
            self.journal.record(compacted)
        return compacted is not None

    async def _summarise(self, optional: bool, request: Request) -> str:
        """Ask for a summary, giving "" if none comes. An `optional` compaction is called off instead."""
        summary = ""
        why = "The model wrote no summary."
        try:
            reply = await self.ask(request, aside=True)
            if reply.stop == "end":
                summary = text_of(reply.parts).strip()
        except (ProviderError, Runaway) as error:
            why = str(error) or "The model repeated itself."
        if optional and not summary:
            raise UsageError(f"Nothing was compacted. {why}")
        return summary

    async def ask(self, request: Request, aside: bool = False) -> Replied:
        """Send just this request. An `aside` is billed like any other, but neither shown nor part of the history."""
        usage: Usage | None = None
        streamed = _Streamed()
        try:
            async with aclosing(self.provider.stream(request)) as stream:
                async for item in stream:
                    if isinstance(item, TextDelta | ReasoningDelta):
                        if not aside:
                            self.journal.emit(item)
                        streamed.add(item, self.guards)
                    elif isinstance(item, Usage):
                        usage = item
                    elif isinstance(item, Completion):
                        completion = item
                    elif isinstance(item, Waiting):
                        self.journal.emit(replace(item, reason=self.redact(item.reason)))
                    else:
                        self.journal.record(replace(item, text=self.redact(item.text)))
        except BaseException as error:
            if streamed.parts() or usage:  # what was said is kept, and what was used is counted
                stop: ReplyStop = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
                self._record(request, Completion(streamed.parts(), stop), usage, aside)
            raise
        return self._record(request, completion, usage, aside)

    def _record(self, request: Request, completion: Completion, usage: Usage | None, aside: bool) -> Replied:
        taken: set[str] = set()
        parts = tuple(self._identified(part, taken) if isinstance(part, Call) else part for part in completion.parts)
        cost = completion.cost if completion.cost is not None or usage is None else self.price(usage)
        estimator = self.compactor.estimator
        estimate = 0
        if usage is None:
            asked = estimator.tokens(len(repr(request))) if aside else estimator.estimate(self.compactor.measure)
            estimate = asked + estimator.tokens(len(repr(parts)))
        elif usage.prompt and not aside:
            estimator.learn(self.compactor.measure, usage.prompt)
        model = completion.model or self.stands_in
        replied = Replied(parts, completion.stop, usage=usage, cost=cost, estimate=estimate, model=model, aside=aside)
        self.limits.spend(replied)
        self.journal.record(replied)
        if cost is None and self.price(Usage()) is not None and completion.stop not in ("cancelled", "error"):
            self._warn_unmetered()
        if not aside:
            for call in map(unwrapped, calls_of(parts)):
                self.journal.record(ToolCalled(call.id, call.name, call.arguments))
        return replied

    def _warn_unmetered(self) -> None:
        if not self._warned:
            self._warned = True
            self.journal.emit(
                Notice("The server reports no usage, so cost is unknown and a cap on it cannot hold.", "warning")
            )

    def _identified(self, call: Call, taken: set[str]) -> Call:
        """Give the call a new id if its own is missing, used before, or not one that every provider takes."""
        if not CALL_ID.fullmatch(call.id) or call.id in taken or call.id in self.history.call_ids:
            call = replace(call, id="c" + secrets.token_hex(4))
        taken.add(call.id)
        return call
