"""Providers on a mock transport, and the streams that they are served."""

import json
import random
from collections.abc import Iterator

import httpx
from pydantic import TypeAdapter

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import ReasoningDelta, TextDelta
from agent_tui._protocol.messages import Request, Usage, UserMessage, calls_of
from agent_tui._providers.discovery import make_provider
from agent_tui._providers.endpoints import Endpoint

HELLO = Request("system", (), (UserMessage("hi"),))


def provider(handler, name="compatible", model="m", url="http://model.invalid/v1", **options):
    return make_provider(Endpoint(name, model, url, **options), httpx.MockTransport(handler))


def serving(body, seed=None):
    async def chunks():
        position, chance = 0, random.Random(seed)
        while position < len(body):
            size = len(body) if seed is None else chance.choice([1, 2, 7, 300])
            yield body[position : position + size]
            position += size

    return lambda request: httpx.Response(200, content=chunks())


def sse(*events):
    return "".join(
        f"data: {e if isinstance(e, str) else json.dumps(e, ensure_ascii=False)}\r\n\r\n" for e in events
    ).encode()


def delta(reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": reason}]}


async def decode(provider, request=HELLO):
    found = {"text": "", "reasoning": "", "tool_calls": [], "usage": None}
    try:
        async for item in provider.stream(request):
            if isinstance(item, TextDelta | ReasoningDelta):
                found["text" if isinstance(item, TextDelta) else "reasoning"] += item.delta
            elif isinstance(item, Usage):
                found["usage"] = {
                    name: getattr(item, name) for name in ("input", "cache_read", "cache_write", "output")
                }
            else:
                calls = [{"name": call.name, "arguments": call.arguments} for call in calls_of(item.parts)]
                found |= {"stop": item.stop, "tool_calls": calls, "parts": item.parts}
    except ProviderError as error:
        found |= {"stop": "error", "error": str(error), "fault": error.fault}
    return found


def conforms(kind, request):
    """Strictly: the SDKs' types drop what they do not know, and only look into a list when it is read."""

    def read(value):
        if isinstance(value, dict):
            return {name: read(item) for name, item in value.items()}
        return list(map(read, value)) if isinstance(value, list | Iterator) else value

    adapter = TypeAdapter(kind)
    assert read(adapter.validate_python(request)) == request


ODD = [None, True, -1, 1.5, 10**30, float("nan"), float("inf"), "", "x", "\ud83d", [], [1], [{}], {}, {"a": None}]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(events, chance):
    for _ in range(chance.randint(1, 3)):
        holder, key = chance.choice(list(places(events)))
        if chance.random() < 0.2 and len(events) > 1:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(chance.choice([*ODD, *ODD, holder[key], chance.choice(events)])))
    return events
