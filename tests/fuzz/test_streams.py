"""Well-formed streams, damaged at random."""

import json
import random

import msgspec
import pytest

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Event, Replied
from agent_tui._protocol.messages import AssistantMessage, Completion, Request, ResultMessage, Usage, calls_of
from agent_tui.testing import Reply, _script
from tests.support.streams import HELLO, damaged, provider, serving

WIRES = {
    "compatible": _script.chat_events, "anthropic": _script.anthropic_events, "openai": _script.responses_events,
    "gemini": _script.gemini_events, "ollama": _script.ollama_events,
}  # fmt: skip
REPLY = Reply("Hello", reasoning="Hm", calls=[("read_file", {"path": "a"})])


@pytest.mark.parametrize("name", WIRES)
async def test_a_damaged_stream_gives_a_provider_error_or_a_reply_that_can_be_stored_and_sent_back(name, rounds):
    body, problems = b"", {}
    wire = provider(lambda request: serving(body)(request), name)
    for seed in range(250 * rounds):
        events = damaged(json.loads(json.dumps(list(WIRES[name](REPLY, 1, "c2ln")))), random.Random(seed))
        lines = (each if each == "[DONE]" else json.dumps(each) for each in events)
        body = "".join(f"{line}\n" if name == "ollama" else f"data: {line}\n\n" for line in lines).encode()
        try:
            async for item in wire.stream(HELLO):
                if isinstance(item, Completion):
                    results = (ResultMessage(call.id, "", True) for call in calls_of(item.parts))
                    messages = (*HELLO.messages, AssistantMessage(item.parts), *results)
                    json.dumps(wire.body(Request("s", (), messages)), allow_nan=False)
                    item = Replied(item.parts, item.stop, None, item.cost)
                elif isinstance(item, Usage):
                    assert min(msgspec.structs.astuple(item)) >= 0 and item.total < 10**12
                    item = Replied((), "end", item, None)
                msgspec.convert(msgspec.to_builtins(item), Event)
        except ProviderError:
            pass
        except Exception as error:
            problems.setdefault(repr(error)[:90], seed)
    assert not problems, "\n".join(f"seed {seed}: {error}" for error, seed in problems.items())
