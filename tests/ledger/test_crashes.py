"""`kill -9`, and a full disk. KILLS sets how many kills at random moments are made."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import agent_tui
from agent_tui._config.home import Home
from agent_tui._config.settings import Settings
from agent_tui._protocol.commands import Rewind
from agent_tui._protocol.events import Done, ToolCalled, ToolResult, TurnStarted
from agent_tui._system.folder import Folder
from agent_tui._system.sandbox.sandbox import Sandbox, abilities
from agent_tui._system.watcher import MARKER
from agent_tui._system.witnessing import will_see
from agent_tui.testing import ModelServer
from tests.support.agent import Agent, call
from tests.support.command import PROGRAM, command, events, model, start, wait_until
from tests.support.files import command_of, git, processes_in, put, repository, tree
from tests.support.terminal import Terminal

KILLS = int(os.environ.get("KILLS", "3"))
NOBODY = 65534
# All six pairs, in an order in which the first three have both users and every sandbox.
SETTINGS = list(zip(("root", "ordinary") * 3, ("bubblewrap", "landlock", "off") * 2, strict=True))
WORK = [
    step
    for n in range(3)
    for step in (
        call("shell", command=f"echo ran{n} >> log; sleep 0.02; rm old{n}"),
        call("shell", command=f"sh -c 'mkdir -p made; seq 999 > made/{n}; mv made moved{n}'"),
        call("write_file", path=f"new/{n}", content="N" * 5000),
        call("edit_file", path="text", old_string=f"<{n}>", new_string=f"<{n}> edited"),
    )
]


def kill(process):
    process.kill()
    return process.communicate()[0].decode()


def without_markers(files):
    """The portable watcher's marker can outlive a kill, until the next session starts."""
    return {name: state for name, state in files.items() if not name.startswith(MARKER)}


def as_user(user, top):
    """How to start the command as a user, who is given the scratch folder `top`."""
    uid = 0 if user == "root" else os.geteuid() or NOBODY
    if uid == os.geteuid():
        return PROGRAM, {}
    # Root's own Python may be out of another user's reach.
    python = shutil.which(f"python3.{sys.version_info.minor}", path="/usr/bin")
    if os.geteuid() or not python:
        pytest.skip("being another user takes root, and a system Python of this version")
    shutil.copytree(Path(agent_tui.__file__).parent, top / "packages/agent_tui")
    subprocess.run(["chown", "-hR", f"{uid}:{uid}", top], check=True)
    environment = os.environ | {"PYTHONPATH": f"{top / 'packages'}:{Path(pytest.__file__).parents[1]}"}
    return [python, "-m", "agent_tui"], {"user": uid, "group": uid, "extra_groups": [], "env": environment}


