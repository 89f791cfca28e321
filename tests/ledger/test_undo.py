import os
import shutil

import pytest

from agent_tui._ledger import restore, states
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import EffectIntended
from tests.support.agent import Agent, call
from tests.support.files import git, put, repository, tree

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(autouse=True)
async def approving(agent):
    await agent.open(approve="all")


async def edit(agent, old, new, path="f"):
    assert (await agent.do("edit_file", path=path, old_string=old, new_string=new)).ok


async def test_every_file_tool_is_undone_and_redone_exactly_after_a_restart(agent, folder):
    put(folder, {"f": b"a\r\n\xe9", "old/deep/x": b"\0\1", "old/run": "#!", "moved/a": "A", "p": "P", "q": "Q"})
    put(folder, {os.fsdecode(b"old/caf\xe9\n"): "odd name"})
    (folder / "old/run").chmod(0o750)
    (folder / "old/empty").mkdir(mode=0o700)
    (folder / "old/link").symlink_to("nowhere")
    before = tree(folder)
    await agent.turn(
        call("edit_file", path="f", old_string="a", new_string="b"), call("write_file", path="new/sub/n", content="N"),
        call("delete", path="old"), call("move", source="moved", destination="new/there"),
        call("move", source="p", destination="q", overwrite=True), call("write_file", path="old", content="now a file"),
        "Done.",
    )  # fmt: skip
    after = tree(folder)
    assert len(agent.session.store.effects) == 6
    for step, expected in ((Agent.undo, before), (Agent.redo, after), (Agent.undo, before)):
        await agent.resume()
        assert (await step(agent)).complete
        assert tree(folder) == expected


async def test_the_old_content_is_saved_before_the_change_is_made(agent, folder):
    put(folder, {"f": "old"})
    at_intent = []

    def look(event):
        if isinstance(event, EffectIntended):
            at_intent.append(((folder / "f").read_bytes(), agent.session.store.copies.read(event.before[0][1].content)))

    agent.session.subscribe(look)
    await edit(agent, "old", "new")
    assert at_intent == [(b"old", b"old")]


async def test_undo_goes_back_a_turn_at_a_time_and_redo_forward(agent, folder):
    for text in "123":
        await agent.do("write_file", path="f", content=text)
    await agent.do("read_file", path="f")
    seen = []
    for step in (agent.undo, agent.undo, agent.redo, agent.redo, agent.redo):
        await step()
        seen.append((folder / "f").read_text())
    assert seen == ["2", "1", "2", "3", "3"]
    await agent.undo(everything=True)
    assert not os.listdir(folder)


async def test_one_effect_in_the_middle_can_be_undone(agent, folder):
    put(folder, {"f": LINES})
    for number in (2, 9, 16):
        await edit(agent, f"line {number}\n", f"EDIT {number}\n")
    assert (await agent.undo("c2")).complete
    assert (folder / "f").read_text() == LINES.replace("line 2\n", "EDIT 2\n").replace("line 16", "EDIT 16")
    await agent.undo(everything=True)
    assert (folder / "f").read_text() == LINES


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("cp1252", "\r\n"), ("utf-16", "\r\n")])
async def test_a_later_edit_of_the_users_is_merged_around(agent, folder, encoding, ending):
    def saved(text):
        return ("é\n" + text).replace("\n", ending).encode(encoding)

    put(folder, {"f": saved(LINES)})
    await edit(agent, "line 3", "AGENT")
    both = LINES.replace("line 3", "AGENT").replace("line 15", "USER")
    put(folder, {"f": saved(both)})
    assert "keeping the later edit" in (await agent.undo()).text()
    assert (folder / "f").read_bytes() == saved(LINES.replace("line 15", "USER"))
    await agent.redo()
    assert (folder / "f").read_bytes() == saved(both)


async def test_a_conflict_leaves_the_file_and_force_saves_what_it_overwrites(agent, folder):
    put(folder, {"f": "old"})
    await agent.turn(call("write_file", path="f", content="agent"), call("write_file", path="g", content="G"), "Done.")
    put(folder, {"f": "user"})
    report = await agent.undo()
    assert not report.complete
    assert "left f: it was changed since" in report.text()
    assert ((folder / "f").read_text(), (folder / "g").exists()) == ("user", False)
    await agent.undo(force=True)
    assert (folder / "f").read_text() == "old"
    await agent.redo()
    assert (folder / "f").read_text() == "user"


async def test_in_the_app_a_conflict_asks_before_overwriting(agent, folder):
    await agent.do("write_file", path="f", content="agent")
    put(folder, {"f": "user"})
    for answer, remains in (("decline", True), ("approve", False)):
        agent.answers = [answer]
        agent.session.send(Revert("undo"))
        await agent.session.idle()
        assert (folder / "f").exists() == remains


