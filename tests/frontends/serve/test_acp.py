"""The editor here is the protocol's official client library."""

import asyncio
import json
import os
import sys
from collections import Counter
from contextlib import closing

import pytest
from acp import PROTOCOL_VERSION, RequestError, schema, spawn_agent_process

from agent_tui._frontends.serve.acp import server as acp_server
from agent_tui._frontends.serve.acp.usage import reply_usage
from agent_tui._protocol import events
from agent_tui._protocol.messages import Usage
from agent_tui.testing import Reply
from tests.support import mcp_toy as toy
from tests.support.agent import PATIENCE, call, until
from tests.support.command import PROGRAM, command, model
from tests.support.editor import Editor, text_block
from tests.support.mcp_hosted import Hosted


def embedded(uri, text):
    return schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text))


def diffs_of(tool_call):
    return [(each.path, each.old_text, each.new_text) for each in tool_call.content if each.type == "diff"]


def text_of(tool_call):
    return "\n".join(each.content.text for each in tool_call.content if each.type == "content")


async def never():
    await asyncio.Event().wait()


@pytest.fixture
async def unstarted(agent, folder):
    (folder / "old.txt").write_text("one\ntwo\n")
    editor = Editor(agent)
    yield editor
    await editor.stop()


@pytest.fixture
async def editor(unstarted):
    await unstarted.start()
    await unstarted.new()
    return unstarted


async def test_a_turn_streams_thoughts_text_and_calls_before_its_response(editor, folder):
    stop = await editor.say("Read it.", call("read_file", path="old.txt"), Reply("It counts to two.", reasoning="Hm."))
    assert (stop, editor.text(), editor.text("agent_thought_chunk")) == ("end_turn", "It counts to two.", "Hm.")
    (read,) = editor.calls
    assert (read.title, read.kind, read.status) == ("read_file old.txt", "read", "completed")
    assert read.locations[0].path == str(folder / "old.txt") and read.raw_output["evidence"] == "e1"
    assert "stopReason" in editor.frames[-1]["result"]


async def test_a_new_sessions_commands_follow_its_id(editor):
    (update,) = await until(lambda: editor.all("available_commands_update"))
    assert "sessionId" in editor.frames[1]["result"] and editor.frames[2]["method"] == "session/update"
    names = {each.name for each in update.available_commands}
    assert {"undo", "redo", "ledger", "evidence", "compact", "model"} <= names and not {"theme", "quit"} & names


async def test_changes_show_as_diffs_and_the_undo_command_takes_them_back(editor, folder):
    edit = call("edit_file", path="old.txt", old_string="two", new_string="2")
    await editor.say("Go.", edit, call("write_file", path="new.txt", content="new\n"), "Done.")
    assert list(map(diffs_of, editor.calls)) == [
        [(str(folder / "old.txt"), "one\ntwo\n", "one\n2\n")], [(str(folder / "new.txt"), None, "new\n")],
    ]  # fmt: skip
    assert await editor.say("/undo") == "end_turn"
    assert "restored old.txt" in editor.text() and os.listdir(folder) == ["old.txt"]
    assert (folder / "old.txt").read_text() == "one\ntwo\n"


async def test_a_write_that_asks_shows_its_diff_and_a_no_changes_nothing(unstarted, folder):
    await unstarted.start(ask_writes=True)
    await unstarted.new()
    await unstarted.say("Go.", call("write_file", path="old.txt", content="one\n"), "Left.")
    ((request, options),) = unstarted.asked
    assert request.title == "Write old.txt?" and "Can be undone" in text_of(request)
    assert diffs_of(request) == [(str(folder / "old.txt"), "one\ntwo\n", "one\n")]
    assert (options["approve"].kind, options["decline"].kind) == ("allow_once", "reject_once")
    assert (folder / "old.txt").read_text() == "one\ntwo\n" and unstarted.calls[0].status == "failed"


