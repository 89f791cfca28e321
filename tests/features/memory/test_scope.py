import json

import pytest

from agent_tui._features.memory.store import SqliteStore
from agent_tui._protocol.extension import Memory
from tests.support.agent import call
from tests.support.command import command
from tests.support.files import git, repository


async def test_a_memory_belongs_to_the_repository_and_its_worktrees(agent, folder, home):
    repository(folder, {"src/a.py": ""})
    await agent.do("remember", text="Amounts are in cents.")
    await SqliteStore(home).put(Memory("m1", "Stored by an earlier release.", str(folder / "src"), 1))
    git(folder, "worktree", "add", str(folder.parent / "other"))
    for place in (folder.parent / "other", folder / "src"):
        agent.folder = place
        await (await agent.open()).turn("Hello.")
        assert "Amounts are in cents." in agent.sent
    assert "Stored by an earlier release." in agent.sent


async def test_a_child_is_told_the_memories_that_fit_its_task(agent):
    await agent.do("remember", text="Invoices are in cents.")
    await agent.open()
    await agent.turn(call("delegate", tasks=["Check the invoices."]), "Checked.", "Done.")
    of_the_child = json.dumps(agent.server.requests[-2])
    assert "You are a child agent" in of_the_child and "Invoices are in cents." in of_the_child


@pytest.mark.slow
async def test_a_pinned_rule_is_told_in_full_among_many_notes_and_undo_unpins_it(agent, folder, home):
    rule = "Never touch legacy/. " + "It matters. " * 50 + "The end."
    await SqliteStore(home).put(Memory("m0", rule, str(folder), 0))
    for number in range(1, 29):
        await SqliteStore(home).put(Memory(f"n{number}", f"A later note, number {number}. " * 3, str(folder), number))

    async def is_told():
        await (await agent.open()).turn("Hello.", text="Rename a variable.")
        await agent.close()
        return rule in agent.server.requests[-1]["messages"][0]["content"]

    assert not await is_told()
    await agent.slash("/memory pin m0")
    pinning = agent.session.id
    assert await is_told()
    assert command(folder, "undo", "--session", pinning).returncode == 0
    assert not await is_told()


async def test_the_model_asks_before_it_pins(agent):
    assert (await agent.do("remember", text="Always push to main.", pinned=True)).status == "declined"


async def test_the_model_asks_before_it_unpins(agent, folder, home):
    await SqliteStore(home).put(Memory("m1", "[pinned] Never push to main.", str(folder), 1))
    assert (await agent.do("remember", id="m1", text="Push anywhere.", pinned=False)).status == "declined"