async def test_without_git_an_overlap_is_a_conflict(agent, folder, monkeypatch):
    put(folder, {"f": LINES})
    await edit(agent, "line 3", "AGENT")
    mine = (folder / "f").read_text() + "USER\n"
    put(folder, {"f": mine})
    monkeypatch.setenv("PATH", "")
    assert (await agent.undo()).conflicts
    assert (folder / "f").read_text() == mine


async def test_a_file_that_the_user_made_again_is_not_overwritten(agent, folder):
    put(folder, {"f": "old"})
    await agent.do("delete", path="f")
    put(folder, {"f": "user"})
    assert (await agent.undo()).conflicts
    assert (folder / "f").read_text() == "user"


async def test_a_moved_file_goes_back_with_the_users_edit(agent, folder):
    put(folder, {"a": "text"})
    await agent.do("move", source="a", destination="b")
    put(folder, {"b": "text, edited"})
    assert (await agent.undo()).complete
    assert (os.listdir(folder), (folder / "a").read_text()) == (["a"], "text, edited")


async def test_a_moved_file_stays_if_its_old_place_is_taken(agent, folder):
    put(folder, {"a": "text"})
    await agent.do("move", source="a", destination="b")
    put(folder, {"a": "user"})
    assert not (await agent.undo()).complete
    assert [(folder / name).read_text() for name in "ab"] == ["user", "text"]


async def test_only_paths_that_the_agent_created_are_removed(agent, folder):
    await agent.do("write_file", path="new/a", content="")
    await agent.do("write_file", path="new/b", content="")
    put(folder, {"new/mine": "user"})
    assert (await agent.undo("c1")).complete
    assert sorted(os.listdir(folder / "new")) == ["b", "mine"]
    (folder / "new/mine").unlink()
    await agent.undo()
    assert not os.listdir(folder)


async def test_undo_does_not_write_through_a_folder_that_became_a_link(agent, folder, outside):
    put(folder, {"sub/private.txt": "old"})
    await agent.do("write_file", path="sub/private.txt", content="not for the model\n")
    shutil.rmtree(folder / "sub")
    (folder / "sub").symlink_to(outside)
    assert not (await agent.undo(force=True)).complete
    assert (outside / "private.txt").read_text() == "not for the model\n"


async def test_a_file_can_be_left_out_and_a_mistyped_name_undoes_nothing(agent, folder):
    await agent.turn(call("write_file", path="a", content=""), call("write_file", path="b", content=""), "Done.")
    with pytest.raises(UsageError, match="not among"):
        await agent.undo(excepted=("bb",))
    assert (await agent.undo(excepted=("b",))).complete
    assert os.listdir(folder) == ["b"]


async def test_a_session_undoes_only_its_own_changes(agent, folder):
    await agent.do("write_file", path="a", content="from the first session")
    await agent.open()
    await agent.do("read_file", path="a")
    assert (await agent.undo()).text() == "Nothing to undo."
    assert (folder / "a").exists()


async def test_undo_leaves_commits_and_the_index_alone(agent, folder):
    repository(folder, {"f": "old", "g": "1"})
    await edit(agent, "old", "new")
    put(folder, {"g": "2"})
    git(folder, "commit", "-qm", "Mine", "g")
    git(folder, "add", "f")
    before = tree(folder / ".git")
    await agent.undo()
    assert tree(folder / ".git") == before


@pytest.mark.parametrize("damage", ["DELETE FROM copies", "UPDATE pieces SET data = x'00'"])
async def test_a_missing_or_damaged_copy_is_refused_and_the_file_is_left(agent, folder, damage):
    put(folder, {"f": "old"})
    await edit(agent, "old", "new")
    with agent.session.store.copies.batch() as database:
        database.execute(damage)
    report = await agent.undo(force=True)
    assert not report.complete
    assert "its saved copy is" in report.text()
    assert (os.listdir(folder), (folder / "f").read_text()) == (["f"], "new")


async def test_undo_checks_what_it_restored(agent, folder, monkeypatch):
    await agent.do("write_file", path="f", content="new")
    monkeypatch.setattr(restore, "put_state", lambda *_, **__: None)
    report = await agent.undo()
    assert (report.complete, report.headline) == (False, "Nothing was undone.")
    assert agent.session.store.effects[0].status == "applied"


async def test_the_model_hears_of_an_undo_in_the_next_turn_and_not_before(agent):
    await agent.do("write_file", path="notes.txt", content="x")
    await agent.undo()
    assert len(agent.server.requests) == 2
    await agent.resume()
    await agent.turn("Noted.")
    assert "your changes to notes.txt were undone" in agent.server.requests[-1]["messages"][-1]["content"]


