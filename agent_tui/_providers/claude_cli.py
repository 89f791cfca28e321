"""The Claude CLI as a provider. Each of its model's replies is one step of our own loop, so nothing else changes."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Waiting
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Completion,
    Image,
    Message,
    Part,
    Request,
    ResultMessage,
    Text,
    Thinking,
    Usage,
    UserMessage,
    calls_of,
    text_of,
)
from agent_tui._providers.anthropic import MessageReply
from agent_tui._providers.assembly import expecting_shape
from agent_tui._providers.claude_bridge import PREFIX, Bridge
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.faults import fault, message_of
from agent_tui._providers.piped import transcript

_MOST_IDLE_RUNS = 4
"""How many runs may wait for their next request. One that is ended is started again from the transcript."""


@dataclass
class _IdleRun:
    """A run of the CLI that has replied with `said`, and waits for the conversation to go on."""

    bridge: Bridge
    said: tuple[Part, ...]

    def news(self, request: Request) -> tuple[Message, ...]:
        """What a request adds to this conversation. Nothing if it is another, or its past has been rewritten."""
        known = self.bridge.request
        length = len(known.messages)
        if replace(request, messages=request.messages[:length]) != known or len(request.messages) < length + 2:
            return ()
        reply, *news = request.messages[length:]
        same = isinstance(reply, AssistantMessage) and _gist(reply.parts) == _gist(self.said)
        if not same or any(isinstance(each, AssistantMessage) for each in news):
            return ()
        # In the middle of its turn the CLI takes only results. A picture can ride on one, but the user's word cannot.
        speaks = any(isinstance(each, UserMessage) and not each.images for each in news)
        return () if speaks and calls_of(self.said) else tuple(news)

    def tell(self, news: Sequence[Message]) -> None:
        """Pass on what `news` returned. Notes and images that follow results ride on the last of those."""
        notes = [each.text for each in news if isinstance(each, UserMessage)]
        results = [each for each in news if isinstance(each, ResultMessage)]
        if not results:
            self.bridge.say("\n\n".join(notes), _images(news))
        for call, result in zip(calls_of(self.said), results, strict=True):
            if result is results[-1]:
                self.bridge.settle(call.id, result.ok, "\n\n".join([result.content, *notes]), _images(news))
            else:
                self.bridge.settle(call.id, result.ok, result.content, ())


class ClaudeCli:
    """A provider that keeps one run of the Claude CLI for each conversation."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: list[_IdleRun] = []

    def _run_for(self, request: Request) -> _IdleRun | None:
        for run in self._idle:
            if run.bridge.program.running and run.news(request):
                return run
        return None

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        idle = self._run_for(request)
        bridge = idle.bridge if idle else Bridge(self._endpoint, request)
        kept = False
        try:
            if idle:
                self._idle.remove(idle)
                idle.tell(idle.news(request))
                bridge.request = request
            else:
                await bridge.start()
                bridge.say(transcript(request.messages), _images(request.messages))
            async with aclosing(self._step(bridge)) as items:
                async for item in items:
                    if isinstance(item, Completion):
                        kept = _goes_on(request, item)
                        item = replace(item, parts=tuple(map(_ours, item.parts)))
                        if kept:
                            self._idle.append(_IdleRun(bridge, item.parts))
                    yield item
        finally:
            if not kept:
                await bridge.program.close()
        while len(self._idle) > _MOST_IDLE_RUNS:
            await self._idle.pop(0).bridge.program.close()

    async def _step(self, bridge: Bridge) -> AsyncGenerator[StreamItem, None]:
        """Stream up to a reply with calls, or to the end of the CLI's turn.

        The CLI may ask its model again by itself. The parts and the usage of all those replies are added up.
        """
        reply = MessageReply()
        parts: tuple[Part, ...] = ()
        earlier = total = Usage()
        ended: Completion | None = None
        with expecting_shape():
            while True:
                event = await bridge.event()
                if event["type"] == "result":
                    break
                if event.get("subtype") == "api_retry":
                    yield Waiting(f"{self._endpoint} is trying again.", event.get("retry_delay_ms", 0) / 1000)
                if event["type"] != "stream_event":
                    continue
                kind = event["event"]["type"]
                if kind == "message_start":
                    reply = MessageReply()
                    earlier = total
                    ended = None
                for item in reply.take(event["event"]):
                    if isinstance(item, Usage):
                        total = earlier + item
                        yield total
                    else:
                        yield item
                if kind == "message_stop":
                    ended = reply.completion()
                    parts += ended.parts
                    ended = replace(ended, parts=parts)
                    if ended.stop != "end":
                        break
        if event.get("is_error") or ended is None:
            raise self._fault(event)
        yield ended

    def _fault(self, result: dict[str, Any]) -> ProviderError:
        said = message_of(result.get("result") or result.get("errors") or "no reply")[:500].rstrip(".")
        status = result.get("api_error_status") or 200
        if status in (401, 403) or "/login" in said:
            return ProviderError(f"{self._endpoint} is not signed in ({said}). Run `claude auth login`.", "auth")
        if "hit your" in said and "limit" in said:
            return ProviderError(f"{self._endpoint} says that the plan's quota is used up ({said}).", "quota")
        error = fault(self._endpoint, status, said)
        return ProviderError(str(error), "broken") if (status, error.fault) == (200, "rejected") else error

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().bridge.program.close()


def _goes_on(request: Request, completion: Completion) -> bool:
    """Whether the run can serve the next request.

    The CLI itself answers a call that it cannot pass to us, and its history then differs from ours.
    """
    offered = {PREFIX + tool.name for tool in request.tools}
    passed = all(call.name in offered and call.malformed is None for call in calls_of(completion.parts))
    return bool(offered) and passed and completion.stop in ("end", "tool_calls")


def _ours(part: Part) -> Part:
    """A part with our own name for its tool, and without a signature."""
    if isinstance(part, Call):
        return replace(part, name=part.name.removeprefix(PREFIX))
    return part if isinstance(part, Text) else Thinking(part.text, {})


def _gist(parts: tuple[Part, ...]) -> object:
    return text_of(parts), [(call.name, call.arguments) for call in calls_of(parts)]


def _images(messages: Sequence[Message]) -> list[Image]:
    return [image for each in messages if isinstance(each, UserMessage) for image in each.images]
