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
    return Totals(tally.tokens, tally.cost if session.meter.has_price else None)


class Line:
    """A session's one running turn, and the events that it has not handed out yet."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.closed = False
        self.queue: asyncio.Queue[events.Event | None] | None = None
        session.subscribe(lambda event: self.queue.put_nowait(event) if self.queue else None)

    def require_idle(self) -> None:
        if self.closed:
            raise UsageError("The session is closed. Open it again, with resume.")
        if self.session.busy or self.session.card:
            raise UsageError("A turn is still running. Await it, or cancel it.")


class Turn:
    """Starts when it is first iterated, for its events, or awaited, for its result. Awaiting declines its cards."""

    def __init__(self, line: Line, start: Start, caller: str) -> None:
        self._line, self._caller = line, caller
        self._start: Start | None = start
        self._queue: asyncio.Queue[events.Event | None] = asyncio.Queue()
        self._done: events.Done | None = None
        self._totals = Totals(0, None)
        self._ending: asyncio.Task[None] | None = None
        self._over = False

    async def _begin(self, start: Start) -> None:
        session, queue = self._line.session, self._queue
        self._line.require_idle()
        request = await start()
        self._line.require_idle()
        self._start = None
        self._line.queue = queue
        while session.notices:
            queue.put_nowait(session.notices.pop(0))
        session.send(request, caller=self._caller)
        self._ending = asyncio.create_task(self._end(session.meter.session))

    async def _end(self, before: Tally) -> None:
        """From the meter, as a turn that was topped up has several ends, and those leave out estimated tokens."""
        session = self._line.session
        await session.idle()
        self._totals = totals_of(session, session.meter.session - before)
        self._queue.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[Event]:
        session = self._line.session
        if self._start:
            await self._begin(self._start)
        while not self._over:
            try:
                event = await self._queue.get()
            except asyncio.CancelledError:
                session.send(Cancel())
                await finish(session.idle())
                raise
            if isinstance(event, events.Done):
                self._done = event
            self._over = event is None
            if event and (public := public_event(event, session.id, attended=True)):
                yield cast(Event, public)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._outcome().__await__()

    async def _outcome(self) -> Result:
        session = self._line.session
        if session.card and not (self._start or self._over):
            session.send(Answer(session.card.id, "decline"))
        async for event in self:
            if event["type"] == "card":
                session.send(Answer(event["id"], "decline"))
        if (done := self._done) is None:
            raise AgentError("The turn could not start.")
        return Result(done.stop, done.text, done.detail, self._totals)