@pytest.fixture
async def reachable(server, monkeypatch):
    """An agent whose folder and home any user can be given."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name).resolve()
        for variable, place in (("HOME", "user"), ("TMPDIR", "tmp"), ("AGENT_TUI_HOME", "home")):
            (top / place).mkdir()
            monkeypatch.setenv(variable, str(top / place))
        (top / "project").mkdir()
        agent = Agent(Home.locate(), top / "project", server)
        yield agent
        await agent.close()


@pytest.mark.parametrize(
    ("user", "sandbox", "seed"), [(*SETTINGS[seed % len(SETTINGS)], seed) for seed in range(KILLS)]
)
async def test_a_kill_at_any_moment_loses_no_record_and_repeats_no_effect(reachable, user, sandbox, seed):
    agent = reachable
    folder = agent.folder
    if sandbox != "off" and not Sandbox(Folder(folder), Settings(sandbox=sandbox)).kind:
        pytest.skip(f"{sandbox} does not work on this machine")
    put(folder, {"text": "<0>\n<1>\n<2>\n", "notes": "old", **{f"old{n}": "O" for n in range(3)}})
    put(agent.home.config, {"settings.toml": f'sandbox = "{sandbox}"'})
    program, identity = as_user(user, folder.parent)
    before = tree(folder)
    pick = random.Random(seed)
    with ModelServer(*WORK, "Done.") as doomed:
        arguments = ["run", "Go", "--json", "--approve", "all", *model(doomed)]
        process = subprocess.Popen(
            [*program, *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **identity
        )
        steps = pick.randint(1, len(WORK))
        wait_until(lambda: len(doomed.requests) >= steps)
        time.sleep(pick.random() ** 2 * 0.25)
        told = events(kill(process).rpartition("\n")[0])
        heard = {message["tool_call_id"] for message in doomed.requests[-1]["messages"] if message["role"] == "tool"}
    wait_until(lambda: not processes_in(folder))
    time.sleep(0.02)  # a tick of the file system's clock
    put(folder, {"notes": "new", "later": "L"})
    before |= {name: tree(folder)[name] for name in ("notes", "later")}
    if identity:  # what follows is done as root, so this user takes it all back first
        subprocess.run([*program, "undo", "--all"], cwd=folder, capture_output=True, **identity)
        assert without_markers(tree(folder)) == before
    left = {name: state for name, state in tree(folder).items() if ".agent-tui-" not in name}
    await agent.resume(approve="all")
    await agent.session.store.ledger.tracker.gaps()
    past = list(agent.session.past())
    assert {each.status for each in past if isinstance(each, ToolResult)} <= {"ok", "interrupted"}
    results = [each.id for each in past if isinstance(each, ToolResult)]
    assert heard | {each["id"] for each in told if each["type"] == "tool_call"} <= set(results)
    assert sorted(results) == sorted(each.id for each in past if isinstance(each, ToolCalled))
    assert len([each for each in past if isinstance(each, Done)]) == 1
    assert (agent.server.requests, tree(folder)) == ([], left)
    assert (await agent.turn("Going on.")).stop == "end"
    assert tree(folder) == left
    assert (await agent.undo(everything=True)).complete
    assert tree(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
async def test_what_was_running_dies_with_the_agent_and_its_changes_can_be_undone(agent, folder, server, background):
    put(folder, {"a": "A"})
    line = "until [ -f go ]; do sleep 0.02; done; rm a; sleep 600"
    server.add(call("shell", command=line, background=background))
    if background:
        server.add(call("shell", command="sleep 601"))
    process = start(folder, "run", "Go", "--approve", "all", *model(server))
    wait_until(lambda: any(("601" if background else "600") in command_of(pid) for pid in processes_in(folder)))
    (folder / "go").touch()
    wait_until(lambda: not (folder / "a").exists())
    kill(process)
    wait_until(lambda: not processes_in(folder))
    await agent.resume()
    assert [each.status for each in agent.session.past() if isinstance(each, ToolResult)][-1] == "interrupted"
    assert [effect.uncertain for effect in agent.session.store.effects] == [False]
    assert (await agent.undo()).complete
    assert (folder / "a").read_text() == "A"


@pytest.mark.slow
@pytest.mark.parametrize("portable", ["", "authors,processes"])
async def test_a_commit_made_after_the_agent_died_is_not_undone(agent, folder, server, monkeypatch, portable):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", portable)
    repository(folder, {"a": "A", "b": "B"})
    server.add(call("shell", command="trap 'echo last > a; exit' TERM; touch started; sleep 600 & wait"))
    process = start(folder, "run", "Go", "--approve", "all", *model(server))
    wait_until((folder / "started").exists)
    kill(process)
    wait_until(lambda: not processes_in(folder))
    assert (folder / "a").read_text() == "last\n"
    time.sleep(0.02)  # a tick of the file system's clock
    put(folder, {"b": "mine"})
    git(folder, "commit", "-qm", "Mine", "b")
    git(folder, "pack-refs", "--all")
    await agent.resume()
    assert set(agent.session.store.effects[-1].entries) == {"a", "started"}
    assert (await agent.undo()).complete
    assert (git(folder, "log", "-1", "--format=%s"), git(folder, "status", "-s")) == ("Mine", "")


@pytest.mark.slow
@pytest.mark.skipif(not abilities(None).namespaces, reason="a small disk takes a user namespace")
def test_a_command_that_fills_the_disk_can_be_undone_once_there_is_room(folder, server, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    server.add(call("shell", command="echo junk > a.txt; yes > log.txt"), "Done.")
    script = (
        f"mount -t tmpfs -o size=130m none {disk} && export AGENT_TUI_HOME={disk}/home && mkdir {disk}/project"
        f' && cd {disk}/project && echo mine > a.txt && "$@"; rm log.txt; {" ".join(PROGRAM)} undo; cat a.txt'
    )
    arguments = [*PROGRAM, "run", "Go", "--approve", "all", *model(server)]
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script, "-", *arguments], capture_output=True, text=True)
    assert done.stdout.endswith("mine\n"), done
    assert "Traceback" not in done.stderr


@pytest.mark.slow
async def test_an_unanswered_card_comes_back_with_its_target_as_it_is_now(agent, folder, server):
    put(folder, {"d/a": "A"})
    server.add(call("delete", path="d"))
    with Terminal([*PROGRAM, *model(server), "Go"], folder) as app:
        app.wait_for("y approve", "1 file")
    put(folder, {"d/b": "B"})
    with Terminal([*PROGRAM, *model(server), "--continue", "--approve", "all"], folder) as app:
        app.wait_for("y approve", "2 files", "Go")
        assert (folder / "d/a").exists()
        app.answer("y")
        app.wait_for("Deleted d/", "Send a message to go on")
    assert len(server.requests) == 1
    assert os.listdir(folder) == []


INTERRUPTED_UNDO = """
import os, sys
from agent_tui._cli.main import main
from agent_tui._ledger import restore
put_state = restore.put_state
left = int(sys.argv.pop())
def dying(*arguments, **named):
    global left
    put_state(*arguments, **named)
    left -= 1
    if not left:
        os.kill(os.getpid(), 9)
