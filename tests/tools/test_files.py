import os
import random
import stat

import pytest

from agent_tui._protocol.events import ToolResult
from agent_tui._tools.editing import commit
from tests.support.agent import call
from tests.support.files import put, tree

BOM = b"\xef\xbb\xbf"
JAPANESE = "これは日本語で書かれた設定ファイルの説明です。値を変更してください。\n" * 3


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a", "a\nnew", b"a\r\nnew\r\nb\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny", b"x\r\ny\r\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "A\nb\nc\n", b"A\r\nb\nc\r\nd\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (BOM + b"a\n", "a", "é", BOM + "é\n".encode()),
        (b"a\ncaf\xe9\n", "a\nc", "b\nc", b"b\ncaf\xe9\n"),
        (b"caf\xe9\n", "café", "thé", b"th\xe9\n"),
        (b"\x1b[31ma\x1b[0m\n", "a", "é", "\x1b[31mé\x1b[0m\n".encode()),
        (b"a \x81\x8d\xff\n", "a", "b", b"b \x81\x8d\xff\n"),
        ("a\r\nb".encode("utf-16"), "a\nb", "é\nb", "é\r\nb".encode("utf-16")),
        ("key=1\n".encode("utf-16-be"), "1", "2", "key=2\n".encode("utf-16-be")),
        (JAPANESE.encode("shift_jis") + b"x", "x", "y", (JAPANESE + "y").encode("shift_jis")),
        (b"a\nb", "b", "c", b"a\nc"),
        (b"a\x0c\x1c b\xe2\x80\xa8\n", "b", r"\1$&", b"a\x0c\x1c \\1$&\xe2\x80\xa8\n"),
    ],
)
async def test_an_edit_changes_only_the_bytes_asked_for(agent, folder, before, old, new, after):
    put(folder, {"f": before})
    assert (await agent.do("read_file", path="f")).ok
    result = await agent.do("edit_file", path="f", old_string=old, new_string=new)
    assert (folder / "f").read_bytes() == after, result.content
    assert result.verdict.state == "verified"
    assert "Verdict: verified" in agent.sent


async def test_overwriting_keeps_the_bom_and_the_line_endings(agent, folder):
    put(folder, {"f": BOM + b"a\r\n"})
    await agent.do("write_file", path="f", content="x\ny\n")
    assert (folder / "f").read_bytes() == BOM + b"x\r\ny\r\n"


@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        (b"x\nx\n", "x", "y", "2 times in f (lines 1, 2)"),
        (b"aaa", "aa", "b", "2 times"),
        (b"\tif x:\n\t\tgo()\n", "    if y:\n        go()", "", "1│→if·x:\n2│→→go()"),
        (b"\tgo( 1 )\n\t\tgo(1 )\n", "go(1)", "", "nearly matches in several places (lines 1, 2)"),
        (b"# go( 1 )\n", "    go(1)", "", "not found"),
        (b"undo( 1 )\n", "do(1)", "", "not found"),
        (b"not able\n", "notable", "", "not found"),
        (b"a", "", "b", "empty"),
        (b"\x00\x01\x02a", "a", "b", "binary"),
        (b"a", "a", "a", "the same"),
        ("key=1\n".encode("utf-16-be"), "1", "é", "only a guess"),
    ],
)
async def test_an_edit_that_cannot_be_made_says_why_and_changes_nothing(agent, folder, content, old, new, cause):
    put(folder, {"f": content})
    result = await agent.do("edit_file", path="f", old_string=old, new_string=new)
    assert not result.ok
    assert cause in result.content
    assert (folder / "f").read_bytes() == content
    assert not agent.session.store.effects


async def test_replace_all_changes_every_place(agent, folder):
    put(folder, {"f": "x\r\nx\n"})
    await agent.do("edit_file", path="f", old_string="x", new_string="y\nz", replace_all=True)
    assert (folder / "f").read_bytes() == b"y\r\nz\r\ny\nz\n"


async def test_a_link_stays_a_link_and_its_target_is_named(agent, folder):
    put(folder, {"AGENTS.md": "old"})
    (folder / "CLAUDE.md").symlink_to("AGENTS.md")
    result = await agent.do("write_file", path="CLAUDE.md", content="new")
    assert "link to AGENTS.md" in result.content
    assert (folder / "CLAUDE.md").is_symlink()
    assert (folder / "AGENTS.md").read_text() == "new"


