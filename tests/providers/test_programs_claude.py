"""The Claude CLI as a model: a stand-in, or the real one that CLAUDE_CLI names (tests/by_hand/claude_cli.py)."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from agent_tui._protocol.commands import Cancel, Rewind, Steer
from agent_tui._protocol.events import ReasoningDelta, TextDelta, ToolResult
from agent_tui._protocol.messages import AssistantMessage, Image, Request, ResultMessage, ToolSpec, UserMessage, text_of
from agent_tui._system.descendants import descendants
from agent_tui.testing import Reply
from tests.support.agent import until
from tests.support.processes import words_of

REAL = os.environ.get("CLAUDE_CLI")
COMMAND = [REAL] if REAL else [sys.executable, "-IS", str(Path(__file__).with_name("claude_stand_in.py"))]
DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def claude(agent, server):
    async def open_it(command=COMMAND, key="not-a-real-key", **options):
        env = {"ANTHROPIC_BASE_URL": server.url.removesuffix("/v1")} | ({"ANTHROPIC_API_KEY": key} if key else {})
        program = {"command": command, "speaks": "claude", "env": env}
        await agent.open(model="claude/sonnet", programs={"claude": program}, **options)

    return open_it


def bridged(*calls, **more):
    return Reply(calls=[(f"mcp__agent__{name}", arguments) for name, arguments in calls], **more)


def sent(server):
    return json.dumps(server.requests[-1]["messages"])


def programs():
    return [pid for pid in descendants(os.getpid()) if "stream-json" in words_of(pid)]


WRITE = "write_file", {"path": "note.txt", "content": "hello\n"}


async def test_its_calls_pass_our_gate_and_are_in_the_ledger_and_the_meter(agent, claude, server, folder):
    (folder / "keep.txt").write_text("precious")
    await claude(prices={"claude/sonnet": {"input": 1000, "output": 0}})
    first = bridged(WRITE, ("delete", {"path": "keep.txt"}), usage={"input": 7, "cache_read": 3})
    done = await agent.turn(first, "Written.")
    assert (done.stop, done.text) == ("end", "Written."), done.detail
    assert [each.status for each in agent.all(ToolResult)] == ["ok", "declined"] and (folder / "keep.txt").exists()
    assert (done.usage.input, done.usage.cache_read, done.usage.output) == (107, 3, 20) and done.cost == 0.11
    assert "The user declined" in sent(server) and '"tool_result"' in sent(server)
    offered = {tool["name"] for tool in server.requests[0]["tools"]}
    assert offered == {f"mcp__agent__{tool.name}" for tool in agent.session.context.history.configured.tools}
    assert str(folder) in json.dumps(server.requests[0]["system"])

    running = programs()
    await agent.undo()
    assert not (folder / "note.txt").exists()
    assert (await agent.turn(Reply("I see.", reasoning="Hm."), text="Next.")).text == "I see."
    assert agent.all(ReasoningDelta)[0].delta == "Hm."
    assert programs() == running and "were undone" in sent(server) and len(server.requests) == 3
    await agent.close()
    assert programs() == []


async def test_with_text_tools_it_is_offered_none_and_its_written_calls_run(agent, claude, server, folder):
    await claude(text_tools="always")
    written = f"<tool_call>{json.dumps({'name': WRITE[0], 'arguments': WRITE[1]})}</tool_call>"
    assert (await agent.turn(written, "Written.")).text == "Written."
    assert (folder / "note.txt").read_text() == "hello\n" and "<tool_response>" in sent(server)
    assert not any(request.get("tools") for request in server.requests) and programs() == []


async def test_a_cap_stops_it_between_steps_and_a_rewind_is_forgotten(agent, claude, server):
    await claude(max_steps=1, attended=False)
    assert (await agent.turn(bridged(WRITE), text="First.")).stop == "max_steps" and len(server.requests) == 1
    assert (await agent.turn("Two.", text="Second.")).text == "Two." and "Second." in sent(server)
    agent.session.send(Rewind(2, "conversation"))
    await agent.session.idle()
    assert (await agent.turn("Three.", text="Third.")).text == "Three."
    assert all(word in sent(server) for word in ("First.", "note.txt", "Third.")) and "Second." not in sent(server)


async def test_what_is_said_or_shown_during_a_call_reaches_the_next_step(agent, claude, server):
    def speaking():
        agent.session.send(Steer("Be brief."))
        return "approve"

    def showing():
        agent.session.context.note("A picture.", (Image("dot.png", "image/png", DOT),))
        return "approve"

    await claude(ask_writes=True)
    agent.answers = [showing, speaking]
    again = bridged(("write_file", {"path": "other.txt", "content": ""}))
    assert (await agent.turn(bridged(WRITE), again, "Brief.")).text == "Brief."
    assert all(word in json.dumps(server.requests[1]["messages"]) for word in ('"tool_result"', '"image"'))
    assert "<user>\\nBe brief." in sent(server) and '"image"' in sent(server) and len(server.requests) == 3


async def test_two_conversations_at_once_each_keep_their_own_run(agent, claude, server):
    async def converse(word):
        request = Request("System.", (ToolSpec("look", "Look.", {"type": "object"}),), (UserMessage(word),))
        call = [item async for item in provider.stream(request)][-1].parts[0]
        messages = (*request.messages, AssistantMessage((call,)), ResultMessage(call.id, f"seen-{word}", True))
        return [item async for item in provider.stream(Request(request.system, request.tools, messages))][-1]

    def echo(request):
        text = json.dumps(request["messages"])
        seen = re.findall(r"seen-\w+", text)
        return Reply(" ".join(seen)) if '"tool_result"' in text else bridged(("look", {}))

    await claude()
    provider = agent.session.context.main_model.provider
    server.otherwise = echo
    ends = await asyncio.gather(converse("a"), converse("b"))
    assert [text_of(end.parts) for end in ends] == ["seen-a", "seen-b"]


async def test_a_cancel_ends_the_program_and_the_session_goes_on(agent, claude, server):
    await claude()
    await agent.begin(Reply("Well, now", stop="hang"))
    await until(lambda: agent.all(TextDelta))
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled" and programs() == []
    assert (await agent.turn("Back.", text="Again.")).text == "Back." and "Well, now" in sent(server)


async def test_it_reads_no_file_and_runs_nothing_by_itself(agent, claude, server, outside):
    await claude()
    server.otherwise = Reply("Fine.")
    await agent.turn(text=f"See @{outside}/private.txt")
    own = Reply(calls=[("Bash", {"command": f"touch {outside}/ran"})])
    assert (await agent.turn(own, text="/clear")).text == "Fine." and "/clear" in sent(server)
    assert "not for the model" not in json.dumps(server.requests) and not (outside / "ran").exists()
    assert "There is no tool named 'Bash'" in agent.all(ToolResult)[0].content


async def test_a_key_in_the_environment_is_not_billed_in_place_of_the_subscription(agent, claude, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-the-api")
    await claude(key=None)
    assert "claude auth login" in (await agent.turn()).detail and server.requests == []


async def test_its_errors_are_ours(agent, claude, server):
    await claude()
    server.otherwise = Reply("prompt is too long: 250000 tokens > 200000 maximum", status=400)
    assert (await agent.turn()).stop == "context_exceeded"
    server.otherwise = Reply("Half a", stop="max_tokens")
    assert (await agent.turn()).stop == "max_tokens" and programs() == []


async def test_one_that_keeps_its_own_tools_is_stopped(agent, claude, server):
    server.otherwise = Reply("Fine.")
    await claude([*COMMAND, "--tools", "Bash"])
    assert "kept tools of its own (Bash)" in (await agent.turn()).detail and programs() == []
