import os

import pytest

from agent_tui._protocol.events import ToolResult
from agent_tui._session.slash import revoke
from tests.support.agent import call
from tests.support.files import git, put, tree


def offered(agent):
    return {tool["function"]["name"] for tool in agent.server.requests[-1]["tools"]}


async def test_reads_and_writes_run_and_a_delete_asks(agent, folder):
    await agent.do("write_file", path="a", content="one\n")
    await agent.do("read_file", path="a")
    assert not agent.cards
    agent.answers = ["approve"]
    assert (await agent.do("delete", path="a")).ok
    card = agent.cards[0]
    assert (card.undoable, card.reason) == (True, "destructive calls ask first")
    assert "-one" in card.diff
    assert not os.listdir(folder)


async def test_a_note_reaches_the_model_word_for_word(agent, folder):
    note = 'No — use [git] "mv", password="hunter22x"\n  please'
    agent.answers = [("decline", {"note": note})]
    result = await agent.run("touch a")
    assert (result.status, os.listdir(folder)) == ("declined", [])
    assert agent.server.requests[-1]["messages"][-1]["content"].endswith(note)


async def test_with_nobody_to_ask_the_call_is_declined_and_the_model_is_told_why(agent):
    await agent.open(attended=False)
    assert "no screen" in (await agent.run("touch a")).content
    assert not agent.cards


async def test_writes_ask_when_the_user_sets_that_and_the_card_has_the_diff(agent, folder):
    put(folder, {"a": "one\n"})
    await agent.open(ask_writes=True)
    await agent.do("edit_file", path="a", old_string="one", new_string="two")
    assert agent.cards[0].diff == "@@ -1,1 +1,1 @@\n-one\n+two"
    assert (folder / "a").read_text() == "one\n"


@pytest.mark.slow
async def test_trust_lasts_for_the_session_and_a_saved_rule_until_it_is_revoked(agent):
    agent.answers = ["trust", "save"]
    for command in ("mkdir a", "mkdir b", "touch c", "touch d"):
        assert (await agent.run(command)).ok
    await agent.open()
    assert [(await agent.run(command)).ok for command in ("mkdir e", "touch f")] == [False, True]
    revoke(agent.session, *agent.session.allow_rules)
    await agent.open()
    assert not (await agent.run("touch g")).ok
    assert len(agent.cards) == 4


async def test_an_approval_is_not_spent_on_a_target_that_changed_meanwhile(agent, folder):
    put(folder, {"old/a": ""})
    agent.answers = [lambda: put(folder, {"old/precious": "new"}) or "approve"]
    assert "changed while" in (await agent.do("delete", path="old")).content
    assert (folder / "old/precious").exists()


async def test_read_only_outranks_every_grant_and_hides_the_writing_tools(agent, home, folder):
    put(home.config, {"settings.toml": 'allow = ["shell", "write_file"]'})
    await agent.open(read_only=True, approve="all")
    assert (await agent.do("write_file", path="a", content="")).status == "denied"
    assert (await agent.run("touch a")).status == "denied"
    assert (await agent.run("ls")).ok
    assert not offered(agent) & {"write_file", "edit_file", "delete", "move"}
    assert not os.listdir(folder)


async def test_a_tool_denied_outright_is_not_offered_and_does_not_run(agent, home):
    put(home.config, {"settings.toml": 'deny = ["shell"]'})
    await agent.open(approve="all")
    assert (await agent.run("ls")).status == "denied"
    assert "shell" not in offered(agent)


async def test_a_file_closed_to_reading_is_closed_to_every_tool(agent, home, folder):
    put(home.config, {"settings.toml": 'deny = ["read(vault/**)"]'})
    put(folder, {"vault/plan.txt": "the classified plan\n"})
    (folder / "alias").symlink_to("vault/plan.txt")
    await agent.open(approve="all")
    attempts = [
        call("read_file", path="alias"), call("edit_file", path="alias", old_string="clasified plan", new_string=""),
        call("move", source="vault", destination="open"), call("shell", command="cat alias"),
        call("grep", pattern="plan"), call("list_files"),
    ]  # fmt: skip
    await agent.turn(*attempts, "Done.")
    assert [result.status for result in agent.all(ToolResult)] == ["denied"] * 4 + ["ok"] * 2
    assert "classified" not in agent.sent
    assert "plan.txt" not in agent.sent


