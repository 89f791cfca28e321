import asyncio
import json
import os
import signal
import subprocess
from contextlib import suppress
from typing import get_args

import jsonschema
import msgspec
import pytest

from agent_tui._config.settings import Start
from agent_tui._frontends.serve import channel, jsonl, requests
from agent_tui._protocol import events as inner
from agent_tui._protocol.messages import Usage
from agent_tui._protocol.public import public_event
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call, until
from tests.support.command import PROGRAM, command, events, model, wait_until
from tests.support.jsonl_client import Client
from tests.support.pipes import PNG, SCHEMA, kinds, piped, valid


@pytest.fixture
async def unopened(agent):
    client = Client(agent)
    yield client
    client.writer.close()
    client.serving.cancel()
    with suppress(asyncio.CancelledError):
        await client.serving


@pytest.fixture
async def client(unopened, folder):
    (folder / "old.txt").write_text("old\n")
    await unopened.open()
    return unopened


async def test_a_turn_streams_and_its_request_ends_with_ok(client, folder):
    assert client.ready["folder"] == str(folder) and client.ready["protocol"] == 1
    done = await client.turn(call("read_file", path="old.txt"), Reply("Old \u2028 é 🎉", reasoning="Hm."))
    assert list(dict.fromkeys(event["type"] for event in client.seen)) == [
        "ready", "turn", "tool_call", "tool_result", "reasoning", "text", "done", "ok",
    ]  # fmt: skip
    assert "".join(event["delta"] for event in client.all("text")) == done["text"] == "Old \u2028 é 🎉"
    assert (done["session"], done["usage"]["output"], done["cost_usd"]) == (client.ready["session"], 40, None)


async def test_an_approved_command_is_previewed_listed_undone_and_redone(client, folder, monkeypatch):
    monkeypatch.setattr("agent_tui._system.sandbox.preview.SECONDS", PATIENCE)
    card = await client.card(call("shell", command="rm old.txt"), "Gone.")
    while (preview := await client.next("preview"))["state"] == "running":
        pass
    assert card["command"] == "rm old.txt" and preview["card"] == card["id"] and "old.txt" in str(preview["lines"])
    assert (folder / "old.txt").exists()
    client.send("answer", card=card["id"], choice="approve")
    await client.next("ok", ref="turn")
    assert client.all("card_closed")[0]["choice"] == "approve" and not (folder / "old.txt").exists()
    await client.do("ledger")
    assert client.all("ledger")[0]["changes"][0]["files"] == [{"path": "old.txt", "change": "deleted", "undone": False}]
    await client.do("undo")
    assert client.all("reverted")[0]["lines"] == [{"text": "restored old.txt", "ok": True}]
    assert (folder / "old.txt").read_text() == "old\n"
    await client.do("redo", ids=["c1"])
    assert not (folder / "old.txt").exists()


async def test_an_answer_that_does_not_fit_is_refused_and_the_card_stays_open(client, agent, folder):
    card = await client.card(call("delete", path="old.txt"), "Kept.")
    assert "not open" in (await client.do("answer", card="other", choice="approve"))["message"]
    assert "no scope 9" in (await client.do("answer", card=card["id"], choice="trust", scope=9))["message"]
    client.send("answer", card=card["id"], choice="decline", note="I need it.")
    client.send("answer", card=card["id"], choice="approve", ref="second thoughts")
    await client.next("ok", ref="turn")
    assert client.all("error")[-1]["ref"] == "second thoughts"
    assert (folder / "old.txt").exists() and "I need it." in agent.sent


async def test_trust_and_the_approval_mode_spare_later_cards(client, folder):
    card = await client.card(call("shell", command="touch a"), call("shell", command="touch a"), "Done.")
    client.send("answer", card=card["id"], choice="trust")
    await client.next("ok", ref="turn")
    await client.do("set_approval", mode="all")
    await client.turn(call("delete", path="old.txt"), "Done.")
    assert len(client.all("card")) == 1 and os.listdir(folder) == ["a"]


