"""The store of copies under a quota, a full disk and damage."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from agent_tui._ledger import limits, states
from agent_tui._protocol.events import Notice
from agent_tui._store import clones
from agent_tui._store.checkup import examine_store
from agent_tui._store.copies import Copies
from agent_tui._system.sandbox.sandbox import abilities
from tests.support.agent import Agent, call, last
from tests.support.command import PROGRAM, command, model
from tests.support.files import put

MB = 1_000_000


def levels(home, repair=False):
    return [level for level, _ in examine_store(home.data, repair=repair)]


async def test_a_copy_that_an_entry_needs_outlives_the_quota_in_any_folder(agent, folder, outside):
    thesis = os.urandom(2 * MB)
    put(folder, {"thesis.bin": thesis})
    await agent.open(approve="all", undo_quota_mb=4)
    await agent.run("rm thesis.bin")
    agent.folder = outside
    await agent.open(approve="all", undo_quota_mb=4)
    for number in range(3):
        put(outside, {"other": os.urandom(3 * MB)})
        assert (await agent.run(f"touch {number}")).ok
    agent.folder = folder
    await agent.resume()
    assert (await agent.undo()).complete
    assert (folder / "thesis.bin").read_bytes() == thesis


@pytest.mark.slow
@pytest.mark.parametrize("reopens", [False, True])
async def test_versions_that_no_entry_names_are_dropped(agent, folder, reopens):
    await agent.open(approve="all")
    for number in range(4):
        put(folder, {"mine": os.urandom(MB)})
        if reopens:
            await agent.open(approve="all")
        await agent.run(f"touch {number}")
    assert agent.session.store.copies.used < 1.5 * MB


async def test_a_version_that_another_open_session_has_is_not_dropped(agent, folder, outside, home, server):
    files = {"large": os.urandom(MB), "small": "small"}
    put(folder, files)
    put(outside, files)
    other = await Agent(home, outside, server).open(approve="all")
    await other.run("touch a")
    await agent.open(approve="all")
    await agent.run("touch a")
    put(folder, {"large": "new", "small": "new"})
    await agent.run("touch b")
    await other.run("rm large small")
    assert (await other.undo()).complete
    await other.close()


async def test_the_status_comes_from_the_copies_that_exist(agent, folder, home):
    put(folder, {"a": "old"})
    await agent.open(approve="all")
    await agent.run("rm a")
    await agent.close()
    (home.data / "copies.db").unlink()
    await agent.resume()
    assert (last(agent).status, last(agent).permanent) == ("permanent", "the saved copy of some of its files is gone")


@pytest.mark.parametrize("line", ["seq 9999 >> data.csv", "rm data.csv; mkfifo data.csv"])
async def test_a_result_that_gets_no_copy_is_undone_under_force_and_cannot_be_redone(agent, folder, monkeypatch, line):
    for module in (limits, states):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 1000)
    put(folder, {"data.csv": "old"})
    await agent.open(approve="all")
    await agent.run(line)
    if "mkfifo" not in line:
        assert (await agent.undo()).conflicts
    assert (await agent.undo(force=True)).complete
    assert (folder / "data.csv").read_text() == "old"
    assert "no copy could be saved" in (await agent.redo()).text()
    assert (await agent.redo()).headline == "Nothing to redo."


@pytest.mark.slow
@pytest.mark.skipif(not abilities(None).namespaces, reason="a small disk takes a user namespace")
def test_a_result_that_filled_the_disk_is_undone_under_force(tmp_path, server):
    disk = tmp_path / "disk"
    disk.mkdir()
    server.add(call("shell", command="cat /dev/urandom > a.txt"), "Done.")
    lines = [
        f"mount -t tmpfs -o size=130m none {disk} && mkdir {disk}/work && cd {disk}/work && echo old > a.txt",
        f'export AGENT_TUI_HOME={disk}/home; "$@" run Go --approve all {" ".join(model(server))}',
        '"$@" undo; "$@" undo --force && cat a.txt',
    ]
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", "\n".join(lines), "-", *PROGRAM], capture_output=True, text=True
    )
    assert "left a.txt: no copy can be saved" in done.stdout, done.stderr
    assert done.stdout.endswith("so that cannot be brought back\nold\n"), done.stderr


@pytest.mark.parametrize("is_open", [False, True])
async def test_a_damaged_store_is_set_aside_and_what_can_be_read_is_rescued(agent, folder, home, is_open):
    put(folder, {"a": "old"})
    await agent.open(approve="all")
    await agent.run(f"rm a; head -c {MB} /dev/urandom > b")
    await agent.close()
    os.truncate(home.data / "copies.db", MB // 2)
    assert levels(home) == ["fail"]
    if is_open:
        await agent.resume(approve="all")
        assert (await agent.do("write_file", path="c", content="c")).ok
        assert any("was damaged" in notice.text for notice in [*agent.all(Notice), *agent.session.notices])
    else:
        assert "fail" not in levels(home, repair=True)
        await agent.resume()
    assert (await agent.undo("c1")).complete
    assert (folder / "a").read_text() == "old"
    assert levels(home) == ["ok", "note"]


async def test_a_store_that_is_removed_under_an_open_session_is_filled_again(agent, folder, home):
    put(folder, {"a": "old"})
    await agent.open(approve="all")
    await agent.run("touch b")
    for path in home.data.glob("copies.db*"):
        path.unlink()
    await agent.run("rm a")
    assert (await agent.undo()).complete


@pytest.mark.slow
async def test_an_emptied_journal_is_named_and_work_goes_on(agent, folder, home):
    await agent.do("write_file", path="a", content="a")
    journal = agent.session.store.entry.path / "journal.db"
    await agent.close()
    os.truncate(journal, 0)
    assert levels(home) == ["ok", "fail"]
    undo = command(folder, "undo")
    assert undo.returncode == 1
    assert "journal was damaged" in undo.err
    await agent.resume()
    assert (await agent.do("write_file", path="b", content="b")).ok


async def test_a_clone_serves_as_a_copy_and_goes_when_nothing_names_it(agent, folder, home, monkeypatch):
    def clone_by_copying(target, _, source):
        shutil.copyfile(f"/dev/fd/{source}", f"/dev/fd/{target.fileno()}")

    monkeypatch.setattr(clones, "ioctl", clone_by_copying)
    await agent.open(approve="all")
    for content in (os.urandom(2 * MB), os.urandom(2 * MB)):
        put(folder, {"a": content})
        await agent.run("touch b")
    await agent.run("rm a")
    assert (await agent.undo()).complete
    assert (folder / "a").read_bytes() == content
    assert len(os.listdir(home.data / "copies.clones")) == 1
    assert (home.data / "copies.db").stat().st_size < MB


def test_the_oldest_copies_are_swept_past_the_quota_but_never_those_of_an_open_session(home):
    def save(copies):
        with copies.batch():
            return copies.save_bytes(os.urandom(1_000_000))

    path = home.data / "copies.db"
    closed = Copies(path)
    oldest, older = save(closed), save(closed)
    closed.close()
    still_open = Copies(path)
    sweeper = Copies(path, quota=2_500_000)
    newest = save(still_open)
    sweeper.sweep()
    assert [bool(sweeper.size(each)) for each in (oldest, older, newest)] == [False, True, True]
    sweeper.sweep(room=2_500_000)
    assert [bool(sweeper.size(each)) for each in (older, newest)] == [False, True]
    for copies in (still_open, sweeper):
        copies.close()
    assert path.stat().st_size < 1_200_000


def test_every_copy_that_was_not_used_for_90_days_is_swept(home):
    with closing(Copies(home.data / "copies.db")) as copies:
        with copies.batch() as database:
            for content in (b"old", b"older"):
                copies.save_bytes(content)
            database.execute("UPDATE copies SET used = used - 91 * 86400")
            recent = copies.save_bytes(b"recent")
        copies.sweep()
        assert copies.digests() == [recent]
