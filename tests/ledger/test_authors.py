"""An effect holds what the command's own processes changed, while somebody else works in the folder too."""

import asyncio
import mmap
import os
import sys
from functools import partial

import pytest

from agent_tui._ledger import copying, limits, snapshot
from agent_tui._protocol.events import EffectRecorded
from agent_tui._system.witnessing import will_see
from tests.support.agent import PATIENCE, Agent, call, last, until
from tests.support.files import git, put, repository, tree

LINES = "".join(f"{number}\n" for number in range(1, 21))
WAIT = "touch {0}.reached; until [ -e {0}.go ]; do sleep 0.01; done; rm {0}.reached"

seen = pytest.mark.skipif(not will_see(is_harmless=True), reason="this system does not tell who writes")


@pytest.fixture
def unseen(monkeypatch):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", "authors")


async def meanwhile(agent, line, *actions):
    """Run a line, in which each `PAUSE` lasts until the next action is done."""
    for number in range(len(actions)):
        line = line.replace("PAUSE", WAIT.format(f"pause{number}"), 1)
    await agent.begin(call("shell", command=line), "Done.")
    for number, action in enumerate(actions):
        await until((agent.folder / f"pause{number}.reached").exists)
        await asyncio.sleep(0.1)
        action()
        (agent.folder / f"pause{number}.go").touch()
    await agent.finish()
    for flag in agent.folder.glob("pause*.go"):
        flag.unlink()


def edit(path, old, new):
    return lambda: path.write_text(path.read_text().replace(f"\n{old}\n", f"\n{new}\n"))


def words(path):
    return [line for line in path.read_text().split() if line.isalpha()]


def recorded(agent):
    return agent.all(EffectRecorded)[-1]


@seen
@pytest.mark.parametrize("sandbox", ["auto", "landlock", "off"])
async def test_what_the_user_saves_during_a_command_is_not_the_agents(agent, folder, sandbox):
    put(folder, {"notes": "old", "doomed": "D", "tidied": "T"})
    await agent.open(approve="all", sandbox=sandbox)

    def work():
        put(folder, {"notes": "new", "drafts/plan": "P"})
        (folder / "tidied").unlink()

    await meanwhile(agent, "rm doomed; PAUSE; echo made > its", work)
    assert (set(last(agent).entries), last(agent).uncertain) == ({"doomed", "its"}, False)
    assert (await agent.undo()).complete
    assert set(tree(folder)) == {"notes", "doomed", "drafts", "drafts/plan"}
    assert (folder / "notes").read_text() == "new"


@seen
async def test_a_commit_of_staged_work_stays_while_its_branch_is_not_checked_out(free, folder):
    repository(folder, {"a": "1"})
    git(folder, "branch", "side")
    put(folder, {"a": "mine"})
    git(folder, "add", "a")
    await free.run("git commit -qm Its")
    git(folder, "checkout", "-q", "side")
    assert "side has been checked out since" in (await free.undo()).text()
    assert git(folder, "show", "main:a") == "mine"
    git(folder, "checkout", "-q", "main")
    await free.undo()
    assert git(folder, "status", "--short") == "M  a"


@seen
@pytest.mark.parametrize("mine", ["checkout -qb mine", "commit -q --allow-empty -m Mine"])
@pytest.mark.parametrize("line", ["git commit -qam Its; PAUSE", "git commit -qam Its; PAUSE; git checkout -q side"])
async def test_a_repository_stays_where_the_user_moved_head_during_the_command(free, folder, line, mine):
    repository(folder, {"a": "1"})
    git(folder, "branch", "side")
    put(folder, {"a": "2"})
    await meanwhile(free, line, lambda: git(folder, *mine.split()))
    assert "somebody else used git while the command ran" in (await free.undo()).text()
    assert (git(folder, "status", "--short"), git(folder, "show", "main:a")) == ("", "2")


