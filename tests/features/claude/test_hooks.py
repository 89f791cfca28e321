import json
import shlex
import sys

import pytest

from agent_tui._protocol.commands import Answer, Compact
from agent_tui._protocol.events import Notice
from agent_tui.testing import Reply
from tests.support import mcp_toy
from tests.support.agent import PATIENCE, call, last, until
from tests.support.files import put


def says(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def decides(decision, **more):
    return says(hookSpecificOutput={"permissionDecision": decision, "permissionDecisionReason": "WHY", **more})


async def set_up(agent, matcher="", options=None, handler=None, **commands):
    hooks = {
        event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **(handler or {})}]}]
        for event, command in commands.items()
    }
    put(agent.folder, {".claude/settings.json": json.dumps({"hooks": hooks})})
    agent.config().trusted()
    await agent.open(**options or {})


def logged(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("command", "status", "shown"),
    [
        ("echo ignored; echo WHY >&2; exit 2", "denied", "(WHY)"),
        ("echo WHY >&2; exit 1", "ok", "exit 1, which blocks nothing: WHY"),
        ("sleep 60", "ok", "took over"),
        (decides("deny"), "denied", "WHY"),
        (says(decision="block", reason="WHY"), "denied", "WHY"),
        (decides("ask"), "declined", "WHY"),
        (decides("allow", updatedInput={}), "declined", "updatedInput"),
        (says(systemMessage="WHY", hookSpecificOutput=3), "ok", "WHY"),
    ],
)
async def test_a_guards_status_and_output_mean_what_they_do_in_claude_code(agent, folder, command, status, shown):
    await set_up(agent, "Edit|Write", handler={"timeout": 0.2} if "sleep" in command else {}, PreToolUse=command)
    result = await agent.do("write_file", path="a", content="x")
    assert (result.status, (folder / "a").exists()) == (status, status == "ok")
    assert shown in str([result.content, agent.all(Notice), agent.cards])


@pytest.mark.slow
async def test_hooks_get_claude_codes_names_and_input(agent, folder, outside):
    log = outside / "log"
    await set_up(agent, options={"approve": "all"}, PreToolUse=f"cat >> {log}", PostToolUse=f"cat >> {log}")
    await agent.run("echo printed")
    await agent.do("write_file", path="a", content="one\n")
    await agent.do("edit_file", path="a", edits=[{"old_string": "one", "new_string": "two"}])
    await agent.do("apply_patch", input="*** Begin Patch\n*** Update File: a\n@@\n-two\n+three\n*** End Patch")
    await agent.do("delete", path="a")
    before, after = logged(log)[::2], logged(log)[1::2]
    path = str(folder / "a")
    assert [(each["tool_name"], each["tool_input"]) for each in before] == [
        ("Bash", {"command": "echo printed", "run_in_background": False}),
        ("Write", {"file_path": path, "content": "one\n"}),
        ("Edit", {"file_path": path, "old_string": "one", "new_string": "two", "replace_all": False}),
        ("Edit", {"file_path": path, "old_string": "two", "new_string": "three", "replace_all": False}),
        ("Bash", {"command": f"rm {path}"}),
    ]
    assert (before[0]["cwd"], before[0]["session_id"]) == (str(folder), agent.session.id)
    assert (after[0]["hook_event_name"], after[0]["tool_response"]["stdout"]) == ("PostToolUse", "printed\n")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit_file", {"path": "a", "edits": json.dumps([{"old_string": "one", "new_string": "two"}])}),
        ("shell", {"cmd": "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a\n-one\n+two\n*** End Patch\nEOF"}),
    ],
)
async def test_a_guard_sees_an_edit_in_each_form_that_the_tool_accepts(agent, folder, outside, tool, arguments):
    put(folder, {"a": "one\n"})
    await set_up(agent, PreToolUse=f"cat > {outside}/log")
    assert (await agent.do(tool, **arguments)).ok
    (seen,) = logged(outside / "log")
    assert (seen["tool_input"]["old_string"], seen["tool_input"]["new_string"]) == ("one", "two")


async def test_a_condition_narrows_a_hook(agent):
    await set_up(agent, "Bash", {"approve": "all"}, {"if": "Bash(echo no *)"}, PreToolUse="exit 2")
    assert [(await agent.run(line)).status for line in ("echo yes", "true && echo no more")] == ["ok", "denied"]


