"""The keep-or-take-back card, deletions that need no card, and cards that calls share."""

from dataclasses import replace

import pytest

from agent_tui._protocol.commands import Cancel, SetApproval
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice, Previewed, ToolResult
from agent_tui._session.choices import approve
from agent_tui._system.sandbox import sandbox
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.command import PROGRAM, model
from tests.support.files import git, put
from tests.support.terminal import Terminal

WORK = {".env": "KEY=abc\n", "drafts/plan.md": "the plan for next year\n"}
TIDY = "rm -r .env drafts a.py build; touch made"


@pytest.fixture
async def project(agent, folder):
    put(folder, {".gitignore": ".env\nbuild/\n*.gen\n", "a.py": "x = 1\n", "b.py": "one two three four\n"})
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    put(folder, {**WORK, "build/x": "built", "parser.gen": "generated", "tidy.sh": TIDY})
    await agent.open(approve="undoable", preview=False)
    if await agent.session.protection == "no sandbox":
        pytest.skip("there is no sandbox here")
    return agent


async def test_destroyed_work_can_be_taken_back_and_the_model_hears_the_note(project, folder):
    project.answers = [("decline", {"note": 'keep password="hunter22x"'})]
    result = await project.run("sh tidy.sh")
    [card] = project.cards
    assert card.title == "It deleted .env and drafts/plan.md. Keep, or take back?"
    assert (card.afterwards, result.ok, result.verdict) == (True, False, None)
    assert 'The user took back all that it changed. Their note: keep password="hunter22x"' in result.content
    assert {name: (folder / name).read_text() for name in WORK} == WORK
    assert not (folder / "made").exists()


async def test_destroyed_work_can_be_kept(project, folder):
    project.answers = ["approve"]
    assert "keeps that" in (await project.run("sh tidy.sh")).content
    assert not (folder / ".env").exists()


async def test_stopping_at_that_card_leaves_the_files_and_a_true_result(project, folder):
    project.answers = [None]
    await project.begin(call("shell", command="sh tidy.sh"))
    await until(lambda: project.cards)
    project.session.send(Cancel())
    await project.finish()
    assert project.all(ToolResult)[-1].status == "ok"
    assert (await project.undo()).complete
    assert (folder / ".env").exists()


@pytest.mark.slow
async def test_the_app_starts_in_undoable_and_a_crash_at_that_card_runs_nothing_again(project, folder, server):
    await project.close()
    server.add(call("shell", command="sh tidy.sh"))
    with Terminal([*PROGRAM, *model(server), "Go"], folder) as app:
        app.wait_for("It deleted .env and drafts/plan.md. Keep, or take back?")
    await project.resume()
    await project.session.idle()
    assert (project.cards, project.session.approval) == ([], "ask")
    assert (await project.undo()).complete
    assert (folder / ".env").exists()


async def test_without_user_namespaces_a_planted_hook_is_asked_about_afterwards(project, folder, monkeypatch):
    can = replace(sandbox.abilities(None), namespaces=False)
    monkeypatch.setattr(sandbox, "abilities", lambda _: can)
    put(folder, {"s.sh": "echo x > .git/hooks/pre-commit; rm .env"})
    await project.open(approve="undoable")
    if await project.session.protection == "no sandbox":
        pytest.skip("there is no Landlock here")
    await project.run("sh s.sh")
    assert project.cards[0].title == "It deleted .env, and created .git/hooks/pre-commit. Keep, or take back?"
    assert ((folder / ".env").exists(), (folder / ".git/hooks/pre-commit").exists()) == (True, False)


async def test_with_nobody_to_ask_a_loss_stands_and_both_are_told(project, folder):
    await project.open(attended=False, approve="undoable")
    result = await project.run("sh tidy.sh")
    assert "deleted .env and drafts/plan.md" in result.content
    assert "agent-tui undo c1" in project.all(Notice)[-1].text
    assert not (folder / ".env").exists()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (": > drafts/plan.md", "It emptied drafts/plan.md."),
        ("echo other > drafts/plan.md", "It overwrote drafts/plan.md."),
        ("git checkout -q b.py", "It overwrote b.py."),
        ("rm -rf .git", "It deleted .git/."),
        ("echo '{}' > .mcp.json", "It created .mcp.json."),
    ],
)
async def test_other_harm_raises_the_card_too(project, folder, script, said):
    put(folder, {"s.sh": script, "b.py": "one two three four five\n"})
    project.answers = ["approve"]
    await project.run("sh s.sh")
    assert project.cards[0].title.startswith(said)


