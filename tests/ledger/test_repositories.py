import os
import subprocess

import pytest

from agent_tui._protocol.commands import Revert
from tests.support.agent import Agent, last
from tests.support.files import git, put, repository, tree
from tests.support.reftables import use_reftables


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


def state(folder):
    """All that git shows of a repository."""
    questions = ["for-each-ref", "rev-parse --symbolic-full-name HEAD", "stash list", "status --short", "diff HEAD"]
    git(folder, "fsck")
    return [git(folder, *question.split()) for question in questions]


@pytest.fixture(params=["loose", "packed", "reftable"])
def project(request, folder, monkeypatch):
    """A repository with a second branch, a stash and an edit."""
    if request.param == "reftable":
        use_reftables(monkeypatch)
    repository(folder, {"a": "1\n", "b": "1\n"})
    git(folder, "branch", "side")
    put(folder, {"b": "stashed\n"})
    git(folder, "stash")
    put(folder, {"a": "edited\n"})
    if request.param == "packed":
        git(folder, "pack-refs", "--all")
    return folder


@pytest.mark.slow
async def test_a_repository_goes_back_and_forth_as_one(project, free):
    lines = ["git stash", "git stash pop", "git add -A", "git checkout -qb new; git commit -qm New", "git stash drop"]
    states = [state(project)]
    for line in lines:
        assert (await free.run(line)).ok
        states.append(state(project))
    assert "new created at" in " ".join(free.session.store.effects[3].refs)
    for step, expected in [
        *((free.undo, each) for each in states[-2::-1]),
        *((free.redo, each) for each in states[1:]),
    ]:
        report = await step()
        assert report.complete, report.text()
        assert state(project) == expected


@pytest.mark.parametrize(
    ("line", "users_line", "reason"),
    [
        ("git add -A", "git commit -qm Mine", "main has moved since"),
        ("git stash pop", "echo mine > c; git stash -u -- c", "stash has moved since"),
        ("git commit -qam Agent", "git checkout -qb mine", "mine has been checked out since"),
        ("git branch new", "git worktree add -q ../second new", "new has been checked out since"),
        ("git stash", "echo mine > a", "only go back together with a"),
        ("git commit -qam Agent", "touch .git/index.lock", "git is at work"),
    ],
)
async def test_a_repository_that_was_used_since_stays_whole_with_the_reason(project, free, line, users_line, reason):
    await free.run(line)
    subprocess.run(users_line, shell=True, cwd=project, check=True)
    before = tree(project)
    report = await free.undo(force="together" not in reason)
    assert reason in report.text()
    assert tree(project) == before


async def test_a_branch_that_was_packed_since_is_not_said_to_be_gone(free, folder):
    repository(folder, {"a": "1"})
    await free.run("git branch new")
    git(folder, "pack-refs", "--all")
    assert "git has packed new since" in (await free.undo()).text()


async def test_an_index_whose_content_was_pruned_does_not_come_back(free, folder):
    repository(folder, {"a": "1"})
    put(folder, {"a": "staged"})
    git(folder, "add", "a")
    await free.run("git reset -q --hard")
    git(folder, "gc", "-q", "--prune=now")
    assert "git no longer has" in (await free.undo()).text()
    assert (await free.undo(paths=("a",))).complete
    assert git(folder, "status", "--short") == "M a"


async def test_a_stash_stays_while_a_file_of_it_is_left_out(free, folder):
    repository(folder, {"a": "1", "b": "1"})
    put(folder, {"a": "2", "b": "2"})
    await free.run("git stash")
    assert "the stash holds changes to b" in (await free.undo(excepted=("b",))).text()
    assert (await free.undo()).complete
    assert (git(folder, "stash", "list"), git(folder, "diff", "--name-only")) == ("", "a\nb")


@pytest.mark.parametrize("is_whole", [True, False])
async def test_a_stash_from_a_subfolder_loses_no_edit_outside_it(agent, folder, is_whole):
    repository(folder, {"app/a": "1", "lib/b": "1"})
    put(folder, {"app/a": "2", "lib/b": "2"})
    agent.folder = folder / "app"
    await agent.open(approve="all", sandbox="off", whole_repository=is_whole)
    assert any("not the rest of the repository" in each.text for each in agent.session.notices) != is_whole
    await agent.run("git stash")
    assert (await agent.undo()).complete == is_whole
    if is_whole:
        assert git(folder, "diff", "--name-only") == "app/a\nlib/b"
    else:
        assert (git(folder, "diff", "--name-only"), git(folder, "show", "stash:lib/b")) == ("app/a", "2")


async def test_a_file_that_is_on_another_branch_is_not_said_to_be_removed(free, folder):
    repository(folder, {"a": "1"})
    git(folder, "branch", "side")
    await free.do("write_file", path="n.txt", content="new")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Mine")
    git(folder, "checkout", "-q", "side")
    assert (await free.undo()).text() == "Nothing had to be undone.\n  n.txt was already gone"
    git(folder, "checkout", "-q", "main")
    await free.resume()
    assert last(free).status == "applied"
    assert (await free.undo()).text() == "Undid c1.\n  removed n.txt"


@pytest.mark.parametrize("is_on_top", [True, False])
async def test_popped_work_stays_in_its_files_where_the_stash_cannot_come_back(project, free, is_on_top):
    git(project, *(["checkout", "a"] if is_on_top else ["stash"]))
    git(project, "pack-refs", "--all")  # one large reftable, which the next small one is not merged into
    await free.run("git stash pop" if is_on_top else "git stash pop stash@{1}")
    git(project, "checkout", "-qb", "mine")
    if is_on_top:
        git(project, "pack-refs", "--all")
    await free.undo()
    assert "+stashed" in git(project, "diff") + git(project, "stash", "list", "-p")
