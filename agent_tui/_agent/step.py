"""One model call: make room for it, stream it, and record it however it ends."""

import asyncio
import re
import secrets
import sys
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
_ABOUT_IMAGES = re.compile(r"(?i)\b(images?|image_url|vision|multi-?modal|HTTP 413)\b")
_OVERFLOWS = 2
"""How often a request that was refused as too long is shrunk and sent again."""
_CHECK_EVERY = 1000
"""The characters streamed between two checks for a runaway reply."""
_CHECKED_END = 8000
"""The characters at a reply's end that such a check looks at."""


class Runaway(Exception):
    """The reply was cut for repeating itself. What it said before that is recorded."""


class _Growing:
    """A text that arrives in pieces. Looking for a runaway costs the same however long it has become."""

    def __init__(self) -> None:
        self._settled: list[str] = []
        self._recent: list[str] = []
        self._fences = 0
        self._unchecked = 0

    def __str__(self) -> str:
        return "".join([*self._settled, *self._recent])

    def add(self, piece: str, guard: bool) -> None:
        self._recent.append(piece)
        self._unchecked += len(piece)
        if guard and self._unchecked > _CHECK_EVERY:
            self._unchecked = 0
            self._check()

    def _check(self) -> None:
        recent = "".join(self._recent)
        settled = recent[:-_CHECKED_END].rstrip("`")  # a fence must not be cut in two
        end = recent[len(settled) :]
        self._settled.append(settled)
        self._recent = [end]
        self._fences += settled.count("```")
        if runaway_start(f"```\n{end}" if self._fences % 2 else end) is None:
            return
        whole = str(self)
        start = runaway_start(whole)
        if start is not None:
            self._settled = []
            self._recent = [whole[:start]]
            raise Runaway


class _Streamed:
    """The text and reasoning received so far, which are kept if the stream does not finish."""

    def __init__(self) -> None:
        self._said = {ReasoningDelta: _Growing(), TextDelta: _Growing()}

    def add(self, item: TextDelta | ReasoningDelta, guard: bool) -> None:
        self._said[type(item)].add(item.delta, guard)

    def parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        if reasoning := scrub(str(self._said[ReasoningDelta])):
            # Unfinished reasoning has no signature, so it is kept for the user and never sent back.
            parts.append(Thinking(reasoning, {}))
        text = scrub(str(self._said[TextDelta]))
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
    is_alias: Callable[[str], bool] = lambda name: False
    """Whether a name is a harness's own for one of our tools. Such a call is recorded later, by its real name."""
    stands_in: str = ""
    """The model's name, where it is not the session's."""
    _warned: bool = False
    _images_after: int = 0
    """The number of the last unit whose images this model has refused."""
    _own_window: tuple[int | None] | None = None
    """The main model's window, while a fallback's smaller one is in force. The tuple tells "unknown" from "unset"."""

    def use(self, provider: Provider, price: Callable[[Usage], float | None], takes_images: bool) -> None:
        """Switch to another model."""
        self.provider = provider
        self.price = price
        self.takes_images = takes_images
        self._images_after = 0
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
        """Ask, and if the server refuses the request for its size, its images or its thinking, ask again with less."""
        overflows = 0
        images_after = self._images_after
        while True:
            try:
                return await self.ask(await self._request())
            except ProviderError as error:
                if self._leave_out_images(error) or self._leave_out_thinking(error):
                    continue
                if error.fault == "rejected":
                    self._show_images_after(images_after)  # they were not the cause
                if error.fault != "context" or overflows == _OVERFLOWS:
                    raise
                overflows += 1
                self._warn(f"{error} Making room.")
                window = self.compactor.window
                self.compactor.overflowed(error.window)
                if not await self.make_room():
                    self.compactor.window = error.window or window
                    raise

    async def _request(self) -> Request:
        request = self.history.request(self._images_after if self.takes_images else sys.maxsize)
        for assemble in self.hooks.assemble:
            request = await assemble(request)
        return request

    def _leave_out_images(self, error: ProviderError) -> bool:
        """Leave out the images that a refusal may be about, whatever its words, and return whether there were any.

        One that the user has just attached stays: an answer without it is not what they asked for.
        """
        too_large = error.fault == "context" and error.window is None and _ABOUT_IMAGES.search(str(error))
        if not self.takes_images or not (error.fault == "rejected" or too_large):
            return False
        units = self.history.units
        sent = [unit for unit in units if unit.images and unit.number > self._images_after]
        if sent and sent[-1] is units[-1] and sent[-1].kind == "user":
            sent.pop()
        if not sent:
            return False
        self._warn(f"{error} Trying without the earlier images.")
        self._show_images_after(sent[-1].number)
        return True

    def _show_images_after(self, number: int) -> None:
        if number != self._images_after:
            self._images_after = number
            self._forget_thinking()  # it was signed over the messages as they were

    def _leave_out_thinking(self, error: ProviderError) -> bool:
        """Forget the thinking if the server blames it or refuses two turns in a row. Returns whether any went."""
        suspected = error.fault == "thinking" or (error.fault == "rejected" and self.history.failed)
        if not (suspected and self._forget_thinking()):
            return False
        self._warn(f"{error} Trying without the earlier thinking.")
        return True

    def _forget_thinking(self) -> bool:
        if not (self.history.configured and self.history.has_thinking):
            return False
        self.journal.record(self.history.configured)  # a prefix that is set anew ends all thinking before it
        return not self.history.has_thinking

    def _warn(self, text: str) -> None:
        self.journal.record(Notice(self.redact(text), "warning"))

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
                    elif isinstance(item, Completion) and item.stop == "error" and not item.parts:
                        # It had only reasoned, and is asked for again.
                        self._record(request, replace(item, parts=streamed.parts()), usage, aside)
                        usage = None
                        streamed = _Streamed()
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
                if not self.is_alias(call.name):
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
