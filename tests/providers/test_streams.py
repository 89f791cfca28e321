import asyncio
import json
import os
from pathlib import Path

import httpx
import pytest

from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.messages import AssistantMessage, Request, ResultMessage, UserMessage
from agent_tui._providers.event_stream import batched
from tests.support.agent import PATIENCE
from tests.support.streams import decode, delta, provider, serving, sse

RECORDINGS = os.environ.get("AGENT_TUI_RECORDINGS")
PROVIDERS = {
    "anthropic": "anthropic",
    "openai_chat": "compatible",
    "openai_responses": "openai",
    "gemini": "gemini",
    "ollama": "ollama",
}


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    "path",
    sorted(path for shape in PROVIDERS for path in Path(RECORDINGS, shape).iterdir() if path.suffix != ".json")
    if RECORDINGS
    else [],
    ids=lambda path: f"{path.parent.name}/{path.stem}" if isinstance(path, Path) else "",
)
async def test_a_recorded_stream_gives_its_expected_result_whole_and_split(path, seed):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = await decode(provider(serving(path.read_bytes(), seed), PROVIDERS[path.parent.name]))
    for field in ("text", "reasoning", "tool_calls", "stop", "usage"):
        assert found[field] == expected[field]
    assert expected.get("error", "").rstrip(".") in found.get("error", "")


@pytest.mark.parametrize("seed", range(3))
async def test_framing_is_tolerated(seed):
    body = b": keep-alive\n\n" + sse({"choices": []}, delta(content="é\u2028😀")) + sse(delta("stop")).rstrip()
    found = await decode(provider(serving(body, seed)))
    assert (found["text"], found["stop"]) == ("é\u2028😀", "end")


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "fragments",
    [
        [piece('{"a"', "f", id="x"), piece(": 1}"), piece("", "g", id="y")],
        [piece('{"a": 1}', "f"), piece("null", "g")],
        [piece({"a": 1}, "f", index=0, id="x"), piece("{}", "g", index=0, id="y")],
        [piece('{"a', "f", index=1, id="0"), piece("", "g", index=2, id="0"), piece('": 1}', "f", index=1, id="0")],
    ],
)
async def test_calls_are_put_together_whatever_a_server_does_with_indexes_and_ids(fragments):
    found = await decode(provider(serving(sse(*fragments, delta("stop"), "[DONE]"))))
    assert found["tool_calls"] == [{"name": "f", "arguments": {"a": 1}}, {"name": "g", "arguments": {}}]
    assert found["stop"] == "tool_calls"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (sse(delta(content="a"), delta("stop"), {"error": {"message": "upstream fell over"}}), "upstream fell over"),
        (sse(delta(content="a")), "closed before the reply was complete"),
        (b"<html><body>Sign in</body></html>", "not a model's stream"),
        (sse({"choices": [7]}), "not in the expected format"),
        (b'{\n"error": "bare"\n}', "bare"),
    ],
)
async def test_a_200_is_not_taken_for_success(body, cause):
    assert cause in (await decode(provider(serving(body))))["error"]


async def test_signed_reasoning_and_call_extras_are_sent_back():
    details = [
        delta(reasoning_details=[{"index": 0, "type": "t", **each}])
        for each in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    body = sse(*details, piece("{}", "f", index=0, id="x", extra_content={"k": 1}), "[DONE]")
    sent = []
    chat = provider(lambda request: sent.append(json.loads(request.content)) or httpx.Response(200, content=body))
    parts = (await decode(chat))["parts"]
    await decode(chat, Request("", (), (UserMessage("hi"), AssistantMessage(parts), ResultMessage("x", "ok", True))))
    replayed = sent[1]["messages"][-2]
    assert replayed["reasoning_details"] == [{"index": 0, "type": "t", "text": "ab", "signature": "s"}]
    assert replayed["tool_calls"][0]["extra_content"] == {"k": 1}


async def test_a_missing_v1_and_rejected_parameters_are_fixed_once():
    sent = []

    def handler(request):
        sent.append(body := json.loads(request.content))
        if request.url.path != "/v1/chat/completions":
            return httpx.Response(404)
        if bad := {"stream_options", "max_tokens"} & body.keys():
            return httpx.Response(400, json={"error": {"message": f"Unsupported parameter: {min(bad)}"}})
        return httpx.Response(200, content=sse(delta("stop", content="ok")))

    assert (await decode(provider(handler, url="http://model.invalid", max_output_tokens=9)))["text"] == "ok"
    assert (len(sent), sent[-1]["max_completion_tokens"]) == (4, 9)


@pytest.mark.parametrize(
    ("model", "adaptive"),
    [
        ("claude-sonnet-5-5", True),
        ("claude-opus-4-6", True),
        ("claude-haiku-4-5", False),
        ("claude-sonnet-4-20250514", False),
    ],
)
async def test_adaptive_thinking_is_only_asked_of_models_that_have_it(model, adaptive):
    sent = []
    await decode(
        provider(lambda request: sent.append(json.loads(request.content)) or httpx.Response(500), "anthropic", model)
    )
    assert ("thinking" in sent[0]) == adaptive


async def test_a_refused_key_is_named_by_its_source_and_never_echoed():
    refusal = httpx.Response(401, json={"error": {"message": "Incorrect API key: my-own-key-1"}})
    found = await decode(provider(lambda _: refusal, key="my-own-key-1", key_source="SOME_KEY"))
    assert found["fault"] == "auth"
    assert "SOME_KEY" in found["error"]
    assert "my-own-key-1" not in found["error"]


async def test_batching_passes_on_every_byte_before_an_error_and_does_not_wait_for_more():
    async def chunks():
        for number in range(100):
            await asyncio.sleep(0)
            yield b"%d," % number
        await all_seen.wait()  # a stream that stalls must not hold back what has come
        yield b"last"
        raise OSError("broken")

    all_seen = asyncio.Event()
    seen = b""
    with pytest.raises(OSError, match="broken"):
        async with asyncio.timeout(PATIENCE):
            async for batch in batched(chunks()):
                seen += batch
                if seen.endswith(b"99,"):
                    all_seen.set()
    assert seen == b"".join(b"%d," % number for number in range(100)) + b"last"


async def test_a_long_reply_is_whole_though_its_pieces_are_joined(agent):
    text = " ".join(f"word{number}" for number in range(3000))
    await agent.turn(text)
    assert "".join(each.delta for each in agent.all(TextDelta)) == text