@pytest.mark.slow
async def test_building_formatting_moving_and_git_raise_no_card(project, folder):
    put(folder, {"build.sh": "rm -r build parser.gen; echo new > b.py", "b.py": "my own edit\n", "s.sh": "rm a.py n"})
    await project.do("write_file", path="n", content="the agent's notes")
    await project.do("edit_file", path="a.py", old_string="x = 1", new_string="y = 2")
    lines = ("sh build.sh", "sed -i s/the/a/ drafts/plan.md", "mv drafts old", "sh s.sh", "git stash -qu")
    assert [(await project.run(line)).ok for line in lines] == [True] * len(lines)
    assert not project.cards


async def test_deleting_the_agents_own_file_needs_no_card_unless_it_holds_the_users_work(project, folder):
    await project.run("echo 1 > own; echo 2 > touched; mv drafts/plan.md moved")
    put(folder, {"touched": "the user's line"})
    assert [(await project.run(f"rm {name}")).status for name in ("own", "touched", "moved")] == [
        "ok",
        *["declined"] * 2,
    ]
    assert [(await project.do("delete", path=name)).status for name in ("a.py", "moved")] == ["ok", "declined"]
    assert project.cards[-1].preview.lines == ((True, "deletes moved (not in git)"),)


async def test_a_preview_leads_with_the_users_work_and_raises_no_alarm_for_the_agents_edits(project, folder):
    put(folder, {f"build/{number}.o": "o" for number in range(3)})
    await project.open(approve="undoable")
    await project.do("edit_file", path="a.py", old_string="x = 1", new_string="y = 2")
    project.answers = [None]
    await project.begin(call("shell", command="rm -rf build a.py drafts/plan.md"))
    [found] = await until(
        lambda: [each.preview for each in project.all(Previewed) if each.preview and each.preview.lines]
    )
    assert found.lines == (
        (True, "deletes drafts/plan.md (not in git)"),
        (False, "deletes a.py"),
        (False, "deletes 4 files in build/ (build output)"),
    )


@pytest.mark.parametrize("line", ["touch a; false", "touch a missing/b 2>&1 | tail -1", "touch a missing/b || true"])
async def test_a_failed_command_is_not_verified_by_the_files_that_it_changed(agent, line):
    await agent.open(approve="all")
    result = await agent.run(line)
    assert result.verdict is None
    assert "change c1: created 1 file" in result.content


@pytest.mark.parametrize(("answer", "left"), [("approve", []), ("decline", ["a", "b", "c"])])
async def test_like_calls_of_one_reply_share_a_card(agent, folder, monkeypatch, answer, left):
    put(folder, dict.fromkeys("abc", "work"))
    config = agent.config
    monkeypatch.setattr(agent, "config", lambda *given, **more: replace(config(*given, **more), on_screen=True))
    agent.answers = [answer]
    await agent.turn(
        Reply(calls=[*(("delete", {"path": name}) for name in "abc"), ("shell", {"command": "touch d"})]), "Done."
    )
    assert [(card.title, len(card.also)) for card in agent.cards] == [
        ("Delete a, b and c?", 2),
        ("Run this command?", 0),
    ]
    assert sorted(path.name for path in folder.iterdir()) == left


async def test_switching_to_read_only_refuses_changes_and_leaves_the_request_prefix_alone(agent, folder):
    await agent.open()
    await agent.do("list_files")
    modes = []
    for _ in range(3):
        approve(agent.session, "next")
        status = (await agent.do("write_file", path=f"{len(modes)}", content="")).status
        modes.append((agent.session.mode, status))
    assert modes == [("undoable", "ok"), ("read-only", "denied"), ("ask", "ok")]
    assert len({str((each["tools"], each["messages"][0])) for each in agent.server.requests}) == 1


async def test_a_configured_read_only_cannot_be_switched_off(agent):
    await agent.open(read_only=True)
    with pytest.raises(UsageError, match="stays so"):
        approve(agent.session, "next")
    agent.session.send(SetApproval("all"))
    assert (agent.session.mode, (await agent.run("touch a")).status) == ("read-only", "denied")