async def test_the_models_question_takes_one_of_its_options(client, agent):
    card = await client.card(call("show", kind="choice", title="Which?", items=["tea", "coffee"]), "Fine.")
    assert "`options`" in (await client.do("answer", card=card["id"], choice="approve", note="milk"))["message"]
    client.send("answer", card=card["id"], choice="approve", note=card["options"][1])
    await client.next("ok", ref="turn")
    assert "chose: coffee" in agent.sent


async def test_an_undo_that_meets_a_later_edit_asks_and_a_bad_one_fails(client, folder):
    await client.turn(call("write_file", path="new.txt", content="the model's\n"), "Done.")
    assert "c9" in (await client.do("undo", ids=["c9"]))["message"]
    assert "either" in (await client.do("undo", ids=["c1"], all=True))["message"]
    await client.do("undo", **{"except": ["new.txt"]})
    (folder / "new.txt").write_text("mine\n")
    client.send("undo", ref="undo")
    card = await client.next("card")
    assert not client.all("reverted")[-1]["complete"] and (folder / "new.txt").read_text() == "mine\n"
    client.send("answer", card=card["id"], choice="approve")
    await client.next("ok", ref="undo")
    assert not (folder / "new.txt").exists()


async def test_cancel_withdraws_the_card_and_drops_what_waits_and_the_session_goes_on(client, server, folder):
    await client.card(call("delete", path="old.txt"))
    client.send("prompt", text="Never sent.", ref=2)
    client.send("cancel")
    await client.next("error", ref=2)
    assert [(each["ref"], each["code"]) for each in client.all("error")] == [("turn", "cancelled"), (2, "cancelled")]
    assert client.all("card_closed")[0]["choice"] is None and client.all("done")[0]["stop"] == "cancelled"
    assert (await client.turn("Here."))["stop"] == "end"
    assert (folder / "old.txt").exists() and "Never sent." not in str(server.requests)


async def test_steering_reaches_the_running_turn(client, agent):
    card = await client.card(call("delete", path="old.txt"), "Noted.")
    await client.do("steer", text="Be brief.")
    client.send("answer", card=card["id"], choice="decline")
    await client.next("ok", ref="turn")
    assert "Be brief." in agent.sent and len(client.all("done")) == 1


async def test_at_the_end_of_input_what_was_asked_is_done_and_cards_are_declined(client, agent, folder):
    agent.server.add(
        call("write_file", path="new.txt", content="new\n"), "One.", call("delete", path="old.txt"), "Two."
    )
    client.send("prompt", text="First.")
    client.send("prompt", text="Second.")
    client.send("undo")
    assert await client.finish() == 0
    assert [each["request"] for each in client.all("ok")] == ["prompt", "prompt", "undo"]
    assert os.listdir(folder) == ["old.txt"] and "nobody can answer" in agent.sent


async def test_evidence_comes_whole_by_range_by_pattern_or_marked_as_cut(client, monkeypatch):
    await client.do("set_approval", mode="all")
    await client.turn(call("shell", command="seq 20000"), "Done.")
    for wanted in ({}, {"lines": "2:3"}, {"grep": "^1999[89]$"}):
        await client.do("evidence", id="e1", **wanted)
    monkeypatch.setattr(jsonl, "_EVIDENCE_BYTES", 4)
    await client.do("evidence", id="e1")
    assert [(each["text"], each["cut"]) for each in client.all("evidence")] == [
        ("".join(f"{n}\n" for n in range(1, 20001)), False), ("2\n3\n", False), ("19998:19998\n19999:19999\n", False),
        ("1\n2\n", True),
    ]  # fmt: skip
    assert "e7" in (await client.do("evidence", id="e7"))["message"]
    assert "regular expression" in (await client.do("evidence", id="e1", grep="("))["message"]