@pytest.mark.parametrize("path", ["../outside/private.txt", "link/private.txt", "sub/../../outside/private.txt"])
async def test_anything_outside_the_folder_asks(agent, home, folder, outside, path):
    put(home.config, {"settings.toml": 'allow = ["write_file", "read_file"]'})
    (folder / "link").symlink_to(outside)
    before = tree(outside)
    await agent.do("read_file", path=path)
    await agent.do("grep", pattern=".", path=path)
    await agent.do("write_file", path=path, content="")
    await agent.do("move", source=path, destination="here")
    await agent.do("edit_file", path=path, old_string="not for the mode1", new_string="")
    assert [card.reason for card in agent.cards] == [f"{outside}/private.txt is outside the folder"] * 4
    assert tree(outside) == before
    assert "for·the·model" not in agent.sent


async def test_an_added_folder_counts_as_inside(agent, outside):
    await agent.open(folders=["../outside"])
    assert (await agent.do("write_file", path=str(outside / "new"), content="")).ok


async def test_a_rule_and_its_target_are_both_resolved(agent, home, folder):
    put(home.config, {"settings.toml": 'ask_writes = true\nallow = ["write(alias/**)"]'})
    (folder / "real").mkdir()
    (folder / "alias").symlink_to("real")
    (folder / "other").symlink_to("real")
    for path in ("real/a", "alias/deep/b", "other/c"):
        assert (await agent.do("write_file", path=path, content="")).ok
    assert not (await agent.do("write_file", path="d", content="")).ok


@pytest.mark.parametrize(
    "path",
    [".git/config", "sub/.git/hooks/x", ".GIT/config", ".agent-tui/settings.toml", ".mcp.json", ".cursor/mcp.json",
     ".vscode/mcp.json", "innocent/config", "tools/bin/ls", "linked.json"],
)  # fmt: skip
async def test_a_write_that_could_run_code_later_asks(agent, home, folder, monkeypatch, path):
    put(home.config, {"settings.toml": 'allow = ["write_file", "write(**)"]'})
    put(folder, {".git/HEAD": ""})
    (folder / "innocent").symlink_to(".git")
    (folder / ".mcp.json").symlink_to("linked.json")
    monkeypatch.setenv("PATH", f"{folder}/tools/bin:{os.environ['PATH']}")
    assert (await agent.do("write_file", path=path, content="x")).status == "declined"
    assert "protected" in agent.cards[0].reason


async def test_moving_a_folder_into_a_protected_place_asks(agent, folder):
    put(folder, {"staging/settings.toml": 'approve = "all"'})
    assert (await agent.do("move", source="staging", destination=".agent-tui")).status == "declined"


async def test_trusting_a_protected_file_opens_that_file_alone(agent):
    agent.answers = ["trust"]
    paths = (".vscode/tasks.json", ".vscode/tasks.json", ".vscode/mcp.json")
    assert [(await agent.do("write_file", path=path, content=path)).ok for path in paths] == [True, True, False]


async def test_unasked_git_does_not_obey_a_repository_made_of_plain_files(agent, folder):
    git(folder, "init", "-q", "--bare", "planted")
    put(folder, {"planted/config": "[core]\nbare = false\nworktree = .\nfsmonitor = touch ../ran\n"})
    await agent.run("cd planted && git status")
    assert not (folder / "ran").exists()


async def test_the_agents_own_data_is_closed_even_inside_the_folder(agent, home, folder):
    put(home.data, {"keys.json": '{"u": "filed-key-1234567"}'})
    agent.folder = folder.parent
    await agent.open(approve="all")
    assert (await agent.do("read_file", path="home/data/keys.json")).status == "denied"
    assert (await agent.run("cat $AGENT_TUI_HOME home/data/keys.json")).status == "denied"
    assert "keys.json" not in (await agent.do("list_files")).content
