"""Edits that land the first time, and never in the wrong place."""

import json
import random
import unicodedata
from pathlib import Path

import pytest

from agent_tui._store.secret_files import MARKER
from agent_tui._system.line_matching import differences, equal_lines
from agent_tui._system.syntax import new_faults
from tests.support.files import put


async def edit(agent, path, old, new, **more):
    return await agent.do("edit_file", path=path, old_string=old, new_string=new, **more)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (
            "f() {\n\tif x {\n\t\tgo()\n\t}\n}\n",
            "    if x {\n        go()\n    }",
            "    if x {\n        for y {\n            go()\n        }\n    }",
            "f() {\n\tif x {\n\t\tfor y {\n\t\t\tgo()\n\t\t}\n\t}\n}\n",
        ),
        ("a:\n    b:\n        c\n", "b:\n    c\n", "b:\n    d\ne\n", "a:\n    b:\n        d\n    e\n"),
        ("a:\n  b:\n    c\n", "    b:\n        c", "    b:\n        c:\n            d", "a:\n  b:\n    c:\n      d\n"),
        ("a:\n    b:\n        c\n", "\tb:\n\t\tc", "\tb:\n\t\tc:\n\t\t\td", "a:\n    b:\n        c:\n            d\n"),
        ("a:\n    b=1\n    c\n", "b = 1\n    c", "b = 2\n    c\n    d", "a:\n    b = 2\n    c\n    d\n"),
        ("a:\n    b=1\n", "b = 1", "if c:\n    b = 1", "a:\n    if c:\n        b = 1\n"),
        ("a:\n    b=1\n", "b = 1", "b = 1\n    c", "a:\n    b=1\n    c\n"),
        ("a  \r\nb \r\nc\r\n", "a\nb\n", "a\nx\n", "a  \r\nx \r\nc\r\n"),
        ("a\n\nb\n", "a \n \nb ", "a \n \nb \nc", "a\n\nb\nc\n"),
        ("a\n\tb\nc\n", "    b\n", "", "a\nc\n"),
        ("a\n\tb\nc\n", "\n    b", "", "a\nc\n"),
        ("a\n\n\nb\n", "a\n\nb", "a\n\nc", "a\n\nc\n"),
        ("x = 1", "x = 1 \n", "x = 2\n", "x = 2"),
        ("He said “it’s red” — twice.\n", 'said "it\'s red" - twice', 'said "it\'s blue" - twice', None),
        ('f("a")\ng("b")\n', "f('a')\ng('b')", "f('a')\ng('c')", "f(\"a\")\ng('c')\n"),
        (unicodedata.normalize("NFD", "café = 1\n"), "café = 1", "tea = 1", "tea = 1\n"),
        ("a\u00a0b ﬁle…\n", "a b file...", "c", "c\n"),
        ("  f(a,\n    b)\n", "f(a, b)", "f(c)", "  f(c)\n"),
    ],
)
async def test_text_that_differs_only_in_form_is_edited_and_the_model_is_told(agent, folder, before, old, new, after):
    put(folder, {"f": before})
    result = await edit(agent, "f", old, new)
    assert (folder / "f").read_bytes().decode() == (after or before.replace("red", "blue")), result.content
    assert "only apart from white space" in result.content


async def test_several_edits_are_one_change_and_all_or_nothing(agent, folder):
    put(folder, {"f": "a b a c\n"})
    edits = [{"old_string": "a", "new_string": "x", "replace_all": True}, {"old_string": "x c", "new_string": "y"}]
    failed = await agent.do("edit_file", path="f", edits=[*edits, {"old_string": "none", "new_string": ""}])
    assert "edit 3 was not found" in failed.content
    assert (folder / "f").read_text() == "a b a c\n"
    assert (await agent.do("edit_file", path="f", edits=json.dumps(edits))).ok
    assert (folder / "f").read_text() == "x b y\n"
    assert len(agent.session.store.effects) == 1
    assert "both" in (await agent.do("edit_file", path="f", old_string="x")).content


async def test_an_edit_applies_after_a_formatter_but_overwriting_still_needs_a_new_read(agent, folder):
    put(folder, {"f": "a=1\nb=2\n"})
    await agent.do("read_file", path="f")
    put(folder, {"f": "a = 1\nb = 2\n"})
    assert "had also changed" in (await edit(agent, "f", "b=2", "b=3")).content
    assert "changed since" in (await agent.do("write_file", path="f", content="")).content
    assert (folder / "f").read_text() == "a = 1\nb=3\n"