@seen
async def test_a_commit_in_another_worktree_meanwhile_does_not_hold_up_an_undo(free, folder):
    repository(folder, {"a": "1"})
    git(folder, "worktree", "add", "-q", "../second")
    put(folder, {"a": "2"})
    commit = partial(git, folder.with_name("second"), "commit", "-q", "--allow-empty", "-m", "Mine")
    await meanwhile(free, "git commit -qam Its; PAUSE", commit)
    assert (await free.undo()).complete
    assert [git(folder, "log", "-1", "--format=%s", name) for name in ("main", "second")] == ["First", "Mine"]


@seen
@pytest.mark.parametrize(
    "line",
    [
        "PAUSE; sed -i s/^2$/two/ f",
        "sed -i s/^2$/two/ f; PAUSE",
        "sed -i s/^2$/two/ f; PAUSE; sed -i s/^19$/late/ f",
        "PAUSE; rm f",
        "PAUSE; : > f",
        "mkdir d; PAUSE; mv f d; mv d e",
    ],
)
async def test_a_file_that_both_wrote_keeps_the_users_part(free, folder, line):
    put(folder, {"f": LINES})
    await meanwhile(free, line, edit(folder / "f", 10, "mine"))
    assert (await free.undo()).complete
    assert (os.listdir(folder), (folder / "f").read_text()) == (["f"], LINES.replace("\n10\n", "\nmine\n"))


@seen
async def test_a_file_that_the_user_made_and_the_command_removed_comes_back(free, folder):
    await meanwhile(free, "PAUSE; rm -r drafts", lambda: put(folder, {"drafts/plan": "P"}))
    assert (await free.undo()).complete
    assert (folder / "drafts/plan").read_text() == "P"


@seen
async def test_an_edit_in_a_folder_that_the_command_had_moved_goes_back_with_it(free, folder):
    put(folder, {"d/f": LINES})
    await meanwhile(free, "mv d e; PAUSE", edit(folder / "e/f", 10, "mine"))
    await free.undo()
    assert words(folder / "d/f") == ["mine"]


@seen
@pytest.mark.parametrize(
    "line",
    ["exec 3>> f; echo its >&3; PAUSE; echo more >&3", "echo its >> f; PAUSE; sed -i s/^mine$/both/ f; echo mine >> f"],
)
async def test_writes_that_cannot_be_told_apart_are_marked(free, folder, line):
    put(folder, {"f": LINES})

    def append():
        with (folder / "f").open("a") as file:
            file.write("mine\n")

    await meanwhile(free, line, append)
    assert recorded(free).mixed == ("f",)


@seen
async def test_what_the_user_edits_while_a_job_runs_is_not_the_jobs(free, folder):
    put(folder, {"notes": "old"})
    await free.run("exec 3> log; until [ -f go ]; do sleep 0.02; done; echo up >&3; sleep 600", background=True)
    put(folder, {"notes": "new", "go": ""})
    await until(lambda: (folder / "log").read_text())
    await free.run("echo x > other")
    found = [(each.tool, list(each.entries), each.uncertain) for each in free.session.store.effects]
    assert found == [("shell", ["log"], False), ("job", ["log"], False), ("shell", ["other"], False)]


@seen
@pytest.mark.parametrize(
    "code",
    [
        "open('to-d/../d/f', 'w').write('x')",
        "open('to-f', 'w').write('x')",
        "os.write(os.open('f', os.O_WRONLY, dir_fd=os.open('d', 0)), b'x')",
        "open(f'/dev/fd/{os.open(\"d/f\", 0)}', 'w').write('x')",
        "os.fchmod(os.open('d/f', 0), 0o700)",
        "os.truncate('to-f', 0)",
        "t = threading.Thread(target=os.remove, args=['d/f']); t.start(); t.join()",
        "m = mmap.mmap(os.open('d/f', os.O_RDWR), 0); time.sleep(0.1); m[0] = 120",
        "os.write(C.syscall(437, -100, b'd/f', struct.pack('3Q', os.O_WRONLY, 0, 0), ctypes.c_long(24)), b'x')",
        "os.link('d/f', 'other'); time.sleep(0.1); open('other', 'w').write('x'); os.remove('other')",
    ],
)
async def test_a_write_is_seen_by_whatever_way_it_is_made(free, folder, code):
    put(
        folder,
        {"d/f": "F", "write.py": f"import ctypes, mmap, os, struct, threading, time\nC = ctypes.CDLL(None)\n{code}"},
    )
    (folder / "to-d").symlink_to("d")
    (folder / "to-f").symlink_to(folder / "d/f")
    before = tree(folder)
    assert (await free.run(f"{sys.executable} -IS write.py")).ok
    assert (list(last(free).entries), last(free).uncertain) == (["d/f"], False)
    assert (await free.undo()).complete
    assert tree(folder) == before


