"""A session below the top of a repository."""

import pytest

from tests.support.files import put, repository


@pytest.mark.parametrize(
    ("settings", "asks"),
    [
        ({"approve": "undoable"}, False),
        ({"approve": "ask"}, True),
        ({"approve": "undoable", "whole_repository": False}, True),
    ],
)
async def test_reading_a_sibling_package_asks_only_where_a_build_could_not_read_it_unasked(
    agent, folder, settings, asks
):
    repository(folder, {"web/a.txt": "A\n", "api/b.txt": "B\n"})
    put(folder.parent, {"beyond.txt": "C\n"})
    agent.folder = folder / "web"
    await agent.open(**settings)
    assert (await agent.do("read_file", path="../api/b.txt")).ok != asks
    assert bool(agent.cards) == asks
    assert (await agent.do("read_file", path="../../beyond.txt")).status == "declined"
    assert (await agent.do("write_file", path="../api/c.txt", content="C")).status == "declined"


async def test_a_sibling_package_keeps_its_secrets_and_its_deny_rules(agent, folder):
    repository(folder, {"web/a.txt": "A\n", "api/.env": "DB_PASSWORD=kq83Zt1xW9vb\n", "api/shut.txt": "B\n"})
    agent.folder = folder / "web"
    await agent.open(approve="undoable", deny=[f"read({folder}/api/shut.txt)"])
    assert (await agent.do("read_file", path="../api/shut.txt")).status == "denied"
    assert "DB_PASSWORD=[REDACTED]" in (await agent.do("read_file", path="../api/.env")).content


async def test_git_may_name_a_sibling_file_but_still_asks_before_it_discards_one(agent, folder):
    repository(folder, {"web/a.txt": "A\n", "CHANGES": "old\n"})
    put(folder, {"CHANGES": "new\n"})
    agent.folder = folder / "web"
    await agent.open(approve="undoable")
    if await agent.session.protection == "no sandbox":
        pytest.skip("without a sandbox every such line asks")
    assert (await agent.run("git add ../CHANGES")).ok
    assert not agent.cards
    for line in ("git checkout HEAD -- ../CHANGES", "git mv ../CHANGES ../.envrc"):
        assert (await agent.run(line)).status == "declined"


async def test_a_build_at_the_top_runs_unasked_and_the_model_is_told_where_that_is(agent, folder):
    repository(folder, {"web/a.txt": "A\n", "package.json": "{}", "pnpm-lock.yaml": "", "build.sh": 'touch "$1"'})
    agent.folder = folder / "web"
    await agent.open(approve="undoable")
    if await agent.session.protection == "no sandbox":
        pytest.skip("without a sandbox every such line asks")
    assert (await agent.run("sh build.sh made", workdir="..")).ok
    assert "top is .., which has package.json, pnpm-lock.yaml." in agent.server.requests[0]["messages"][0]["content"]
    assert not agent.cards
    for line in ("rm ../package.json", "sh ../build.sh ../../beyond", "sh ../build.sh ../.git/hooks/pre-commit"):
        assert (await agent.run(line)).status == "declined"
    assert (await agent.undo()).complete
    assert not (folder / "made").exists()
