"""What features build on: tools on demand, rules by name, values in the ledger, and calls and requests of their own."""

import json

import pytest

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.rules import Rule
from agent_tui._frontends.shared.text_views import diff_text
from agent_tui._protocol.effects import ABSENT, Change, Intent, State
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Done, ToolCalled, ToolResult
from agent_tui._protocol.interfaces import Action, ToolOutcome
from agent_tui._session.responses import Perform
from agent_tui._session.user_change import record_user_change
from agent_tui._tools.define import Arguments, define
from tests.support.agent import call


class Post(Arguments):
    host: str


def post_tool(posted, **intent):
    def prepare(arguments):
        async def run(output):
            posted.append(arguments.host)
            return ToolOutcome(values=(Change(f"post:{arguments.host}", ABSENT, State("value", "hello")),))

        return Action(Intent("board_post", "write", arguments.host, target=arguments.host, **intent), run)

    return define("board_post", "Post a greeting.", "write", Post, prepare, on_demand=True)


@pytest.mark.parametrize(
    "given", [{"arguments": {"host": "a.test"}}, {"arguments": '{"host": "a.test"}'}, {"host": "a.test"}]
)
async def test_a_tool_on_demand_is_described_and_invoked_under_its_real_name(agent, server, given):
    await agent.open()
    posted = []
    agent.session.context.add_tool(post_tool(posted))
    await agent.turn(call("describe", name="board_post"), call("invoke", name="board_post", **given), "Done.")
    tools = {each["function"]["name"]: each["function"] for each in server.requests[0]["tools"]}
    assert "board_post" not in tools and "board_post" in tools["describe"]["description"]
    assert '"host"' in agent.all(ToolResult)[0].content
    assert [each.name for each in agent.all(ToolCalled)] == ["describe", "board_post"]
    assert posted == ["a.test"] and '"invoke"' in json.dumps(server.requests[-1]["messages"])


async def test_trust_in_a_call_without_paths_is_for_its_target_alone(agent):
    await agent.open()
    posted = []
    agent.session.context.add_tool(post_tool(posted, caution="it is a new host"))
    agent.answers = ["trust"]
    for host in ("a.test", "a.test", "b.test"):
        await agent.do("invoke", name="board_post", arguments={"host": host})
    assert posted == ["a.test", "a.test"] and len(agent.cards) == 2


@pytest.mark.parametrize("rule", ["board_post", "board_*", "board_post(*.test)", "tool(board_post)"])
async def test_a_deny_rule_sees_through_invoke(agent, home, rule):
    home.config.mkdir(exist_ok=True)
    home.settings.write_text(f'deny = ["{rule}"]')
    await agent.open(approve="all")
    posted = []
    agent.session.context.add_tool(post_tool(posted))
    assert (await agent.do("invoke", name="board_post", arguments={"host": "a.test"})).status == "denied"
    assert not posted


def test_a_slip_in_a_built_in_name_is_not_taken_for_another_programs_tool():
    with pytest.raises(UsageError, match="names no tool"):
        Rule.parse("write_fiel", "here")
    assert str(Rule.parse("tool(weather)", "here")) == "tool(weather)"


async def test_a_value_is_undone_and_redone_by_its_handler(agent):
    await agent.open()
    agent.session.context.add_tool(post_tool([]))
    await agent.do("board_post", host="a.test")
    assert "only the program" in (await agent.undo()).text()
    made = []

    async def handler(change, force):
        made.append(change.after.content)
        return True

    agent.session.store.ledger.undo_handlers["post"] = handler
    assert "+hello" in diff_text(agent.session.store)
    assert (await agent.undo()).complete and (await agent.redo()).complete
    assert made == ["", "hello"]


async def test_a_features_own_requests_and_calls_are_metered_and_undone_with_its_turn(agent, server, folder):
    await agent.open(max_tokens=200)
    context = agent.session.context
    server.add("one", "two", "never asked")

    async def work():
        await context.call("write_file", {"path": "a.txt", "content": "x"})
        for _ in range(3):
            await context.ask("Judge.", "This.")
        return TurnEnd("end")

    agent.session.send(Perform("/work", work))
    done = await agent.finish()
    assert (done.stop, done.usage.total, len(server.requests)) == ("budget", 240, 2)
    assert (await agent.undo()).complete and not (folder / "a.txt").exists()


async def test_a_request_made_for_a_child_is_counted_under_the_childs_model(agent):
    await agent.open()
    context = agent.session.context
    replies = []

    async def ask():
        replies.append(await context.ask("Judge.", "This."))

    context.before_child_works(ask)
    await agent.slash("/delegate --model small Look around.", "Judged.", "Nothing.")
    assert [reply.model for reply in replies] == ["compatible/small"]


async def test_a_change_from_the_shell_that_fails_still_ends_its_turn(agent, home, folder):
    async def work():
        raise StoreError("The memory is locked.")

    await agent.turn("Hello.")
    await agent.close()
    with pytest.raises(StoreError):
        await record_user_change(home, folder, "/memory add x", Intent("remember", "write", "x"), work)
    await agent.resume()
    last = [event for event in agent.session.past() if isinstance(event, Done)][-1]
    assert (last.stop, last.detail) == ("error", "The memory is locked.")