async def test_slash_commands_answer_with_notices_and_cards_and_a_prompt_is_never_one(client, agent):
    agent.server.add(call("edit_file", path="old.txt", old_string="old", new_string="new"), "Done.")
    await client.do("prompt", text="/approve all")
    assert "/approve all" in agent.sent
    for text, said in (("/diff", "+new"), ("ledger c1", "can be undone"), ("/evidence", "e1"), ("/help", "/undo")):
        await client.do("slash", text=text)
        assert said in client.all("notice")[-1]["text"]
    assert "Did you mean /undo" in (await client.do("slash", text="/undoo"))["message"]
    assert "for the app" in (await client.do("slash", text="/new"))["message"]
    client.send("slash", text="/approve")
    card = await client.next("card")
    assert card["options"][0].endswith("in use")
    client.send("answer", card=card["id"], choice="approve", note=card["options"][2])
    assert (await client.next("notice"))["text"].startswith("Approval: all.")


async def test_images_reach_the_model_and_bad_ones_are_named(client, server):
    for data, problem in (("not base64!", "image 1 is not base64"), ("", "empty")):
        refused = await client.do("prompt", text="See.", images=[{"media_type": "image/png", "data": data}])
        assert problem in refused["message"]
    server.add("A dot.")
    await client.do("prompt", text="See.", images=[{"media_type": "image/png", "data": PNG}])
    assert len(server.requests) == 1 and f"data:image/png;base64,{PNG}" in str(server.requests[0])


async def test_each_bad_frame_gets_one_error_and_the_session_goes_on(client):
    frames = [
        (b"garbage", "not JSON"), (b'{"type": "prompt", "text": "cut', "not JSON"), (b"\xff\xfe{\0}\0", "not UTF-8"),
        (b"[1]", "not a JSON object"), (b"null", "not a JSON object"), (b'{"ref": NaN}', "not a finite"),
        (b'{"ref": -1e999}', "not a finite"),
        (b'{"ref": ' + b"9" * 5000 + b"}", "not JSON"), (b"[" * 200_000, "nested"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "nested"), (b"x" * (channel.MAX_BYTES + 1), "longer than 32.0 MB"),
        (b"{}", "one of: prompt"), (b'{"type": "dance"}', "one of: prompt"), (b'{"type": []}', "one of: prompt"),
        (b'{"type": "prompt"}', "`text`"), (b'{"type": "prompt", "text": 1}', "$.text"),
        (b'{"type": "undo", "exept": ["a"]}', "`exept`"), (b'{"type": "cancel", "ref": true}', "$.ref"),
    ]  # fmt: skip
    for frame, problem in frames:
        client.writer.write(frame + b"\n")
        error = await client.next("error", "ok")
        assert (error["code"], error["ref"]) == ("bad_request", None) and problem in error["message"]
    client.writer.write(b'{"type": "dance", "ref": 7}\n')
    assert (await client.next("error"))["ref"] == 7
    assert (await client.turn("Still here."))["stop"] == "end"


async def test_a_byte_order_mark_blank_lines_crlf_half_a_pair_and_no_last_newline_are_taken(client, agent):
    agent.server.add("Fine.")
    client.writer.write(b'\xef\xbb\xbf{"type": "ledger"}\r\n\r\n \n{"type": "prompt", "text": "half \\ud83d"}')
    await client.finish()
    assert len(client.all("ok")) == 2 and not client.all("error") and "half \ufffd" in agent.sent


async def test_arguments_that_strict_json_cannot_hold_still_make_a_valid_line(client):
    strange = ['{"a": NaN, "b": 1e999, "c": "\\udc80"}', '{"a":' * 400 + "1" + "}" * 400]
    await client.turn(Reply(calls=[("unknown", each) for each in strange]), "Done.")
    assert len(client.all("tool_call")) == 2 and client.all("done")[0]["stop"] == "end"
    json.dumps(client.seen, allow_nan=False, ensure_ascii=False).encode()


async def test_a_saved_session_goes_on(client, agent):
    await client.turn("The word is heron.")
    first = client.ready["session"]
    await client.finish()
    await client.open(Start(resume=first))
    await client.turn("Yes.")
    assert client.ready["session"] == first and "heron" in agent.sent


async def test_a_peer_that_stops_reading_is_noticed():
    served, _, writer = await piped(reading=False)
    lost = []
    served.on_lost = lambda: lost.append(True)
    served.post({"type": "text"})
    assert await until(lambda: lost)
    writer.close()


