import pytest

from agent_tui._store.secret_files import MARKER
from agent_tui._tools.editing import commit
from tests.support.files import put, tree

TWINS = "def a():\n    x = 1\n    return x\n\ndef b():\n    x = 1\n    return x\n"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def update(*lines):
    return patch("*** Update File: f", *lines)


@pytest.mark.parametrize(
    ("before", "chunks", "after"),
    [
        ("\ufeffa\r\nb\nc\r\n", [" a", "+n", " b", "-c", "+C"], "\ufeffa\r\nn\r\nb\nC\r\n"),
        ("a\nb", ["@@", "-b", "+c"], "a\nc"),
        ("a\r\nb", ["@@", "+c"], "a\r\nb\r\nc"),
        ("", ["@@", "+c"], "c\n"),
        ("a\nb\n", ["@@ a", "+c"], "a\nc\nb\n"),
        ("a\nb\na\n", ["-a", "+c", "*** End of File"], "a\nb\nc\n"),
        ("a\nb\nc\n", ["@@ -1,1 +1,1 @@", "-c", "+C", "", "@@", "-a", "+A"], "A\nb\nC\n"),
        (TWINS, ["@@ def b", "-    x = 1", "+    x = 2"], TWINS[:30] + TWINS[30:].replace("1", "2")),
        (TWINS, ["@@ def a():", "-    x = 1", "+    x = 2"], TWINS.replace("1", "2", 1)),
        (TWINS, ["-    x = 1", "+    x = 2", "@@", "-    x = 1", "+    x = 2"], TWINS.replace("1", "2")),
        ("a {\n\tb “c” \n}\n", [" a {", '     b "c"', "+        d", " }"], "a {\n\tb “c” \n\t\td\n}\n"),
        ("a:\n\tx\nb:\n    x\n", ["@@ a:", "-    x", "+    y"], "a:\n\ty\nb:\n    x\n"),
    ],
)
async def test_a_patch_changes_the_place_meant_and_keeps_the_other_bytes(agent, folder, before, chunks, after):
    put(folder, {"f": before})
    result = await agent.do("apply_patch", input=update(*chunks))
    assert (folder / "f").read_bytes().decode() == after, result.content
    assert result.content.startswith("Success") and result.verdict.state == "verified"


async def test_a_patch_that_cannot_be_applied_says_why_and_changes_no_file(agent, folder):
    put(folder, {"f": TWINS, "g": "", "old": "Grüße\n".encode("cp1252")})
    (folder / "link").symlink_to("g")
    before = tree(folder)
    causes = {
        ("*** Update File: f", "-    x = 1"): "more than one place in f (lines 2 and 6)",
        ("*** Update File: f", "-    x = 9"): "not found in f, so nothing was changed:\n    x = 9",
        ("*** Update File: f", "@@ def c():", "-    x = 1"): "`def c():` was not found",
        ("*** Update File: f", "-def a():", "@@", "-def a():"): "overlap",
        ("*** Update File: f", "def a():"): "line 5 is `def a():`",
        ("*** Update File: f",): "changes nothing",
        ("*** Update File: f", "*** Move to: g"): "g exists",
        ("*** Update File: none", "+a"): "does not exist",
        ("*** Update File: old", "+é"): "only a guess",
        ("*** Delete File: link",): "is a link",
    }
    for lines, cause in causes.items():
        assert cause in (await agent.do("apply_patch", input=patch("*** Add File: new/a", "+a", *lines))).content
    assert "last line" in (await agent.do("apply_patch", input="*** Begin Patch\n*** Add File: a\n+a")).content
    assert tree(folder) == before and not agent.session.store.effects


