import json
import re

import pytest

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import SubagentSpec
from agent_tui._config.settings import Start
from agent_tui._features.memory.store import SqliteStore
from agent_tui._features.registry import open_session
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.adding import add_job
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Notice, ToolResult
from agent_tui._protocol.extension import Memory
from agent_tui._session.responses import Perform
from agent_tui._session.slash import run_slash
from tests.support.agent import call, until
from tests.support.command import command, model
from tests.support.files import put

WRITE = {"tool": "write_file", "arguments": {"path": "made", "content": "later"}}
TOUCH = {"tool": "shell", "arguments": {"command": "touch made"}}


@pytest.fixture
def settings(home):
    home.config.mkdir()
    return home.settings.write_text


async def answer_inbox(agent, *answers):
    agent.answers = list(answers)
    agent.session.send(run_slash(agent.session, "/inbox"))
    await agent.finish()


@pytest.mark.slow
def test_a_deferred_call_that_needs_approval_waits_until_it_is_approved(folder, server):
    server.add(
        call("invoke", name="defer", arguments={"when": "now", **TOUCH}), call("shell", command="touch b"), "Ok."
    )
    assert command(folder, "run", "Later.", *model(server)).returncode == 0
    assert "no screen" in server.requests[-1]["messages"][-1]["content"]
    ran = json.loads(command(folder, "schedule", "tick", "--json").out)
    assert ran["state"] == "waiting" and not (folder / "made").exists()
    assert command(folder, "schedule", "list").out.count("waiting") == 1
    assert command(folder, "schedule", "approve", ran["id"]).returncode == 0 and (folder / "made").exists()
    assert command(folder, "schedule", "approve", ran["id"]).returncode == 2 and len(server.requests) == 3


async def test_an_allowed_call_runs_later_with_no_request(agent, server, folder, run_due):
    assert (await agent.do("defer", when="1h", **WRITE)).ok and not (folder / "made").exists()
    assert (await run_due())[0].state == "done" and (folder / "made").read_text() == "later"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (TOUCH, "Denied by policy"),
        ({"tool": "nothing"}, "no tool named"),
        ({"tool": "write_file"}, "Invalid arguments"),
        ({"tool": "undo"}, "cannot be deferred"),
        ({}, "either a tool"),
        ({**WRITE, "when": "soon"}, "is not a time"),
    ],
)
async def test_what_could_not_run_now_is_not_queued(agent, settings, queue, arguments, cause):
    settings('deny = ["shell(touch *)"]')
    assert cause in (await agent.do("defer", **{"when": "1h", **arguments})).content
    assert not queue.jobs() and not agent.session.store.effects


@pytest.mark.parametrize(
    ("then", "now", "action", "state"),
    [
        ("", 'deny = ["write(made)"]', WRITE, "failed"),
        ("", "read_only = true", WRITE, "failed"),
        ('approve = "all"', "", TOUCH, "waiting"),
        ("", 'approve = "all"', TOUCH, "waiting"),
        ("", 'allow = ["shell"]', TOUCH, "waiting"),
        ("ask_writes = true\nallow = ['defer']", "", WRITE, "waiting"),
    ],
)
async def test_a_call_runs_only_if_both_policies_allow_it(agent, settings, folder, run_due, then, now, action, state):
    settings(then)
    assert (await agent.do("defer", when="1h", **action)).ok
    settings(now)
    assert (await run_due())[0].state == state and not (folder / "made").exists()


async def test_a_deferred_prompt_asks_and_keeps_the_limits_of_its_time(agent, server, settings, folder, run_due):
    settings('deny = ["write(closed)"]')
    assert (await agent.do("defer", when="1h", prompt="Work.")).status == "declined"
    agent.answers = ["approve"]
    await agent.do("defer", when="1h", prompt="Work.")
    settings('approve = "all"\nallow = ["shell"]')
    server.add(call("write_file", path="closed", content=""), call("shell", command="touch made"))
    server.add(call("defer", when="1h", **WRITE), "Stuck.")
    (job,) = await run_due()
    assert job.last.state == "waiting" and "no tool named 'defer'" in agent.sent and not list(folder.iterdir())


async def test_a_deferred_prompt_keeps_the_ask_rules_of_its_time(agent, server, settings, folder, run_due):
    settings('ask = ["write(made)"]\nallow = ["defer(prompt)"]')
    assert (await agent.do("defer", when="1h", prompt="Work.")).ok
    settings("")
    server.add(call("write_file", path="made", content=""), "Stuck.")
    (job,) = await run_due()
    assert job.last.state == "waiting" and not (folder / "made").exists()


