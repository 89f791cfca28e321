"""Caps, cancels, and harnesses that hang, die or print garbage."""

import os
import shlex
import sys

import pytest

from agent_tui._features.harness import activation, peer, program
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Answered, FeatureState, ToolResult
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, until
from tests.support.processes import is_gone

ASK = "attempt('model', {messages: [user('Hi.')]})"
WRITE = "see(await use('write_file', {path: 'late.txt', content: ''}).catch((error) => error));"


@pytest.mark.parametrize(
    ("cap", "stop"), [({"max_steps": 2}, "max_steps"), ({"max_tokens": 200}, "budget"), ({"max_cost": 0.02}, "budget")]
)
async def test_a_cap_holds_though_requests_come_at_once_and_its_error_is_swallowed(puppet, server, folder, cap, stop):
    await puppet.open(prices={"scripted": {"input": 100, "output": 100}}, **cap)
    server.otherwise = Reply("More.")
    done = await puppet.turn(f"await Promise.all([1, 2, 3, 4].map(() => {ASK})); {WRITE}")
    assert (done.stop, len(server.requests)) == (stop, 2)
    assert (await until(lambda: puppet.seen))[0]["data"] == {"code": "budget", "fatal": True}
    assert not any(folder.iterdir())


async def test_requests_that_fail_count_as_steps(puppet, server):
    await puppet.open(max_steps=3)
    done = await puppet.turn(f"while (!(await {ASK}).data.fatal);")
    assert (done.stop, len(server.requests)) == ("max_steps", 3)


async def test_a_harness_that_never_asks_the_model_meets_a_cap_too(agent, puppet, folder, monkeypatch):
    monkeypatch.setattr(activation, "_LEAST_CALLS", 0)
    await puppet.open(max_steps=1)
    write = "{call_id: 'a', name: 'write_file', input: {path: `${n}`, content: ''}}"
    done = await puppet.turn(
        "for (let n = 0; n < 23; n++) await Promise.all([call('kv_read', 'a'), call('telemetry', 0)]);"
        f"for (let n = 0; ; n++) await call('dispatch', [{write}]);"
    )
    assert (done.stop, sorted(os.listdir(folder))) == ("max_steps", ["0", "1"])
    assert "25 calls and callbacks" in done.detail and agent.cards[0].yes == "top up"


async def test_a_top_up_goes_on_from_the_transcript(agent, python_loop, server):
    await agent.open(harness=python_loop, max_steps=1)
    agent.answers = ["approve"]
    done = await agent.turn(Reply(calls=[("list_files", {})]), "Done.")
    assert (done.stop, done.text) == ("end", "Done.")
    assert [message["role"] for message in server.requests[1]["messages"][1:]] == ["user", "assistant", "tool", "user"]


async def test_the_time_cap_ends_a_harness_that_keeps_busy(puppet):
    await puppet.open(max_time=0.5)
    assert (await puppet.turn("for (;;) await call('telemetry', {});")).stop == "max_time"


async def test_a_cancel_stops_the_command_refuses_further_effects_and_keeps_the_process(agent, puppet, folder):
    await puppet.open(approve="all")
    await puppet.begin("await use('shell', {command: 'touch began; sleep 600'}).catch(see); await cancelled;" + WRITE)
    await until((folder / "began").exists)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == agent.all(ToolResult)[0].status == "cancelled"
    assert (await puppet.turn("see((await call('events', 0)).events);")).stop == "end"
    *errors, events = puppet.seen
    assert [error["data"] for error in errors] == [{"code": "cancelled", "fatal": True}] * 2
    assert [each["data"]["outcome"]["status"] for each in events if each["event_type"] == "tool_call_ended"] == [
        "cancelled"
    ]
    assert [each["event_type"] for each in puppet.given["events"]] == ["activation_failed"]
    assert len(set(puppet.logged("pid"))) == 1 and not (folder / "late.txt").exists()


async def test_a_harness_that_ignores_a_cancel_is_killed_and_started_again(agent, puppet, monkeypatch):
    monkeypatch.setattr(program, "GRACE_SECONDS", 0.1)
    await puppet.begin("see(process.pid); await forever;")
    await until(lambda: puppet.seen)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    assert (await puppet.turn("")).stop == "end" and is_gone(puppet.seen[0])


async def test_a_broken_harness_gives_a_clear_error_and_the_next_message_works(puppet, monkeypatch):
    monkeypatch.setattr(peer, "MAX_FRAME_BYTES", 400_000)
    for script, detail in [
        ("console.error('no cheese'); process.exit(3);", "exited with status 3. Its standard error ends:\n  no cheese"),
        ("process.kill(process.pid, 'SIGKILL');", "died of signal 9"),
        ("console.log('Loading\\x1b[2J');", "not JSON: `Loading\\x1b[2J`"),
        ("process.stdout.write('x'.repeat(500000));", "a line of more than 400 KB"),
        ("throw new Error('No idea');", "The harness failed: No idea"),
    ]:
        done = await puppet.turn(script + "await forever;")
        assert done.stop == "error" and detail in done.detail
    assert (await puppet.turn("return 'Back.';", text="Again.")).text == "Back."


async def test_what_is_wrong_with_a_line_is_named():
    for line, problem in [
        (b"\xff\xfe", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"jsonrpc": "2.0", "id": 1, "result": 1e999}', "not JSON"),
        (b"[1]", "not a JSON-RPC 2.0 frame"),
        (b'{"jsonrpc": "2.0", "method": "brain/call"}', "frame with an id"),
        (b'{"jsonrpc": "2.0", "id": 99, "result": null}', "a reply to no open request"),
    ]:
        assert problem in peer.Peer(print)._take(line)