def test_the_schema_has_exactly_the_servers_requests_and_values():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert tuple(kinds("request")) == requests.TYPES
    for kind, published in zip(get_args(requests.Request), kinds("request").values(), strict=True):
        fields = msgspec.structs.fields(kind)
        assert set(published["properties"]) == {"type", *(each.encode_name for each in fields)}
        assert set(published["required"]) == {"type", *(each.encode_name for each in fields if each.required)}
    for name, field, values in (("done", "stop", inner.Stop), ("tool_result", "status", inner.CallStatus)):
        assert kinds("event")[name]["properties"][field]["enum"] == list(get_args(values))


def test_the_rarer_events_fit_the_schema_and_stay_out_of_run_json():
    rare = [
        inner.ProgressView("b", "Laps", tuple(inner.Row(each, "lap") for each in get_args(inner.RowState)), "", (1, 2)),
        inner.ProgressView("b", "Laps"), inner.Progress("call", "tail"), inner.Previewed("card", None, "Can be.", True),
        inner.Waiting("Busy.", 2), inner.Nudged("loop", "Nudged.", "Stop."), inner.Compacted("Made room."),
        inner.Rewound(1, "Go."), inner.Delegated("a1", inner.Notice("Careful.", "warning")),
    ]  # fmt: skip
    assert [valid("event", public_event(each, "s", attended=True))["type"] for each in rare] == [
        "board", "board", "progress", "card_changed", *["notice"] * 5,
    ]  # fmt: skip
    assert not any(public_event(each, "s") for each in rare)


def test_a_card_about_a_loss_lists_what_was_lost():
    lost = inner.Preview("complete", "deleted 1 file", ((True, "deleted .env (not in git)"),))
    asked = inner.Asked(inner.Card("card", "Keep?", "", preview=lost, afterwards=True))
    card = valid("event", public_event(asked, "s", attended=True))
    assert card["preview"]["lines"] == [{"text": "deleted .env (not in git)", "loss": True}]


def test_a_childs_calls_carry_its_name_and_its_end_is_not_the_turns():
    called = public_event(inner.Delegated("a1", inner.ToolCalled("c", "grep", {})), "s", attended=True)
    assert valid("event", called)["agent"] == "a1"
    for record in (inner.Done("end", "", Usage(), None, 0), inner.TurnStarted(1, "Look.")):
        assert public_event(inner.Delegated("a1", record), "s", attended=True) is None


@pytest.mark.slow
def test_the_command_reads_a_file_and_stray_prints_miss_standard_output(server, folder, tmp_path):
    noisy = (
        "import os; from agent_tui._session.session import Session; from agent_tui._cli.main import main\n"
        "Session.start = lambda _: (print('noise'), os.system('echo child; cat')); main()"
    )
    (tmp_path / "requests.jsonl").write_text('{"type": "prompt", "text": "Hello."}\n')
    server.add("Hi.")
    with (tmp_path / "requests.jsonl").open() as source:
        arguments = [PROGRAM[0], "-c", noisy, "serve", "jsonl", *model(server)]
        done = subprocess.run(arguments, cwd=folder, stdin=source, capture_output=True, text=True, timeout=PATIENCE)
    assert [valid("event", each)["type"] for each in events(done.stdout)] == ["ready", "turn", "text", "done", "ok"]
    assert done.returncode == 0 and sorted(done.stderr.split()) == ["child", "noise"]


@pytest.mark.slow
def test_a_session_that_cannot_open_is_an_error_event_and_status_2(folder):
    done = command(folder, "serve", "jsonl", "--model", "anthropic/claude-sonnet-5-5")
    (error,) = events(done.out)
    assert done.returncode == 2 and "ANTHROPIC_API_KEY" in valid("event", error)["message"]


@pytest.mark.slow
def test_a_signal_ends_the_turn_and_the_server(server, folder):
    server.add(Reply(stop="hang"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "serve", "jsonl", *model(server)], cwd=folder, **pipes) as process:
        print('{"type": "prompt", "text": "Go."}', file=process.stdin, flush=True)
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGTERM)
        assert events(process.stdout.read())[-1]["stop"] == "cancelled"
        assert (process.wait(PATIENCE), process.stderr.read()) == (1, "")