async def test_a_command_is_previewed_while_it_waits_and_shows_what_it_changed(editor, folder, monkeypatch):
    monkeypatch.setattr("agent_tui._system.sandbox.preview.SECONDS", PATIENCE)

    async def after_the_preview():
        await until(lambda: "deletes 1 file" in text_of(editor.calls[0]) if editor.calls[0].content else False)
        assert (folder / "old.txt").exists() and editor.calls[0].status == "pending"
        return "approve"

    editor.answers = [after_the_preview]
    await editor.say("Go.", call("shell", command="rm old.txt # ```\u202e"), "Gone.")
    assert "````sh\nrm old.txt # ```\\u202e\n````" in text_of(editor.asked[0][0])
    (ran,) = editor.calls
    assert (ran.kind, ran.status) == ("execute", "completed")
    assert diffs_of(ran) == [(str(folder / "old.txt"), "one\ntwo\n", "")]


async def test_secrets_reach_neither_a_diff_nor_the_model_from_an_embedded_file(editor, agent, folder):
    secret = "PASSWORD=hunter2hunter2\n"
    (folder / ".env").write_text(secret)
    attached = embedded((folder / ".env").as_uri(), secret)
    editor.answers = ["approve"]
    await editor.say([text_block("Delete"), attached], call("delete", path=".env"), "Done.")
    assert "PASSWORD=" in agent.sent and "PASSWORD=" in diffs_of(editor.calls[0])[0][1]
    assert "hunter2" not in agent.sent + json.dumps(editor.frames)


async def test_trust_spares_the_next_request(editor):
    editor.answers = ["trust-0"]
    await editor.say("Go.", call("shell", command="touch a"), call("shell", command="touch a"), "Done.")
    ((_, options),) = editor.asked
    assert options["trust-0"].kind == "allow_always" and "for this session" in options["trust-0"].name
    assert [each.status for each in editor.calls] == ["completed", "completed"]


async def test_an_unknown_option_or_an_editors_error_is_a_no(editor, folder):
    async def fail():
        raise RequestError.internal_error()

    editor.answers = ["no-such-option", fail]
    assert await editor.say("Go.", call("delete", path="old.txt"), call("shell", command="rm old.txt"), "Left.")
    assert [each.raw_output["status"] for each in editor.calls] == ["declined"] * 2 and (folder / "old.txt").exists()


async def test_cancel_stops_a_reply_and_an_open_request_and_the_session_goes_on(editor, server, folder):
    for reply, is_under_way in ((Reply("Thinking", stop="hang"), editor.text), (call("delete", path="old.txt"), None)):
        editor.answers = [never]
        turn = asyncio.create_task(editor.say("Go.", reply))
        await until(is_under_way or (lambda: editor.asked))
        await editor.connection.cancel(session_id=editor.id)
        assert await turn == "cancelled"
    await until(lambda: any(frame.get("method") == "$/cancel_request" for frame in editor.frames))
    editor.answers = [None]
    assert await editor.say("Go.", call("delete", path="old.txt")) == "cancelled"
    assert await editor.say("Hello.", "Here.") == "end_turn"
    assert (folder / "old.txt").exists() and [each.status for each in editor.calls] == ["failed", "failed"]


async def test_closing_the_editor_in_a_turn_leaves_a_session_that_loads(editor, folder):
    await editor.say("First.", call("write_file", path="new.txt", content="new\n"), Reply("Made.", reasoning="Hm."))
    editor.answers = [never]
    turn = asyncio.create_task(editor.say("Second.", call("delete", path="old.txt")))
    await until(lambda: editor.asked)
    await editor.start()
    assert await turn == "cancelled"
    (listed,) = (await editor.connection.list_sessions(cwd=str(folder))).sessions
    assert (listed.session_id, listed.title) == (editor.id, "First.")
    await editor.connection.load_session(cwd=str(folder), session_id=editor.id, mcp_servers=[])
    assert (editor.text("user_message_chunk"), editor.text(), len(editor.asked)) == ("First.Second.", "Made.", 1)
    assert [each.status for each in editor.calls] == ["completed", "failed"] and diffs_of(editor.calls[0])
    await editor.say("/undo")
    assert os.listdir(folder) == ["old.txt"]