restore.put_state = dying
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("survives", [1, 3, 4])
async def test_an_undo_that_was_cut_short_is_finished_and_no_earlier_turn_is_touched(agent, folder, survives):
    await agent.open(approve="all")
    await agent.run("for name in a b c d; do echo old > $name; done")
    before = tree(folder)
    await agent.run("for name in a b c d; do echo new > $name; done")
    await agent.close()
    put(folder, {"a": "mine"})
    after = tree(folder)
    killed = subprocess.run([sys.executable, "-c", INTERRUPTED_UNDO, "undo", "--force", str(survives)], cwd=folder)
    assert killed.returncode == -9
    assert "was cut short" in command(folder, "ledger").err
    assert command(folder, "undo").returncode == 0
    assert tree(folder) == before
    assert command(folder, "redo").returncode == 0
    assert tree(folder) == after


@pytest.mark.slow
@pytest.mark.skipif(not abilities(None).namespaces, reason="a small disk takes a user namespace")
@pytest.mark.parametrize("full", ["the folder", "the store"])
def test_a_full_disk_gives_a_clear_error_and_leaves_the_file_as_it_was(folder, server, home, full):
    home.data.mkdir(parents=True)
    disk = folder if full == "the folder" else home.data
    server.add(call("edit_file", path="f", old_string="_start", new_string="changed"), "Done.")
    script = (
        f"mount -t tmpfs -o size={3 if full == 'the folder' else 1}m none {disk} && cd {folder} && echo _start > f"
        ' && head -c 1900000 /dev/urandom | base64 >> f && cp f ../f && "$@"; cmp f ../f && ls -A'
    )
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", script, "-", *PROGRAM, "run", "Go", *model(server)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("f\n")
    assert ".tmp" not in done.stdout
    assert ("No space left" if full == "the folder" else "disk is full") in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("what", ["conversation", "files", "both"])