async def test_overwriting_a_file_that_was_never_read_is_told_to_the_model_and_the_user(agent, folder):
    put(folder, {"f": "precious\nwork\n"})
    result = await agent.do("write_file", path="f", content="new\n")
    assert "2 lines that you had not read" in result.content and "precious" in result.content
    assert "2 lines that the model had not read" in result.summary
    assert "not read" not in (await agent.do("write_file", path="f", content="newer\n")).content


@pytest.mark.parametrize(
    ("encoding", "said", "added"),
    [
        ("gbk", "主函数", "返回"),
        ("big5", "主程式", "傳回"),
        ("cp1251", "привет", "выход"),
        ("cp1250", "Łódź", "żółć"),
        ("cp1254", "Şişli", "ığ"),
    ],
)
async def test_text_beyond_ascii_is_written_only_once_the_encoding_is_named(agent, folder, encoding, said, added):
    text = f"/* {said} */\nint main() {{ return 0; }}\n"
    put(folder, {"a.c": text.encode(encoding)})
    assert "only a guess" in (await agent.do("read_file", path="a.c")).content
    assert "only a guess" in (await edit(agent, "a.c", "0;", f"0; /* {added} */")).content
    assert not (await agent.do("write_file", path="a.c", content=f"/* {added} */")).ok
    assert (folder / "a.c").read_bytes() == text.encode(encoding)
    assert said in (await agent.do("read_file", path="a.c", encoding=encoding)).content
    assert said in (await agent.do("grep", pattern=said, encoding=encoding)).content
    assert "cannot hold" in (await edit(agent, "a.c", "0;", "😀", encoding=encoding)).content
    assert added in (await edit(agent, "a.c", "0;", f"0; /* {added} */", encoding=encoding)).diff
    assert (folder / "a.c").read_bytes() == text.replace("0;", f"0; /* {added} */").encode(encoding)


async def test_a_named_encoding_is_checked_and_used_for_a_new_file(agent, folder):
    assert "not a known encoding" in (await agent.do("write_file", path="f", content="é", encoding="base64")).content
    await agent.do("write_file", path="f", content="é", encoding="utf-16")
    assert (folder / "f").read_bytes() == "é".encode("utf-16")


SECRETS = "prod:\r\n  password: Xk29fjw0a\r\ndev:\r\n  password: Pq71mzt4b\r\n"
SHOWN = f"prod:\n  password: {MARKER}\ndev:\n  password: {MARKER}\n"


@pytest.mark.parametrize(
    ("old", "new", "after"),
    [
        (f"{MARKER}\ndev:", f"{MARKER}\n  port: 1\ndev:", SECRETS.replace("dev", "  port: 1\r\ndev")),
        (
            SHOWN,
            f"dev:\n  password: {MARKER}\nprod:\n  password: {MARKER}\n",
            "dev:\r\n  password: Pq71mzt4b\r\nprod:\r\n  password: Xk29fjw0a\r\n",
        ),
        (
            f"dev:\n  password: {MARKER}",
            f"dev:\n  db_password: {MARKER}",
            SECRETS.replace("password: P", "db_password: P"),
        ),
        (SHOWN, f"a:\n  password: {MARKER}\nb:\n  password: {MARKER}\n", None),
        ("dev:", f"test:\n  password: {MARKER}\ndev:", None),
        (f"dev:\n  password: {MARKER}", f"dev:\n  note: {MARKER}", None),
        ("password: Xk29", "password: ", None),
        ("CTED]\ndev", "\ndev", None),
    ],
)
async def test_a_marker_in_an_edit_keeps_its_own_secret_or_the_edit_is_refused(agent, folder, old, new, after):
    put(folder, {"a.yml": SECRETS})
    result = await edit(agent, "a.yml", old, new)
    assert (result.ok, (folder / "a.yml").read_bytes().decode()) == (after is not None, after or SECRETS)
    assert not agent.cards and "fjw0a" not in agent.sent + result.diff


async def test_replacing_a_hidden_value_asks_first(agent, folder):
    put(folder, {"a.yml": SECRETS})
    agent.answers = ["decline", "approve"]
    for expected in (SECRETS, SECRETS.replace("Pq71mzt4b", "${PASSWORD}")):
        await edit(agent, "a.yml", f"dev:\n  password: {MARKER}", "dev:\n  password: ${PASSWORD}")
        assert (folder / "a.yml").read_bytes().decode() == expected
    assert "overwrites secrets" in agent.cards[0].reason


