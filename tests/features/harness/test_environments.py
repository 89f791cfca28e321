"""The folder, and scratch copies of it."""

import os
from pathlib import Path

from agent_tui._features.harness import scratch
from agent_tui._protocol.events import ToolResult
from tests.support.harness_wire import result_of


async def test_work_in_a_copy_leaves_the_folder_and_its_undo_alone(agent, puppet, folder):
    (folder / "a.txt").write_text("real\n")
    await puppet.open(approve="all")
    script = """await use('read_file', {path: 'a.txt'});
        await use('write_file', {path: 'a.txt', content: 'trial'}, 'scratch');
        await use('shell', {command: 'cp a.txt b.txt'}, 'scratch');
        see(await use('read_file', {path: 'b.txt'}, 'scratch'));
        see(await call('environments', {operation: 'list'}));
        await use('write_file', {path: 'a.txt', content: 'chosen'});"""
    await puppet.turn(script)
    assert all(result.ok for result in agent.all(ToolResult)) and "trial" in result_of(puppet.seen[0])["output"]
    assert [path.name for path in folder.iterdir()] == ["a.txt"] and (folder / "a.txt").read_text() == "chosen"
    assert [name for effect in agent.session.store.effects for name in effect.entries] == ["a.txt"]
    tools = {tool["name"]: tool["environments"] for tool in puppet.given["tools"]}
    assert (tools["shell"], tools["undo"]) == (["folder", "scratch"], ["folder"])
    real, copy = (Path(view["path"]) for view in puppet.seen[1])
    assert real == folder and (copy / "b.txt").exists()
    await agent.close()
    assert not copy.parent.exists()


async def test_a_model_that_edits_by_patches_can_do_so_in_a_copy(agent, puppet, folder):
    await puppet.open(model="compatible/gpt-5")
    script = """const input = '*** Begin Patch\\n*** Add File: a.txt\\n+trial\\n*** End Patch';
        await use('apply_patch', {input}, 'scratch');
        see(await use('read_file', {path: 'a.txt'}, 'scratch'));"""
    await puppet.turn(script)
    assert "trial" in result_of(puppet.seen[0])["output"]
    assert not any(folder.iterdir()) and not agent.session.store.effects
    tools = {tool["name"]: tool["environments"] for tool in puppet.given["tools"]}
    assert tools["apply_patch"] == ["folder", "scratch"]


async def test_a_call_in_a_copy_cannot_name_the_real_folder(agent, puppet, folder):
    (folder / "a.txt").write_text("real\n")
    (folder / "link").symlink_to(folder / "a.txt")
    await puppet.open(approve="all")
    script = f"""for (const path of ['{folder}/a.txt', 'link'])
            await use('write_file', {{path, content: ''}}, 'scratch');
        await use('shell', {{command: 'echo x > {folder}/a.txt'}}, 'scratch');"""
    await puppet.turn(script)
    assert [result.status for result in agent.all(ToolResult)] == ["denied"] * 3
    assert (folder / "a.txt").read_text() == "real\n"


async def test_without_a_sandbox_what_a_script_in_a_copy_does_to_the_folder_can_be_undone(agent, puppet, folder):
    (folder / "build.sh").write_text(f"echo x > {folder}/stray.txt\n")
    await puppet.open(approve="all", sandbox="off")
    await puppet.turn("await use('shell', {command: 'sh build.sh'}, 'scratch');")
    assert (folder / "stray.txt").exists()
    await agent.undo()
    assert not (folder / "stray.txt").exists()


async def test_policy_holds_in_a_copy_and_its_card_says_where(agent, puppet, home, folder):
    (folder / "a.txt").write_text("x")
    (folder / "closed.txt").write_text("x")
    (folder / ".git").write_text("gitdir: ../elsewhere")
    os.mkfifo(folder / "pipe")
    home.config.mkdir(exist_ok=True)
    home.settings.write_text('deny = ["read(closed.txt)"]')
    script = """await use('delete', {path: 'a.txt'}, 'scratch');
        see(await call('environments', {operation: 'get', environment: 'scratch'}));"""
    await puppet.turn(script)
    assert agent.cards[0].title == "Run delete on a.txt in the copy scratch?" and not agent.cards[0].undoable
    assert os.listdir(puppet.seen[0]["path"]) == ["a.txt"]


async def test_a_replaced_copy_is_fresh_and_its_old_sequence_is_refused(puppet, folder):
    script = """const operate = (operation, more) => attempt('environments', {operation, ...more});
        const create = () => operate('create', {template: 'scratch', name: 'try-1', configuration: {}});
        const {name, sequence} = await create();
        await use('write_file', {path: 'a.txt', content: ''}, name);
        await operate('delete', {environment: {name, sequence}});
        see((await create()).sequence > sequence);
        const list = {call_id: 'a', name: 'list_files', input: {}, environment: name, environment_sequence: sequence};
        for (const error of [await attempt('dispatch', [list]), await create(),
            await operate('call', {environment: name}), await operate('delete', {environment: 'folder'}),
            await operate('create', {template: 'scratch', name: '../x'})])
            see(error.data.code);
        see(await operate('setup', {environment: name}));"""
    assert (await puppet.turn(script)).stop == "end"
    *answers, view = puppet.seen
    assert answers == [True, "stale_environment", "invalid_input", "unsupported", "denied", "invalid_input"]
    assert view["state"] == "ready" and os.listdir(view["path"]) == []


async def test_a_folder_too_large_to_copy_is_an_error_that_leaves_nothing(puppet, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_BYTES", 1000)
    (folder / "big").write_text("x" * 2000)
    done = await puppet.turn("see(await attempt('environments', {operation: 'setup', environment: 'scratch'}));")
    assert done.stop == "end" and "larger than 1.0 KB" in puppet.seen[0]["message"]
    assert not list((tmp_path / "tmp").glob("*/scratch"))
