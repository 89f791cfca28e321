import json
import threading

import pytest

from agent_tui._features.delegate.roles import read_role
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Delegated, Notice, ProgressView, ToolResult
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call, until
from tests.support.command import command, events, model
from tests.support.scripts import by_task


def delegate(*tasks, **more):
    return call("invoke", name="delegate", arguments={"tasks": tasks, **more})


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def results(agent):
    return [each.record for each in agent.all(Delegated) if isinstance(each.record, ToolResult)]


def after(condition, reply):
    def answer(_):
        assert condition.wait(PATIENCE) is not False
        return reply

    return answer


async def test_children_work_at_once_in_their_own_context_and_are_undone_with_the_turn(agent, server, folder):
    both = threading.Barrier(2)
    server.otherwise = by_task(
        Go=[delegate("alpha", "beta"), "Both are in."],
        alpha=[after(both, write("a")), "A is written."],
        beta=[after(both, write("b")), "B is written."],
    )
    done = await agent.turn(text="Go. The password is swordfish.")
    assert (done.stop, done.usage.total, agent.session.meter.context) == ("end", 720, 120)
    assert "[a1 finished; created a]\\nA is written." in agent.sent
    assert sum("swordfish" in json.dumps(each) for each in server.requests) == 2
    board = agent.all(ProgressView)[-1]
    assert [(row.state, row.facts) for row in board.rows] == [("done", "240 tokens")] * 2
    audit = [json.loads(line) for line in agent.session.store.audit()]
    assert {each.get("agent") for each in audit if each["type"] == "decided"} == {None, "a1", "a2"}
    assert (await agent.undo()).complete and not list(folder.iterdir())
    await agent.resume()
    assert agent.session.meter.session.tokens == 720 and len(agent.session.store.results) == 3


async def test_a_childs_card_comes_to_the_user_and_trust_covers_those_that_wait(agent, server, folder):
    (folder / "log").touch()
    server.otherwise = by_task(
        Go=[delegate("job 1", "job 2", "job 3"), "Done."], job=[call("shell", command="touch log"), "Ran."]
    )
    agent.answers = ["trust"]
    await agent.turn()
    (card,) = agent.cards
    assert " asks: Run this command?" in card.title and [each.ok for each in results(agent)] == [True] * 3


async def test_rights_only_narrow_down_the_tree(agent, server, folder):
    server.otherwise = by_task(
        Go=[delegate("look", read_only=True), "Done."],
        look=[delegate("deeper"), "Looked."],
        deeper=[write("a"), call("shell", command="touch b"), "Could not."],
    )
    await agent.open(approve="all")
    await agent.turn()
    assert [each.status for each in results(agent)] == ["denied", "denied", "ok"] and not list(folder.iterdir())
    assert [row.depth for row in agent.all(ProgressView)[-1].rows] == [0, 1]
    assert agent.session.context.subagents.children[1].refused == ["write_file was denied", "touch b was denied"]


async def test_a_role_gives_persona_model_and_fewer_tools(agent, server, folder):
    (folder / ".claude/agents").mkdir(parents=True)
    text = "---\r\nname: x\r\ntools: Read, Grep\r\nmodel: other\r\n---\r\nYou are a pedant.\r\n"
    (folder / ".claude/agents/pedant.md").write_text(text, encoding="utf-8-sig")
    await agent.slash("/delegate --role pedant Check it.", write("a"), "I cannot write.")
    request = server.requests[0]
    assert request["model"] == "other" and request["messages"][0]["content"].endswith("You are a pedant.")
    assert [each["function"]["name"] for each in request["tools"]] == ["read_file", "grep", "retrieve"]
    assert not (folder / "a").exists()
    assert "There are: x" in (await agent.slash("/delegate --role pendant Check it.")).detail


async def test_a_role_keeps_the_limits_that_it_has_in_claude_code(agent, folder):
    roles = folder / ".claude/agents"
    roles.mkdir(parents=True)
    await agent.open()

    def role(fields):
        (roles / "r.md").write_text(f"---\n{fields}\n---\nYou review.")
        return read_role(agent.session.context, "r")

    left = set(role("tools: '*'\ndisallowedTools: Write, Edit, Bash").tools)
    assert "read_file" in left and not left & {"write_file", "edit_file", "delete", "shell"}
    assert role("tools: Bash(grep -r:*), mcp__gh__list").tools == ("retrieve", "shell", "job", "gh_list")
    assert role("permissionMode: plan").read_only and role("tools: []").tools == ()
    assert role("read-only: true").read_only and role("readOnly: yes").read_only and role("Tools: []").tools == ()
    with pytest.raises(UsageError, match=r"r\.md: `tools`"):
        role("tools: [{a: b}]")


async def test_a_role_whose_front_matter_is_no_yaml_loads_under_its_name_and_is_described(agent, server, folder):
    roles = folder / ".claude/agents/review"
    roles.mkdir(parents=True)
    (roles / "first.md").write_text(
        "---\nname: proofreader\ndescription: Use it for typos. Examples:\n\n<example>\nContext: A letter: short\n"
        'user: "Check it"\nassistant: "I will."\n</example>\n\nmodel: fable\ntools: ["Read"]\n---\nYou proofread.'
    )
    (roles / "broken.md").write_text("---\ndescription: Never closed")
    await agent.turn("Hello.")
    assert "- proofreader: Use it for typos. Examples: <example> Context: A letter: short user:" in agent.sent
    assert "broken" not in agent.sent and "no closing line" in agent.session.notices[0].text
    role = read_role(agent.session.context, "proofreader")
    assert (role.persona, role.model, role.tools) == ("You proofread.", "", ("retrieve", "read_file"))


