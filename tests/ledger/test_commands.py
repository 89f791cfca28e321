import asyncio
import os
import shutil
import threading

import pytest

from agent_tui._ledger import capture, copying, limits
from agent_tui._protocol.commands import Cancel, Revert, Rewind
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Capturing, Previewed
from agent_tui._store.copies import Copies
from agent_tui._system.linux import inotify
from tests.support.agent import Agent, call, last, until
from tests.support.command import command
from tests.support.files import put, tree

FILES = {
    "a": "A\n",
    "b": "B\n",
    "d/x": "X",
    "d/e/y": b"\0\1",
    ".env": "K=1\n",
    "-odd name\n": "",
    os.fsdecode(b"\xe9"): "?",
}


@pytest.mark.parametrize("how", ["watched", "scanned", "as on macOS"])
@pytest.mark.parametrize(
    "line",
    [
        "rm -rf ./* .env", "echo more >> a; chmod 755 b; mkdir -p new/empty", "mv d moved; mv a b; echo z > moved/e/z",
        "rm a; mkdir a; echo in > a/f; rm -r d; echo file > d", "rm -r d; ln -s a d; ln -sf nowhere b", "rm a; exit 3",
        "ln -f a b", "ln a c; echo more >> c", "mv a t; mv b a; mv t b", "chmod 500 d/e d; chmod 0 a",
        "mv d t; mkdir d; mv t/e d/x", "touch -r a t; echo Z > a; touch -r t a; rm t",
    ],
)  # fmt: skip
async def test_whatever_a_command_does_is_one_effect_that_is_undone_and_redone_exactly(
    agent, folder, monkeypatch, line, how
):
    monkeypatch.setattr(inotify, "is_shared", lambda _: how == "scanned")
    if how == "as on macOS":
        monkeypatch.setenv("AGENT_TUI_PORTABLE", "watcher,authors")
    put(folder, FILES)
    before = tree(folder)
    await agent.open(approve="all")
    await agent.run(line)
    after = tree(folder)
    assert after != before
    assert len(agent.session.store.effects) == 1
    for step, expected in ((Agent.undo, before), (Agent.redo, after), (Agent.undo, before)):
        report = await step(agent)
        assert report.complete, report.text()
        assert tree(folder) == expected


@pytest.mark.slow
async def test_more_changes_than_the_watcher_can_queue_are_all_found(free, folder):
    await free.run("mkdir many")
    result = await free.run("for n in $(seq 9000); do : > many/$n; done")
    assert "created 9,000 files" in result.summary


@pytest.mark.slow
@pytest.mark.parametrize("how", ["timeout", "cancel"])
async def test_a_command_that_is_stopped_is_recorded_too(free, folder, how):
    put(folder, FILES)
    before = tree(folder)
    await free.begin(call("shell", command="rm a; sleep 600", timeout=3 if how == "timeout" else 600), "Done.")
    await until(lambda: not (folder / "a").exists())
    if how == "cancel":
        free.session.send(Cancel())
    await free.finish()
    assert (await free.undo()).complete
    assert tree(folder) == before


async def test_the_users_edits_before_and_after_are_kept(free, folder):
    await free.run("seq 20 > f")
    put(folder, {"mine": "before", "f": (folder / "f").read_text().replace("20", "twenty")})
    await free.run("sed -i s/^2$/two/ f")
    put(folder, {"later": "after", "f": (folder / "f").read_text().replace("12", "twelve")})
    assert (await free.undo()).complete
    assert set(os.listdir(folder)) == {"f", "mine", "later"}
    assert [line for line in (folder / "f").read_text().split() if line.isalpha()] == ["twelve", "twenty"]


