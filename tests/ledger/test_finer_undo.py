"""Undo of one path, and of one hunk."""

import re

import pytest

from agent_tui._protocol.commands import Hunk
from agent_tui._protocol.errors import UsageError
from agent_tui._session.slash import run_slash
from agent_tui._system import diffs
from tests.support.command import command
from tests.support.files import put, tree

LINES = "".join(f"line {number}\n" for number in range(30))


def hunks(agent):
    """The hunks of the session's net diff, which has one file."""
    store = agent.session.store
    [change] = store.changes.net_changes()
    text = diffs.diff(store.copies.read(change.before.content), store.copies.read(change.after.content), str)
    headers = [map(int, found) for found in re.findall(r"(?m)^@@ -(\d+),(\d+) \+(\d+),(\d+)", text)]
    return [Hunk(change, (a - 1, a - 1 + b), (c - 1, c - 1 + d)) for a, b, c, d in headers]


async def test_a_path_goes_back_by_the_last_turn_that_changed_it(free, folder):
    put(folder, {"a": "0", "b": "0"})
    await free.run("echo 1 > a; echo 1 > b")
    await free.run("echo 2 > a")
    await free.run("echo 3 > b")
    for expected in ("1\n", "0"):
        assert (await free.undo(paths=("a",))).complete
        assert ((folder / "a").read_text(), (folder / "b").read_text()) == (expected, "3\n")
    await free.undo(paths=("b",))
    await free.redo(paths=("./a",), everything=True)
    assert ((folder / "a").read_text(), (folder / "b").read_text()) == ("2\n", "1\n")
    with pytest.raises(UsageError, match="no change to typo"):
        await free.undo(paths=("a", "typo"))


async def test_a_path_takes_along_its_folders_and_the_other_end_of_a_move(free, folder):
    put(folder, {"old/x": "X", "old/y": "Y", "from": "F"})
    await free.run("rm -r old; mkdir -p new/sub; echo n > new/sub/n; mv from to")
    after = tree(folder)
    assert (await free.undo(paths=("old/x", "new/sub/n", "to"))).complete
    assert set(tree(folder)) == {"old", "old/x", "from"}
    assert (await free.redo()).complete
    assert tree(folder) == after


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
async def test_a_hunk_is_an_entry_of_its_own_that_redo_brings_back(free, folder, ending, encoding):
    def saved(text):
        return text.replace("\n", ending).encode(encoding)

    put(folder, {"f": saved(LINES)})
    for old, new in (("line 2\n", "two\n"), ("two\n", "2\nand more\n"), ("line 29\n", "last")):
        await free.do("edit_file", path="f", old_string=old, new_string=new)
    both = (folder / "f").read_bytes()
    only_last = saved(LINES.replace("line 29\n", "last"))
    assert (await free.undo(hunk=hunks(free)[0])).headline == "Undid a hunk."
    assert (folder / "f").read_bytes() == only_last
    assert len(hunks(free)) == 1
    await free.resume()
    assert (await free.undo(everything=True)).complete
    assert (folder / "f").read_bytes() == saved(LINES)
    for expected in (only_last, both, both):
        assert (await free.redo()).complete
        assert (folder / "f").read_bytes() == expected


async def test_a_hunk_goes_back_around_a_later_edit_and_never_over_one(free, folder):
    put(folder, {"f": LINES})
    await free.run("sed -i 's/line 2$/two/; s/line 25/late/' f")
    first, second = hunks(free)
    put(folder, {"f": (folder / "f").read_text().replace("late", "mine")})
    assert (await free.undo(hunk=second)).conflicts
    assert (await free.undo(hunk=first)).complete
    assert (folder / "f").read_text() == LINES.replace("line 25", "mine")


@pytest.mark.slow
async def test_paths_are_taken_from_the_shell_and_from_a_slash_command(free, folder):
    await free.run("touch a 'b c' d e")
    await free.session.run(run_slash(free.session, "/undo a 'b c'"))
    assert set(tree(folder)) == {"d", "e"}
    assert command(folder, "undo", "--path", "d", "--path", "e").out == "Undid c1.\n  removed d\n  removed e\n"
    assert command(folder, "redo", "--path", "a").returncode == 0
    assert set(tree(folder)) == {"a"}


async def test_rewind_lists_the_files_that_it_would_touch(free):
    await free.run("touch a")
    await free.run("touch b c")
    latest, first = run_slash(free.session, "/rewind").items
    assert {item.detail for item in latest.then().items} == {"", "2 files: b, c"}
    assert {item.detail for item in first.then().items} == {"", "3 files: a, b, c"}


async def test_the_model_is_not_told_that_a_hunk_is_gone_once_it_is_back(free, folder):
    put(folder, {"a": "old\n"})
    await free.run("echo new > a")
    await free.undo(hunk=hunks(free)[0])
    await free.turn("Noted.")
    assert (await free.redo()).headline == "Brought back 1 hunk."
    assert list(free.session.past())[-1].headline == "Brought back 1 hunk."
    await free.turn("Fine.")
    assert "your changes to a are back in place" in free.sent