async def test_rewind_asks_its_questions_and_a_load_leaves_out_what_it_took(editor, agent, folder):
    await editor.say("First.", "One.")
    await editor.say("Second.", "Two.")
    editor.answers = ["option-0", "option-1"]
    await editor.say("/rewind")
    assert editor.asked[0][1]["option-0"].name == "1. Second. (t2)"
    assert [each.status for each in editor.calls] == ["completed"] * 2
    editor.updates.clear()
    await editor.connection.load_session(cwd=str(folder), session_id=editor.id, mcp_servers=[])
    assert editor.text("user_message_chunk") == "First."


async def test_a_closed_session_is_free_and_resumes_without_a_replay(editor, agent, folder):
    await editor.say("Hello.", "The word is heron.")
    await editor.connection.close_session(session_id=editor.id)
    with pytest.raises(RequestError, match="is not open"):
        await editor.say("Again.")
    editor.updates.clear()
    await editor.connection.resume_session(cwd=str(folder), session_id=editor.id)
    await editor.say("Again.", "Yes.")
    assert editor.text() == "Yes." and "heron" in agent.sent


async def test_modes_are_the_approval_modes_set_from_either_side(editor, folder):
    assert [mode.id for mode in editor.opened.modes.available_modes] == ["ask", "undoable", "all"]
    with pytest.raises(RequestError, match="no approval mode 'yolo'"):
        await editor.connection.set_session_mode(session_id=editor.id, mode_id="yolo")
    await editor.connection.set_session_mode(session_id=editor.id, mode_id="all")
    await editor.say("Go.", call("delete", path="old.txt"), "Gone.")
    assert not editor.asked and not (folder / "old.txt").exists()
    await editor.say("/approve ask")
    assert [update.current_mode_id for update in editor.all("current_mode_update")] == ["ask"]


async def test_a_commands_fault_is_said_and_a_path_is_no_command(editor, agent):
    for text, said in (("/ledger c9", "no c9"), ("/theme", "for the app"), ("/context", "```")):
        assert await editor.say(text) == "end_turn" and said in editor.text()
    await editor.say("/etc/hosts is what?", "A file.")
    assert "/etc/hosts is what?" in agent.sent


@pytest.mark.parametrize(
    ("prices", "cost"), [({}, None), ({"compatible/scripted": {"input": 10, "output": 50}}, 0.004)]
)
async def test_usage_has_the_context_and_only_a_cost_that_is_known(unstarted, prices, cost):
    await unstarted.start(context_window=50_000, prices=prices)
    await unstarted.new()
    await unstarted.say("One.", "1")
    await unstarted.say("Two.", "2")
    usage = unstarted.all("usage_update")[-1]
    totals = usage.cumulative_usage
    assert (usage.used, usage.size, usage.cost and round(usage.cost.amount, 9)) == (120, 50_000, cost)
    assert (totals.input_tokens, totals.output_tokens) == (200, 40)
    assert not unstarted.all("token_usage")


async def test_an_editor_that_takes_token_usage_gets_it_though_the_window_is_unknown(unstarted):
    wishes = schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
    unstarted.capabilities = schema.ClientCapabilities(session=wishes)
    await unstarted.start()
    await unstarted.new()
    await unstarted.say("Go.", call("list_files"), "Done.")
    counts = [(each.usage.input_tokens, each.usage.output_tokens) for each in unstarted.all("token_usage")]
    assert counts == [(100, 20), (100, 20)] and not unstarted.all("usage_update")


def test_cached_tokens_count_as_input():
    reply = events.Replied((), "end", usage=Usage(input=1, cache_read=20, cache_write=300, output=4000), cost=None)
    (update,) = reply_usage(reply)
    assert (update.usage.input_tokens, update.usage.cached_read_tokens, update.usage.total_tokens) == (321, 20, 4321)


async def test_a_cut_a_refusal_and_a_cap_have_their_stop_reasons_and_a_fault_is_an_error(unstarted):
    await unstarted.start(max_steps=1)
    await unstarted.new()
    assert await unstarted.say("Go.", Reply("Cut", stop="max_tokens")) == "max_tokens"
    assert await unstarted.say("Go.", Reply("No", stop="refusal")) == "refusal"
    assert await unstarted.say("Go.", call("list_files")) == "max_turn_requests"
    assert unstarted.asked[-1][1]["approve"].name == "Top up"
    with pytest.raises(RequestError, match="No such luck"):
        await unstarted.say("Go.", Reply("No such luck", status=400))