async def test_a_jobs_changes_are_an_effect_of_its_own(free, folder):
    await free.run("until [ -f go ]; do sleep 0.02; done; echo made > by-job", background=True)
    await free.do("write_file", path="go", content="")
    await until(lambda: any(effect.tool == "job" for effect in free.session.store.effects))
    assert (list(last(free).entries), last(free).uncertain) == (["by-job"], False)
    free.session.send(Revert("undo", (last(free).id,)))
    await free.finish()
    assert (free.cards, os.listdir(folder)) == ([], ["go"])


async def test_a_job_that_ends_during_a_write_is_not_credited_with_it(free, folder, monkeypatch):
    await free.run("until [ -f go ]; do sleep 0.02; done; echo made > by-job", background=True)
    ledger = free.session.store.ledger
    settle = ledger._settle
    ended = ledger.tracker._jobs[0].gone

    async def settle_late(*args, **named):
        await asyncio.shield(ended)
        await asyncio.sleep(0.2)
        await settle(*args, **named)

    monkeypatch.setattr(ledger, "_settle", settle_late)
    await free.do("write_file", path="go", content="")
    found = [(each.tool, list(each.entries)) for each in free.session.store.effects if each.entries]
    assert found == [("write_file", ["go"]), ("job", ["by-job"])]


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [
        ("MAX_FILE_BYTES", 10, "node_modules/p/big (over 1 GB)"),
        ("DEPENDENCY_BYTES", 10, "node_modules/ (over 5 GB of dependencies or build output)"),
    ],
)
async def test_what_has_no_copy_is_said_before_and_marked_permanent_after(
    agent, folder, monkeypatch, limit, value, said
):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(copying, "AT_ONCE", (1, 50 if limit == "DEPENDENCY_BYTES" else 500))
    put(folder, {"node_modules/p/big": "x" * 100, "a": "A"})
    await agent.open(approve="ask")
    await agent.session.store.ledger.tracker.gaps()
    agent.answers += ["approve", "approve"]
    await agent.run("echo 2 > a")
    assert (agent.cards[0].undo, agent.cards[0].undoable) == (f"Can be undone, except for {said}.", False)
    assert last(agent).permanent is None
    await agent.run("rm -r a node_modules")
    report = await agent.undo()
    assert f"there is no copy of {said}" in report.text()
    assert not report.complete
    assert (folder / "a").read_text() == "2\n"


@pytest.mark.parametrize("why", ["home folder", "more than 3 files", "disk is nearly full", "undo_quota_mb", "broken"])
async def test_a_folder_that_cannot_be_copied_says_so_and_is_never_restored_from(agent, folder, monkeypatch, why):
    def broken(*_):
        raise StoreError("broken")

    put(folder, {**FILES, "a": os.urandom(2_000_000)})
    {
        "home folder": lambda: monkeypatch.setenv("HOME", str(folder)),
        "more than 3 files": lambda: monkeypatch.setattr(limits, "MAX_PATHS", 3),
        "disk is nearly full": lambda: monkeypatch.setattr(limits, "DISK_RESERVE", 1 << 60),
        "broken": lambda: monkeypatch.setattr(Copies, "save_bytes", broken),
    }.get(why, lambda: None)()
    await agent.open(undo_quota_mb=1 if "quota" in why else 100)
    agent.answers += ["approve", "approve"]
    await agent.run("rm a")
    assert why in " ".join([*(card.undo for card in agent.cards), *(each.undo for each in agent.all(Previewed))])
    assert last(agent).status == "permanent"
    assert not (await agent.undo()).complete


async def test_only_a_command_waits_for_the_first_capture_whose_progress_is_shown(agent, folder, monkeypatch):
    put(folder, FILES)
    monkeypatch.setattr(capture, "_PROGRESS_SECONDS", -1)
    look = capture.FolderSnapshot.look
    going = threading.Event()

    def slow(*arguments, **named):
        going.wait()
        look(*arguments, **named)

    monkeypatch.setattr(capture.FolderSnapshot, "look", slow)
    try:
        assert (await agent.run("cat a")).ok
        assert (await agent.do("write_file", path="new", content="N")).ok
        agent.answers.append("approve")
        await agent.begin(call("shell", command="rm a"), "Done.")
        await until(lambda: agent.cards)
        await asyncio.sleep(0.2)
        assert "still being saved" in agent.cards[0].undo
        assert (folder / "a").exists()
    finally:
        going.set()
    await agent.finish()
    assert agent.all(Capturing)[-1].finished
    assert (await agent.undo()).complete


