import os

import pytest

from agent_tui._protocol.commands import Revert
from tests.support.agent import Agent, last
from tests.support.files import git, put, repository, tree


async def test_ignored_files_a_nested_repository_and_git_itself_come_back(agent, folder):
    repository(folder / "inner", {"i": "I"})
    (folder / "unborn").mkdir()
    git(folder / "unborn", "init", "-q")
    put(folder, {"a": "A", ".gitignore": "store/\n.env\n", "store/db": "data", ".env": "K=1"})
    git(folder, "init", "-q")
    git(folder, "add", "a")
    git(folder, "commit", "-qm", "First")
    before = tree(folder)
    await agent.open(approve="all")
    await agent.run("git clean -ffdx && rm -rf .git")
    assert os.listdir(folder) == ["a"]
    await agent.resume()
    assert (await agent.undo()).complete
    assert tree(folder) == before


async def test_a_commit_is_listed_and_goes_back_though_git_has_since_refreshed_its_index(free, folder):
    repository(folder, {"a": "1"})
    first = git(folder, "rev-parse", "HEAD")
    await free.run("echo 2 > a; git commit -qam Second")
    second = git(folder, "rev-parse", "HEAD")
    assert last(free).refs == (f"main {first[:7]} → {second[:7]} (commit: Second)",)
    os.utime(folder / "a", (1, 1))
    git(folder, "status")
    git(folder, "pack-refs", "--all")
    for step, head in ((Agent.undo, first), (Agent.redo, second)):
        report = await step(free)
        assert report.complete, report.text()
        assert (git(folder, "rev-parse", "HEAD"), git(folder, "status", "--short")) == (head, "")


@pytest.mark.parametrize("line", ["git commit -q --allow-empty -m Agent", "rm -rf .git; git init -q -b main"])
async def test_a_ref_that_has_moved_since_stays_even_under_force(free, folder, line):
    repository(folder, {"a": "1"})
    await free.run(line)
    git(folder, "commit", "-q", "--allow-empty", "-m", "Mine")
    before = tree(folder)
    report = await free.undo(force=True)
    assert "left .git/: main has moved since" in report.text()
    assert tree(folder) == before


async def test_a_repository_that_a_command_made_stays_once_the_user_has_committed_to_it(free, folder):
    await free.run("git init -q")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Mine")
    assert "has been used since" in (await free.undo()).text()
    assert git(folder, "log", "--format=%s") == "Mine"


async def test_a_reset_and_a_deleted_branch_are_taken_back(free, folder):
    repository(folder, {"a": "1"})
    git(folder, "branch", "side")
    put(folder, {"a": "2"})
    git(folder, "commit", "-qam", "Second")
    put(folder, {"a": "not committed"})
    refs = git(folder, "show-ref")
    await free.run("git reset -q --hard HEAD~ && git branch -qD side && git gc -q")
    assert (await free.undo()).complete
    assert (git(folder, "show-ref"), git(folder, "status", "--short")) == (refs, "M a")
    git(folder, "fsck")


async def test_a_commit_in_a_worktree_works_and_is_undone(agent, folder, outside):
    repository(outside, {"a": "1"})
    git(outside, "worktree", "add", "-q", "-b", "side", str(folder))
    await agent.open(approve="all")
    assert (await agent.run("echo 2 > a && git commit -qam Second")).ok
    assert (await agent.undo()).complete
    assert (git(folder, "log", "--format=%s"), git(folder, "status", "--short")) == ("First", "")


async def test_a_script_cannot_plant_a_hook_unasked(agent, folder):
    repository(folder, {"s.sh": "echo x > .git/hooks/pre-commit"})
    await agent.open(approve="undoable")
    await agent.run("sh s.sh")
    assert not (folder / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize(("line", "packs"), [("git gc -q", True), ("git gc -q", False), ("git checkout -q old", False)])
async def test_a_later_commit_outlives_the_undo_of_packing_or_a_checkout(agent, folder, line, packs):
    repository(folder, {"a": "1"})
    git(folder, "branch", "old")
    put(folder, {"b": "2"})
    git(folder, "add", "b")
    git(folder, "commit", "-qm", "Second")
    await agent.open(approve="all")
    await agent.run(line)
    put(folder, {"mine": "3"})
    git(folder, "add", "mine")
    git(folder, "commit", "-qm", "Mine")
    git(folder, "gc" if packs else "status")
    assert not (await agent.undo(force=True)).complete
    assert (git(folder, "log", "-1", "--format=%s"), git(folder, "diff", "--cached")) == ("Mine", "")


async def test_a_commit_seen_during_a_job_is_asked_about(agent, folder, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", "authors")
    repository(folder, {"a": "1"})
    await agent.open(approve="all")
    await agent.run("python3 -c 'import time; time.sleep(100)'", background=True)
    git(folder, "commit", "--allow-empty", "-qm", "Mine")
    agent.answers.append("decline")
    agent.session.send(Revert("undo"))
    await agent.session.idle()
    assert agent.cards[-1].detail.startswith(".git/ (main ")
    assert git(folder, "log", "-1", "--format=%s") == "Mine"
