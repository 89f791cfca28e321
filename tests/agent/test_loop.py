import asyncio
import json
import os

import pytest

from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.events import ReasoningDelta, TextDelta, ToolCalled, ToolResult, Waiting
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.files import processes_in, put

WIRES = pytest.mark.parametrize("model", ["compatible/scripted", "anthropic/scripted"])


@WIRES
async def test_a_turn_streams_calls_a_tool_and_sums_its_usage(agent, folder, model):
    put(folder, {"a.txt": "alpha\n"})
    await agent.open(model=model)
    read = Reply("Looking.", reasoning="Hm.", calls=[("read_file", {"path": "a.txt"})])
    done = await agent.turn(read, Reply("It says alpha.", usage={"input": 5, "cache_read": 120, "output": 7}))
    assert (done.stop, done.text) == ("end", "It says alpha.")
    assert (done.usage.input, done.usage.cache_read, done.usage.output) == (105, 120, 27)
    assert "".join(event.delta for event in agent.all(TextDelta)) == "Looking.It says alpha."
    assert [event.delta for event in agent.all(ReasoningDelta)] == ["Hm."]
    assert "1│alpha" in agent.sent


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("write_file", {"path": "a"}, "missing required field `content`"),
        ("write_file", {"path": "a", "content": 5}, "Expected `str`, got `int`"),
        ("write_file", {"path": "a", "content": "", "mode": "x"}, "unknown field `mode`"),
        ("write_file", '{"path": "a", "content": "hal', "not a complete JSON object"),
        ("write_file", "[1]", "not a complete JSON object"),
        ("write_file", {"path": "a\0b", "content": ""}, "NUL"),
        ("shell", {"command": "touch a", "timeout": -1}, "timeout"),
        ("make_file", {"path": "a"}, "no tool named 'make_file'"),
    ],
)
async def test_a_bad_call_is_an_error_to_the_model_and_runs_nothing(agent, folder, name, arguments, cause):
    await agent.open(approve="all")
    done = await agent.turn(Reply(calls=[(name, arguments)]), "Sorry.")
    assert done.stop == "end"
    assert [event.name for event in agent.all(ToolCalled)] == [name]
    assert cause in agent.all(ToolResult)[0].content
    assert not os.listdir(folder)


async def test_null_stands_for_an_optional_argument_left_out(agent, folder):
    put(folder, {"a": "x"})
    assert (await agent.do("read_file", path="a", offset=None, limit=None)).ok


async def test_reads_overlap_and_their_results_keep_the_order_of_the_calls(agent, folder):
    os.mkfifo(folder / "pipe")
    put(folder, {"a": "second\n"})
    await agent.begin(Reply(calls=[("shell", {"command": "cat pipe"}), ("read_file", {"path": "a"})]), "Done.")
    await until(lambda: agent.all(ToolResult))
    assert agent.all(ToolResult)[0].evidence == "e2"
    await asyncio.to_thread((folder / "pipe").write_text, "first\n")
    await agent.finish()
    assert agent.sent.index("first") < agent.sent.index("second")


async def test_writes_keep_their_order_and_reads_see_those_before_them(agent):
    calls = [
        ("write_file", {"path": "a", "content": "one"}),
        ("read_file", {"path": "a"}),
        ("edit_file", {"path": "a", "old_string": "one", "new_string": "two"}),
        ("shell", {"command": "cat a"}),
        ("move", {"source": "a", "destination": "b"}),
    ]
    await agent.turn(Reply(calls=calls), "Done.")
    results = agent.all(ToolResult)
    assert all(result.ok for result in results)
    assert (results[1].content, results[3].content) == ("1│one", "two\n[Exit status 0. Evidence e4.]")


@WIRES
async def test_no_call_of_a_reply_cut_at_the_token_limit_runs(agent, folder, model):
    await agent.open(model=model)
    calls = [("write_file", {"path": "whole", "content": "x"}), ("write_file", '{"path": "cut", "con')]
    done = await agent.turn(Reply("Partial", calls=calls, stop="max_tokens"))
    assert (done.stop, done.text) == ("max_tokens", "Partial")
    assert [result.status for result in agent.all(ToolResult)] == ["skipped"]
    assert not os.listdir(folder)
    assert (await agent.turn("Going on.")).stop == "end"


@WIRES
@pytest.mark.parametrize(("ending", "stop"), [("drop", "error"), ("refusal", "refusal")])
async def test_an_unfinished_reply_keeps_its_text_and_runs_nothing(agent, folder, model, ending, stop):
    await agent.open(model=model)
    done = await agent.turn(Reply("So far", calls=[("write_file", {"path": "a", "content": ""})], stop=ending))
    assert (done.stop, done.text, len(agent.server.requests)) == (stop, "So far", 1)
    assert not os.listdir(folder)
    assert (await agent.turn("Again.")).stop == "end"
    assert "So far" in agent.sent


