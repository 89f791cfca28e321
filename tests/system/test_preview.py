import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agent_tui._protocol.commands import Answer
from agent_tui._protocol.events import Previewed
from agent_tui._system.sandbox import preview, sandbox
from tests.support.agent import call, until
from tests.support.files import git, processes_in, put, repository, tree

needs_trials = pytest.mark.skipif(not sandbox.abilities(None).namespaces, reason="no user namespaces here")


@pytest.fixture
def previewed(agent, folder):
    repository(folder, {"kept": "1\n", "old/clean": "C\n", "old/edited": "E\n", ".gitignore": ".env\n"})
    put(folder, {"old/edited": "mine\n", ".env": "K=hidden\n"})

    async def previewed(line):
        before = tree(folder)
        agent.answers.append(None)
        await agent.begin(call("shell", command=line), "Fine.")
        [found] = await until(
            lambda: [e.preview for e in agent.all(Previewed) if e.preview and e.preview.state != "running"]
        )
        agent.session.send(Answer(agent.cards[-1].id, "decline"))
        await agent.finish()
        assert tree(folder) == before
        return found

    return previewed


@needs_trials
async def test_a_script_is_previewed_with_what_git_cannot_bring_back_first(previewed, agent, folder):
    script = (
        "import os, shutil; shutil.rmtree('old'); os.remove('.env'); open('kept', 'w').write('2'); print('SA' + 'ID')"
    )
    put(folder, {"cleanup.py": script})
    found = await previewed(f"{sys.executable} cleanup.py")
    assert (found.state, found.summary) == ("complete", "deletes 3 files, 2 not in git; changes 1")
    assert found.lines == (
        (True, "deletes .env (not in git)"), (True, "deletes old/edited (has changes that are not in git)"),
        (False, "deletes old/clean"), (False, "changes kept"),
    )  # fmt: skip
    assert "-1\n+2" in found.diff
    assert "hidden" not in found.diff
    assert "SAID" not in agent.sent


@needs_trials
@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("rm clean", "deletes 1 file"),
        ("rm ../kept ../.env", "deletes 2 files, 1 not in git"),
        ("rm -rf ../.git clean", "deletes 1 git repository; deletes 1 file, 1 not in git"),
    ],
)
async def test_below_the_top_of_a_repository_each_file_counts_once_and_git_knows_all(
    previewed, agent, folder, line, summary
):
    agent.folder = folder / "old"
    assert (await previewed(line)).summary == summary


@needs_trials
async def test_with_the_repository_gone_nothing_is_in_git(previewed):
    assert (await previewed("rm -rf .git kept")).summary == "deletes 1 git repository; deletes 1 file, 1 not in git"


@needs_trials
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sleep 600", "time was up"), ("false", "status 1"), ("cat /dev/zero > big", "disk space"),
        ("git mv old new", "cannot rename a folder"), ("sleep 600 &", "left processes"),
        (f"{sys.executable} -c 'import time; b = bytearray(400_000_000); time.sleep(9)' | tail", "memory"),
        ("git mv old new 2>/dev/null | tail; true", "a step of it ended with status 128"),
    ],
)  # fmt: skip
async def test_a_trial_that_could_not_go_to_the_end_says_so(previewed, folder, monkeypatch, line, said):
    for name, value in (
        ("SECONDS", 2 if line == "sleep 600" else 20),
        ("DISK_BYTES", 5_000_000),
        ("MEMORY_BYTES", 300_000_000),
    ):
        monkeypatch.setattr(preview, name, value)
    found = await previewed(f"rm kept; {line}")
    assert (found.state, said in found.caveat, found.summary[:14]) == ("partial", True, "deletes 1 file")
    assert processes_in(folder) == []


@needs_trials
async def test_a_trial_has_a_terminal_and_a_tmp_and_keeps_the_shells_own_variables(previewed):
    terminal = f"{sys.executable} -c 'import os; os.openpty()' && yes | head -1 > $(mktemp -p /tmp)"
    found = await previewed(
        f'{terminal} && mkdir made && cd $_ && {{ false; test $? = 1; }} && rm ../kept && rmdir "$PWD"'
    )
    assert (found.state, found.summary[:14]) == ("complete", "deletes 1 file")


