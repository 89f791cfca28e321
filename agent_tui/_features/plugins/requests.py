"""A program's own provider, and its hooks on the context. Both see requests in the public form."""

import inspect
import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from msgspec import structs, to_builtins

from agent_tui._agent.context.units import Unit, without_thinking
from agent_tui._protocol import extension as public
from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.events import Compacted, TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Completion,
    Message,
    Part,
    Request,
    ResultMessage,
    Text,
    ToolSpec,
    Usage,
    UserMessage,
    calls_of,
    text_of,
)
from agent_tui._protocol.text import count, scrub, scrub_json
from agent_tui._system.threads import eventually


def _outward(message: Message) -> public.Message:
    if isinstance(message, UserMessage):
        return public.Message("user", message.text)
    if isinstance(message, ResultMessage):
        return public.Message("tool", message.content, call_id=message.id)
    calls = tuple(public.Call(call.name, call.arguments, call.id) for call in calls_of(message.parts))
    return public.Message("assistant", text_of(message.parts), calls)


def _parts(text: str, calls: Sequence[public.Call]) -> tuple[Part, ...]:
    made = (Call(call.id, call.name, scrub_json(to_builtins(dict(call.arguments)))) for call in calls)
    return (*[Text(scrub(text))] * bool(text), *made)


def _inward(message: public.Message) -> Message:
    if message.role == "assistant":
        return AssistantMessage(_parts(message.text, message.calls))
    text = scrub(message.text)
    return UserMessage(text) if message.role == "user" else ResultMessage(message.call_id, text, True)


def _public(model: str, request: Request) -> public.Request:
    tools = tuple(map(structs.asdict, request.tools))
    return public.Request(model, request.system, tuple(map(_outward, request.messages)), tools)


@dataclass
class OwnProvider:
    model: str
    function: public.Provider

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        said, reply = "", None
        try:
            if inspect.isasyncgen(reply := await eventually(self.function, _public(self.model, request))):
                async with aclosing(reply) as pieces:
                    async for reply in pieces:
                        if isinstance(reply, str):
                            said += reply
                            yield TextDelta(scrub(reply))
            if not isinstance(reply, public.Reply):
                raise TypeError("it has to end with a Reply")
            parts = _parts(said or reply.text, reply.calls)
        except Exception as error:
            raise ProviderError(f"The provider of {self.model} failed. {describe(error)}", "broken") from error
        if reply.text and not said:
            yield TextDelta(scrub(reply.text))
        if reply.input_tokens is not None:
            yield Usage(input=reply.input_tokens, output=reply.output_tokens)
        cost = reply.cost_usd if reply.cost_usd is not None and math.isfinite(reply.cost_usd) else None
        yield Completion(parts, "tool_calls" if reply.calls and reply.stop == "end" else reply.stop, cost)

    async def close(self) -> None:
        pass


async def assembled(hook: Callable[..., Any], model: str, request: Request) -> Request:
    """A message that the hook passes on keeps what the public form leaves out, such as its images."""
    given = _public(model, request)
    made: public.Request = await eventually(hook, given)
    if made == given:
        return request
    originals = {id(outer): inner for outer, inner in zip(given.messages, request.messages, strict=True)}
    # A signature of thinking covers all that came before it.
    messages = tuple(without_thinking(originals.get(id(each)) or _inward(each)) for each in made.messages)
    tools = tuple(ToolSpec(**tool) for tool in made.tools)
    return structs.replace(request, system=scrub(made.system), tools=tools, messages=messages)


async def trimmed(hook: Callable[..., Any], units: Sequence[Unit]) -> Compacted | None:
    """A call and its result go together. The latest step and the user's latest message always stay."""
    given = [(unit, _outward(message)) for unit in units for message in unit.messages]
    kept = set(map(id, list(await eventually(hook, [message for _, message in given]))))
    latest = next((unit for unit in reversed(units) if unit.kind == "user"), None)
    gone = (unit for unit, message in given if id(message) not in kept and unit is not latest and unit is not units[-1])
    removed = tuple(dict.fromkeys(unit.number for unit in gone))
    return (
        Compacted(f"A hook took {count(len(removed), 'step')} out of the context.", removed=removed)
        if removed
        else None
    )
