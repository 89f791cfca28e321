import socket
import sys
from dataclasses import replace

import pytest

from agent_tui._system.linux.backends import Abilities
from agent_tui._system.sandbox import sandbox
from tests.support.agent import until
from tests.support.command import command
from tests.support.files import put

PYTHON = sys.executable


@pytest.fixture(params=["bubblewrap", "landlock"])
async def boxed(request, agent):
    async def boxed(**options):
        await agent.open(sandbox=request.param, **options)
        if await agent.session.protection == "no sandbox":
            pytest.skip(f"{request.param} does not work on this machine")
        return agent

    return boxed


async def test_ordinary_work_works(boxed, folder, tmp_path):
    test = "import multiprocessing, pty\ndef test(tmp_path):\n    multiprocessing.Lock(), pty.openpty()\n"
    put(folder, {"test_it.py": test})
    agent = await boxed(approve="all")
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


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_later_command_reaches_a_dev_server(boxed, folder, monkeypatch, namespaces):
    real = sandbox.abilities
    monkeypatch.setattr(
        sandbox, "abilities", lambda path: replace(real(path), namespaces=namespaces and real(path).namespaces)
    )
    server = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], file=open('port', 'w'))"
    )
    client = "import socket; print(socket.create_connection(('127.0.0.1', int(open('port').read()))).recv(9))"
    put(folder, {"server.py": server + "; s.accept()[0].send(b'served')", "client.py": client})
    agent = await boxed(approve="all")
    await agent.run(f"{PYTHON} server.py", background=True)
    await until(lambda: (folder / "port").exists() and (folder / "port").read_text())
    assert "served" in (await agent.run(f"{PYTHON} client.py")).content


async def test_settings_open_a_folder_and_the_network(boxed, outside):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = f"echo x > {outside}/new && echo x > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        result = await (await boxed(approve="all")).run(line)
        assert not result.ok
        assert "outside_sandbox" in result.content
        assert (await (await boxed(approve="all", sandbox_writable=[str(outside)], sandbox_network=True)).run(line)).ok


async def test_leaving_the_sandbox_asks_can_be_trusted_and_is_permanent(boxed, folder, outside):
    put(folder, {"install.sh": f"echo x >> {outside}/new"})
    agent = await boxed(approve="undoable", allow=["shell"])
    agent.answers.append("trust")
    for _ in range(2):
        assert (await agent.run("sh install.sh", outside_sandbox=True)).ok
    [card] = agent.cards
    assert card.scopes[0].rules == ("unsandboxed(sh install.sh)",)
    assert card.undo.startswith("Cannot be undone")
    assert (outside / "new").read_text() == "x\nx\n"
    assert [effect.status for effect in agent.session.store.effects] == ["permanent"] * 2


async def test_undoable_runs_unasked_only_what_is_confined_covered_and_not_known_to_destroy(boxed, folder):
    put(folder, {"a": "A", ".env": "K=1"})
    agent = await boxed(approve="undoable", preview=False)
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


def test_doctor_says_which_protection_is_in_force(folder, home, server):
    put(home.config, {"settings.toml": 'sandbox = "off"'})
    said = command(folder, "doctor", "--model", "compatible/x", "--base-url", server.url).out
    assert "sandbox   It is turned off" in said