async def test_rewinding_takes_back_the_conversation_the_files_or_both(agent, folder, what):
    await agent.open(approve="all")
    for name in ("first", "second", "third"):
        await agent.turn(call("shell", command=f"touch {name}"), "Done.", text=f"Make the {name}.")
    agent.session.send(Rewind(2, what))
    await agent.finish()
    assert len(os.listdir(folder)) == (3 if what == "conversation" else 1)
    await agent.resume()
    await agent.turn("Yes.", text="And now?")
    assert "Make the first." in agent.sent
    assert ("second" in agent.sent) == ("The user used undo" in agent.sent) == (what == "files")
    assert agent.all(TurnStarted)[-1].turn == 4


@pytest.mark.skipif(sys.platform != "linux", reason="the flag is Linux's")
@pytest.mark.slow
async def test_with_no_sandbox_an_ordinary_users_script_can_still_gain_privileges(reachable, server):
    folder = reachable.folder
    flag = "grep NoNewPrivs /proc/self/status"
    if "1" in subprocess.getoutput(flag):
        pytest.skip("nothing here can gain privileges")
    put(reachable.home.config, {"settings.toml": 'sandbox = "off"'})
    put(folder, {"setup.sh": f"{flag} > flag"})
    program, identity = as_user("ordinary", folder.parent)
    server.add(call("shell", command="sh setup.sh"), "Done.")
    subprocess.run([*program, "run", "Go", "--approve", "all", *model(server)], cwd=folder, check=True, **identity)
    assert (folder / "flag").read_text().split() == ["NoNewPrivs:", "0"]


KILLED_BEFORE_THE_START = """
import os, pkgutil, sys
from agent_tui._cli.main import main
from agent_tui._system.witnessing import current_witnessing
owner, name = sys.argv.pop().rsplit(".", 1)
owner = pkgutil.resolve_name(owner)
real = getattr(owner, name)
def dying(*arguments, **named):
    if current_witnessing.get():
        os.kill(os.getpid(), 9)
    return real(*arguments, **named)
setattr(owner, name, dying)
main()
"""
MOMENTS = {
    "no log": "agent_tui._system.witnessing.Witnessing.open_log",
    "an empty log": "agent_tui._system.write_log.LogWriter.add_plan",
    "only a plan": "subprocess.Popen.__init__",
}


@pytest.mark.slow
@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_command_that_never_started_is_given_nothing_that_the_user_did(agent, folder, server, moment):
    put(folder, {"notes": "old"})
    server.add(call("shell", command="touch made"))
    arguments = ["run", "Go", "--approve", "all", *model(server), MOMENTS[moment]]
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_START, *arguments], cwd=folder).returncode == -9
    put(folder, {"notes": "new", "mine": "M"})
    [logs] = agent.home.data.rglob("writes")
    os.utime(logs)  # so that no clock can tell the user's changes from the command's, however slow the machine
    await agent.resume()
    assert list(agent.session.store.effects) == []


@pytest.mark.slow
@pytest.mark.skipif(not will_see(is_harmless=True), reason="no log is kept of a command's writes")
@pytest.mark.parametrize("is_edited", [False, True])
async def test_an_edit_after_a_power_cut_is_not_undone_with_the_file_that_was_open(agent, folder, server, is_edited):
    put(folder, {"notes": "old\n"})
    server.add(call("shell", command="(echo agent; sleep 600) >> notes"))
    process = start(folder, "run", "Go", "--approve", "all", *model(server))
    wait_until(lambda: "agent" in (folder / "notes").read_text())
    [log] = agent.home.data.rglob("writes/c1.0")
    on_disk = log.read_bytes()
    kill(process)
    wait_until(lambda: not processes_in(folder))
    log.write_bytes(on_disk)  # the supervisor would not have lived to end it
    if is_edited:
        os.utime(log.parent, (time.time() - 60,) * 2)
        put(folder, {"notes": "old\nagent\nmine\n"})
    await agent.resume()
    assert (await agent.undo()).complete != is_edited
    assert (folder / "notes").read_text() == ("old\nagent\nmine\n" if is_edited else "old\n")