async def test_copies_that_were_removed_between_sessions_are_saved_again(agent, folder, home):
    put(folder, FILES)
    await asyncio.sleep(0.1)
    await agent.open(approve="all")
    await agent.run("touch new")
    await agent.close()
    (home.data / "copies.db").unlink()
    await agent.open(approve="all")
    await agent.run("rm a")
    assert (await agent.undo()).complete


async def test_a_cache_that_was_written_again_is_no_conflict(free, folder):
    await free.run("mkdir __pycache__; echo 1 > __pycache__/a.pyc; echo x > a")
    put(folder, {"__pycache__/a.pyc": "2"})
    assert (await free.undo()).complete


async def test_the_model_can_undo_its_own_command_and_the_user_can_redo_it(free, folder):
    put(folder, FILES)
    before = tree(folder)
    assert "change c1: deleted 2 files: d/x, d/e/y" in (await free.run("rm -r d")).content
    assert "c1 shell rm -r d" in (await free.do("undo", id="c9")).content
    assert (await free.do("undo")).ok
    assert tree(folder) == before
    await free.turn("Yes.")
    assert "The user used undo" not in free.sent
    await free.redo()
    assert not (folder / "d").exists()


@pytest.mark.slow
async def test_a_renamed_folders_sessions_are_attached_again(free, folder):
    put(folder, {"a": "A"})
    await free.run("rm a")
    name = free.session.id
    await free.close()
    moved = shutil.move(folder, folder.with_name("renamed"))
    assert f"sessions --attach {name}" in command(moved, "undo").out
    assert name in command(moved, "sessions", "--attach", name).out
    assert command(moved, "undo").returncode == 0
    assert os.listdir(moved) == ["a"]


@pytest.mark.parametrize(("line", "left"), [("mv big moved", "moved"), ("head -c 9 big > part; rm big", "part")])
async def test_undo_keeps_what_may_be_all_that_is_left_of_a_file_without_a_copy(agent, folder, line, left):
    put(folder, {"big": os.urandom(3_000_000), "a": "A"})
    await agent.open(approve="all", undo_quota_mb=2)
    await agent.run(f"{line}; echo B > a")
    assert f"left {left}: it may be all that is left of big" in (await agent.undo()).text()
    assert (set(tree(folder)), (folder / "a").read_text()) == ({"a", left}, "A")


async def test_a_rewind_takes_back_an_undo_too(agent, folder):
    await agent.open(approve="all")
    await agent.run("echo work > a")
    await agent.do("undo")
    assert tree(folder) == {}
    agent.session.send(Rewind(2, "both"))
    await agent.session.idle()
    assert (folder / "a").read_text() == "work\n"


async def test_a_rewind_that_is_declined_keeps_the_conversation(agent, folder, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", "authors")
    await agent.open(approve="all")
    await agent.run("echo 'echo work > a' | sh")
    agent.answers.append("decline")
    agent.session.send(Rewind(1, "both"))
    await agent.session.idle()
    assert (len(agent.session.messages()), set(tree(folder))) == (1, {"a"})


async def test_caches_take_one_line_of_an_undos_report(free, folder):
    await free.run("mkdir __pycache__; touch __pycache__/{a,b,c}.pyc a")
    assert (await free.undo()).text().split("\n  ")[1:] == [
        "removed a", "restored or kept caches such as __pycache__",
    ]  # fmt: skip
    assert not (folder / "__pycache__").exists()