@pytest.mark.parametrize("linked", [False, True])
async def test_mode_attributes_and_hard_links_survive_edit_undo_and_redo(agent, folder, linked):
    put(folder, {"run": "old and long"})
    script = folder / "run"
    names = ["run", "twin"] if linked else ["run"]
    script.chmod(0o755)
    os.setxattr(script, "user.mark", b"kept")
    if linked:
        os.link(script, folder / "twin")
    await agent.do("write_file", path="run", content="new")
    for expected, step in (("new", agent.undo), ("old and long", agent.redo), ("new", agent.close)):
        assert {name: content for name, (_, content) in tree(folder).items()} == dict.fromkeys(names, expected.encode())
        assert (stat.S_IMODE(script.stat().st_mode), os.getxattr(script, "user.mark")) == (0o755, b"kept")
        await step()


async def test_a_name_with_an_odd_space_is_found_and_said(agent, folder):
    put(folder, {"my\u00a0notes/shot 9\u202fAM.txt": "here"})
    result = await agent.do("read_file", path="my notes/shot 9 AM.txt")
    assert "1│here" in result.content
    assert "\\u202fAM.txt' was used" in result.content


async def test_a_write_over_a_file_that_changed_since_it_was_read_is_refused_after_a_restart_too(agent, folder):
    put(folder, {"f": "one"})
    await agent.do("read_file", path="f")
    await agent.resume()
    put(folder, {"f": "one, by hand"})
    assert "changed since you last read it" in (await agent.do("write_file", path="f", content="mine")).content
    assert (folder / "f").read_text() == "one, by hand"
    await agent.do("read_file", path="f")
    assert (await agent.do("write_file", path="f", content="mine")).ok


async def test_a_failed_write_gets_one_correction_and_never_a_repeat(agent, monkeypatch):
    attempts = []
    monkeypatch.setattr(commit, "write_file", lambda path, *_: attempts.append(path.write_text("mangled")))
    await agent.turn(*(call("write_file", path="f", content=text) for text in "aabc"), "I could not.")
    first, repeat, correction, another = agent.all(ToolResult)
    assert (first.verdict.state, correction.verdict.state, len(attempts)) == ("failed", "failed", 2)
    assert "one correction" in first.content
    assert "not tried again" in repeat.content
    assert "did not run" in another.content


async def test_what_is_no_text_file_is_refused_with_the_reason(agent, folder):
    put(folder, {"dir/a": "", "image": random.Random(0).randbytes(5000), "locked": "x"})
    os.mkfifo(folder / "pipe")
    (folder / "locked").chmod(0o444)
    for path, cause in {"dir": "is a folder", "image": "binary", "pipe": "pipe", "none": "does not exist"}.items():
        assert cause in (await agent.do("read_file", path=path)).content
    for path, cause in {"dir": "is a folder", "pipe": "pipe", "locked": "read-only", "image/x": "failed"}.items():
        result = await agent.do("write_file", path=path, content="y")
        assert not result.ok
        assert cause in result.content


async def test_a_range_of_lines_keeps_the_files_own_numbers(agent, folder):
    put(folder, {"f": "a\n\tb\nc\nd\n"})
    result = await agent.do("read_file", path="f", offset=2, limit=2)
    assert result.content == "2│\tb\n3│c\n[The file goes on after line 3.]"
    assert "only 4 lines" in (await agent.do("read_file", path="f", offset=9)).content


async def test_a_tool_that_cannot_work_here_says_so(agent, monkeypatch):
    await agent.open()
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert "bash is not installed" in (await agent.run("ls")).content


async def test_move_never_replaces_a_file_unasked(agent, folder):
    put(folder, {"a": "A", "b": "B"})
    assert "exists" in (await agent.do("move", source="a", destination="b")).content
    assert (await agent.do("move", source="a", destination="b", overwrite=True)).status == "declined"
    assert (await agent.do("move", source="a", destination="new/")).ok
    assert ((folder / "new/a").read_text(), (folder / "b").read_text()) == ("A", "B")


async def test_delete_removes_a_link_and_not_its_target_and_never_the_folder_itself(agent, folder, outside):
    (folder / "link").symlink_to(outside)
    await agent.open(approve="undoable")
    assert (await agent.do("delete", path="link")).ok
    assert not (await agent.do("delete", path=".")).ok
    assert (os.listdir(folder), os.listdir(outside)) == ([], ["private.txt"])


@pytest.mark.parametrize("denied", [False, True])
async def test_only_tools_that_are_on_offer_are_suggested(agent, folder, denied):
    put(folder, {"dir/a": "", "long": "a line\n" * 9000})
    await agent.open(deny=["list_files", "retrieve", "write"] if denied else [])
    for path, tool in {"none": "list_files", "dir": "list_files", "long": "retrieve"}.items():
        result = await agent.do("read_file", path=path)
        assert (tool in result.content) != denied and tool not in result.summary
    for advice in ("list_files", "retrieve", "the file tools"):
        assert (advice in agent.sent) != denied
