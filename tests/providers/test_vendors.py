"""What each vendor documents for a request, and what it says when it refuses one."""

import json
from typing import get_args

import httpx
import pytest

from agent_tui._agent import step
from agent_tui._config.settings import Settings
from agent_tui._features.mcp.schemas import read_listing
from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.messages import (
    AssistantMessage,
    Request,
    ResultMessage,
    Text,
    Thinking,
    ToolSpec,
    Usage,
    UserMessage,
)
from agent_tui._providers.discovery import make_provider
from agent_tui._providers.endpoints import PRESETS, Endpoint
from agent_tui._providers.faults import fault
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.pricing import Facts, facts_of
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.streams import conforms, decode, delta, provider, serving, sse


@pytest.mark.parametrize(
    ("name", "dollars", "window", "sees"),
    [
        ("anthropic", (2, 10), 1_000_000, True),
        ("openai", (2, 10), 1_050_000, True),
        ("openrouter", (2, 10), 1_000_000, True),
        ("mistral", (0.7, 2.1), 1_048_576, True),
        ("mistral/mistral-large-latest", (0.7, 2.1), 1_048_576, None),
        ("xai", (2, 6), 500_000, True),
        ("groq", (0.33, 0.71), 131_072, False),
        ("bedrock/anthropic.claude-sonnet-5-6", (2.2, 11), 1_000_000, True),
    ],
)
def test_a_models_price_window_and_sight_are_known(name, dollars, window, sees):
    name, _, model = name.partition("/")
    facts = facts_of(Endpoint(name, model or PRESETS[name].model, ""), Settings())
    prices = [facts.price(usage) * 1000 for usage in (Usage(input=1000), Usage(output=1000))]
    assert (prices, facts.window, facts.images) == (pytest.approx(dollars), window, sees)


@pytest.mark.slow
def test_the_default_models_are_in_their_vendors_sdks():
    from anthropic.types import Model
    from openai.types import ChatModel

    assert f"'{PRESETS['anthropic'].model}'" in repr(Model)
    assert PRESETS["openai"].model in get_args(ChatModel)


@pytest.mark.parametrize(
    ("status", "words", "window"),
    [
        (400, "Input is too long for requested model.", None),
        (400, "Your request exceeded model token limit: 262144 (requested: 291351)", 262_144),
        (400, "Range of input length should be [1, 129024]", 129_024),
        (400, "Prompt exceeds max length", None),
        (400, "prompt token count of 140000 exceeds the limit of 128000", 128_000),
        (400, "Input length 9 exceeds the maximum allowed input length of 8192 tokens.", 8192),
        (400, "The total length of all messages is too long.", None),
        (413, "", None),
    ],
)
def test_an_overflow_is_recognised(status, words, window):
    error = fault(Endpoint("compatible", "m", ""), status, {"error": {"message": words}})
    assert (error.fault, error.window) == ("context", window)


@pytest.mark.parametrize(
    ("status", "error", "shown"),
    [
        (403, {"message": "No access to this model"}, "denies access (HTTP 403: No access to this model)"),
        (400, {"message": "anthropic-workspace-id is required"}, "[headers]"),
        (
            400,
            {"message": "Provider returned error", "metadata": {"raw": '{"error": {"message": "tools.0: too deep"}}'}},
            "Provider returned error: tools.0: too deep",
        ),
    ],
)
def test_the_true_cause_is_shown(status, error, shown):
    assert shown in str(fault(Endpoint("openrouter", "m", "", "key", "A_KEY"), status, {"error": error}))


def test_every_enum_of_an_mcp_tool_gets_a_type():
    properties = {
        "enum": {"enum": ["a", "b"]},
        "sizes": {"type": "array", "items": {"anyOf": [{"enum": [1, None]}, {"const": True}]}},
        "default": {"enum": ["x"], "default": {"enum": ["data"]}},
    }
    ((tool,), _) = read_listing([{"name": "t", "inputSchema": {"properties": properties}}], str)
    found = tool.schema["properties"]
    assert found["enum"]["type"] == "string"
    assert [each["type"] for each in found["sizes"]["items"]["anyOf"]] == [["integer", "null"], "boolean"]
    assert found["default"] == {"enum": ["x"], "default": {"enum": ["data"]}, "type": "string"}


@pytest.mark.parametrize(
    ("model", "most", "adaptive"),
    [
        ("claude-sonnet-5-6", 128_000, True),
        ("us.anthropic.claude-opus-4-7", 128_000, True),
        ("anthropic.claude-haiku-4-5-20251001-v1:0", 64_000, False),
        ("claude-opus-4-1@20250805", 32_000, False),
    ],
)
def test_claude_may_write_at_length_and_streams_its_arguments(model, most, adaptive):
    wire = make_provider(Endpoint("anthropic", model, "", effort="high"))
    body = wire.body(Request("", (ToolSpec("write", "", {}),), (UserMessage("hi"),)))
    assert (body["max_tokens"], body["thinking"]["type"] == "adaptive") == (most, adaptive)
    assert body["tools"][0]["eager_input_streaming"] is True


async def test_a_gateway_that_lacks_what_claude_has_gets_less(agent, server):
    def gateway(request):
        if "eager_input_streaming" in request["tools"][0]:
            return Reply("tools.0.custom.eager_input_streaming: Extra inputs are not permitted", status=400)
        return Reply("max_tokens: 128000 > 64000", status=400) if request["max_tokens"] > 64_000 else Reply("Fine.")

    await agent.open(model="anthropic/claude-sonnet-5-6")
    server.otherwise = gateway
    assert (await agent.turn()).text == "Fine."