@pytest.mark.parametrize("portable", ["", "authors"])
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files are mapped")
async def test_bytes_written_through_a_live_mapping_are_the_ones_that_come_back(agent, folder, monkeypatch, portable):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", portable)
    put(folder, {"data/f": "0000"})
    await agent.open(approve="all")
    with (folder / "data/f").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        for text in (b"1111", b"2222"):
            await asyncio.sleep(0.06)
            await agent.run("touch other")
            memory[:] = text
        await agent.run("rm -r data")
    await agent.undo()
    assert (folder / "data/f").read_text() == "2222"


@seen
async def test_a_hard_link_that_was_written_from_outside_has_its_last_bytes_saved(free, folder, outside, monkeypatch):
    monkeypatch.setattr(snapshot, "_LINKS_A_LOOK", 0)
    os.link(outside / "private.txt", folder / "f")
    await asyncio.sleep(0.06)
    await free.run("touch other")
    (outside / "private.txt").write_text("newer")
    await asyncio.sleep(0.06)
    await free.run("echo more >> f")
    assert recorded(free).linked == ("f",)
    await free.undo()
    assert (folder / "f").read_text() == "newer"


@pytest.mark.parametrize("portable", ["", "authors"])
async def test_a_file_that_came_from_outside_is_marked(agent, folder, outside, monkeypatch, portable):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", portable)
    put(outside, {"copied": "C"})
    await agent.open(approve="all", sandbox="off")
    await agent.run("mv ../outside/private.txt .; cp ../outside/copied .; echo new > made")
    assert recorded(agent).moved_in == ("private.txt",)


@pytest.mark.parametrize("portable", ["", "authors"])
async def test_another_instances_commit_in_another_worktree_stays(agent, folder, home, server, monkeypatch, portable):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", portable)
    repository(folder, {"a": "A"})
    second = folder.with_name("second")
    git(folder, "worktree", "add", "-q", "-b", "theirs", str(second))
    await agent.open(approve="all")

    async def commit():
        other = await Agent(home, second, server).open(approve="all")
        server.add(call("shell", command="git commit -q --allow-empty -m Theirs"), "Done.", "Done.")
        await other.turn()
        await other.close()

    await agent.begin(call("shell", command=f"echo B > a; {WAIT.format('pause')}"))
    await until((folder / "pause.reached").exists)
    await commit()
    (folder / "pause.go").touch()
    await agent.finish()
    await agent.undo()
    assert ((folder / "a").read_text(), git(second, "log", "-1", "--format=%s")) == ("A", "Theirs")


async def test_where_no_write_is_seen_the_doubt_is_marked_on_each_file(unseen, free, folder, monkeypatch):
    monkeypatch.setattr("agent_tui._ledger.attribution.BRIEF_NS", 10**12)
    await meanwhile(free, "echo x > named; PAUSE", lambda: put(folder, {"mine": "M"}))
    assert (set(last(free).entries), recorded(free).doubtful) == ({"named", "mine", "pause0.go"}, ("mine", "pause0.go"))


@seen
async def test_a_tree_that_is_still_being_copied_is_covered_all_the_same(agent, folder, monkeypatch):
    monkeypatch.setattr(copying, "AT_ONCE", (0, 0))
    monkeypatch.setattr("agent_tui._ledger.tracker.Tracker._has_backlog", False)
    put(folder, {f"node_modules/p/{number}": str(number) for number in range(5)})
    await asyncio.sleep(0.06)
    before = tree(folder)
    await agent.open(approve="undoable")
    assert (await agent.run("echo x >> node_modules/p/0; mv node_modules/p node_modules/q")).ok
    assert agent.cards == []
    assert (await agent.undo()).complete
    assert tree(folder) == before


