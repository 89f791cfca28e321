"""`agent-tui doctor --live`: one tool round trip and one image, sent to the user's model, to see what works."""

import base64
import io
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import structs

from agent_tui._config.settings import Config
from agent_tui._features.registry import choose_model
from agent_tui._protocol.errors import AgentError, ProviderError
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta, Waiting
from agent_tui._protocol.messages import (
    AssistantMessage,
    Completion,
    Image,
    Part,
    Request,
    ResultMessage,
    Thinking,
    ToolSpec,
    Usage,
    UserMessage,
    calls_of,
    text_of,
)
from agent_tui._protocol.text import count, dollars, one_line
from agent_tui._session.models import Model
from agent_tui._store.redact import Redactor

Line = tuple[Literal["ok", "note", "fail"], str, str]
"""A finding's level, topic and text."""

_SYSTEM = "You are being checked for a working connection. Do as asked, and be brief."
_PADDING = "\nThis line only makes the prompt long enough for a cache." * 400
_TOOL = ToolSpec("get_code", "Give today's code.", {"type": "object", "properties": {}})
_QUESTION = UserMessage("Call get_code. Then tell me the code in one sentence.")
_MOST_OUTPUT = 4000
_MOST_WAITS = 2
_LEAST_WINDOW_TO_PAD = 16_000


@dataclass
class _Answer:
    """What came back for one request."""

    parts: tuple[Part, ...] = ()
    usage: Usage | None = None
    cost: float | None = None
    pieces: int = 0
    notices: list[str] = field(default_factory=list)


async def live_findings(config: Config) -> AsyncIterator[Line]:
    """Try the model itself, never a fallback. Nothing of the user's folder is sent."""
    try:
        model = await choose_model(replace(config, settings=structs.replace(config.settings, fallback=())))
    except AgentError as error:
        yield "fail", "live", str(error)
        return
    redactor = Redactor()
    model.tell_secrets(redactor.learn)
    try:
        async for level, topic, text in _Check(model).findings():
            yield level, topic, redactor.text(text)
    finally:
        await model.close()


class _Check:
    """The requests of one check, and what their answers show."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._answers: list[_Answer] = []

    async def findings(self) -> AsyncIterator[Line]:
        try:
            tools = await self._round_trip()
        except AgentError as error:
            yield "fail", "tools" if self._answers else "live", str(error)
            return
        yield self._streaming()
        yield tools
        yield self._thinking()
        yield self._caching()
        yield await self._images()
        for text in (*self._model.notices, *(text for answer in self._answers for text in answer.notices)):
            yield "note", "live", text
        yield self._spent()

    async def _ask(self, request: Request) -> _Answer:
        answer = _Answer()
        waits = 0
        async with aclosing(self._model.provider.stream(request)) as items:
            async for item in items:
                if isinstance(item, TextDelta | ReasoningDelta):
                    answer.pieces += 1
                elif isinstance(item, Usage):
                    answer.usage = item
                elif isinstance(item, Notice):
                    answer.notices.append(item.text)
                elif isinstance(item, Completion):
                    answer.parts = item.parts
                    answer.cost = item.cost
                elif isinstance(item, Waiting):
                    waits += 1
                    if waits > _MOST_WAITS or item.seconds > 10:  # a check reports an overload, and does not sit it out
                        raise ProviderError(item.reason, "busy")
        if answer.cost is None and answer.usage:
            answer.cost = self._model.facts.price(answer.usage)
        self._answers.append(answer)
        return answer

    async def _round_trip(self) -> Line:
        facts = self._model.facts
        # Vendors cache only a prompt of some thousand tokens, which a small local model would be slow to read.
        is_padded = (facts.has_price or "claude" in self._model.name) and (
            facts.window is None or facts.window > _LEAST_WINDOW_TO_PAD
        )
        system = _SYSTEM + _PADDING if is_padded else _SYSTEM
        first = await self._ask(Request(system, (_TOOL,), (_QUESTION,), _MOST_OUTPUT))
        if not calls_of(first.parts):
            said = one_line(text_of(first.parts), 100)
            return "fail", "tools", f'The model made no call, and said "{said}". Try text_tools = "always".'
        parts = tuple(map(_identified, first.parts))
        code = str(1000 + secrets.randbelow(9000))
        results = [ResultMessage(call.id, f"The code is {code}.", True) for call in calls_of(parts)]
        second = await self._ask(
            Request(system, (_TOOL,), (_QUESTION, AssistantMessage(parts), *results), _MOST_OUTPUT)
        )
        if code in text_of(second.parts):
            return "ok", "tools", "The model made a call, and used its result."
        return "note", "tools", "The model made a call and the server took its result, but the answer did not use it."

    def _streaming(self) -> Line:
        pieces = max(answer.pieces for answer in self._answers)
        if pieces > 1:
            return "ok", "streaming", f"A reply came in {pieces} pieces."
        return "note", "streaming", "No reply came in more than one piece. The server may not stream."

    def _thinking(self) -> Line:
        for answer in self._answers:
            if any(isinstance(part, Thinking) and "phase" not in part.raw for part in answer.parts):
                return "ok", "thinking", "The model's reasoning came through."
        return "note", "thinking", "None came. The model may have none, or need none for this (see reasoning_effort)."

    def _caching(self) -> Line:
        usage = self._answers[-1].usage
        if usage is None:
            return "note", "caching", "Unknown, since the server reports no usage."
        if usage.cache_read:
            return "ok", "caching", f"{usage.cache_read:,} of {usage.prompt:,} tokens were read from the cache."
        return "note", "caching", "The server reported no token as read from a cache."

    async def _images(self) -> Line:
        if self._model.facts.images is False:
            return "note", "images", "This model does not see images, so none is sent to it."
        question = UserMessage("What colour is this image? Answer in one English word.", (_red_square(),))
        try:
            said = text_of((await self._ask(Request(_SYSTEM, (), (question,), _MOST_OUTPUT))).parts)
        except AgentError as error:
            return "note", "images", str(error)
        if "red" in said.lower():
            return "ok", "images", "The model named the colour of an image."
        return "note", "images", f'The server took a red image, but the model said "{one_line(said, 60)}".'

    def _spent(self) -> Line:
        costs = [answer.cost for answer in self._answers if answer.cost is not None]
        cost = dollars(sum(costs)) if len(costs) == len(self._answers) else "cost unknown"
        return "ok", "live", f"{self._model.name} answered {count(len(self._answers), 'request')} ({cost})."


def _identified(part: Part) -> Part:
    """A call with an id, which some servers leave out."""
    if calls := calls_of((part,)):
        return structs.replace(calls[0], id=calls[0].id or "c" + secrets.token_hex(4))
    return part


def _red_square(side: int = 64) -> Image:
    import PIL.Image

    png = io.BytesIO()
    PIL.Image.new("RGB", (side, side), "red").save(png, "PNG")
    return Image("square.png", "image/png", base64.b64encode(png.getvalue()).decode())