@pytest.mark.parametrize(
    ("model", "marks"),
    [("openrouter/~anthropic/claude-sonnet-latest", 1), ("compatible/team-claude-opus", 3), ("compatible/qwen", 0)],
)
async def test_claude_is_cached_through_a_gateway_unless_that_refuses(agent, server, model, marks):
    await agent.open(model=model)
    await agent.turn(call("list_files"), call("list_files", path="."), "Done.")
    assert json.dumps(server.requests[-1]).count("cache_control") == marks
    server.otherwise = lambda request: (
        Reply("Unknown field cache_control", status=400) if "cache_control" in json.dumps(request) else Reply("Fine.")
    )
    assert (await agent.turn()).text == "Fine."


SIGNED_CHUNK = {"type": "thinking", "thinking": [{"type": "text", "text": "Plan."}], "signature": "s"}
ENCRYPTED = [{"index": 0, "type": "reasoning.encrypted", "data": data} for data in "ab"]


@pytest.mark.parametrize(
    ("name", "fields", "refusal"),
    [
        ("groq", {"reasoning": "Plan."}, "messages.1: property 'reasoning' is unsupported"),
        ("mistral", {"content": [SIGNED_CHUNK]}, "Input tag 'thinking' does not match any of the expected tags"),
        ("openrouter", {"reasoning_details": ENCRYPTED}, ""),
    ],
)
async def test_reasoning_goes_back_as_it_came_unless_that_is_refused(name, fields, refusal):
    sent = []

    def handler(request):
        sent.append(json.loads(request.content))
        if refusal and "Plan." in request.content.decode():
            return httpx.Response(400, json={"error": {"message": refusal}})
        return httpx.Response(200, content=sse(delta(**fields), delta("stop")))

    wire = provider(handler, name)
    parts = (await decode(wire))["parts"]
    found = await decode(wire, Request("", (), (UserMessage("hi"), AssistantMessage(parts), UserMessage("on"))))
    assert sent[1]["messages"][1].items() >= fields.items() and found["stop"] == "end"


@pytest.mark.parametrize("name", ["mistral", "xai", "openai"])
def test_a_cache_is_named_where_the_vendor_asks_for_that(name):
    assert make_provider(Endpoint(name, "m", "")).body(Request("system", (), ()))["prompt_cache_key"]


def test_reasoning_that_was_stored_from_chat_completions_is_not_sent_to_responses():
    reply = AssistantMessage((Thinking("Hm.", {"reasoning_content": "Hm."}), Text("Yes.")))
    body = make_provider(Endpoint("xai", "m", "")).body(Request("", (), (reply,)))
    assert body["input"] == [{"role": "assistant", "content": "Yes."}]


def test_deepseek_is_told_not_to_think_in_its_own_way():
    body = make_provider(Endpoint("deepseek", "m", "", effort="none")).body(Request("", (), ()))
    assert (body["thinking"], body.get("reasoning_effort")) == ({"type": "disabled"}, None)


async def test_geminis_continuation_is_a_cut_reply_and_is_not_asked_for_again():
    candidate = {"content": {"parts": [{"text": "Hm", "thought": True}]}, "finishReason": "CONTINUATION"}
    assert (await decode(provider(serving(sse({"candidates": [candidate]})), "gemini")))["stop"] == "max_tokens"


@pytest.mark.parametrize(
    ("name", "model", "window"),
    [("ollama", "big:120b-cloud", 131_072), ("ollama", "big:120b", 32_768), ("mistral", "new", 131_072)],
)
async def test_only_a_model_that_costs_memory_is_held_to_a_small_window(name, model, window):
    answer = {"model_info": {"a.context_length": 131_072}, "data": [{"id": "new", "max_context_length": 131_072}]}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=answer))
    assert (await looked_up(Endpoint(name, model, "http://model.invalid/v1"), Facts(), transport)).window == window


@pytest.mark.parametrize(
    ("name", "refusals", "kind"),
    [("openai", 0, "custom"), ("openai", 1, "function"), ("xai", 0, "function"), ("compatible", 0, "function")],
)
async def test_a_free_form_tool_is_custom_where_the_server_has_such(server, name, refusals, kind):
    tool = ToolSpec("apply_patch", "Patch.", {"type": "object"}, grammar="start: /.+/")
    arguments = {"input": '*** Begin Patch\n+"é"\n'}
    server.add(*[Reply("Invalid value: 'custom'", status=400)] * refusals, call("apply_patch", **arguments), "Done.")
    wire = make_provider(Endpoint(name, "m", server.url))
    (made,) = (await decode(wire, Request("", (tool,), (UserMessage("Go."),))))["parts"]
    messages = (UserMessage("Go."), AssistantMessage((made,)), ResultMessage(made.id, "Success", True))
    assert ((await decode(wire, Request("", (tool,), messages)))["text"], made.arguments) == ("Done.", arguments)
    await wire.close()
    assert server.requests[-1]["tools"][0]["type"] == kind
    if kind == "custom":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        conforms(ResponseCreateParamsStreaming, server.requests[-1])
        assert server.requests[-1]["input"][1]["input"] == arguments["input"]


@pytest.mark.parametrize("opening", ["", "```\n"])
def test_looking_for_a_runaway_reads_only_the_end_of_a_long_reply(monkeypatch, opening):
    read = []
    check = step.runaway_start
    monkeypatch.setattr(step, "runaway_start", lambda text: read.append(len(text)) or check(text))
    pieces = [opening, *("the same line\n" if opening else f"line {number}\n" for number in range(20_000))]
    streamed = step._Streamed()
    for piece in pieces:
        streamed.add(TextDelta(piece), guard=True)
    assert streamed.parts()[0].text == "".join(pieces) and max(read) < 10_000
