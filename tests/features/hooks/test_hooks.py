import json

from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.events import ToolResult
from tests.support.agent import until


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