async def test_the_same_failing_call_three_times_running_stops_the_turn(agent):
    done = await agent.turn(*[call("read_file", path="missing")] * 5)
    assert (done.stop, len(agent.server.requests)) == ("stuck", 3)


async def test_the_same_declined_call_three_times_running_stops_the_turn(agent):
    assert (await agent.turn(*[call("shell", command="touch x")] * 5)).stop == "denied"


async def test_a_failing_check_between_real_edits_is_not_stuck(agent):
    check = ("shell", {"command": "cat missing"})
    laps = [Reply(calls=[("write_file", {"path": "a", "content": str(lap)}), check]) for lap in range(4)]
    assert (await agent.turn(*laps, "Giving up.")).stop == "end"


@WIRES
async def test_cancel_stops_the_stream_and_the_conversation_goes_on(agent, model):
    await agent.open(model=model)
    await agent.begin(Reply("Half a tho", reasoning="Pondering", stop="hang"))
    await until(lambda: agent.all(TextDelta))
    agent.session.send(Cancel())
    done = await agent.finish()
    assert (done.stop, done.text) == ("cancelled", "Half a tho")
    assert (await agent.turn("Fine.")).stop == "end"
    assert "Half a tho" in agent.sent
    assert "Pondering" not in agent.sent


async def test_cancel_straight_after_send_still_ends_with_done(agent):
    await agent.begin(Reply(stop="hang"))
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"


async def test_cancel_ends_a_stubborn_command_keeps_its_output_and_answers_every_call(agent, folder):
    await agent.open(approve="all")
    stubborn = ("shell", {"command": "trap '' TERM; echo begun; touch started; sleep 600"})
    await agent.begin(Reply(calls=[stubborn, ("write_file", {"path": "later", "content": ""})]))
    await until((folder / "started").exists)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    first, second = agent.all(ToolResult)
    assert (first.status, second.status) == ("cancelled", "skipped")
    assert "begun" in first.content
    assert not processes_in(folder)
    assert not (folder / "later").exists()
    assert (await agent.turn("Fine.")).stop == "end"


async def test_cancel_withdraws_an_open_card(agent, folder):
    agent.answers = [None]
    await agent.begin(call("shell", command="touch x"))
    await until(lambda: agent.cards)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    assert agent.all(ToolResult)[0].status == "skipped"
    assert not os.listdir(folder)


async def test_a_throttled_request_is_tried_again_and_a_spent_quota_is_not(agent):
    done = await agent.turn(Reply("Slow down", status=429, headers={"retry-after": "0"}), "Here.")
    assert (done.stop, done.text) == ("end", "Here.")
    assert agent.all(Waiting)
    done = await agent.turn(Reply("insufficient_quota", status=429), "Never sent.")
    assert (done.stop, len(agent.server.requests)) == ("error", 3)
    assert "quota" in done.detail


async def test_an_overflow_is_named_as_one(agent):
    done = await agent.turn(Reply("prompt is too long: 9 tokens > 8 maximum", status=400))
    assert done.stop == "context_exceeded"
    assert "9 tokens > 8" in done.detail


async def test_a_message_sent_again_after_a_failure_reaches_the_model_once(agent):
    assert (await agent.turn(Reply("no", status=401), text="Only once")).unanswered
    await agent.turn("Hello.", text="Only once")
    assert agent.sent.count("Only once") == 1


async def test_lone_surrogates_never_reach_a_request(agent, folder):
    (folder / os.fsdecode(b"caf\xe9")).write_bytes(b"caf\xe9 \xf0\x9f\x98\x80 \xf0\x9f\x98\x80\n")
    calls = [("list_files", {}), ("shell", {"command": "cat caf*"}), ("grep", '{"pattern": "\\ud83d|caf"}')]
    done = await agent.turn(Reply("half \ud83d", calls=calls), "Done.", text="bad \udce9")
    assert done.stop == "end"
    assert all(result.ok for result in agent.all(ToolResult))
    assert "caf\\\\xe9" in agent.sent.encode().decode()


async def test_the_first_request_is_small(agent):
    await agent.turn("Hello.", text="hi")
    assert len(json.dumps(agent.server.requests[0])) < 8000


async def test_a_read_that_works_does_not_excuse_a_call_that_keeps_failing(agent):
    step = Reply(calls=[("list_files", {}), ("read_file", {"path": "missing"})])
    assert (await agent.turn(step, step, step)).stop == "stuck"


async def test_equal_calls_in_one_reply_count_once(agent):
    assert (await agent.turn(Reply(calls=[("read_file", {"path": "missing"})] * 3), "Sorry.")).stop == "end"
