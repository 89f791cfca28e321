"""Undo of files that programs hold open, that belong together, or that builds judge by their time."""

import mmap
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent_tui._protocol.commands import Revert
from agent_tui._system import open_files
from tests.support.files import put
from tests.support.needs import need

VACUUM = f"""{sys.executable} -c 'import sqlite3; sqlite3.connect("app.db").executescript("DELETE FROM t; VACUUM")'"""


def connect(folder):
    return closing(sqlite3.connect(folder / "app.db", isolation_level=None))


@pytest.fixture
def database(folder):
    with connect(folder) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (zeroblob(50000))"
        )


def rows(folder):
    with connect(folder) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [size for (size,) in connection.execute("SELECT length(x) FROM t")]


def commit_and_die(folder):
    script = "import os, sqlite3; c = sqlite3.connect('app.db'); c.execute('INSERT INTO t VALUES (1)'); c.commit()"
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)"], cwd=folder, check=True)


async def test_a_database_that_is_open_is_left_even_under_force(database, free, folder):
    await free.run(VACUUM)
    with connect(folder) as connection:
        connection.execute("SELECT * FROM t").fetchall()
        assert f"(process {os.getpid()}) has it open for writing" in (await free.undo(force=True)).text()
    assert (await free.undo()).complete
    assert rows(folder) == [50000]


async def test_a_log_with_newer_rows_is_a_conflict_and_goes_with_its_database_under_force(database, free, folder):
    await free.run(VACUUM)
    commit_and_die(folder)
    assert [step.path for step in (await free.undo()).conflicts] == ["app.db-wal"]
    assert (await free.undo(force=True)).complete
    assert rows(folder) == [50000]
    assert (await free.redo()).complete
    assert rows(folder) == [1]


async def test_rows_that_have_left_the_log_are_not_said_to_be_undone(database, free, folder):
    script = (
        "import sqlite3; c = sqlite3.connect('app.db'); c.execute('SELECT 1 FROM t').fetchall(); input('.'); c.close()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as app:
        app.stdout.read(1)
        await free.run(VACUUM.replace("; VACUUM", ""))
        app.communicate(b"\n")
    assert not (await free.undo(force=True)).complete
    assert rows(folder) == []


@pytest.mark.parametrize("lease", [True, False])
async def test_a_mapped_file_is_left(free, folder, monkeypatch, lease):
    if not lease:
        monkeypatch.setattr(open_files, "_is_held", lambda _: None)
    put(folder, {"f": "old"})
    await free.run("echo new > f")
    with (folder / "f").open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        assert "has it open for writing" in (await free.undo()).text()
    assert (await free.undo()).complete


def test_lsof_names_the_writer_where_there_is_no_proc(folder):
    need(shutil.which("lsof"), "lsof")
    put(folder, {"read": ""})
    with (folder / "written").open("w"), (folder / "read").open():
        writers = open_files._from_lsof()
    assert str(os.getpid()) in writers[str(folder / "written")]
    assert str(folder / "read") not in writers


async def test_a_file_that_was_moved_in_from_outside_is_kept(agent, folder, outside):
    put(outside, {"contract.pdf": "the only copy"})
    await agent.open(approve="all", sandbox="off")
    await agent.run(f"mv {outside}/contract.pdf .")
    assert "moved here from outside" in (await agent.undo()).text()
    assert (folder / "contract.pdf").read_text() == "the only copy"


async def test_a_write_through_a_link_to_another_project_is_taken_back_there_too(agent, folder, outside):
    put(outside, {"lib.py": "old\n"})
    os.link(outside / "lib.py", folder / "lib.py")
    await agent.open(approve="all")
    await agent.run("echo new >> lib.py")
    assert (await agent.undo()).complete
    assert (outside / "lib.py").read_text() == "old\n"


@pytest.mark.parametrize("line", ["make clean", "make"])
async def test_make_does_not_take_a_restored_product_for_a_fresh_one(free, folder, line):
    need(shutil.which("make"), "make")
    put(folder, {"Makefile": "OUT = out.txt\n$(OUT): in.txt\n\tcp $< $@\nclean:\n\trm $(OUT)\n", "in.txt": "old"})
    subprocess.run(["make"], cwd=folder, check=True)
    os.utime(folder / "out.txt", (1e9, 1e9))
    put(folder, {"in.txt": "edited"})
    await free.run(line)
    assert (await free.undo()).complete
    subprocess.run(["make"], cwd=folder, check=True)
    assert (folder / "out.txt").read_text() == "edited"


async def test_python_does_not_run_the_bytecode_of_an_undone_edit_of_the_same_size(free, folder):
    def value():
        return subprocess.check_output([sys.executable, "-SEc", "import m; print(m.x)"], cwd=folder, text=True)

    put(folder, {"m.py": "x = 1\n"})
    await free.do("edit_file", path="m.py", old_string="1", new_string="2")
    for step, expected in [(free.undo, "1\n"), (free.redo, "2\n")] * 2:
        await step()
        assert value() == expected


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python sets attributes only on Linux")
@pytest.mark.parametrize(("line", "changed"), [("echo new > f", "f"), ("mv f g", "g")])
async def test_extended_attributes_outlive_an_undo(free, folder, line, changed):
    put(folder, {"f": "old"})
    await free.run(line)
    os.setxattr(folder / changed, "user.tag", b"red")
    assert (await free.undo()).complete
    assert os.getxattr(folder / "f", "user.tag") == b"red"


async def test_a_sparse_file_comes_back_sparse(agent, folder):
    with (folder / "disk.img").open("wb") as file:
        file.seek(5_000_000)
        file.write(b"data")
        file.truncate(12_000_000)
    content = (folder / "disk.img").read_bytes()
    await agent.open(approve="all")
    await agent.run("rm disk.img")
    assert (await agent.undo()).complete
    assert (folder / "disk.img").read_bytes() == content
    assert (folder / "disk.img").stat().st_blocks * 512 < 500_000


async def test_the_user_unticks_a_file_whose_author_is_not_known(agent, folder, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_PORTABLE", "authors")
    put(folder, {"s.sh": "echo 1 > made; echo 1 > mine"})
    await agent.open(approve="all")
    await agent.run("sh s.sh")
    agent.answers.append(("approve", {"unticked": (1,)}))
    agent.session.send(Revert("undo"))
    await agent.session.idle()
    assert agent.cards[-1].ticks == ("made", "mine")
    assert sorted(os.listdir(folder)) == ["mine", "s.sh"]


async def test_a_conflicts_card_shows_what_would_be_overwritten(free, folder):
    put(folder, {"f": "old\n"})
    await free.run("echo new > f")
    put(folder, {"f": "mine\n"})
    free.session.send(Revert("undo"))
    await free.session.idle()
    assert free.cards[-1].diff == "= changed f\n@@ -1,1 +1,1 @@\n-mine\n+old"


async def test_a_long_report_is_summarised_by_folder(free, folder):
    put(folder, {f"data/{part}/{number}": str(number) for part in "ab" for number in range(60)} | {"notes": "n"})
    await free.run("rm -r data notes")
    lines = [line for _, line in (await free.undo()).lines()]
    assert lines == ["restored 60 files in data/a/", "restored 60 files in data/b/", "restored notes"]


async def test_build_output_is_counted_after_the_source(free, folder):
    put(folder, {f"build/{number}.o": str(number) for number in range(9)} | {"docs/draft.md": "d"})
    await free.run("rm build/* docs/*")
    assert [line for _, line in (await free.undo()).lines()] == ["restored docs/draft.md", "restored 9 files in build/"]