async def test_mentions_selections_and_images_reach_the_model_but_no_denied_file(unstarted, agent, folder, home):
    home.settings.parent.mkdir(parents=True, exist_ok=True)
    home.settings.write_text('deny = ["read_file(closed.txt)"]\n')
    await unstarted.start()
    await unstarted.new()
    prompt = [
        text_block("Compare "), schema.ResourceContentBlock(name="a b.txt", uri=(folder / "a b.txt").as_uri()),
        text_block(" with "),
        embedded((folder / "old.txt").as_uri() + "#L2:2", "unsaved words"),
        embedded((folder / "closed.txt").as_uri(), "closed words"),
        schema.ImageContentBlock(data="iVBORw0KGgo=", mime_type="image/png"),
    ]  # fmt: skip
    await unstarted.say(prompt, "Alike.")
    sent = json.dumps(agent.server.requests[0])
    assert "Compare @a b.txt with @old.txt#L2:2 @closed.txt" in sent and "unsaved words" in sent
    assert "base64,iVBORw0KGgo=" in sent and "closed words" not in sent
    with pytest.raises(RequestError, match="image/tiff"):
        await unstarted.say([schema.ImageContentBlock(data="AAAA", mime_type="image/tiff")])


async def test_a_checklist_is_the_plan_and_a_question_is_a_request(editor, agent):
    tasks = call("show", kind="checklist", items=["[x] look", "[>] fix", "test"])
    editor.answers = ["option-1"]
    await editor.say("Go.", tasks, call("show", kind="choice", title="Which?", items=["tea", "coffee"]), "Fine.")
    assert [each.status for each in editor.all("plan")[0].entries] == ["completed", "in_progress", "pending"]
    assert editor.asked[0][0].title == "Which?" and "chose: coffee" in agent.sent


@pytest.fixture
async def context(unstarted, monkeypatch):
    """The context of the editor's new session, through which a test can act as a feature."""
    sessions = []
    open_session = acp_server.open_session

    async def opened(*arguments, **options):
        sessions.append(await open_session(*arguments, **options))
        return sessions[-1]

    monkeypatch.setattr(acp_server, "open_session", opened)
    await unstarted.start()
    await unstarted.new()
    return sessions[0].context


async def test_the_question_after_a_command_names_what_it_destroyed(unstarted, context):
    lost = events.Preview("complete", "deleted 1 file", ((True, "deleted notes.md (not in git)"),))
    title = "Keep, or take back?"
    context.record(events.ToolCalled("call", "shell", {"command": "sh tidy.sh"}))
    await context.ask_user(
        events.Card("card", title, "", call="call", command="sh tidy.sh", preview=lost, afterwards=True)
    )
    ((request, _),) = unstarted.asked
    assert request.title == title
    assert "**Deleted 1 file**" in text_of(request)
    assert "! deleted notes.md (not in git)" in text_of(request)


async def test_boards_and_childrens_calls_are_tool_calls(unstarted, context):
    context.show(events.ProgressView("laps", "Laps", (events.Row("running", "lap 1"),)))
    context.show(
        events.ProgressView("laps", "Laps", (events.Row("failed", "lap 1"),), "The gate failed.", finished=True)
    )
    context.record(events.Delegated("a1", events.ToolCalled("call", "grep", {})))
    context.record(events.Delegated("a1", events.ToolResult("call", "ok", "e1", "found")))
    await unstarted.say("/help")
    assert [(each.title, each.status) for each in unstarted.calls] == [("Laps", "failed"), ("a1: grep", "completed")]
    assert "Failed: lap 1" in text_of(unstarted.calls[0])


