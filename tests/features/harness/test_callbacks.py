"""What a harness gets from us: model, dispatch, kv, events and emit."""

import json
import stat
from pathlib import Path

import pytest

from agent_tui._features.harness import state as harness_state
from agent_tui._protocol.commands import Send, Steer
from agent_tui._protocol.events import EffectIntended, FeatureState, Noted, Notice, TextDelta, ToolCalled, ToolResult
from agent_tui._protocol.messages import Image
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.harness_wire import result_of
from tests.support.processes import is_gone

ASK = "see(await call('model', {messages: [user('Hi.')]}));"


async def test_one_process_is_opened_once_and_shut_down_in_order(agent, puppet, home):
    for _ in range(2):
        assert (await puppet.turn("")).stop == "end"
    await agent.close()
    assert puppet.methods == ["initialize", "session/open", *["session/run"] * 2, "session/close", "shutdown"]
    assert len(set(puppet.logged("pid"))) == 1 and is_gone(puppet.logged("pid")[0])
    first, second = puppet.runs
    assert first["sequence"] < second["sequence"] and first["input"]["runtime"] != second["input"]["runtime"]
    state = Path(puppet.logged("frame")[0]["params"]["state_directory"])
    assert state.is_relative_to(home.data) and stat.S_IMODE(state.stat().st_mode) == 0o700


async def test_a_request_is_metered_and_priced_and_streams_to_the_screen(agent, puppet, server):
    await puppet.open(prices={"scripted": {"input": 2, "output": 10, "cache_read": 0.2}}, context_window=9000)
    done = await puppet.turn(ASK, Reply("Hello.", usage={"input": 100, "cache_read": 1000, "output": 20}))
    assert (done.text, done.usage.total, done.cost) == ("Hello.", 1120, pytest.approx(0.0006))
    assert "".join(each.delta for each in agent.all(TextDelta)) == "Hello." and not agent.all(Noted)
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 1000}
    assert puppet.seen[0] == {
        "message": {"role": "assistant", "content": [{"type": "text", "text": "Hello."}]},
        "stop_reason": "end_turn",
        "usage": {**usage, "cache_creation_input_tokens": 0, "provider_cost_usd": "0.0006"},
    }
    model = puppet.runs[0]["model"]
    assert model["cost"] == {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2}
    assert (model["id"], model["context_window_tokens"]) == ("compatible/scripted", 9000)


async def test_usage_and_price_that_are_unknown_are_absent(puppet):
    await puppet.turn(ASK, Reply("Hello.", usage=None))
    assert puppet.seen[0]["usage"] == {} and "cost" not in puppet.runs[0]["model"]


async def test_system_and_tools_are_the_sessions_unless_given(puppet, server):
    script = """const messages = [user('Hi.')];
        await call('model', {messages});
        await call('model', {messages, system: 'Be odd.', tools: [], response_format: {type: 'json_object'}});
        await call('model', {messages, tools: [ctx.tools[0], {name: 'own', description: '', input_schema: {}}]});"""
    await puppet.turn(script, "1", "2", "3")
    names = [[tool["function"]["name"] for tool in request.get("tools", [])] for request in server.requests]
    assert names == [[tool["name"] for tool in puppet.given["tools"]], [], ["read_file", "own"]]
    first, second, _ = (request["messages"][0]["content"] for request in server.requests)
    assert first == puppet.given["system"] and second.startswith("Be odd.") and "json_object" in second
    assert "stash" not in names[0]


async def test_a_request_can_have_no_system_prompt_and_a_lower_output_limit(puppet, server):
    await puppet.turn("await call('model', {messages: [user('Hi.')], system: '', max_output_tokens: 50});", "Hello.")
    (request,) = server.requests
    assert (request["messages"], request["max_tokens"]) == ([{"role": "user", "content": "Hi."}], 50)