async def test_another_provider_asks_first(agent, server):
    result = await agent.do("delegate", tasks=["x"], model="anthropic/claude-x")
    assert result.status == "declined" and "another provider" in agent.cards[0].reason


async def test_a_model_without_a_price_cannot_get_round_the_cost_cap(agent, server):
    await agent.open(max_cost=1, prices={"compatible/scripted": {"input": 1, "output": 1}})
    result = await agent.do("delegate", tasks=["x"], model="other")
    assert "cost cap could not hold" in result.content and len(server.requests) == 2


async def test_a_child_cannot_blindly_overwrite_a_siblings_file(agent, server, folder):
    first = threading.Event()
    server.otherwise = by_task(
        Go=[delegate("alpha", "beta", "gamma"), write("f", "parent"), "Done."],
        alpha=[write("f", "alpha"), lambda _: first.set() or "Written."],
        beta=[after(first, write("f", "beta")), "Gave up."],
        gamma=[after(first, call("read_file", path="f")), "Read."],
    )
    await agent.turn()
    assert (folder / "f").read_text() == "alpha"
    assert sum("Read it again first" in each.content for each in [*results(agent), *agent.all(ToolResult)]) == 2


async def test_a_command_that_overwrites_a_siblings_file_is_pointed_out(agent, server):
    first = threading.Event()
    server.otherwise = by_task(
        Go=[delegate("alpha", "beta"), "Done."],
        alpha=[write("f", "alpha"), lambda _: first.set() or "Written."],
        beta=[after(first, call("shell", command="echo beta > f")), "Written."],
    )
    await agent.open(approve="all")
    await agent.turn()
    assert any("a2 changed f without having read what a1 wrote" in each.text for each in agent.all(Notice))


async def test_the_turn_waits_for_children_in_the_background(agent, server, folder):
    gone_on = threading.Event()
    server.otherwise = by_task(
        Go=[delegate("slow", background=True), write("own"), lambda _: gone_on.set() or "Waiting.", "All in."],
        slow=[after(gone_on, write("late")), "It is 17."],
    )
    done = await agent.turn()
    assert (done.text, done.usage.total) == ("All in.", 720) and "It is 17." in agent.sent
    assert (await agent.undo()).complete and not list(folder.iterdir())


@pytest.mark.parametrize("background", [False, True])
async def test_esc_stops_the_whole_family(agent, server, background):
    server.otherwise = by_task(
        Go=[delegate("alpha", "beta", background=background), "Waiting."],
        alpha=[delegate("beta")],
        beta=[Reply("Thinking", stop="hang")],
    )
    await agent.begin()
    await until(lambda: len(server.requests) == 4 + background)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    assert [row.state for row in agent.all(ProgressView)[-1].rows] == ["cancelled"] * 3
    assert (await agent.turn("Still here.", text="And now?")).stop == "end"


@pytest.mark.parametrize(("limit", "cause"), [({"count": 2}, "2 in a turn"), ({"per_minute": 2}, "2 a minute")])
async def test_count_and_rate_are_bounded(agent, limit, cause):
    await agent.open(children=limit)
    assert cause in (await agent.do("delegate", tasks=["a", "b", "c"])).content


async def test_depth_is_bounded(agent, server):
    server.otherwise = by_task(Go=[delegate("Go deeper"), "Done."])
    await agent.turn()
    assert [row.depth for row in agent.all(ProgressView)[-1].rows] == [0, 1, 2]


@pytest.mark.slow
async def test_32_children_overshoot_the_budget_only_by_requests_in_flight(agent, server):
    everyone = threading.Barrier(32)
    look = call("list_files")
    server.otherwise = by_task(Go=[delegate(*["job"] * 32)], job=[after(everyone, look), look])
    await agent.open(max_tokens=120 * 40, detectors=False)
    done = await agent.turn()
    assert done.stop == "budget" and 40 <= len(server.requests) < 40 + 32
    assert done.usage.total == agent.session.meter.session.tokens == 120 * len(server.requests)


@pytest.mark.slow
def test_children_through_the_command(folder, server):
    server.otherwise = by_task(Go=[delegate("alpha"), "Done."], alpha=[write("a"), "Written."])
    ran = command(folder, "run", "Go.", "--json", *model(server))
    calls = [(each["name"], each.get("agent")) for each in events(ran.out) if each["type"] == "tool_call"]
    assert ran.returncode == 0 and calls == [("delegate", None), ("write_file", "a1")]
    assert ran.err.splitlines() == ["Child agents", "Done: a1 alpha (240 tokens)", "1 of 1 agent done · 240 tokens"]
    assert command(folder, "undo").returncode == 0 and not (folder / "a").exists()


@pytest.mark.parametrize(
    ("text", "agents"),
    [
        ('Fix this\nTraceback (most recent call last):\n  File "a.py", line 1\n    f()\nNameError: f', 1),
        ("Fix this\nmain.c:3:1: error: expected ';'\nmain.c:9:2: warning: unused", 1),
        ("Look at these:\n- a.py\n- b.py", 1),
        ("Check a.py\nCheck b.py: is it used?", 2),
    ],
)
async def test_lines_that_belong_together_are_one_task(agent, text, agents):
    await agent.slash(f"/delegate {text}", *["Done."] * agents)
    assert len(agent.session.context.subagents.children) == agents