@pytest.mark.parametrize(
    "hook",
    [
        {"PreToolUse": decides("allow")},
        {"PermissionRequest": says(hookSpecificOutput={"decision": {"behavior": "allow"}})},
    ],
)
async def test_a_hook_spares_a_card_but_yields_to_rules_and_protected_paths(agent, hook):
    await set_up(agent, options={"ask_writes": True, "ask": ["write(b)"], "deny": ["write(c)"]}, **hook)
    paths = ("a", "b", "c", ".claude/new.json")
    statuses = [(await agent.do("write_file", path=path, content="x")).status for path in paths]
    assert statuses == ["ok", "declined", "denied", "declined"]


async def test_what_a_hook_changes_and_objects_to_after_a_write_reaches_the_model_and_the_ledger(agent, folder):
    await set_up(agent, "Write", PostToolUse='echo tidy > "$CLAUDE_PROJECT_DIR/a"; echo FINDING >&2; exit 2')
    result = await agent.do("write_file", path="a", content="messy\n")
    assert "FINDING" in result.content and "+tidy" in result.content and list(last(agent).entries) == ["a"]
    await agent.undo()
    assert not (folder / "a").exists()


@pytest.mark.slow
async def test_a_stop_hook_sends_the_model_back_but_not_for_ever(agent, server):
    await set_up(agent, Stop="grep -q '\"stop_hook_active\": true' || { echo MORE >&2; exit 2; }")
    assert (await agent.turn("First.", "Second.")).text == "Second." and "MORE" in agent.sent
    await set_up(agent, Stop=says(decision="block", reason="Again."))
    server.otherwise = Reply("No.")
    assert (await agent.turn()).stop == "end" and len(server.requests) == 2 + 9


async def test_a_blocked_message_never_reaches_the_model(agent, server):
    guard = "grep -q FORBIDDEN && { echo WHY >&2; exit 2; }; echo ABOUT-THE-MESSAGE"
    await set_up(agent, SessionStart="echo ABOUT-THE-SESSION", UserPromptSubmit=guard)
    assert "WHY" in (await agent.turn(text="FORBIDDEN")).detail and not server.requests
    await agent.turn("Hi.")
    await agent.turn("Hi.")
    assert [agent.sent.count(word) for word in ("FORBIDDEN", "ABOUT-THE-SESSION", "ABOUT-THE-MESSAGE")] == [0, 1, 2]


async def test_a_hook_can_end_the_turn(agent, folder):
    await set_up(agent, PreToolUse=says(**{"continue": False, "stopReason": "WHY"}))
    assert (await agent.turn(call("write_file", path="a", content="x"))).stop == "cancelled"
    assert not (folder / "a").exists() and "WHY" in agent.all(Notice)[-1].text


async def test_children_and_the_sessions_end_have_their_events(agent, outside):
    log = f"cat >> {outside}/log"
    await set_up(agent, **dict.fromkeys(["SessionStart", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"], log))
    await agent.turn(call("delegate", tasks=["Look."]), "Looked.", "Done.")
    await agent.close()
    events = logged(outside / "log")
    assert [
        each["hook_event_name"] for each in events
    ] == "SessionStart SubagentStart SubagentStop Stop SessionEnd".split()
    assert (events[2]["agent_id"], events[2]["last_assistant_message"]) == ("a1", "Looked.")


async def test_a_matcher_sees_an_mcp_tool_under_claude_codes_name(agent, outside):
    toy = {"command": sys.executable, "args": ["-IS", mcp_toy.__file__, json.dumps({"log": str(outside / "log")})]}
    put(outside, {"mcp.json": json.dumps({"mcpServers": {"my_toy": toy}})})
    options = {"approve": "all", "mcp_config": [str(outside / "mcp.json")], "mcp": {"wait": PATIENCE}}
    await set_up(agent, "mcp__my_toy__.*", options, PreToolUse="exit 2")
    assert (await agent.do("my_toy_echo", text="x")).status == "denied" and (await agent.do("list_files")).ok


async def test_a_card_notifies(agent, outside):
    await set_up(agent, "permission_prompt", Notification=f"cat > {outside}/new && mv {outside}/new {outside}/log")
    agent.answers = [None]
    await agent.begin(call("shell", command="touch a"), "Done.")
    await until((outside / "log").exists)
    agent.session.send(Answer(agent.cards[0].id, "decline"))
    await agent.finish()
    assert logged(outside / "log")[0]["message"] == agent.cards[0].title


async def test_a_hook_restores_context_after_a_compaction(agent, server):
    await set_up(agent, "compact", SessionStart="echo REMINDER")
    await agent.do("list_files")
    assert "REMINDER" not in agent.sent
    server.add("A summary.")
    await agent.session.run(Compact(""))
    await agent.turn("Hi.")
    assert agent.sent.count("REMINDER") == 1