async def test_an_image_goes_to_the_harness_and_on_to_the_model(agent, puppet, server):
    await puppet.open()
    puppet.does("await call('model', {messages: [{role: 'user', content: ctx.input.media}]});")
    server.add("A dot.")
    agent.session.send(Send("Look.", (Image("dot.png", "image/png", "AAAA"),)))
    assert (await agent.finish()).text == "A dot." and "data:image/png;base64,AAAA" in agent.sent


async def test_a_providers_error_is_the_harnesss_to_handle(puppet):
    script = "see(await attempt('model', {messages: [user('Hi.')]}));" + ASK
    done = await puppet.turn(script, Reply("Not today", status=400), "Hello.")
    assert puppet.seen[0]["data"] == {"code": "rejected", "fatal": False} and "Not today" in puppet.seen[0]["message"]
    assert (done.stop, done.text) == ("end", "Hello.")


@pytest.mark.parametrize("stop", ["max_tokens", "refusal"])
async def test_a_last_reply_that_was_cut_is_no_clean_finish(puppet, stop):
    assert (await puppet.turn(ASK, Reply("Half", stop=stop))).stop == puppet.seen[0]["stop_reason"] == stop


async def test_intent_is_journalled_before_a_call_and_its_outcome_before_the_reply(agent, puppet, folder):
    await puppet.open()
    order = []

    def watch(event):
        kind = event.data["event"]["event_type"] if isinstance(event, FeatureState) else type(event).__name__
        if isinstance(event, EffectIntended | ToolResult) or kind.startswith("tool_call"):
            order.append((kind, (folder / "a.txt").exists(), bool(puppet.seen)))

    agent.session.subscribe(watch)
    await puppet.turn("see(await use('write_file', {path: 'a.txt', content: 'x'}, 'folder', 'mine'));")
    assert order == [
        ("tool_call_started", False, False), ("EffectIntended", False, False),
        ("ToolResult", True, False), ("tool_call_ended", True, False),
    ]  # fmt: skip
    (answer,) = puppet.seen
    assert [event["event_type"] for event in answer["events"]] == ["tool_result_emitted", "tool_call_ended"]
    assert result_of(answer) == {"call_id": "mine", "output": agent.all(ToolResult)[0].content, "is_error": False}
    assert answer["finished"] and answer["events"][1]["data"]["outcome"]["status"] == "ok"
    assert (await agent.undo()).complete and not (folder / "a.txt").exists()


async def test_cards_rules_and_redaction_hold_for_a_harnesss_own_calls(agent, puppet, home, folder):
    (folder / "keep.txt").write_text("x")
    (folder / ".env").write_text("TOKEN=k8Hq2mZp9Xw4Lr7T\n")
    home.config.mkdir(exist_ok=True)
    home.settings.write_text('deny = ["write(locked.txt)"]')
    script = """see(await use('delete', {path: 'keep.txt'}));
        see(await use('write_file', {path: 'locked.txt', content: ''}));
        see(await use('nonsense', {})); see(await use('read_file', 7)); see(await use('read_file', {path: '.env'}));"""
    assert (await puppet.turn(script)).stop == "end"
    assert [result.status for result in agent.all(ToolResult)] == ["declined", "denied", "failed", "failed", "ok"]
    assert [result_of(answer)["is_error"] for answer in puppet.seen] == [True] * 4 + [False]
    assert len(agent.cards) == 1 and sorted(path.name for path in folder.iterdir()) == [".env", "keep.txt"]
    assert "TOKEN" in result_of(puppet.seen[-1])["output"] and "k8Hq2m" not in json.dumps(puppet.logged("frame"))


async def test_a_command_that_runs_out_of_time_has_that_outcome(puppet):
    await puppet.open(approve="all")
    await puppet.turn("see(await use('shell', {command: 'sleep 600', timeout: 0.05}));")
    assert (
        puppet.seen[0]["events"][1]["data"]["outcome"]["status"] == "timeout" and result_of(puppet.seen[0])["is_error"]
    )


