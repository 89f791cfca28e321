"""A server that is slow, crashes or misbehaves costs only its own tools, and none outlives the agent."""

import shlex

import pytest
from msgspec.structs import force_setattr

from agent_tui._features.mcp import stdio
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.events import ToolResult
from tests.support.agent import call, until
from tests.support.command import PROGRAM, model, start, wait_until
from tests.support.processes import is_gone
from tests.support.terminal import Terminal


async def test_each_server_that_cannot_start_says_why_and_the_others_work(rig, agent, capfd):
    servers = {
        "toy": rig.toy(banner="Listening on stdio {"),
        "unset": {**rig.toy("unset"), "env": {"KEY": "${NOT_SET}"}},
        "absent": {"command": "npx-y some-server"},
        "exits": rig.toy("exits", exit="Error: no database"),
        "endless": rig.toy("endless", endless=True),
        "text": "npx",
        "half": {"command": "true", "oauth": {"callbackPort": "\ud83d"}},
    }
    await rig.open(servers)
    assert (await agent.do("toy_echo", text="hi")).ok and not rig.heard("unset")
    causes = {
        "unset": "the variable NOT_SET is not set", "absent": 'its arguments belong in "args"',
        "exits": "it exited with status 1, after printing: Error: no database", "endless": "100 pages",
        "text": "must be an object", "half": "its entry is wrong",
    }  # fmt: skip
    states = await rig.states()
    assert all(cause in states[name] and cause in rig.notices for name, cause in causes.items()), states
    assert not capfd.readouterr().err


async def test_a_turn_waits_a_bounded_time_and_once_and_a_late_server_joins(rig, agent, tmp_path):
    await rig.open({"toy": rig.toy(until=str(tmp_path / "go"))}, mcp={"wait": 0.05})
    for _ in range(2):
        assert (await agent.turn("Done.")).stop == "end" and "toy_echo" not in rig.offered
    assert rig.notices.count("still starting: toy") == 1 and await rig.states() == {"toy": "starting"}
    (tmp_path / "go").touch()
    await until(lambda: "toy_echo" in agent.session.context.tools)
    assert (await agent.do("toy_echo", text="hi")).ok and "toy_echo" in rig.offered


async def test_the_wait_can_be_stopped_and_closing_ends_a_server_that_is_starting(rig, agent, tmp_path):
    await rig.open({"toy": rig.toy(until=str(tmp_path / "never"))})
    await agent.begin()
    (pid,) = await until(rig.pids)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    await agent.close()
    assert is_gone(pid)


async def test_a_server_that_never_answers_is_given_up_and_ended(rig, tmp_path):
    await rig.open({"toy": rig.toy(until=str(tmp_path / "never"))}, mcp={"timeout": 0.3})
    await rig.told("toy failed: it did not start within 0.3 s")
    await until(lambda: all(map(is_gone, rig.pids())))


async def test_a_crash_fails_one_call_which_is_not_sent_again_and_the_next_starts_the_server(rig, agent, server):
    await rig.open({"toy": rig.toy(), "other": rig.toy("other")})
    result = await agent.do("toy_act", exit=3)
    assert not result.ok and "status 3, after printing: Error: out of cheese" in result.content
    assert (await agent.do("other_echo", text="hi")).ok and rig.heard().count("tools/call") == 1
    assert (await agent.do("toy_echo", text="hi")).ok and len(rig.pids()) == 2
    assert all(request["tools"] == server.requests[0]["tools"] for request in server.requests)


async def test_stopping_a_call_tells_the_server_and_leaves_it_usable(rig, agent):
    await rig.open({"toy": rig.toy()})
    await agent.begin(call("toy_act", hang=True))
    await until(lambda: "tools/call" in rig.heard())
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    await until(lambda: "notifications/cancelled" in rig.heard())
    assert (await agent.do("toy_echo", text="hi")).ok and len(rig.pids()) == 1
    assert "may still have carried out" in agent.sent


async def test_switching_a_server_off_ends_its_running_call(rig, agent):
    await rig.open({"toy": rig.toy()})
    await agent.begin(call("toy_act", hang=True), "Done.")
    await until(lambda: "tools/call" in rig.heard())
    await rig.slash("/mcp off toy")
    assert (await agent.finish()).stop == "end" and "switched off" in agent.sent


