import os
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from agent_tui._cli import doctor
from agent_tui._system.linux import backends
from agent_tui._system.linux.backends import Abilities, Landlock, abilities
from agent_tui._system.sandbox import sandbox
from agent_tui._system.sandbox.backend import Launch
from tests.support.agent import Agent
from tests.support.command import command
from tests.support.files import put

PYTHON = sys.executable


@pytest.mark.slow
async def test_ordinary_work_works(any_box, folder, tmp_path):
    test = "import multiprocessing, pty\ndef test(tmp_path):\n    multiprocessing.Lock(), pty.openpty()\n"
    put(folder, {"test_it.py": test})
    agent = await any_box()
    lines = [
        f"{PYTHON} -m pytest -q test_it.py", "echo x > ~/.cache/built", "echo x > $(mktemp) > /dev/null",
        "git init -q && git add -A && git commit -qm First && git worktree add -q tree",
        "yes | head -n 1 > /dev/stdout",
    ]  # fmt: skip
    for line in lines:
        result = await agent.run(line)
        assert result.ok, result.content
    assert "Broken pipe" not in result.content
    assert (tmp_path / "user/.cache/built").exists()


async def test_settings_open_a_folder_and_the_network(any_box, outside):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = f"echo x > {outside}/new && echo x > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        result = await (await any_box()).run(line)
        assert not result.ok
        assert "outside_sandbox" in result.content
        assert (await (await any_box(sandbox_writable=[str(outside)], sandbox_network=True)).run(line)).ok


async def test_leaving_the_sandbox_asks_can_be_trusted_and_is_permanent(box, folder, outside):
    put(folder, {"install.sh": f"echo x >> {outside}/new"})
    agent = await box(approve="undoable", allow=["shell"])
    agent.answers.append("trust")
    for _ in range(2):
        assert (await agent.run("sh install.sh", outside_sandbox=True)).ok
    [card] = agent.cards
    assert card.scopes[0].rules == ("unsandboxed(sh install.sh)",)
    assert card.undo.startswith("Cannot be undone")
    assert (outside / "new").read_text() == "x\nx\n"
    assert [effect.status for effect in agent.session.store.effects] == ["permanent"] * 2


@pytest.mark.slow
async def test_undoable_runs_unasked_only_what_is_confined_covered_and_not_known_to_destroy(box, folder):
    put(folder, {"a": "A", ".env": "K=1"})
    agent = await box(approve="undoable", preview=False)
    for line in ("touch b", "x=1; echo $x > c", f"{PYTHON} -c 'print(1)'"):
        assert (await agent.run(line)).ok
    asking = [
        "rm a",
        "sh -c 'rm a'",
        "git clean -fd",
        "docker ps",
        "psql",
        "touch ../outside/x",
        "base64 .env",
        "touch .mcp.json",
    ]
    assert [(await agent.run(line)).status for line in asking] == ["declined"] * len(asking)


@pytest.mark.parametrize("how", ["missing", "off", "network"])
async def test_without_a_tight_sandbox_commands_ask_and_undo_still_works(agent, folder, monkeypatch, how):
    if how == "missing":
        monkeypatch.setattr(sandbox, "abilities", lambda _: Abilities())
    await agent.open(approve="undoable", sandbox="off" if how == "off" else "auto", sandbox_network=how == "network")
    agent.answers.append("approve")
    await agent.run("touch made")
    assert len(agent.cards) == 1
    assert (await agent.undo()).complete
    assert not (folder / "made").exists()


async def test_a_sandbox_that_the_settings_insist_on_is_never_done_without(agent, folder, monkeypatch):
    monkeypatch.setattr(sandbox, "abilities", lambda _: Abilities())
    await agent.open(approve="all", sandbox="bubblewrap")
    assert "does not work here" in (await agent.run("touch made")).content
    assert not (folder / "made").exists()


@pytest.mark.slow
def test_doctor_says_which_protection_is_in_force(folder, home, server):
    put(home.config, {"settings.toml": 'sandbox = "off"'})
    said = command(folder, "doctor", "--model", "compatible/x", "--base-url", server.url).out
    assert "sandbox   It is turned off" in said


@pytest.mark.parametrize(
    ("dropped", "said"),
    [("landlock=", "could write outside"), ("join=", "could connect"), ("hide=", "could read a hidden file")],
)
async def test_a_sandbox_that_fails_its_probe_is_not_trusted(agent, folder, monkeypatch, dropped, said):
    if not (sandbox.abilities(None).landlock and sandbox.abilities(None).namespaces):
        pytest.skip("this takes Landlock and user namespaces")

    class Faulty(Landlock):
        def wrap(self, command, confinement):
            words = super().wrap(command, confinement).confinement
            return Launch(command, [word for word in words if not word.startswith(dropped)])

    monkeypatch.setattr(sandbox, "_FLAWS", {})
    monkeypatch.setattr(sandbox, "linux_backends", lambda _, can, **options: [Faulty(can, **options)])
    await agent.open(approve="undoable")
    assert (await agent.run("touch made")).status == "declined"
    assert f"Landlock failed its probe: a command {said}" in [each.text for each in doctor._protection(agent.config())]


def test_doctor_gives_the_command_that_brings_user_namespaces(agent, tmp_path, monkeypatch):
    put(tmp_path, {"apparmor_restrict_unprivileged_userns": "1\n"})
    monkeypatch.setattr(backends, "_APPARMOR", tmp_path / "apparmor_restrict_unprivileged_userns")
    can = replace(sandbox.abilities(None), namespaces=False)
    monkeypatch.setattr(sandbox, "abilities", lambda _: can)
    if sys.platform != "linux":
        pytest.skip("this is about Linux")
    said = " ".join(each.text for each in doctor._protection(agent.config()))
    assert "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`" in said


@pytest.mark.skipif(not abilities(None).landlock, reason="it takes Landlock")
async def test_a_folder_on_the_ram_disk_is_sandboxed_like_any_other(home, server, outside):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        agent = await Agent(home, Path(name), server).open(approve="all")
        await agent.run(f"touch made {outside}/made")
        await agent.close()
        assert (os.listdir(name), os.listdir(outside)) == (["made"], ["private.txt"])
