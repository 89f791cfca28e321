"""A running turn."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import Any, cast

from agent_tui._protocol import events
from agent_tui._protocol.commands import Answer, Cancel, Send
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.public import public_event
from agent_tui._session.responses import Perform
from agent_tui._session.session import Session, Tally
from agent_tui._system.threads import finish
from agent_tui.api._results import Event, Result, Totals

Start = Callable[[], Awaitable[Send | Perform]]


def totals_of(session: Session, tally: Tally) -> Totals:
    """The public form of a tally, with no cost where the model has no known price."""
    return Totals(tally.tokens, tally.cost if session.meter.has_price else None)


class TurnSlot:
    """The place of a session's one running turn. The session's events go to that turn's queue."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.closed = False
        self.queue: asyncio.Queue[events.Event | None] | None = None
        session.subscribe(self._forward)

    def _forward(self, event: events.Event) -> None:
        if self.queue:
            self.queue.put_nowait(event)

    def require_idle(self) -> None:
        """Raise `UsageError` unless a turn or an undo can start now."""
        if self.closed:
            raise UsageError("The session is closed. Open it again, with resume.")
        if self.session.busy or self.session.card:
            raise UsageError("A turn is still running. Await it, or cancel it.")


class Turn:
    """One turn of a session. Iterate it for its events, or await it for its result.

    It starts when it is first used. Awaiting it declines its cards.
    """

    def __init__(self, slot: TurnSlot, start: Start, caller: str) -> None:
        self._slot = slot
        self._caller = caller
        self._start: Start | None = start
        self._queue: asyncio.Queue[events.Event | None] = asyncio.Queue()
        self._done: events.Done | None = None
        self._totals = Totals(0, None)
        self._ending: asyncio.Task[None] | None = None
        self._over = False

    async def _begin(self, start: Start) -> None:
        session = self._slot.session
        queue = self._queue
        self._slot.require_idle()
        request = await start()
        self._slot.require_idle()  # Another turn may have begun meanwhile.
        self._start = None
        self._slot.queue = queue
        while session.notices:
            queue.put_nowait(session.notices.pop(0))
        session.send(request, caller=self._caller)
        self._ending = asyncio.create_task(self._end(session.meter.session))

    async def _end(self, before: Tally) -> None:
        """Wait for the end, and count what was used.

        The meter counts, since a turn that was topped up has several `Done` events, and those omit estimated tokens.
        """
        session = self._slot.session
        await session.idle()
        self._totals = totals_of(session, session.meter.session - before)
        self._queue.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[Event]:
        session = self._slot.session
        if self._start:
            await self._begin(self._start)
        while not self._over:
            try:
                event = await self._queue.get()
            except asyncio.CancelledError:
                session.send(Cancel())
                await finish(session.idle())
                raise
            if event is None:
                self._over = True
                break
            if isinstance(event, events.Done):
                self._done = event
            if public := public_event(event, session.id, attended=True):
                yield cast(Event, public)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._outcome().__await__()

    async def _outcome(self) -> Result:
        session = self._slot.session
        is_under_way = not (self._start or self._over)
        if is_under_way and session.card:  # An earlier iteration has handed out this card, and left it open.
            session.send(Answer(session.card.id, "decline"))
        async for event in self:
            if event["type"] == "card":
                session.send(Answer(event["id"], "decline"))
        done = self._done
        if done is None:
            raise AgentError("The turn could not start.")
        return Result(done.stop, done.text, done.detail, self._totals)