async def test_the_harness_is_not_given_the_providers_key(puppet, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-this-test-alone")
    await puppet.turn("see(process.env);")
    assert "PATH" in puppet.seen[0] and "sk-for-this" not in json.dumps(puppet.seen)


async def test_each_call_has_one_row_and_one_result_whatever_the_harness_makes_of_it(agent, puppet, folder):
    script = """const [a, b, c] = (await call('model', {messages: [user('Hi.')]})).message.content;
        await use(a.name, a.input, 'folder', a.id);
        see(await use(b.name, {...b.input, path: 'other'}, 'folder', b.id));
        for (const id of ['same id', 'same id']) see(await use('list_files', {}, 'folder', id));"""
    await puppet.turn(script, Reply(calls=[("write_file", {"path": name, "content": ""}) for name in "abc"]))
    statuses = {result.id: result.status for result in agent.all(ToolResult)}
    rows = [(each.arguments.get("path"), statuses.pop(each.id)) for each in agent.all(ToolCalled)]
    assert rows == [("a", "ok"), ("b", "skipped"), ("c", "skipped"), ("other", "ok"), (None, "ok"), (None, "ok")]
    assert [answer["call_id"] for answer in puppet.seen] == ["call_1_1", "same id", "same id"]
    assert sorted(path.name for path in folder.iterdir()) == ["a", "other"]


async def test_a_folders_instructions_come_with_the_output(puppet, folder):
    (folder / "lib").mkdir()
    (folder / "lib" / "AGENTS.md").write_text("Use tabs here.")
    (folder / "lib" / "a.py").write_text("pass\n")
    await puppet.turn("see(await use('read_file', {path: 'lib/a.py'}));")
    assert "Use tabs here." in result_of(puppet.seen[0])["output"]


async def test_callbacks_under_way_are_finished_before_the_turn_ends(puppet, folder):
    done = await puppet.turn(
        "use('write_file', {path: 'a', content: ''}); use('move', {source: 'a', destination: 'b'});"
    )
    assert done.stop == "end" and [path.name for path in folder.iterdir()] == ["b"]


async def test_values_outlive_a_failed_turn_and_a_resume_and_missing_is_not_null(agent, puppet):
    script = """for (const [key, value] of [['null', null], ['n', {deep: [1, '\u2028é']}], ['gone', 1]])
            await call('kv_put', {key, value});
        await call('kv_delete', 'gone'); await call('kv_delete', 'never'); throw new Error('then this');"""
    assert (await puppet.turn(script)).stop == "error"
    await agent.resume(harness=puppet.command())
    await puppet.turn("for (const key of ['null', 'gone']) see(await call('kv_read', key));")
    assert puppet.seen == [{"value": None}, {}] and puppet.given["kv"] == {"null": None, "n": {"deep": [1, "\u2028é"]}}


async def test_emitted_events_are_shown_and_can_be_paged_through(agent, puppet, monkeypatch):
    monkeypatch.setattr(harness_state, "PAGE", 100)
    script = """const first = await call('emit', {event_type: 'plan.made', data: {steps: 2}});
        await Promise.all([...Array(110)].map(() => call('emit', {event_type: 'tick'})));
        const page = await call('events', first - 1), rest = await call('events', page.next_cursor);
        see([first, page.events[0], page.events.length, rest.events.length, await call('events', rest.next_cursor)]);"""
    assert (await puppet.turn(script)).stop == "end"
    first, event, *sizes, end = puppet.seen[0]
    assert (event["sequence"], event["event_type"], event["data"]) == (first, "plan.made", {"steps": 2})
    assert event["origin"] == {"kind": "agentloop", "sequence": puppet.runs[0]["sequence"]}
    assert sizes == [100, 11] and end["events"] == []
    assert agent.all(Notice)[0].text == 'puppet: plan.made {"steps": 2}' and len(agent.all(Notice)) == 100


async def test_a_bad_callback_gets_an_error_and_the_turn_goes_on(puppet, server, folder):
    write = "{call_id: 'a', name: 'write_file', input: {path: 'a', content: ''}, environment: "
    cases = {
        "'sing', 1": "unknown_method",
        "'model', {messages: [{role: 'system', content: []}]}": "invalid_input",
        "'model', {messages: []}": "invalid_input",
        "'model', {messages: [{role: 'user', content: [{type: 'image', url: 'a.png'}]}]}": "unsupported",
        "'set_transcript', [{role: 'assistant', content: [{type: 'thinking', thinking: ''}]}]": "invalid_input",
        "'dispatch', {}": "invalid_input",
        f"'dispatch', [{write}'folder'}}, {write}'moon'}}]": "unknown_environment",
        "'kv_read', {}": "invalid_input",
        "'kv_put', {key: 'brain.harness.activation', value: 1}": "reserved",
        "'kv_put', {key: 'big', value: 'x'.repeat(1 << 20)}": "limit",
        "'emit', {event_type: 'kv_set', data: {}}": "reserved",
        "'emit', {event_type: 'two words', data: {}}": "invalid_input",
        "'emit', {event_type: 'big', data: 'x'.repeat(1 << 20)}": "limit",
        "'events', -1": "invalid_input",
    }
    done = await puppet.turn("".join(f"see(await attempt({case}));" for case in cases))
    assert [error["data"] for error in puppet.seen] == [{"code": code, "fatal": False} for code in cases.values()]
    assert done.stop == "end" and not server.requests and not any(folder.iterdir())


async def test_a_callback_of_a_finished_activation_is_refused(puppet, folder):
    await puppet.turn("globalThis.old = use;")
    await puppet.turn("see(await old('write_file', {path: 'a', content: ''}).catch((error) => error));")
    assert puppet.seen[0]["data"] == {"code": "inactive", "fatal": True} and not any(folder.iterdir())


async def test_what_the_user_says_meanwhile_gets_an_activation_in_the_same_turn(agent, puppet, tmp_path):
    await puppet.begin(f"see(ctx.input.message); await appears({str(tmp_path / 'go')!r});")
    await until(lambda: puppet.seen)
    agent.session.send(Steer("And this."))
    (tmp_path / "go").touch()
    assert (await agent.finish()).stop == "end" and puppet.seen == ["Go.", "And this."]


async def test_a_job_that_ends_wakes_an_activation_without_input(agent, puppet, folder):
    await puppet.open(approve="all")
    command = "until [ -e go ]; do sleep 0.02; done; echo built"
    await puppet.turn(f"if (ctx.input) see(await use('shell', {{command: {command!r}, background: true}}));")
    (started,) = puppet.seen
    assert not started["finished"] and len(puppet.runs) == 1
    (folder / "go").touch()
    await until(lambda: len(puppet.runs) == 2)
    assert (await agent.finish()).stop == "end" and "input" not in puppet.given
    output, ending = puppet.given["events"]
    assert output["data"]["result"]["output"].startswith("built") and ending["data"]["outcome"]["status"] == "ok"
    assert ending["origin"] == {"kind": "tool", "sequence": started["sequence"]}
    await puppet.turn("")
    assert puppet.given["events"] == puppet.given["transcript"] == [] and len(puppet.runs) == 3


async def test_a_job_that_ended_with_the_session_has_an_unknown_outcome(agent, puppet):
    await puppet.open(approve="all")
    await puppet.turn("await use('shell', {command: 'sleep 600', background: true});")
    await agent.resume(harness=puppet.command())
    await puppet.turn("")
    assert puppet.given["events"][-1]["data"]["outcome"]["status"] == "unknown" and len(puppet.runs) == 2


async def test_a_tool_on_demand_is_reached_through_invoke(agent, python_loop):
    await agent.open(harness=python_loop)
    await agent.turn(call("invoke", name="list_files", arguments={}), "Done.")
    assert [each.name for each in agent.all(ToolCalled)] == ["list_files"] and agent.all(ToolResult)[0].ok
