"""No refusal of something in the conversation leaves a session stuck."""

import json

import pytest

from agent_tui._protocol.commands import Send
from agent_tui._protocol.events import Noted, Notice
from agent_tui._protocol.messages import Image
from agent_tui.testing import ModelServer, Reply

IMAGE = Image("a.png", "image/png", "iVBORw0KGgo=")
THINKS = Reply(reasoning="Hm.", calls=[("list_files", {})])


def refusing(mark, words, status=400):
    return lambda request: (
        Reply(words, status=status) if mark in json.dumps(request) else Reply("Fine.", reasoning="So.")
    )


@pytest.mark.parametrize(
    ("model", "mark", "words"),
    [
        (
            "anthropic/claude-sonnet-5-6",
            "signed-1",
            "Invalid `signature` in `thinking` block. Set thinking.block_binding to drop such blocks.",
        ),
        ("anthropic/claude-sonnet-5-6", "signed-1", "`thinking` blocks in the latest message cannot be modified"),
        ("openai/m", "signed-1", "The encrypted content gAAA could not be verified."),
        ("gemini/m", "c2lnbmVkLTE=", "Corrupted thought signature."),
    ],
)
async def test_refused_thinking_is_forgotten_also_after_a_resume(agent, server, model, mark, words):
    await agent.open(model=model)
    server.otherwise = refusing(mark, words)
    assert (await agent.turn(THINKS)).text == "Fine."
    assert words[:25] in agent.all(Notice)[-1].text
    await agent.resume(model=model)
    assert ((await agent.turn()).text, len(server.requests)) == ("Fine.", 4)
    assert server.requests[-1].get("thinking") == server.requests[0].get("thinking")


async def test_thinking_that_is_refused_in_unknown_words_is_forgotten_at_the_next_message(agent, server):
    await agent.open(model="anthropic/m")
    server.otherwise = refusing("signed-1", "Bad request")
    assert "Bad request" in (await agent.turn(THINKS)).detail
    await agent.resume(model="anthropic/m")
    assert (await agent.turn()).text == "Fine."


async def test_thinking_with_a_budget_is_off_amid_calls_that_have_lost_theirs(agent, server):
    await agent.open(model="anthropic/claude-haiku-4-5", reasoning_effort="low")
    await agent.turn(THINKS, Reply("Invalid signature", status=400), "Done.")
    await agent.turn("Again.")
    assert ["thinking" in each for each in server.requests] == [True, True, False, True]


@pytest.mark.parametrize(
    ("name", "words", "status"),
    [
        ("anthropic", "image dimensions exceed max allowed size for many-image requests", 400),
        ("anthropic", "", 413),
        ("groq", "messages[3].content must be a string", 400),
        ("openrouter", "No endpoints found that support image input", 404),
        ("llamacpp", "image input is not supported - hint: you may need to provide the mmproj", 500),
    ],
)
async def test_a_refused_screenshot_is_left_out_with_the_thinking_that_was_signed_over_it(
    agent, server, name, words, status
):
    await agent.open(model=f"{name}/m")
    agent.session.store.journal.record(Noted("A screenshot.", images=(IMAGE,)))
    server.otherwise = refusing(IMAGE.data, words, status)
    assert (await agent.turn(THINKS)).text == "Fine."
    assert ((await agent.turn()).text, len(server.requests)) == ("Fine.", 4)
    assert "which you cannot see" in agent.sent and f"HTTP {status}" in agent.all(Notice)[-1].text


async def test_images_come_back_if_they_were_not_the_cause(agent, server):
    await agent.open()
    agent.session.store.journal.record(Noted("A screenshot.", images=(IMAGE,)))
    assert "No such user" in (await agent.turn(*[Reply("No such user", status=400)] * 2)).detail
    await agent.turn("Fine.")
    assert IMAGE.data in agent.sent


async def test_an_image_that_was_just_attached_fails_its_own_turn_only(agent, server):
    await agent.open()
    server.otherwise = refusing(IMAGE.data, "content must be a string")
    agent.session.send(Send("What is it?", (IMAGE,)))
    assert "must be a string" in (await agent.finish()).detail
    assert (await agent.turn()).text == "Fine."


async def test_a_fallback_that_takes_only_text_is_sent_no_image(agent):
    with ModelServer(otherwise=refusing(IMAGE.data, "content must be a string")) as spare:
        await agent.open(fallback=[{"model": "groq/openai/gpt-oss-120b", "base_url": spare.url}])
        agent.server.add(Reply("quota", status=402))
        agent.session.send(Send("What is it?", (IMAGE,)))
        assert ((await agent.finish()).text, len(spare.requests)) == ("Fine.", 1)


@pytest.mark.parametrize(("name", "refusals"), [("deepseek", 0), ("compatible", 1)])
async def test_a_server_that_wants_reasoning_on_every_reply_gets_it_after_a_switch(agent, server, name, refusals):
    def strict(request):
        if all("reasoning_content" in each for each in request["messages"] if each["role"] == "assistant"):
            return Reply("Fine.", reasoning="So.")
        return Reply("The `reasoning_content` in the thinking mode must be passed back to the API.", status=400)

    await agent.turn(THINKS, "Done.")
    await agent.session.switch_model(model=f"{name}/other", base_url=server.url)
    server.otherwise = strict
    assert [(await agent.turn()).text for _ in range(2)] == ["Fine."] * 2
    assert len(server.requests) == 4 + refusals and '"reasoning_content": "So."' in agent.sent