@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("rm -r old .e*", "deletes 3 files, 2 not in git"), ("git clean -fdx", "deletes 1 file, 1 not in git"),
        ("git reset --hard", "changes 1 file, 1 not in git"), ("echo > kept", "changes 1 file"), ("make clean", ""),
    ],
)  # fmt: skip
async def test_with_no_overlay_the_arguments_give_a_labelled_estimate(previewed, monkeypatch, line, summary):
    real = sandbox.abilities
    monkeypatch.setattr(sandbox, "abilities", lambda path: replace(real(path), namespaces=False))
    found = await previewed(line)
    assert (found.state, found.summary) == ("estimate" if summary else "failed", summary)


async def test_a_card_is_answered_without_waiting_for_its_trial(agent, folder):
    await agent.run("sleep 600; touch made")
    assert all(each.preview is None or each.preview.state != "partial" for each in agent.all(Previewed))
    assert processes_in(folder) == []


@pytest.mark.parametrize("settings", ["preview = false", 'deny = ["shell(touch *)"]'])
async def test_a_setting_or_a_deny_rule_means_no_trial(agent, home, settings):
    put(home.config, {"settings.toml": settings})
    await agent.run("touch made")
    assert not any(each.preview for each in agent.all(Previewed))


@needs_trials
async def test_a_trial_sees_what_earlier_commands_left_in_the_temp_folder(previewed, agent):
    agent.answers.append("approve")
    await agent.run("echo .env > $TMPDIR/list")
    agent.events.clear()
    assert (await previewed("xargs rm -f < $TMPDIR/list")).summary == "deletes 1 file, 1 not in git"


@needs_trials
async def test_deletions_in_a_build_cache_are_shown(previewed):
    put(Path.home(), {".cache/models/weights": "W"})
    found = await previewed("rm -r ~/.cache/models")
    assert found.lines == ((True, "deletes 1 file in ~/.cache (cannot be undone)"),)
    assert (Path.home() / ".cache/models/weights").exists()


@needs_trials
@pytest.mark.parametrize(
    ("line", "loss"),
    [
        ("git reset --hard", "changes old/edited (has changes that are not in git)"),
        ("rm -rf .git/objects", "deletes .git/objects/ (git's history)"),
        ("git branch -D side", "deletes .git/refs/heads/side (a branch or stash)"),
    ],
)
async def test_what_git_itself_loses_is_marked(previewed, folder, line, loss):
    git(folder, "add", "old")
    git(folder, "branch", "side")
    assert (await previewed(line)).lines[0] == (True, loss)


@needs_trials
@pytest.mark.parametrize(
    ("more", "summary", "lines"),
    [
        ("", "changes only caches", ()),
        ("; echo 2 > kept", "changes 1 file", ((False, "changes kept"), (False, "and 1 path in caches"))),
    ],
)
async def test_caches_are_neither_counted_nor_shown_as_losses(previewed, folder, more, summary, lines):
    put(folder, {".pytest_cache/v/nodeids": "[]\n"})
    found = await previewed(f"echo new > .pytest_cache/v/nodeids{more}")
    assert found.summary == summary and "nodeids" not in found.diff
    assert found.lines == lines


@needs_trials
async def test_an_orphan_that_has_ended_does_not_make_a_trial_partial(previewed):
    assert (await previewed("(true &); sleep 0.3; rm .env")).state == "complete"


@pytest.mark.parametrize(
    ("line", "consequence"),
    [("git push origin main", "permanent"), ("npm publish", "permanent"), ("git reset --hard", "undoable")],
)
async def test_the_card_of_a_command_that_acts_outside_does_not_promise_undo(box, line, consequence):
    agent = await box(approve="undoable", preview=False)
    await agent.run(line)
    assert [card.consequence for card in agent.cards] == [consequence]
