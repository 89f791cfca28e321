"""A session below the top of a repository."""

import pytest

from agent_tui._frontends.shared.review import Review, Scope
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from tests.support.files import put, repository


@pytest.mark.parametrize(
    ("settings", "asks"),
    [
        ({"approve": "undoable"}, False),
        ({"approve": "ask"}, True),
        ({"approve": "undoable", "whole_repository": False}, True),
    ],
)
async def test_a_sibling_package_asks_only_where_a_build_could_not_reach_it_unasked(agent, folder, settings, asks):
    repository(folder, {"web/a.txt": "A\n", "api/b.txt": "B\n"})
    put(folder.parent, {"beyond.txt": "C\n"})
    agent.folder = folder / "web"
    await agent.open(**settings)
    assert (await agent.do("read_file", path="../api/b.txt")).ok != asks
    assert (await agent.do("write_file", path="../api/c.txt", content="C")).ok != asks
    assert bool(agent.cards) == asks
    assert (await agent.do("read_file", path="../../beyond.txt")).status == "declined"
    assert (await agent.do("write_file", path="../../beyond.txt", content="C")).status == "declined"


async def test_what_asks_in_the_folder_asks_in_the_rest_of_the_repository(agent, folder):
    repository(folder, {"web/a.txt": "A\n", "api/b.txt": "B\n", "tools/pre-commit": ""})
    put(folder, {"api/draft.txt": "mine\n"})
    (folder / ".husky").symlink_to("tools")
    agent.folder = folder / "web"
    await agent.open(approve="undoable")
    for path in ("../.git/hooks/pre-commit", "../.envrc", "../tools/pre-push"):
        assert (await agent.do("write_file", path=path, content="x")).status == "declined"
        assert "is protected" in agent.cards[-1].reason
    assert (await agent.do("delete", path="../api/draft.txt")).status == "declined"
    assert not (await agent.do("delete", path="..")).ok
    assert (await agent.run("rm -rf ..")).status == "declined"
    assert (await agent.do("delete", path="../api/b.txt")).ok
    assert (await agent.undo()).complete
    assert (folder / "api/b.txt").read_text() == "B\n"


async def test_the_rest_of_the_repository_is_named_from_the_folder_on_screen(agent, folder):
    repository(folder, {"packages/web/a.txt": "A\n", "packages/api/b.txt": "B\n"})
    agent.folder = folder / "packages/web"
    await agent.open(approve="all")
    transcript = TranscriptModel(agent.folder, in_memory=True, shorten=agent.session.store.folder.shortened)
    agent.session.subscribe(transcript.apply)
    await agent.do("delete", path="../api/b.txt")
    await agent.run("mkdir node_modules; touch node_modules/a.js", workdir="../..")
    review = Review.of(agent.session.store, Scope())
    assert [part.name for part in review.parts] == ["../api/b.txt", "../../node_modules/"]
    transcript.apply((await agent.undo()).event())
    shown = "\n".join(block.plain() for block in transcript.blocks)
    assert "Deleted: ../api/b.txt" in shown
    assert "cd ../..; mkdir node_modules" in shown
    assert "removed ../../node_modules/" in shown
    assert str(folder) not in shown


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
