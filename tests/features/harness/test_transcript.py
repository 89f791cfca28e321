"""The harness owns the transcript, and the user can always go on from it."""

import pytest

from agent_tui._config.settings import Start
from agent_tui._protocol.commands import Cancel, Compact, Rewind, RunCommand
from agent_tui._protocol.events import Noted, ToolResult
from agent_tui._protocol.messages import Image
from agent_tui._session.responses import Perform
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.harness_wire import result_of, said

ECHO = "await call('set_transcript', [...ctx.transcript, user(ctx.input.message), agent('Re: ' + ctx.input.message)]);"


async def test_a_transcript_comes_back_exactly_and_requests_never_alter_it(agent, puppet):
    script = """const transcript = [
            {role: 'developer', content: [{type: 'text', text: 'Be odd.'}, {type: 'native', format: 'x', data: [1]}]},
            {role: 'user', content: [{type: 'file', media_type: 'application/pdf', url: 'a.pdf'}]},
            {role: 'assistant', content: [{type: 'tool_use', id: 'later', name: 'own', input: {}}]}];
        see(transcript); await call('set_transcript', transcript); await call('model', {messages: [user('Aside.')]});"""
    await puppet.turn(script, "Not kept.")
    await puppet.turn("")
    await agent.resume(harness=puppet.command())
    await puppet.turn("")
    assert [run["input"]["transcript"] for run in puppet.runs] == [[], puppet.seen[0], puppet.seen[0]]


async def test_the_answer_is_the_transcripts_last_reply(agent, puppet):
    assert (await puppet.turn(ECHO)).text == "Re: Go."
    script = """const {message} = await call('model', {messages: [user('Draft.')]});
        await call('model', {messages: [user('Judge.')]}); await call('set_transcript', [user('Go.'), message]);"""
    assert (await puppet.turn(script, "The draft.", "Fine.")).text == "The draft."
    assert (await puppet.turn("")).text == "" and [note.text for note in agent.all(Noted)] == ["Re: Go."]


async def test_a_conversation_passes_from_our_loop_to_a_harness_and_back(agent, puppet, server):
    await agent.turn(call("list_files"), "Empty.", text="One.")
    await agent.resume(harness=puppet.command())
    await puppet.turn("await call('model', {messages: [user('Aside.')]});" + ECHO, "Not kept.", text="Two.")
    assert [text for _, text in said(puppet.given["transcript"])] == ["One.", "tool_use", "tool_result", "Empty."]
    await agent.resume()
    await agent.turn("Yes.", text="Three.")
    texts = [message["content"] for message in server.requests[-1]["messages"]]
    assert texts[-4:] == ["Empty.", "Two.", "Re: Two.", "Three."]


@pytest.mark.parametrize("then", ["harness", "our loop"])
async def test_after_a_cancel_every_call_in_the_transcript_has_its_true_result(agent, example, server, folder, then):
    await agent.open(harness=example, approve="all")
    calls = [("write_file", {"path": "a.txt", "content": "x"}), ("shell", {"command": "touch began; sleep 600"})]
    await agent.begin(Reply(calls=calls))
    await until((folder / "began").exists)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    if then == "our loop":
        await agent.resume()
    assert (await agent.turn("Going on.", text="And now?")).text == "Going on."
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert results == [result.content for result in agent.all(ToolResult)] and agent.sent.count("Go.") == 1


async def test_what_a_failed_activation_did_is_in_the_next_transcript_though_it_published_nothing(puppet):
    script = """const [{id, name, input}] = (await call('model', {messages: [user('Go.')]})).message.content;
        await use(name, input, 'folder', id); process.exit(1);"""
    await puppet.turn(script, call("write_file", path="a.txt", content="x"))
    await puppet.turn("", text="And now?")
    assert said(puppet.given["transcript"]) == [("user", "Go."), ("assistant", "tool_use"), ("user", "tool_result")]


async def test_the_users_undo_and_commands_join_the_transcript(agent, puppet):
    await puppet.turn("await use('write_file', {path: 'a.txt', content: 'x'});" + ECHO)
    await agent.undo()
    agent.session.send(RunCommand("echo mine"))
    await agent.finish()
    await puppet.turn("", text="Next.")
    _, _, command, undo = (text for _, text in said(puppet.given["transcript"]))
    assert "echo mine" in command and "a.txt were undone" in undo and puppet.given["input"] == {"message": "Next."}


