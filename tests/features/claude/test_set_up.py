import json
from pathlib import Path

import pytest

from tests.support.agent import call
from tests.support.command import command, model
from tests.support.files import put

SETTINGS = {
    "model": "opus",
    "env": {"MODE": "test"},
    "permissions": {
        "allow": ["Bash(touch:*)"],
        "ask": ["Edit(/docs/**)"],
        "deny": ["Read(./vault/**)", "Bash(rm:*)", "Skill(deploy *)", "EnterWorktree"],
        "defaultMode": "acceptEdits",
    },
    "hooks": {
        "PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "echo GUARDED >&2; exit 2"}]}],
        "PreCompact": [{"hooks": [{"type": "command", "command": "true"}]}],
        "Stop": [{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}],
    },
}
FILES = {
    ".claude/settings.json": json.dumps(SETTINGS),
    "CLAUDE.md": "@docs/style.md @docs/gone.md",
    "docs/style.md": "STYLE",
    "vault/plan": "THE PLAN",
    ".claude/rules/all.md": "ALWAYS",
    ".claude/skills/ship/SKILL.md": "---\ndescription: SHIPS\nallowed-tools: WebSearch\ncontext: fork\n---\nShip.",
    ".claude/commands/fix.md": "Fix issue $1.",
    ".claude/agents/a.md": "---\nname: critic\ndescription: CRITICISES\nmaxTurns: 3\n---\nBe harsh.",
    ".claude/output-styles/terse.md": "Be terse.",
    "opencode.json": "{}",
}
NAMED = ["model, env, permissions.defaultMode", "about EnterWorktree", "PreCompact", "`prompt`", "@docs/gone.md"]
NAMED += ["`allowed-tools`", "`context`", "`maxTurns`", "output-styles", "opencode.json"]


@pytest.mark.slow
def test_a_full_set_up_is_honoured_or_named_once_and_in_doctor(folder, server):
    put(folder, FILES)
    server.add(call("read_file", path="vault/plan"), "Done.")
    first = command(folder, "run", "/fix 7", *model(server))
    sent = json.dumps(server.requests[-1])
    assert all(text in sent for text in ("STYLE", "ALWAYS", "ship: SHIPS", "critic: CRITICISES", "Fix issue 7."))
    assert "THE PLAN" not in sent and "hooks in .claude/settings.json" in first.err
    assert [first.err.count(text) for text in NAMED] == [1] * len(NAMED)

    assert "echo GUARDED" in command(folder, "trust").out
    server.add(call("write_file", path="a", content="x"), "Done.")
    second = command(folder, "run", "Go.", *model(server))
    assert "GUARDED" in json.dumps(server.requests[-1]) and not (folder / "a").exists()
    assert not any(text in second.err for text in NAMED)
    report = command(folder, "doctor", *model(server)).out
    assert all(text in report for text in NAMED)


@pytest.mark.parametrize("name", ["~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"])
async def test_what_tightens_holds_at_once_and_the_rest_waits_for_trust(agent, folder, name):
    file = folder / Path(name).expanduser()
    put(folder, {file: json.dumps(SETTINGS), "vault/plan": "", "old": ""})
    assert (await agent.do("read_file", path="vault/plan")).status == "denied"
    assert (await agent.do("delete", path="old")).status == "denied"
    assert (await agent.do("write_file", path="a", content="x")).ok
    assert (await agent.run("touch b")).status == "declined"
    agent.config().trusted()
    await agent.open()
    assert (await agent.do("write_file", path="c", content="x")).status == "denied"
    assert (await agent.run("touch b")).ok
    file.write_text(file.read_text().replace("GUARDED", "CHANGED"))
    assert "CHANGED" in agent.config().withheld and not agent.config().claude.hooks


async def test_rules_start_at_their_files_folder_from_any_folder_below(agent, folder):
    rules = {"deny": ["Read(./app/one)", "Read(app/two)"], "ask": ["Edit(/app/three)"]}
    put(folder, {".git/HEAD": "", ".claude/settings.json": json.dumps({"permissions": rules})})
    put(folder, {"app/one": "", "app/two": ""})
    agent.folder = folder / "app"
    assert [(await agent.do("read_file", path=name)).status for name in ("one", "two")] == ["denied", "denied"]
    assert (await agent.do("write_file", path="three", content="x")).status == "declined"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_is_read(agent, folder, encoding):
    put(folder, {".claude/settings.json": json.dumps(SETTINGS, indent=2).replace("\n", "\r\n").encode(encoding)})
    assert {"shell(rm *)", "skill(deploy)"} <= set(map(str, agent.config().deny))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"permissions": {"deny": ["Read"],}}', "none of its rules and hooks holds"),
        ("[]", "JSON objects"),
        ('{"permissions": {"deny": [3]}}', "not a text"),
        ('{"hooks": [1]}', "not a JSON object"),
        ('{"hooks": {"Stop": [{"command": "x"}]}}', "`hooks`"),
        ('{"hooks": {"Stop": [{"matcher": "(", "hooks": [{"command": "x"}]}]}}', "not a regular expression"),
    ],
)
def test_a_fault_in_the_settings_is_named_and_stops_nothing(agent, folder, text, named):
    put(folder, {".claude/settings.json": text})
    claude = agent.config().claude
    assert named in str([claude.unread, claude.unhonoured])
