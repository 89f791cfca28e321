"""What holds for every provider, against a server that refuses what the real ones refuse."""

import json
from itertools import pairwise

import pytest

from agent_tui._protocol.commands import Compact, Send
from agent_tui._protocol.events import Notice, ReasoningDelta, TextDelta, ToolResult
from agent_tui._protocol.messages import Image, Usage
from agent_tui._providers.endpoints import PRESETS
from agent_tui.testing import Reply
from agent_tui.testing._checks import turns_of
from tests.support.agent import call
from tests.support.files import put
from tests.support.streams import conforms

WIRES = ["anthropic", "compatible", "openai", "gemini", "ollama"]
THINKING_CALLS = Reply("Looking.", reasoning="Hm.", calls=[("list_files", {}), ("read_file", {"path": "missing"})])


@pytest.mark.parametrize("provider", PRESETS)
async def test_every_provider_gives_the_same_events_and_a_stable_prefix_through_a_resume(
    agent, server, monkeypatch, provider
):
    monkeypatch.setenv("AGENT_TUI_API_KEY", "the-key")  # so that no cloud's library looks for one
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    usage = {"input": 70, "cache_read": 0 if provider == "ollama" else 30, "output": 9}
    await agent.open(model=f"{provider}/scripted")
    done = await agent.turn(THINKING_CALLS, Reply("Two files.", reasoning="So.", usage=usage))
    assert (done.stop, done.text) == ("end", "Two files.")
    assert done.usage == Usage(170, usage["cache_read"], 0, 29)
    assert ["".join(each.delta for each in agent.all(kind)) for kind in (ReasoningDelta, TextDelta)] == [
        "Hm.So.",
        "Looking.Two files.",
    ]
    assert sorted(result.ok for result in agent.all(ToolResult)) == [False, True]
    await agent.resume(model=f"{provider}/scripted")
    assert (await agent.turn("Yes.")).stop == "end"
    for earlier, later in pairwise(server.requests):
        old, new = (
            json.dumps(turns_of(each)).replace(', "cache_control": {"type": "ephemeral"}', "")
            for each in (earlier, later)
        )
        assert new.startswith(old[:-1])
        assert all(
            later[name] == value for name, value in earlier.items() if name not in ("messages", "input", "contents")
        )
    if provider in ("anthropic", "openai", "gemini"):
        assert ("c2lnbmVkLTE=" if provider == "gemini" else "signed-1") in agent.sent


@pytest.mark.parametrize("provider", WIRES)
@pytest.mark.parametrize(("how", "stop"), [("max_tokens", "max_tokens"), ("drop", "error"), ("refusal", "refusal")])
async def test_a_reply_that_did_not_finish_runs_nothing_and_the_conversation_goes_on(
    agent, folder, provider, how, stop
):
    if (provider, how) == ("ollama", "refusal"):
        pytest.skip("Ollama has no such ending")
    await agent.open(model=f"{provider}/scripted")
    done = await agent.turn(
        Reply("Half", reasoning="Hm.", calls=[("write_file", {"path": "a", "content": ""})], stop=how)
    )
    assert (done.stop, done.text, list(folder.iterdir())) == (stop, "Half", [])
    await agent.turn(Reply(reasoning="Only this.", stop="max_tokens"))
    assert (await agent.turn("On.")).stop == "end"


async def test_no_switch_or_compaction_leaves_a_request_that_is_refused(agent):
    await agent.open()
    for provider in [*WIRES, "mistral", "deepseek", *WIRES[::-1]]:
        await agent.session.switch_model(model=f"{provider}/scripted", base_url=agent.server.url)
        assert (done := await agent.turn(THINKING_CALLS, Reply("Done.", reasoning="So."))).stop == "end", done.detail
        if provider in ("anthropic", "gemini"):
            agent.server.add("A summary.")
            agent.session.send(Compact())
            assert (await agent.turn(THINKING_CALLS, "Done.")).stop == "end"
        if provider == "mistral":
            assert {len(each.get("tool_call_id", "x" * 9)) for each in agent.server.requests[-1]["messages"]} == {9}
        if provider == "deepseek":
            assert all(
                "reasoning_content" in each for each in agent.server.requests[-1]["messages"] if "tool_calls" in each
            )


async def test_the_server_does_refuse_a_changed_prefix(agent):
    await agent.open(model="anthropic/scripted")
    await agent.turn(THINKING_CALLS, "Done.")
    del agent.session.context.history.units[0]
    await agent.turn("On.")
    assert "bound to a different conversation" in agent.all(Notice)[-1].text


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "anthropic/claude-sonnet-5-5",
        "anthropic/claude-haiku-4-5",
        "compatible/m",
        "openai/gpt-5.5",
        "gemini/gemini-3.5-flash",
        "ollama/m",
    ],
)
async def test_requests_fit_the_vendors_own_types(agent, server, model):
    await agent.open(model=model, reasoning_effort="high", max_output_tokens=20_000)
    server.add(Reply("Looking.", reasoning="" if "compatible" in model else "Hm.", calls=THINKING_CALLS.calls), "Done.")
    agent.session.send(Send("See this.", (Image("a.png", "image/png", "iVBORw0KGgo="),)))
    assert (await agent.finish()).stop == "end"
    request = server.requests[-1]
    match model.partition("/")[0]:
        case "anthropic":
            from anthropic.types.message_create_params import MessageCreateParamsStreaming

            conforms(MessageCreateParamsStreaming, request)
        case "compatible":
            from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

            conforms(CompletionCreateParamsStreaming, request)
        case "openai":
            from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

            conforms(ResponseCreateParamsStreaming, request)
        case "gemini":  # these models forbid unknown fields
            from google.genai import types

            for content in (request["systemInstruction"], *request["contents"]):
                types.Content.model_validate_json(json.dumps(content))
            types.GenerateContentConfig.model_validate(request["generationConfig"] | {"tools": request["tools"]})
        case _:
            from ollama._types import ChatRequest, Message, Options

            parsed = ChatRequest.model_validate(request)
            assert (
                Options(**request["options"]).num_ctx,
                parsed.think,
                len(Message(**request["messages"][2]).tool_calls),
            ) == (
                32_768,
                "high",
                2,
            )
    assert "high" in json.dumps({**request, "tools": ""}).lower() or request["thinking"]["budget_tokens"]


@pytest.mark.parametrize("provider", WIRES)
async def test_a_rejected_temperature_is_dropped_once_and_reported(agent, server, provider):
    await agent.open(model=f"{provider}/scripted", temperature=0.3)
    await agent.turn(Reply("Unsupported parameter: 'temperature'", status=400), call("list_files"), "Done.")
    assert ['"temperature"' in json.dumps(each) for each in server.requests] == [True, False, False]
    assert ["temperature" in each.text for each in agent.all(Notice) if "left out" in each.text] == [True]


async def test_a_server_without_tools_gets_them_through_text(agent, server, folder):
    put(folder, {"a": "alpha"})
    written = 'Reading.\n<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>'
    done = await agent.turn(
        Reply("this model does not support tools", status=400), written, "<think>Hm.</think>It says alpha."
    )
    assert (done.stop, done.text) == ("end", "It says alpha.")
    assert "".join(each.delta for each in agent.all(TextDelta)).split() == ["Reading.", "It", "says", "alpha."]
    assert "tools" not in server.requests[-1] and "<tools>" in agent.sent and "<tool_response>\\n1│alpha" in agent.sent