async def test_rewind_and_compact_act_on_the_transcript(agent, puppet, server):
    for text in ("One.", "Two.", "Three."):
        await puppet.turn(ECHO, text=text)
    agent.session.send(Rewind(2, "conversation"))
    await agent.finish()
    await puppet.turn(ECHO, text="Four.")
    assert said(puppet.given["transcript"]) == [("user", "One."), ("assistant", "Re: One.")]
    server.add("All was echoed.")
    agent.session.send(Compact(""))
    await agent.finish()
    await agent.resume(harness=puppet.command())
    await puppet.turn("")
    assert "All was echoed." in str(puppet.given["transcript"]) and "Re: " not in str(puppet.given["transcript"])


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini"])
async def test_signed_reasoning_travels_as_native_blocks(agent, node_loop, server, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "a-key-for-this-test")
    await agent.open(harness=node_loop, model=f"{provider}/scripted")
    done = await agent.turn(Reply(calls=[("list_files", {})], reasoning="Look first."), "Done.")
    assert done.stop == "end" and ("c2lnbmVkLTE=" if provider == "gemini" else "signed-1") in agent.sent


async def test_reasoning_whose_past_the_harness_has_changed_is_left_out(agent, puppet, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-this-test")
    await puppet.open(model="anthropic/scripted")
    script = """const {message} = await call('model', {messages: [user('Long.')]}); see(message);
        await call('model', {messages: [user('Short.'), message, user('More.')]});"""
    done = await puppet.turn(script, Reply("One.", reasoning="Hm."), "Two.")
    assert said(puppet.seen) == [("assistant", "native"), ("assistant", "One.")]
    assert done.text == "Two." and "signed-1" not in agent.sent


async def test_an_ephemeral_session_leaves_no_state(agent, puppet, home, tmp_path):
    await puppet.open(start=Start(ephemeral=True))
    await puppet.turn(ECHO)
    await agent.close()
    assert "session/delete" in puppet.methods
    assert not (home.data / "sessions").exists() and not any((tmp_path / "tmp").iterdir())


async def test_what_a_feature_tells_the_loop_arrives_as_the_message(agent, puppet):
    await puppet.open()
    puppet.does(ECHO)
    context, notes = agent.session.context, ["A child has ended."]

    async def goes_on():
        return bool(notes) and not context.note(notes.pop())

    async def work():
        context.note("The gate failed.")
        return await context.acting_agent().loop.pursue("Fix it.\n\nThe gate failed.")

    context.acting_agent().loop.at_end.append(goes_on)
    agent.session.send(Perform("Fix it.", work))
    assert (await agent.finish()).text == "Re: A child has ended."
    first, second = (run["input"] for run in puppet.runs)
    assert (first["input"]["message"], first["transcript"]) == ("Fix it.\n\nThe gate failed.", [])
    assert len(second["transcript"]) == 2


async def test_a_harnesss_own_words_are_redacted_and_the_users_and_the_models_are_not(agent, puppet, monkeypatch):
    monkeypatch.setenv("TOY_TOKEN", "plum4pear9fig")
    script = """
        const key = process.env.TOY_TOKEN, messages = [...ctx.transcript, user(`Task: ${ctx.input.message} ${key}`)];
        await call('emit', {event_type: 'said', data: {list: [key], password: 'hunter' + 22}});
        messages.push((await call('model', {messages, system: key})).message);
        await call('set_transcript', messages);
    """
    await puppet.turn(script, 'Try secret = "b2c3d4".', text='Set password = "a1b2c3".')
    await agent.resume(harness=puppet.command())
    await puppet.turn(script, "Done.")
    assert said(puppet.given["transcript"]) == [
        ("user", 'Task: Set password = "a1b2c3". [REDACTED]'), ("assistant", 'Try secret = "b2c3d4".'),
    ]  # fmt: skip
    everything = str([agent.server.requests, agent.events, list(agent.session.store.journal.read())])
    assert "plum4pear9fig" not in everything and "hunter22" not in everything
    assert "a1b2c3" in agent.sent and "b2c3d4" in agent.sent


async def test_the_model_is_told_of_an_image_that_a_harness_cannot_pass_on(agent, puppet):
    async def screenshot(*_):
        agent.session.context.note("A screenshot:", (Image("image", "image/png", "iVBORw0KGgo="),))
        return ""

    await puppet.open()
    agent.session.context.hooks.after.append(screenshot)
    await puppet.turn("see(await use('list_files', {}));")
    assert "A screenshot: [Not shown" in result_of(puppet.seen[0])["output"]