async def test_the_editors_mcp_servers_start_and_their_tools_ask(unstarted, agent):
    with closing(Hosted()) as site:
        site.access = {"key"}
        arguments = ["-IS", toy.__file__, json.dumps({"log": os.devnull})]
        colour = schema.EnvVariable(name="COLOUR", value="mauve")
        key = schema.HttpHeader(name="Authorization", value="Bearer key")
        servers = [
            schema.McpServerStdio(name="near", command=sys.executable, args=arguments, env=[colour]),
            schema.HttpMcpServer(name="far", url=site.url, headers=[key]),
        ]
        await unstarted.start(mcp={"wait": PATIENCE})
        await unstarted.new(mcp_servers=servers)
        unstarted.answers = ["approve", "approve"]
        await unstarted.say("Go.", call("near_act", variable="COLOUR"), call("far_echo", text="hello"), "Done.")
        await unstarted.stop()
    assert [each.status for each in unstarted.calls] == ["completed"] * 2 and len(unstarted.asked) == 2
    assert "mauve" in agent.sent


async def test_sessions_of_two_folders_keep_apart(editor, folder, outside):
    first = editor.id
    await editor.new(cwd=str(outside), additional_directories=[str(folder)])
    await editor.say("Go.", call("write_file", path="a", content="a"), call("read_file", path=f"{folder}/old.txt"), "1")
    editor.id = first
    await editor.say("/undo")
    assert (outside / "a").exists() and not editor.asked and "Nothing to undo" in editor.text()


async def test_bad_requests_and_frames_get_errors_that_name_the_cause(editor, folder, outside):
    await editor.say("Hello.", "Hello.")
    for request, cause in (
        (editor.connection.new_session(cwd="project", mcp_servers=[]), "not the absolute path"),
        (editor.connection.load_session(cwd=str(folder), session_id="nosuch", mcp_servers=[]), "No session has the id"),
        (editor.connection.load_session(cwd=str(outside), session_id=editor.id, mcp_servers=[]), "belongs to"),
        (editor.say(" "), "no text"),
    ):
        with pytest.raises(RequestError, match=cause):
            await request
    known = len(editor.frames)
    editor.writer.write(
        b'garbage\n' + b"[" * 100_000 + b'\n{"id": "a"}\n{"id": "b", "method": []}\n{"id": 99, "error": "late"}\n'
        b'{"method": "unknown"}\n{"id": "c", "method": "unknown"}\n{"id": "d", "method": "session/prompt"}\n'
        b'{"id": 1e999, "method": "unknown"}\n{"id": [1], "method": "unknown"}\n'
    )  # fmt: skip
    assert await editor.say("Hello.", "Here.") == "end_turn"
    assert Counter((frame["id"], frame["error"]["code"]) for frame in editor.frames[known:] if "error" in frame) == {
        (None, -32700): 3, (None, -32600): 1, ("a", -32600): 1, ("b", -32600): 1, ("c", -32601): 1, ("d", -32602): 1,
    }  # fmt: skip


async def test_requests_just_before_the_end_of_input_are_answered(editor, folder):
    request = {"id": "last", "method": "session/new", "params": {"cwd": str(folder), "mcpServers": []}}
    editor.writer.write(json.dumps(request).encode())
    await editor.stop()
    assert [frame["result"]["sessionId"] != editor.id for frame in editor.frames if frame.get("id") == "last"] == [True]


@pytest.mark.slow
async def test_the_command_serves_a_folder_other_than_its_own(agent, server, folder, outside):
    (folder / "old.txt").write_text("old\n")
    editor = Editor(agent)
    arguments = [*PROGRAM, "serve", "acp", *model(server)]
    editor.answers = ["approve"]
    options = {"env": os.environ, "cwd": outside, "transport_kwargs": {"stderr": asyncio.subprocess.PIPE}}
    async with spawn_agent_process(editor, *arguments, **options) as (editor.connection, process):
        assert (await editor.connection.initialize(protocol_version=PROTOCOL_VERSION)).agent_info.name == "agent-tui"
        await editor.new()
        await editor.say("Go.", call("shell", command="rm old.txt; echo new > new.txt"), "Done.")
        await editor.say("/undo --except new.txt")
        assert sorted(os.listdir(folder)) == ["new.txt", "old.txt"]
        process.stdin.close()
        assert (await process.stderr.read(), await process.wait()) == (b"", 0)


def test_the_command_leaves_the_choice_of_session_to_the_editor(folder):
    done = command(folder, "serve", "acp", "--continue")
    assert (done.returncode, done.out) == (2, "") and "The editor chooses" in done.err
