"""What every wire format does alike: send, drop what a server objects to, and read the reply."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress
from itertools import groupby
from typing import Any, ClassVar, Protocol

from msgspec.structs import replace

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import AssistantMessage, Call, Completion, Message, Part, Request, Text, Thinking
from agent_tui._providers.assembly import expecting_shape, validated
from agent_tui._providers.http import DONE, Connection, Refused

_THE_USERS_OWN = ("temperature", "reasoning_effort", "max_output_tokens")
"""The options that the user sets, and so is told about when they are left out."""
_ENDING_SECONDS = 0.05
_UNJOINED_ITEMS = 200
"""A short reply is passed on in the pieces that the server sent."""


class Reply(Protocol):
    """Assembles one reply from a stream's events."""

    def take(self, event: dict[str, Any]) -> Iterator[StreamItem]:
        """Add an event, and give the text, reasoning or usage that it carries."""

    def completion(self) -> Completion:
        """The finished reply. Raises `ProviderError` if the stream ended early."""


class Wire(ABC):
    """The base of every HTTP provider. A subclass gives the `path`, the request's `body` and a reader for the `reply`.

    `rejected` holds the optional things that this server has refused, which `body` then leaves out.
    """

    OPTIONAL: ClassVar[dict[str, tuple[str, ...]]] = {}
    """What a request can do without, and the words by which a refusal names it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.endpoint = connection.endpoint
        self.rejected: set[str] = set()

    @property
    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def reply(self, request: Request) -> Reply: ...

    @property
    def effort(self) -> str | None:
        return None if "reasoning_effort" in self.rejected else self.endpoint.effort

    def sampling(self) -> dict[str, float]:
        temperature = None if "temperature" in self.rejected else self.endpoint.temperature
        return {} if temperature is None else {"temperature": temperature}

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        reply = self.reply(request)
        request = replace(request, messages=tuple(map(self._readable, request.messages)))
        while True:
            body = self.body(request)
            try:
                async with aclosing(self._items(reply, body)) as items:
                    async for item in items:
                        yield item
                break
            except Refused as error:
                dropped = self.adapt(error, request, body)
                if dropped is None:
                    raise
                if dropped in _THE_USERS_OWN:
                    yield Notice(f"{self.endpoint} does not take this {dropped}, so it is left out.", "warning")
        with expecting_shape():
            completion = validated(reply.completion())
        yield replace(completion, parts=tuple(map(self._attributed, completion.parts)))

    async def _items(self, reply: Reply, body: dict[str, Any]) -> AsyncGenerator[StreamItem, None]:
        """Send one request, and give what its events carry. What came before an error is given first."""
        given = 0
        async with aclosing(self.connection.events(self.path, body)) as batches:
            async for batch in batches:
                items: list[StreamItem] = []
                failure = None
                event = None
                try:
                    with expecting_shape():
                        for event in batch:
                            items += list(map(validated, reply.take(event)))
                            if event is DONE:
                                break
                except ProviderError as error:
                    failure = error
                for item in _joined(items) if given > _UNJOINED_ITEMS else items:
                    yield item
                given += len(items)
                if failure:
                    raise failure
                if event is DONE:
                    await _read_to_end(batches)
                    return

    def _attributed(self, part: Part) -> Part:
        """Note on a part that only its own model can read which model that is."""
        if isinstance(part, Thinking) or (isinstance(part, Call) and part.extra is not None):
            return replace(part, by=str(self.endpoint))
        return part

    def adapt(self, error: Refused, request: Request, body: dict[str, Any]) -> str | None:
        """Leave out one thing that the server named, for good. None if there is nothing new to try."""
        if error.status in (400, 422) and error.fault == "rejected":
            for name, words in {"temperature": ("temperature",), **self.OPTIONAL}.items():
                if name not in self.rejected and any(word in str(error).lower() for word in words):
                    self.rejected.add(name)
                    if self.body(request) != body:
                        return name
                    self.rejected.remove(name)
        return None

    def _readable(self, message: Message) -> Message:
        """A message without other models' signatures and encrypted reasoning, which only their maker can read."""
        if not isinstance(message, AssistantMessage):
            return message
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, Text) or part.by in ("", str(self.endpoint)):
                parts.append(part)
            elif isinstance(part, Call):
                parts.append(replace(part, extra=None))
        return AssistantMessage(tuple(parts))

    async def close(self) -> None:
        await self.connection.close()


async def _read_to_end(batches: AsyncIterator[object]) -> None:
    """Take the end of a finished reply, if it comes at once. Only then can the next request use the same connection."""
    with suppress(TimeoutError, ProviderError):
        async with asyncio.timeout(_ENDING_SECONDS):
            async for _ in batches:
                pass


def _joined(items: list[StreamItem]) -> Iterator[StreamItem]:
    """Join neighbouring deltas of one kind, since each costs a pass through the whole agent."""
    for kind, run in groupby(items, type):
        if kind in (TextDelta, ReasoningDelta):
            yield kind("".join(item.delta for item in run if isinstance(item, TextDelta | ReasoningDelta)))
        else:
            yield from run