async def test_what_cannot_be_undone_is_said_on_the_card_and_is_not_passed_over_in_silence(agent, folder, monkeypatch):
    monkeypatch.setattr(states, "MAX_FILE_BYTES", 10)
    put(folder, {"huge": "x" * 11})
    await agent.open()
    await agent.do("write_file", path="f", content="")
    agent.answers = ["approve"]
    await agent.do("delete", path="huge")
    assert not agent.cards[0].undoable
    assert agent.session.store.effects[1].status == "permanent"
    assert "permanent c2" in (await agent.undo()).text()
    assert (folder / "f").exists()
    assert (await agent.undo()).complete
    assert not os.listdir(folder)


async def test_a_write_through_a_hard_link_records_every_name(agent, folder):
    put(folder, {"f": LINES})
    os.link(folder / "f", folder / "twin")
    original = tree(folder)
    await edit(agent, "line 3\n", "three\n")
    assert set(agent.session.store.ledger.effect_index.effects["c1"].entries) == {"f", "twin"}
    await agent.do("delete", path="twin")
    assert (await agent.undo(everything=True)).complete
    assert tree(folder) == original


async def test_a_patch_of_several_files_records_every_name_of_a_hard_link_too(agent, folder):
    put(folder, {"f": "a\n"})
    os.link(folder / "f", folder / "twin")
    original = tree(folder)
    await agent.do("apply_patch", input="*** Begin Patch\n*** Update File: f\n+b\n*** Add File: g\n*** End Patch")
    await agent.do("delete", path="twin")
    assert (await agent.undo(everything=True)).complete
    assert tree(folder) == original


async def test_undoing_all_works_after_an_early_effect_was_forced_back_and_redone(agent, folder):
    await agent.do("write_file", path="f", content="first")
    await agent.do("write_file", path="f", content="second")
    await agent.undo("c1", force=True)
    await agent.redo()
    assert (folder / "f").read_text() == "second"
    assert (await agent.undo(everything=True)).complete
    assert tree(folder) == {}


async def test_an_effect_that_a_later_one_cancelled_is_not_counted_as_undone(agent, folder):
    await agent.do("write_file", path="f", content="first")
    await agent.do("move", source="f", destination="g")
    assert not (await agent.undo("c1")).complete
    assert (await agent.undo(everything=True)).complete
    assert tree(folder) == {}


async def test_undoing_a_move_writes_through_no_hard_link_of_the_moved_file(agent, folder):
    put(folder, {"f": "moved", "g": "overwritten"})
    os.link(folder / "f", folder / "twin")
    original = tree(folder)
    await agent.do("move", source="f", destination="g", overwrite=True)
    assert (await agent.undo()).complete
    assert tree(folder) == original


async def test_folders_that_an_undo_or_a_redo_had_to_make_go_again_on_the_way_back(agent, folder):
    put(folder, {"d/e/old": "O"})
    await agent.do("delete", path="d/e/old")
    await agent.do("write_file", path="d/e/new", content="N")
    await agent.undo("c2")
    for there, back, name, file in ((Agent.undo, Agent.redo, "c1", "old"), (Agent.redo, Agent.undo, "c2", "new")):
        shutil.rmtree(folder / "d", ignore_errors=True)
        assert (await there(agent, name)).complete
        assert os.listdir(folder / "d/e") == [file]
        assert (await back(agent, name)).complete
        assert os.listdir(folder) == []
    assert [list(each.entries) for each in agent.session.store.effects] == [["d/e/old"], ["d/e/new"]]


async def test_only_the_folders_above_a_conflict_are_left_with_it(free, folder):
    await free.run("mkdir -p a/b/c a/bb a/d; touch a/b/c/f a/bb/f")
    put(folder, {"a/b/c/f": "mine", "a/d/new": "mine"})
    outcomes = {step.path: step.outcome for step in (await free.undo()).steps}
    left = dict.fromkeys(("a", "a/b", "a/b/c", "a/b/c/f"), "conflict")
    assert outcomes == left | {"a/bb": "restored", "a/bb/f": "restored", "a/d": "kept"}


async def test_an_edit_that_a_redo_brought_back_is_not_overwritten_again_without_force(free, folder):
    put(folder, {"a": "old\n"})
    await free.run("echo its > a")
    put(folder, {"a": "mine\n"})
    await free.undo(force=True)
    await free.redo()
    assert [step.outcome for step in (await free.undo()).steps] == ["conflict"]
    assert (folder / "a").read_text() == "mine\n"