async def test_blank_lines_crlf_and_half_a_surrogate_pair_are_put_up_with(puppet):
    done = await puppet.turn("process.stdout.write('\\r\\n\\n'); return '\\ud83d';")
    assert (done.stop, done.text) == ("end", "\ufffd")


async def test_silence_is_a_hang(agent, puppet, monkeypatch):
    request = peer.Peer.request  # starting may take any time on a busy machine
    monkeypatch.setattr(peer.Peer, "request", lambda self, method, params, _: request(self, method, params, PATIENCE))
    command, *arguments = puppet.words()
    await puppet.open(harness="mine", harnesses={"mine": {"command": command, "args": arguments, "timeout": 0.2}})
    done = await puppet.turn("await forever;")
    assert done.stop == "error" and "silent for 0.2 s" in done.detail
    await until(lambda: is_gone(puppet.logged("pid")[0]))


async def test_a_harness_that_dies_under_an_open_card_withdraws_it(agent, puppet, folder, tmp_path):
    (folder / "a.txt").write_text("x")
    agent.answers = [lambda: (tmp_path / "asked").touch()]
    done = await puppet.turn(f"use('delete', {{path: 'a.txt'}}); await appears('{tmp_path}/asked'); process.exit(1);")
    assert "status 1" in done.detail and agent.all(Answered)[0].choice is None and (folder / "a.txt").exists()


async def test_a_journal_that_fails_is_fatal(agent, puppet, folder, monkeypatch):
    await puppet.open()
    journal = agent.session.store.journal
    record = journal.record

    def failing(event):
        if isinstance(event, FeatureState) and event.data["event"]["event_type"] == "kv_set":
            raise StoreError("The disk is full.")
        record(event)

    monkeypatch.setattr(journal, "record", failing)
    done = await puppet.turn("await attempt('kv_put', {key: 'a', value: 1});" + WRITE)
    assert (done.stop, done.detail) == ("error", "The disk is full.")
    assert (await until(lambda: puppet.seen))[0]["data"]["fatal"] and not any(folder.iterdir())


def answering(reply):
    code = f'import sys; input(); print(\'{{"jsonrpc": "2.0", "id": 1, {reply}}}\'); sys.stdin.read()'
    return {"command": sys.executable, "args": ["-Sc", code], "timeout": PATIENCE}


@pytest.mark.parametrize(
    ("registration", "detail"),
    [
        ({"command": "sleep", "args": ["600"], "timeout": 0.2}, "did not answer initialize within 0.2 s"),
        ({"command": "true"}, "exited with status 0"),
        ({"command": "yes"}, "not JSON: `y`"),
        (answering('"result": null'), "answer to initialize is not valid"),
        (answering('"error": {"message": "No licence"}'), "refused initialize: No licence"),
        (answering('"result": {"protocol": "v9", "name": "a", "state_version": "1"}'), "speaks v9"),
    ],
)
async def test_a_program_that_is_no_harness_is_named_as_such(agent, registration, detail):
    await agent.open(harness="mine", harnesses={"mine": registration})
    done = await agent.turn()
    assert done.stop == "error" and detail in done.detail and done.unanswered


@pytest.mark.parametrize(
    ("command", "hint"), [("nowhere", "registered ones are: mine"), ("loop.py", "python3 loop.py"), ("a 'b", "quot")]
)
async def test_a_command_that_cannot_run_is_refused_at_launch(agent, folder, command, hint):
    (folder / "loop.py").touch()
    with pytest.raises(UsageError, match=hint):
        await agent.open(harness=command, harnesses={"mine": {"command": "true"}})


async def test_state_of_another_version_is_refused_and_another_harness_gets_its_own(agent, puppet):
    await puppet.turn("await call('kv_put', {key: 'a', value: 1});")
    await agent.resume(harness=puppet.command("puppet", "2"))
    assert "has state_version 2, and this session's state has 1" in (await puppet.turn("")).detail
    await agent.resume(harness=puppet.command("other"))
    assert (await puppet.turn("")).stop == "end" and puppet.given["kv"] == {}
    assert len({run["session_id"] for run in puppet.runs}) == 2


async def test_records_of_a_newer_format_are_refused(agent):
    await agent.turn("Hello.")
    agent.session.store.journal._watchers.clear()
    agent.session.context.record(FeatureState("harness", {"format": 2}))
    with pytest.raises(StoreError, match="newer version"):
        await agent.resume()


async def test_an_untrusted_project_cannot_name_a_harness(agent, folder):
    (folder / ".agent-tui").mkdir()
    (folder / ".agent-tui" / "settings.toml").write_text(f"harness = {shlex.join(['touch', 'ran'])!r}")
    assert (await agent.turn("Our own loop.")).text == "Our own loop." and not (folder / "ran").exists()


async def test_a_missing_script_is_named_and_not_lost_in_a_stack_trace(agent, node):
    await agent.open(harness="node missing.mjs")
    assert "Cannot find module" in (await agent.turn()).detail


async def test_an_overflow_that_the_harness_does_not_handle_is_named(puppet):
    too_long = Reply("prompt is too long: 300000 tokens > 200000 maximum", status=400)
    assert (await puppet.turn("await call('model', {messages: [user('Hi.')]});", too_long)).stop == "context_exceeded"
