import asyncio

import pytest

from agent_tui._protocol.commands import Answer, Cancel
from agent_tui._protocol.events import Card, Done, Notice, TextDelta, ToolResult
from agent_tui._protocol.messages import Usage
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.pricing import facts_of
from agent_tui._session.responses import Perform
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.files import processes_in

PRICES = {"scripted": {"input": 1000, "output": 5000, "cache_read": 100}}
LOOK = call("list_files")


@pytest.mark.parametrize(
    ("cap", "stop", "offer"),
    [
        ({"max_steps": 2}, "max_steps", "2 steps"),
        ({"max_tokens": 200}, "budget", "200 tokens"),
        ({"max_cost": 0.3, "prices": PRICES}, "budget", "$0.30"),
    ],
)
async def test_a_cap_stops_the_turn_and_a_top_up_lets_it_go_on(agent, cap, stop, offer):
    await agent.open(**cap)
    agent.answers = ["approve"]
    await agent.turn(LOOK, LOOK, LOOK, "Finished.")
    assert [done.stop for done in agent.all(Done)] == [stop, "end"]
    assert offer in agent.cards[0].title
    assert len(agent.all(ToolResult)) == 3


async def test_a_spent_budget_holds_for_the_next_message_too(agent):
    await agent.open(max_tokens=100)
    assert (await agent.turn("First.")).stop == "end"
    assert (await agent.turn("Never sent.")).stop == "budget"
    assert len(agent.server.requests) == 1


async def test_a_new_message_withdraws_the_offer(agent):
    await agent.open(max_steps=1)
    agent.answers = [None]
    await agent.begin(LOOK)
    await until(lambda: agent.cards)
    assert (await agent.turn("Something else.")).text == "Something else."


@pytest.mark.parametrize("reply", [Reply("Slow", stop="hang"), call("shell", command="sleep 600")])
async def test_the_time_cap_interrupts_a_stream_or_a_command(agent, folder, reply):
    await agent.open(attended=False, max_time=0.5)
    assert (await agent.turn(reply)).stop == "max_time"
    assert not processes_in(folder)


@pytest.mark.slow
async def test_time_spent_on_a_card_does_not_count(agent, folder):
    (folder / "x").touch()
    await agent.open(max_time=3)
    agent.answers = [None]
    await agent.begin(call("delete", path="x"), "Done.")
    await until(lambda: agent.cards)
    await asyncio.sleep(3.1)
    agent.session.send(Answer(agent.cards[0].id, "approve"))
    assert (await agent.finish()).stop == "end"


@pytest.mark.parametrize("opens_in_the_turn", [False, True])
async def test_a_background_jobs_card_can_be_answered_after_a_turn_with_a_time_cap(agent, opens_in_the_turn):
    await agent.open(max_time=600)
    agent.answers = [None]
    await agent.begin(Reply("Well", stop="hang"))
    await until(lambda: agent.all(TextDelta))
    if not opens_in_the_turn:
        agent.session.send(Cancel())
        await agent.finish()
    asking = asyncio.create_task(agent.session.context.ask_user(Card("host", "Let it connect?", "", call="host")))
    await until(lambda: agent.cards or asking.done())
    agent.session.send(Cancel())
    await agent.finish()
    agent.session.send(Answer("host", "approve"))
    assert (await asking).choice == "approve"


@pytest.mark.parametrize("cap", [{}, {"max_time": 600}])
async def test_another_timeout_is_an_error_and_not_the_time_cap(agent, cap):
    async def work():
        raise TimeoutError("the disk is slow")

    await agent.open(**cap)
    done = await agent.session.run(Perform("Go.", work))
    assert done.stop == "error"
    assert "the disk is slow" in done.detail


async def test_cached_tokens_are_counted_once_and_at_their_own_price(agent):
    await agent.open(prices=PRICES)
    done = await agent.turn(Reply("Hi.", usage={"input": 1000, "cache_read": 9000, "output": 10}))
    assert done.usage == Usage(1000, 9000, 0, 10)
    assert done.cost == pytest.approx(1 + 0.9 + 0.05)


async def test_context_is_the_last_step_and_totals_are_all_steps(agent):
    await agent.open(prices=PRICES)
    await agent.turn(LOOK, "One.")
    await agent.resume(prices=PRICES)
    await agent.turn("Two.")
    meter = agent.session.meter
    assert (meter.context, meter.turn.tokens, meter.session.tokens) == (120, 120, 360)
    assert meter.session.cost == pytest.approx(0.6)


async def test_an_unknown_price_is_unknown_and_a_dollar_cap_says_that_it_cannot_hold(agent):
    await agent.open(model="anthropic/not-in-any-list", max_cost=0.000001)
    assert "cannot hold" in agent.session.notices[0].text
    done = await agent.turn(LOOK, "Done.")
    assert (done.stop, done.cost, done.usage.total) == ("end", None, 240)
    assert agent.server.requests[0]["model"] == "not-in-any-list"


async def test_a_server_that_reports_no_usage_is_not_free_and_still_meets_the_token_cap(agent):
    await agent.open(attended=False, prices=PRICES, max_tokens=500)
    done = await agent.turn(*[Reply(calls=[("list_files", {})], usage=None)] * 3)
    assert (done.stop, done.cost) == ("budget", None)
    assert "no usage" in agent.all(Notice)[0].text


def price(agent, name, usage, **options):
    provider, model = name.split("/")
    return facts_of(Endpoint(provider, model, agent.server.url), agent.config(**options).settings).price(usage)


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(1000, 9000, 0, 100), 0.003 + 0.0027 + 0.0015),
        (Usage(cache_write=100_000), 0.375),
        (Usage(cache_write=100_000, cache_write_1h=100_000), 0.6),
        (Usage(input=300_000), 1.8),
    ],
)
def test_listed_prices_follow_cache_lifetime_and_context_tier(agent, usage, dollars):
    assert price(agent, "anthropic/claude-sonnet-4-5", usage) == pytest.approx(dollars)


def test_own_prices_can_have_tiers_and_lifetimes(agent):
    tiers = [
        {"input": 1, "output": 1, "cache_write": 2, "cache_write_1h": 4},
        {"input": 10, "output": 1, "above": 1000},
    ]
    prices = {"compatible/own": tiers}
    assert price(agent, "compatible/own", Usage(input=1000), prices=prices) == pytest.approx(0.001)
    assert price(agent, "compatible/own", Usage(input=2000), prices=prices) == pytest.approx(0.02)
    assert price(agent, "compatible/own", Usage(0, 0, 300, 0, 100), prices=prices) == pytest.approx(0.0008)
