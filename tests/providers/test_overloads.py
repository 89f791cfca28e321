"""Waiting for a busy provider. No test here really waits."""

import httpx
import pytest

from agent_tui._protocol.events import Notice, Replied, TextDelta, Waiting
from agent_tui._protocol.messages import Usage
from agent_tui._providers import chain
from agent_tui._providers.pricing import Facts
from agent_tui.testing import ModelServer, Reply
from tests.support.streams import HELLO, delta, provider, serving, sse

BUSY = Reply("Overloaded", status=529)


@pytest.fixture(autouse=True)
def slept(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(chain, "sleep", sleep)
    return waits


@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after-ms": "20"}, {"retry-after": "50"}])
async def test_an_overload_of_two_minutes_is_outlasted_with_a_countdown(agent, server, slept, headers):
    server.otherwise = lambda _: (
        Reply("Overloaded", status=529, headers=headers) if sum(slept) < 119 else Reply("Here.")
    )
    assert (await agent.turn()).text == "Here."
    assert [each.seconds for each in agent.all(Waiting)] == slept
    assert len(server.requests) < 20


async def test_other_faults_amid_an_overload_do_not_end_the_waiting(agent):
    mixed = [BUSY, Reply(reasoning="Hm.", stop="drop"), Reply("oops", status=500), Reply(stop="drop")]
    assert (await agent.turn(*mixed, *mixed, "Here.")).text == "Here."


async def test_an_overload_that_does_not_pass_ends_the_turn_with_its_cause(agent, server, slept):
    server.otherwise = BUSY
    assert "HTTP 529: Overloaded" in (await agent.turn()).detail
    assert 100 < sum(slept) < 140


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (Reply("template error", status=500), 4),
        (Reply("Overloaded", status=503, headers={"retry-after": "0"}), 4),
        (Reply("Please try again in 7m12s.", status=429), 1),
    ],
)
async def test_what_waiting_will_not_cure_is_not_waited_out(agent, server, reply, requests):
    server.otherwise = reply
    assert ((await agent.turn()).stop, len(server.requests)) == ("error", requests)


@pytest.mark.parametrize("headers", [{}, {"retry-after": "60"}])
async def test_a_fallback_is_tried_early(agent, server, slept, headers):
    server.otherwise = Reply("Overloaded", status=529, headers=headers)
    with ModelServer("Spare.") as spare:
        await agent.open(fallback=[{"model": "compatible/spare", "base_url": spare.url}])
        assert (await agent.turn()).text == "Spare."
    assert sum(slept) < 5


@pytest.mark.parametrize("spares", [BUSY, Reply("No such key", status=401)])
async def test_a_fallback_that_fails_too_does_not_cut_the_waiting_short(agent, server, slept, spares):
    server.otherwise = lambda _: BUSY if sum(slept) < 100 else Reply("Here.")
    with ModelServer(otherwise=spares) as spare:
        await agent.open(fallback=[{"model": "compatible/spare", "base_url": spare.url}])
        assert (await agent.turn()).text == "Here."
    assert any(spares.text in each.text for each in agent.all(Notice))


@pytest.mark.parametrize("name", ["anthropic", "compatible", "openai", "gemini", "ollama"])
async def test_a_reply_that_had_only_reasoned_is_asked_for_again(agent, server, name):
    await agent.open(model=f"{name}/scripted")
    done = await agent.turn(Reply(reasoning="First try.", stop="drop"), Reply("Whole.", reasoning="Second."))
    assert (done.stop, "".join(each.delta for each in agent.all(TextDelta))) == ("end", "Whole.")
    assert server.requests[0] == server.requests[1]
    assert [each.parts[0].text for each in agent.all(Replied)] == ["First try.", "Second."]
    if name == "anthropic":  # which reports the input at the start, and bills it
        assert done.usage == Usage(input=200, output=20)


@pytest.mark.parametrize(
    ("name", "event", "wait"),
    [
        (
            "openai",
            {
                "type": "response.failed",
                "response": {"error": {"code": "rate_limit_exceeded", "message": "Please try again in 11.054s."}},
            },
            11.054,
        ),
        ("openai", {"type": "error", "code": "rate_limit_exceeded", "message": "Try again in 1m2s"}, 62),
        ("groq", {"error": {"code": "rate_limit_exceeded", "message": "Please try again in 850ms."}}, 0.85),
        ("azure", {"error": {"code": "429", "message": "Please retry after 26 seconds."}}, 26),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, 0.6),
        ("openrouter", {"error": {"code": 502, "message": "Provider returned error"}}, 0.6),
        ("openrouter", delta("error"), 0.6),
        ("deepseek", delta("insufficient_system_resource"), 0.6),
    ],
)
async def test_an_overload_inside_a_stream_is_waited_for_as_long_as_it_says(name, event, wait):
    busy = provider(lambda _: httpx.Response(200, content=sse(event)), name)
    first = await anext(chain.Chain([chain.Candidate(name, busy, Facts())]).stream(HELLO))
    assert first.seconds == pytest.approx(wait, abs=0.11)


async def test_replies_that_overlap_are_each_priced_as_the_model_that_gave_them():
    answers = iter([httpx.Response(200, content=sse(delta("stop", content="Main."))), httpx.Response(402)])
    main = chain.Candidate("main", provider(lambda _: next(answers)), Facts(price=lambda _: 100))
    spare = chain.Candidate("spare", provider(serving(sse(delta("stop")))), Facts(price=lambda _: 1))
    both = chain.Chain([main, spare])
    slow = both.stream(HELLO)
    assert await anext(slow) == TextDelta("Main.")
    assert [item async for item in both.stream(HELLO)][-1].model == "spare"
    assert both.price(Usage()) == 1
    assert [item async for item in slow][-1].model == ""
    assert both.price(Usage()) == 100


async def test_a_fallback_whose_server_would_have_to_be_started_is_named_as_unusable(agent):
    await agent.open(fallback=[{"model": "ollama/spare", "base_url": "start"}])
    assert "The fallback ollama/spare cannot be used. Only the main" in str(agent.session.notices)