async def test_a_patch_of_several_files_is_one_effect_and_a_deletion_asks(agent, folder):
    put(folder, {"run": "a\n", "gone": "x\n", "again": "x\n"})
    (folder / "run").chmod(0o755)
    before = tree(folder)
    agent.answers = ["approve"]
    lines = [f"*** Add File: {folder}/new/a.json", "+{,}", "*** Delete File: gone"]
    lines += ["*** Delete File: again", "*** Add File: again", "+y"]
    lines += ["*** Update File: run", "*** Move to: bin/run", "-a", "+b"]
    result = await agent.do("apply_patch", input=patch(*lines))
    files = {name: content for name, (_, content) in tree(folder).items() if content}
    assert files == {"new/a.json": b"{,}\n", "bin/run": b"b\n", "again": b"y\n"}
    assert tree(folder)["bin/run"][0] == before["run"][0]
    assert "Moved run to bin/run" in result.content and "new/a.json line 1" in result.content
    assert len(agent.cards) == len(agent.session.store.effects) == 1
    await agent.undo()
    assert tree(folder) == before


async def test_a_write_that_fails_half_way_puts_the_earlier_files_back(agent, folder, monkeypatch):
    def full_disk(path, *arguments, write=commit.write_file):
        if path.name == "last":
            raise OSError(28, "No space left on device")
        write(path, *arguments)

    put(folder, {"f": "a\n"})
    before = tree(folder)
    monkeypatch.setattr(commit, "write_file", full_disk)
    result = await agent.do("apply_patch", input=update("+b", "*** Add File: new/a", "+a", "*** Add File: last"))
    assert (result.verdict.state, tree(folder)) == ("failed", before)


async def test_a_patch_keeps_secrets_and_asks_before_it_uncovers_them(agent, folder):
    put(folder, {"a.yml": "password: Xk29fjw0a\n", ".env": "PASSWORD=Xk29fjw0a\n"})
    await agent.do("apply_patch", input=patch("*** Update File: a.yml", f" password: {MARKER}", "+port: 1"))
    assert (folder / "a.yml").read_text() == "password: Xk29fjw0a\nport: 1\n"
    await agent.do("apply_patch", input=patch("*** Update File: .env", "*** Move to: plain.txt"))
    assert "no longer be hidden" in agent.cards[0].reason
    assert "Xk29fjw0a" not in agent.sent + repr(agent.cards)


@pytest.mark.parametrize(
    "line",
    [
        "cd sub && apply_patch <<'EOF'\n{}\nEOF\n",
        'cd "sub" && applypatch <<PATCH\n{}\nPATCH',
        "cd sub && apply_patch '{}'",
    ],
)
async def test_a_patch_sent_through_the_shell_is_an_edit_like_any_other(agent, folder, line):
    put(folder, {"sub/f": "a\r\n"})
    result = await agent.run(line.format(update("-a", "+$b")))
    assert (folder / "sub/f").read_bytes() == b"$b\r\n", result.content
    assert "send it alone" in (await agent.run(f"apply_patch <<EOF\n{update('+c')}\nEOF\nls")).content.lower()


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ({"deny": ["edit_file(f)"]}, ["*** Update File: f", "-none"]),
        ({"deny": ["delete"]}, ["*** Delete File: f"]),
        ({"deny": ["move(f)"]}, ["*** Update File: f", "*** Move to: g"]),
        ({"read_only": True}, ["*** Update File: f", "+b"]),
    ],
)
async def test_a_patch_does_not_get_round_a_rule_for_another_tool(agent, folder, options, lines):
    put(folder, {"f": "a\n"})
    await agent.open(approve="all", **options)
    assert (await agent.do("apply_patch", input=patch(*lines))).status == "denied"
    assert (await agent.run(f"apply_patch <<EOF\n{patch(*lines)}\nEOF")).status == "denied"


@pytest.mark.parametrize(("model", "editor"), [("gpt-5.5", "apply_patch"), ("gpt-4o", "edit_file")])
async def test_each_model_is_offered_the_editor_that_it_knows(agent, server, model, editor):
    await agent.open(model=f"compatible/{model}")
    await agent.turn("Hello.")
    assert {tool["function"]["name"] for tool in server.requests[0]["tools"]} & {"apply_patch", "edit_file"} == {editor}
