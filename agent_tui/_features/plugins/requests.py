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


def _public_message(message: Message) -> public.Message:
    if isinstance(message, UserMessage):
        return public.Message("user", message.text)
    if isinstance(message, ResultMessage):
        return public.Message("tool", message.content, call_id=message.id)
    calls = tuple(public.Call(call.name, call.arguments, call.id) for call in calls_of(message.parts))
    return public.Message("assistant", text_of(message.parts), calls)


def _parts(text: str, calls: Sequence[public.Call]) -> tuple[Part, ...]:
    parts: list[Part] = [Text(scrub(text))] if text else []
    for call in calls:
        parts.append(Call(call.id, call.name, scrub_json(to_builtins(dict(call.arguments)))))
    return tuple(parts)


def _internal_message(message: public.Message) -> Message:
    if message.role == "assistant":
        return AssistantMessage(_parts(message.text, message.calls))
    text = scrub(message.text)
    return UserMessage(text) if message.role == "user" else ResultMessage(message.call_id, text, True)


def _public_request(model: str, request: Request) -> public.Request:
    tools = tuple(map(structs.asdict, request.tools))
    return public.Request(model, request.system, tuple(map(_public_message, request.messages)), tools)


@dataclass
class OwnProvider:
    """A program's function as a provider. It returns a `Reply`, or yields pieces of text and then one."""

    model: str
    function: public.Provider

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        streamed = ""
        try:
            reply = await eventually(self.function, _public_request(self.model, request))
            if inspect.isasyncgen(reply):
                async with aclosing(reply) as pieces:
                    async for reply in pieces:
                        if isinstance(reply, str):
                            streamed += reply
                            yield TextDelta(scrub(reply))
            if not isinstance(reply, public.Reply):
                raise TypeError("it has to end with a Reply")
            parts = _parts(streamed or reply.text, reply.calls)
        except Exception as error:
            raise ProviderError(f"The provider of {self.model} failed. {describe(error)}", "broken") from error
        if reply.text and not streamed:
            yield TextDelta(scrub(reply.text))
        if reply.input_tokens is not None:
            yield Usage(input=reply.input_tokens, output=reply.output_tokens)
        cost = reply.cost_usd if reply.cost_usd is not None and math.isfinite(reply.cost_usd) else None
        wants_calls = reply.calls and reply.stop == "end"
        yield Completion(parts, "tool_calls" if wants_calls else reply.stop, cost)

    async def close(self) -> None:
        pass


async def assembled(hook: Callable[..., Any], model: str, request: Request) -> Request:
    """The request as an `assemble` hook rewrites it.

    A message that the hook passes on keeps what the public form leaves out, such as its images.
    """
    given = _public_request(model, request)
    made: public.Request = await eventually(hook, given)
    if made == given:
        return request
    originals = {id(outer): inner for outer, inner in zip(given.messages, request.messages, strict=True)}
    # The signature on thinking covers all that came before it, so after any change the thinking has to go.
    messages = tuple(without_thinking(originals.get(id(each)) or _internal_message(each)) for each in made.messages)
    tools = tuple(ToolSpec(**tool) for tool in made.tools)
    return structs.replace(request, system=scrub(made.system), tools=tools, messages=messages)


async def trimmed(hook: Callable[..., Any], units: Sequence[Unit]) -> Compacted | None:
    """What a `trim` hook takes out of the context, if anything.

    A call and its result go together. The latest step and the user's latest message always stay.
    """
    given = [(unit, _public_message(message)) for unit in units for message in unit.messages]
    returned = list(await eventually(hook, [message for _, message in given]))
    kept = {id(message) for message in returned}
    from_user = [unit for unit in units if unit.kind == "user"]
    staying = {unit.number for unit in (*units[-1:], *from_user[-1:])}
    dropped = dict.fromkeys(unit.number for unit, message in given if id(message) not in kept)
    removed = tuple(number for number in dropped if number not in staying)
    if not removed:
        return None
    return Compacted(f"A hook took {count(len(removed), 'step')} out of the context.", removed=removed)