async def test_the_card_of_an_edit_that_uncovers_a_secret_does_not_show_it(agent, folder):
    put(folder, {"a.yml": SECRETS})
    await edit(agent, "a.yml", "dev:\n  password", "dev:\n  note")
    assert "no longer be hidden" in agent.cards[0].reason
    assert "Pq71mzt4b" not in repr(agent.cards[0])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "import os", "import os ("),
        ("a.py", "type X = int", "  x = 1"),
        ("a.json", '{"a": 1}', '{"a": 1,}'),
        ("tsconfig.json", '{"a": 1, /* why */}', '{"a": 1 "b": 2}'),
        ("a.jsonl", "{}", "{"),
        ("a.toml", "a = 1", "a = "),
        ("a.yml", "a: !Ref b", "a: b: c"),
        ("a.xml", "<a/>", "<a></b>"),
        ("a.js", "let a = <b/>;", "let a = (;"),
        ("a.ts", "let a: number = 1;", "let a: = 1;"),
        ("a.tsx", "let a: B = <b/>;", "let a = <b>;"),
        ("a.go", "package a", "func a( {"),
        ("a.rs", "fn a() {}", "fn a() { let = }"),
        ("A.java", "class A {}", "class A { int a }"),
        ("a.c", "int a;", "int a() { return 1 }"),
        ("a.cpp", "class A {};", "class A { int a( };"),
        ("a.cs", "class A {}", "class A { int a }"),
        ("a.rb", "def a; end", "def a(; end"),
        ("a.php", "<?php a();", "<?php a(;"),
        ("a.css", "a { b: c }", "a { b: c; }}"),
        ("a.sh", "if a; then b; fi", "if a; then b; )"),
    ],
)
def test_a_new_syntax_error_is_named_with_its_line_and_an_old_one_is_not(name, good, bad):
    path = Path(name)
    assert new_faults(path, None, f"\n{good}\n") == []
    assert new_faults(path, f"\n{good}\n", f"\n{bad}\n")[0].line == 2
    assert new_faults(path, f"\n{bad}\n", f"\n\n{bad}\n") == []


async def test_a_write_that_breaks_the_syntax_is_not_called_verified(agent, folder):
    put(folder, {"a.py": "x = 1\nimport os\n"})
    result = await edit(agent, "a.py", "os", "os (")
    assert result.ok and result.verdict.state == "unverified"
    assert "1 new syntax error: a.py line 2" in agent.sent
    assert (await edit(agent, "a.py", "os (", "os")).verdict.state == "verified"


def test_a_macro_in_a_new_c_file_is_not_taken_for_an_error():
    assert new_faults(Path("a.c"), None, "API_CALL void WINAPI a(void) NOTHROW;\n") == []


def test_a_second_error_in_a_broken_file_is_found():
    broken = "print 'old'\n\n\nx = 1\n"
    assert [fault.line for fault in new_faults(Path("a.py"), broken, broken + "def f(:\n    pass\n")] == [5]


def test_lines_that_are_paired_are_equal_and_in_order():
    pick = random.Random(1)
    for _ in range(500):
        words = [str(number) for number in range(pick.choice([2, 5, 40]))]
        old, new = (pick.choices(words, k=pick.randrange(30)) for _ in "ab")
        pairs = equal_lines(old, new)
        assert all(old[one] == new[other] for one, other in pairs)
        assert all(sorted(set(side)) == list(side) for side in zip(*pairs, strict=True))
        patched = list(old)
        for gap in reversed(differences(old, new)):
            patched[gap.old.start : gap.old.stop] = new[gap.new.start : gap.new.stop]
        assert patched == new


def test_a_diff_of_repeating_lines_holds_only_what_changed():
    old = ["{", "a", "b", "}"] * 5000
    new = [line.replace("a", "x") for line in old]
    assert {(len(gap.old), len(gap.new)) for gap in differences(old, new)} == {(1, 1)}


@pytest.mark.slow
async def test_python_runs_an_edit_of_the_same_size_made_within_the_same_second(agent, folder):
    put(folder, {"answer.py": "print(0)\n"})
    await agent.open(approve="all")
    for number in range(1, 5):  # not every one of these can be in a new second
        await edit(agent, "answer.py", str(number - 1), str(number))
        assert (await agent.run("python -S -m answer")).content.startswith(f"{number}\n")
