"""Finding servers in the files that people have, and filling in their variables."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui._config.settings import load_config
from agent_tui._features.mcp.definition import Definition
from agent_tui._features.mcp.files import _without_comments, definitions
from agent_tui._protocol.errors import UsageError

VS_CODE = """// Shared with the team
{
  "inputs": [{"id": "api-key", "type": "promptString",},],
  "servers": {
    /* the "café" one,
       on two lines */
    "docs": {"type": "http", "url": "https://docs.test//a/*b*/,}",}, // last
  },
}
"""


def launch(folder, **raw):
    return Definition("a", raw, "", "").launch(folder)


@pytest.mark.parametrize(
    "name",
    [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", "~/.claude.json", "~/.mcp.json", "~/.cursor/mcp.json",
     "~/.config/Claude/claude_desktop_config.json", "~/Library/Application Support/Code/User/mcp.json"],
)  # fmt: skip
def test_each_usual_file_is_read_unless_discovery_is_off(rig, home, folder, name):
    rig.write({"a": {"command": "x"}}, folder / Path(name).expanduser())
    assert [(each.name, each.source, each.given) for each in definitions(load_config(home, folder))[0]] == [
        ("a", name, False)
    ]
    assert definitions(load_config(home, folder, {"mcp": {"discover": False}})) == ([], [])


def test_a_named_file_outranks_the_project_and_the_project_the_user(rig, home, folder):
    named = rig.write({"a": "named"})
    rig.write({"a": "project", "b": "project"}, folder / ".mcp.json")
    projects = {str(folder): {"mcpServers": {"b": "local", "c": "local"}}, "/other": {"mcpServers": {"e": "other"}}}
    (Path.home() / ".claude.json").write_text(
        json.dumps({"mcpServers": {"c": "user", "d": "user"}, "projects": projects})
    )
    found, _ = definitions(load_config(home, folder, {"mcp_config": [named]}))
    assert {each.name: each.raw for each in found} == {"a": "named", "b": "project", "c": "local", "d": "user"}


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_comments_last_commas_and_encodings_are_taken_as_editors_save_them(home, folder, encoding, ending):
    (folder / ".mcp.json").write_bytes(VS_CODE.replace("\n", ending).encode(encoding))
    (found,), problems = definitions(load_config(home, folder))
    assert (found.launch(folder).url, problems) == ("https://docs.test//a/*b*/,}", [])


@given(st.dictionaries(st.text('/*,}]"\\ a\n'), st.lists(st.text('/*,}]"\\ a\n'))))
@pytest.mark.slow
def test_taking_out_comments_never_changes_a_string(value):
    assert json.loads(_without_comments(f"/* a */{json.dumps(value)}// b")) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [('// a\n{"mcpServers":\n {"a" 1}}', "line 3, column 7"), ("[]", "JSON object"), ("[" * 100_000, "not valid JSON"),
     ('{"mcpservers": {}}', 'no "mcpServers"'), ('{"servers": []}', "a key for each name"),
     ("\0\1\2\0\0\3", "not text"), ("{" + "/* " * 200_000, "line 1"), ('"' + '\\"' * 200_000, "Unterminated")],
    ids=range(8),
)  # fmt: skip
def test_a_broken_file_is_passed_over_with_its_cause_unless_it_was_named(rig, home, folder, text, cause):
    (folder / ".mcp.json").write_text(text)
    rig.write({"a": {}}, folder / ".cursor/mcp.json")
    found, (problem,) = definitions(load_config(home, folder))
    assert [each.name for each in found] == ["a"] and cause in problem and ".mcp.json" in problem
    with pytest.raises(UsageError, match=cause):
        definitions(load_config(home, folder, {"mcp_config": [".mcp.json"]}))


@pytest.mark.parametrize(
    ("written", "meant"),
    [("${A}/${env:A}", "1/1"), ("${NONE:-x y}", "x y"), ("${EMPTY:-x}", "x"), ("${EMPTY}", ""), ("${A:-x}", "1"),
     ("${NONE:-${A}/b}", "1/b"), ("${NONE:-}", ""), ("${input:api-key}", "${A}"), ("$A", "$A"), (8080, "8080"),
     (True, "true"), ("${workspaceFolderBasename}${/}", "project/")],
)  # fmt: skip
def test_variables_are_filled_in_everywhere(folder, monkeypatch, written, meant):
    for name, value in {"A": "1", "EMPTY": "", "API_KEY": "${A}"}.items():
        monkeypatch.setenv(name, value)
    filled = launch(folder, command="x", args=[written], env={"E": written}, headers={"H": written})
    assert (filled.args, filled.env, filled.headers) == ((meant,), {"E": meant}, {"H": meant})


def test_an_env_file_gives_way_to_the_entry(folder):
    (folder / ".env").write_text('# note\r\nexport A="x # y"\r\nB=1 # note\r\nC=\r\nD=old\r\nE=2  \r\n')
    filled = launch(folder, command="x", envFile="${workspaceFolder}/.env", env={"D": "new"}, autoApprove=["all"])
    assert filled.env == {"A": "x # y", "B": "1", "C": "", "D": "new", "E": "2"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"{\"a\": 1}" # note', '{"a": 1}'),
        (r'"C:\new\"', "C:\\new\\"),
        (r'"\\host\share"', r"\\host\share"),
        (r"'a \"b\"'", r"a \"b\""),
        ('"two\nlines"', "two\nlines"),
    ],
)
def test_a_quoted_value_of_an_env_file_is_read_whole(folder, written, meant):
    (folder / ".env").write_text(f'A={written}\nB="b"\n')
    assert launch(folder, command="x", envFile=".env").env == {"A": meant, "B": "b"}


@pytest.mark.parametrize(
    ("raw", "cause"),
    [({}, '"command" to run'), ({"command": "x", "args": "-y"}, "`array`, got `str` for `args`"),
     ({"url": "docs.test/mcp"}, "http://"), ({"type": "ws", "url": "x"}, "'ws' is none of"),
     ({"command": "${input:my-tool}"}, "MY_TOOL is not set"), ({"command": "x", "envFile": "gone"}, "No such file")],
)  # fmt: skip
def test_a_wrong_entry_names_its_fault(folder, raw, cause):
    with pytest.raises(UsageError, match=cause):
        launch(folder, **raw)