async def test_a_deferred_prompt_cannot_be_a_slash_command(agent, server, home, folder, run_due):
    await SqliteStore(home).put(Memory("m1", "Mine.", str(folder), 1))
    agent.answers = ["approve"]
    await agent.do("defer", when="1h", prompt="/memory delete m1")
    server.add("That is text.")
    assert (await run_due())[0].last.text == "That is text." and await SqliteStore(home).get("m1")


async def test_what_a_child_defers_has_only_the_childs_tools(agent, server, folder, queue, run_due):
    async def work():
        child = await agent.session.context.subagents.spawn(SubagentSpec("Narrow", tools=["defer", "read_file"]))
        return TurnEnd((await child.run("Defer.")).stop)

    await agent.open(approve="all")
    server.add(call("defer", when="1h", **WRITE), call("defer", when="1h", prompt="Write."), "Queued.")
    agent.session.send(Perform("Go.", work))
    assert (await agent.finish()).stop == "end" and [job.prompt for job in queue.jobs()] == ["Write."]
    server.add(call("write_file", **WRITE["arguments"]), "Could not.")
    await run_due()
    assert "no tool named 'write_file'" in agent.sent and not (folder / "made").exists()


async def test_a_call_waits_where_a_programs_policy_hook_is_gone(agent, folder, run_due):
    async def hook(call, intent):
        return None

    await agent.open()
    agent.session.context.hooks.before.append(hook)
    await agent.do("defer", when="1h", **WRITE)
    assert (await run_due())[0].state == "waiting" and not (folder / "made").exists()


@pytest.mark.parametrize(("guard_now", "state"), [("true", "done"), ("true # another", "waiting")])
async def test_a_call_waits_where_a_hook_of_claude_codes_has_changed(agent, folder, run_due, guard_now, state):
    def guard_with(line):
        hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": line}]}]}
        put(folder, {".claude/settings.json": json.dumps({"hooks": hooks})})
        agent.config().trusted()

    guard_with("true")
    await agent.do("defer", when="1h", **WRITE)
    guard_with(guard_now)
    assert (await run_due())[0].state == state


async def test_a_file_that_was_changed_meanwhile_is_overwritten_only_from_a_card(agent, home, folder, queue, run_due):
    await agent.do("defer", when="1h", **WRITE)
    (folder / "made").write_text("mine")
    (job,) = await run_due()
    assert job.state == "waiting"
    (folder / "made").write_text("mine again")
    with pytest.raises(AgentError, match="still in the inbox"):
        await runner.approve(home, job.id, open_session=open_session)
    await agent.open()
    await answer_inbox(agent, "approve")
    assert "-mine again" in agent.cards[0].diff and (folder / "made").read_text() == "later"


async def test_undo_takes_a_job_back_and_redo_never_runs_it_twice(agent, folder, queue, run_due):
    await agent.do("defer", when="1h", **WRITE)
    assert (await agent.undo()).complete and await run_due() == []
    await agent.resume()
    session = agent.session.id
    assert (await agent.redo()).complete and len(await run_due()) == 1
    await agent.open(start=Start(resume=session))
    assert "already run" in (await agent.undo()).text()
    assert (await agent.undo(force=True)).complete
    await agent.redo()
    assert await run_due() == []


async def test_the_inbox_waits_for_the_next_launch_and_holds_a_repeated_call_once(
    agent, server, folder, queue, run_due, launch
):
    await add_job(agent.config(), "every 1h", "Tidy.")
    for name in ("a", "a", "b"):
        server.add(call("shell", command=f"touch {name}"), "It waits.")
        assert (await run_due())[0].last.state == "waiting" and "waits in their inbox" in agent.sent
    await launch()
    assert "The inbox has 2 calls" in (await until(lambda: agent.all(Notice)))[0].text
    await answer_inbox(agent, lambda: agent.session.send(Cancel()))
    assert [job.state for job in queue.jobs()] == ["waiting", "waiting", "pending"]
    await answer_inbox(agent, "approve", "decline")
    assert [path.name for path in folder.iterdir()] == ["a"]
    assert "No call waits" in run_slash(agent.session, "/inbox").text
    assert (await agent.undo()).complete and not (folder / "a").exists()


async def test_the_inbox_gives_a_call_no_more_than_its_own_rights(agent, settings, folder, queue, run_due):
    settings('deny = ["write(closed)"]\nask_writes = true\nallow = ["defer"]')
    await agent.do("defer", when="1h", **WRITE)
    await run_due()
    (folder / "made").symlink_to("closed")
    for wider, told in [("sandbox_network = true", Notice), ("", ToolResult)]:
        settings(wider)
        await agent.open(approve="all")
        await answer_inbox(agent, "approve")
        assert re.search("stricter `sandbox_network`|deny rule write", str(agent.all(told)))
    assert not agent.cards and not (folder / "closed").exists() and queue.jobs()[0].state == "waiting"
