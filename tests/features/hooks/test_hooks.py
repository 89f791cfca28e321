import json

import pytest

from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.events import Notice, ToolResult
from tests.support.agent import call, until
from tests.support.files import put, tree


def hook(on, run, **more):
    return {"hooks": [{"on": on, "run": run, **more}]}


async def test_a_hook_before_a_call_reads_it_and_can_refuse(agent, folder, outside):
    await agent.open(**hook("before_call", f"cat > {outside}/seen; echo not on Fridays; exit 2", tools=["write_*"]))
    result = await agent.do("write_file", path="a", content="x")
    assert result.status == "denied" and "not on Fridays" in result.content and not (folder / "a").exists()
    seen = json.loads((outside / "seen").read_text())
    assert (seen["tool"], seen["arguments"]["path"], seen["paths"]) == ("write_file", "a", [str(folder / "a")])
    assert (await agent.do("list_files")).ok


async def test_a_hook_that_hangs_denies(agent):
    await agent.open(**hook("before_call", "sleep 600", timeout=0.2))
    assert "took over 0.2 s" in (await agent.do("list_files")).content


async def test_what_a_hook_does_after_a_write_is_told_and_undone_with_it(agent, folder):
    (folder / "a").write_text("old")
    await agent.open(**hook("after_call", 'echo formatted | tee "$AGENT_TUI_PATH"', tools=["write_file"]))
    assert "A hook says: formatted" in (await agent.do("write_file", path="a", content="x")).content
    assert (await agent.undo()).complete and (folder / "a").read_text() == "old"


async def test_a_hook_at_the_end_of_a_turn_is_in_the_ledger_and_never_runs_read_only(agent, folder):
    await agent.open(**hook("end_of_turn", "touch ended"))
    assert (await agent.turn("Hello.")).text == "Hello." and (folder / "ended").exists() and not agent.cards
    assert (await agent.undo()).complete and not (folder / "ended").exists()
    await agent.open(read_only=True, **hook("end_of_turn", "touch ended"))
    await agent.turn("Hello.")
    assert len(agent.all(ToolResult)) == 1


async def test_esc_stops_a_hook_at_the_end_of_a_turn(agent, folder):
    await agent.open(**hook("end_of_turn", "touch began; sleep 600", timeout=600))
    await agent.begin("Hello.")
    await until((folder / "began").exists)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"


async def test_an_untrusted_projects_hooks_do_not_run(agent, folder):
    (folder / ".agent-tui").mkdir()
    (folder / ".agent-tui/settings.toml").write_text('[[hooks]]\non = "end_of_turn"\nrun = "touch ended"\n')
    await agent.turn("Hello.")
    assert not (folder / "ended").exists() and "hooks" in agent.session.notices[0].text


def patch(*names):
    return "\n".join(["*** Begin Patch", *(f"*** Add File: {name}\n+x" for name in names), "*** End Patch"])


async def test_a_hook_with_paths_runs_only_for_those_and_for_each_file_of_a_patch(agent, folder, outside):
    logs = f'basename "$AGENT_TUI_PATH" >> {outside}/log'
    await agent.open(**hook("after_call", logs, tools=["write_file"], paths=["*.py", "!skip.py"]))
    for name in ("docker-compose.yml", "skip.py", "src/a.py"):
        await agent.do("write_file", path=name, content="x")
    await agent.do("apply_patch", input=patch("b.py", "c.yml", "d.py"))
    assert (outside / "log").read_text().split() == ["a.py", "b.py", "d.py"]


async def test_a_hook_that_guards_edits_also_guards_a_patch_sent_through_the_shell(agent, folder):
    await agent.open(**hook("before_call", "false", tools=["edit_file"], paths=["/locked/"]))
    assert (await agent.run(f"apply_patch <<'EOF'\n{patch('a', 'locked/b')}\nEOF")).status == "denied"
    assert (await agent.run(f"apply_patch <<'EOF'\n{patch('a')}\nEOF")).ok


@pytest.mark.parametrize("by_model", [False, True])
async def test_what_a_hook_changes_anywhere_is_shown_and_undone_with_the_call(agent, folder, by_model):
    put(folder, {"a": "old\n", "other": "old\n"})
    before = tree(folder)
    await agent.open(**hook("after_call", "echo formatted | tee a > other", tools=["write_file"]))
    result = await agent.do("write_file", path="a", content="new\n")
    assert "then changed a, other (c2)" in result.content and "-new\n+formatted" in result.content
    assert any("then changed a, other" in notice.text for notice in agent.all(Notice))
    await (agent.do("undo") if by_model else agent.undo("c1"))
    assert tree(folder) == before


async def test_a_failing_hook_at_the_end_of_a_turn_sends_the_model_back_as_often_as_it_may(agent, folder):
    await agent.open(**hook("end_of_turn", "echo run >> runs; cat proof", retries=1))
    assert (await agent.turn("Ready.", "Still ready.")).text == "Still ready."
    assert "No such file" in agent.sent and "then changed runs" in agent.sent
    await agent.turn("Ready.", call("write_file", path="proof", content="x"), "Now it is.")
    assert (folder / "runs").read_text() == "run\n" * 4


async def test_a_hook_at_the_end_of_a_turn_with_paths_waits_for_a_change_to_them(agent, folder):
    await agent.open(**hook("end_of_turn", "touch ended", paths=["*.py"]))
    for name, expected in (("a.md", False), ("a.py", True)):
        await agent.turn(call("write_file", path=name, content="x"), "Written.")
        assert (folder / "ended").exists() == expected


@pytest.mark.parametrize("tools", ["Bash", "Edit|Bash"])
async def test_a_hook_may_name_a_tool_as_claude_code_does(agent, tools):
    await agent.open(approve="all", hooks=[{"on": "before_call", "tools": [tools], "run": "exit 1"}])
    assert (await agent.run("true")).status == "denied" and (await agent.do("list_files")).ok