@seen
async def test_a_large_file_of_a_tree_that_is_still_being_copied_is_covered_too(agent, folder, monkeypatch):
    monkeypatch.setattr(copying, "AT_ONCE", (0, 0))
    monkeypatch.setattr("agent_tui._ledger.tracker.Tracker._has_backlog", False)
    content = os.urandom(3_000_000)
    put(folder, {"node_modules/large": content})
    await asyncio.sleep(0.06)
    await agent.open(approve="all")
    await agent.run("rm node_modules/large")
    report = await agent.undo()
    assert report.complete, report.text()
    assert (folder / "node_modules/large").read_bytes() == content


async def test_a_large_tree_is_copied_in_the_background(unseen, agent, folder, monkeypatch):
    monkeypatch.setattr(copying, "AT_ONCE", (2, 1000))
    monkeypatch.setattr(copying, "_BACKGROUND_FILES", 3)
    put(folder, {f"node_modules/p/{number}": str(number) for number in range(20)})
    before = tree(folder)
    await agent.open(approve="all")
    tracker = agent.session.store.ledger.tracker
    assert await tracker.gaps() in ("", "node_modules/ (still being copied)")
    await until(lambda: not tracker.uncovered())
    await agent.run("rm -r node_modules")
    assert (await agent.undo()).complete
    assert tree(folder) == before


async def test_a_repository_too_large_to_cover_leaves_the_folder_covered(home, folder, server, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PATHS", 150)
    repository(folder, {"app/a": "A"})
    put(folder, {f"data/{number}": "" for number in range(200)})
    agent = await Agent(home, folder / "app", server).open(approve="all")
    try:
        await agent.run("rm a")
        assert (await agent.undo()).complete
        assert agent.session.store.ledger.tracker.uncovered() == (folder,)
    finally:
        await agent.close()
    assert (folder / "app/a").exists()


@pytest.mark.slow
async def test_versions_that_only_the_user_made_are_not_kept(free, folder):
    for _ in range(4):
        put(folder, {"large": os.urandom(1_000_000)})
        await free.run("echo x >> small")
    assert free.session.store.ledger._copies.used < 2_000_000


@seen
async def test_a_command_that_moves_the_whole_folder_away_is_recorded(agent, folder):
    put(folder, {"d/a": "A"})
    await agent.open(approve="all", sandbox="off")
    await agent.run(f"mv {folder} {folder}.moved; mkdir {folder}")
    assert set(last(agent).entries) == {"d", "d/a"}


@seen
async def test_an_index_that_the_user_only_refreshed_in_between_is_no_conflict(free, folder):
    repository(folder, {"a": "A", "b": "B"})

    def refresh():
        os.utime(folder / "b", (1, 1))
        git(folder, "status")

    await meanwhile(free, "echo 2 > a; git add a; PAUSE; echo 3 > a; git commit -qam Second", refresh)
    assert (await free.undo()).complete
    assert (git(folder, "log", "--format=%s"), git(folder, "status", "-s")) == ("First", "")


async def test_a_large_trees_lost_copies_are_made_again_in_the_background(unseen, agent, folder, home, monkeypatch):
    put(folder, {f"node_modules/{number}/f": str(number) for number in range(9)})
    await asyncio.sleep(0.06)
    before = tree(folder)
    await agent.open(approve="all")
    await agent.session.store.ledger.tracker.gaps()
    await agent.close()
    (home.data / "copies.db").unlink()
    monkeypatch.setattr(copying, "AT_ONCE", (2, 1000))
    await agent.open(approve="all")
    tracker = agent.session.store.ledger.tracker
    async with asyncio.timeout(PATIENCE):
        while await tracker.gaps():
            await asyncio.sleep(0.1)
    await agent.run("rm -r node_modules")
    assert (await agent.undo()).complete
    assert tree(folder) == before