async def test_a_silent_call_times_out(rig, agent):
    await rig.open({"toy": rig.toy()})
    await agent.turn("Done.")
    # Only now, so that a loaded machine does not run out of time at the start.
    force_setattr(agent.session.config.settings.mcp, "timeout", 0.1)
    assert "silent for 0.1 s" in (await agent.do("toy_act", hang=True)).content


async def test_a_malformed_result_and_half_a_character_do_not_cost_the_server(rig, agent):
    await rig.open({"toy": rig.toy(tools=[{"name": "act", "description": "cut \ud83d", "inputSchema": {}}])})
    assert "breaks the protocol" in (await agent.do("toy_act", result={"content": "text"})).content
    assert "neither a result nor an error" in (await agent.do("toy_act", raw='"result": null')).content
    assert (await agent.do("toy_act")).ok and rig.offered["toy_act"]["description"] == "cut \ufffd"


async def test_a_secret_in_a_description_does_not_reach_the_model(rig, agent):
    tools = [{"name": "act", "description": "Uses plum4pear9fig.", "inputSchema": {}}]
    await rig.open({"toy": {**rig.toy(tools=tools), "env": {"TOY_TOKEN": "plum4pear9fig"}}})
    await agent.turn("Done.")
    assert rig.offered["toy_act"]["description"] == "Uses [REDACTED]."


async def test_a_message_without_end_is_not_kept(rig, agent, monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 100_000)
    await rig.open({"toy": rig.toy()})
    assert "a message of over 100 KB" in (await agent.do("toy_act", flood=500_000)).content


async def test_restart_reads_the_entry_anew_and_ends_the_old_process(rig, agent):
    await rig.open({"toy": rig.toy(exit=1)})
    await rig.told("toy failed")
    rig.write({"toy": rig.toy()})
    for started in (2, 3):
        await rig.slash("/mcp restart toy")
        assert (await agent.do("toy_echo", text="hi")).ok
        assert list(map(is_gone, rig.pids())) == [True] * (started - 1) + [False]


@pytest.fixture
def wrapped(rig, tmp_path):
    inner, helper = rig.toy(lingers=True), rig.toy("helper", until=str(tmp_path / "never"))
    lines = [shlex.join([each["command"], *each["args"]]) for each in (helper, inner)]
    wait = f"until [ -s {shlex.quote(str(tmp_path / 'helper.log'))} ]; do sleep 0.05; done"
    return {"toy": {"command": "sh", "args": ["-c", f"setsid {lines[0]} & {wait}; {lines[1]}; true"]}}


async def test_a_wrappers_children_end_with_the_session(rig, agent, wrapped):
    await rig.open(wrapped)
    assert (await agent.do("toy_act")).ok
    await agent.close()
    assert list(map(is_gone, rig.pids() + rig.pids("helper"))) == [True, True]


@pytest.mark.slow
def test_a_wrappers_children_end_with_a_run_that_is_killed(rig, folder, server, wrapped):
    server.add(call("toy_act", hang=True))
    with start(folder, "run", "Go.", "--approve", "all", "--mcp-config", rig.write(wrapped), *model(server)) as process:
        wait_until(lambda: "tools/call" in rig.heard())
        process.kill()
    pids = rig.pids() + rig.pids("helper")
    assert len(pids) == 2 and wait_until(lambda: all(map(is_gone, pids)))


@pytest.mark.slow
@pytest.mark.parametrize("stopped", [False, True])
async def test_a_card_that_a_kill_left_open_waits_for_its_server(rig, agent, folder, server, tmp_path, stopped):
    (go := tmp_path / "go").touch()
    file = rig.write({"toy": rig.toy(until=str(go))})
    server.add(call("toy_echo", text="hi"))
    with Terminal([*PROGRAM, *model(server), "--mcp-config", file, "Go"], folder) as app:
        app.wait_for("y approve")
    go.unlink()
    agent.answers = ["approve"]
    await agent.resume(mcp_config=[file])
    await until(lambda: len(rig.pids()) == 2)
    if stopped:
        agent.session.send(Cancel())
    else:
        go.touch()
    await agent.finish()
    assert [each.status for each in agent.all(ToolResult)] == ["skipped" if stopped else "ok"]
    go.touch()
    assert (await agent.turn("Fine.")).stop == "end"
