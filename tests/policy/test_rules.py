"""How rules are spelt: Claude Code's syntax, and file systems that ignore case. Only judges."""

import unicodedata

import pytest

from agent_tui._config.claude_rules import from_claude
from agent_tui._config.settings import load_config
from agent_tui._policy import spelling
from agent_tui._policy.matching import covers_path
from agent_tui._policy.policy import Policy
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import Folder
from tests.support.files import put


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Bash", "shell"),
        ("Bash(*)", "shell"),
        ("Bash(npm run test:*)", "shell(npm run test *)"),
        ("Bash(git diff *)", "shell(git diff *)"),
        ("Bash(make && make test)", "shell(= make && make test)"),
        ("Read(./.env)", "read(./.env)"),
        ("Read(~/.zshrc)", "read(~/.zshrc)"),
        ("Read(//etc/**)", "read(/etc/**)"),
        ("Edit(/src/**)", "write(BASE/src/**)"),
        ("WebFetch(domain:example.com)", "web_fetch(example.com)"),
        ("WebSearch", "web_search"),
        ("mcp__s__t", "s_t"),
        ("mcp__s", "s_*"),
    ],
)
def test_claude_codes_rules_become_ours(folder, theirs, ours):
    assert str(from_claude(theirs, "allow", base=folder, origin="")) == ours.replace("BASE", str(folder))


@pytest.mark.parametrize(
    "theirs", ["Bash(git * main)", "Task(Explore)", "Unheard", "WebFetch(x)", "Bash(echo 'a)", "("]
)
def test_a_rule_that_cannot_be_honoured_says_why(folder, theirs):
    with pytest.raises(UsageError):
        from_claude(theirs, "allow", base=folder, origin="")


@pytest.mark.parametrize("folds", [False, True])
def test_a_path_rule_folds_names_only_where_the_file_system_does(folder, monkeypatch, folds):
    apart = unicodedata.normalize("NFD", "café")
    put(folder, {"Secrets/x": "", f"{apart}/x": ""})
    if spelling.ignores_case(folder / "Secrets"):
        folds = True
    elif folds:  # No such file system can be made without privileges, so only the lookup stands in for one.
        monkeypatch.setattr(spelling.os.path, "lexists", lambda _: True)
    assert covers_path("secrets/**", folder / "Secrets/x", folder) == folds
    assert covers_path("*.pem", folder / "Secrets/new.PEM", folder) == folds
    assert covers_path("café/**", folder / apart / "x", folder) == folds
    assert not covers_path("other/**", folder / "Secrets/x", folder)


@pytest.mark.parametrize(
    ("rules", "action"),
    [
        ({"deny": ["write(a)"]}, "deny"),
        ({"deny": ["edit_file"]}, "deny"),
        ({"deny": ["delete(b)"]}, "deny"),
        ({"allow": ["edit_file"]}, "ask"),
        ({"allow": ["edit_file", "delete"]}, "allow"),
    ],
)
def test_a_patch_falls_under_the_rules_for_what_it_does(home, folder, rules, action):
    patch = Intent(
        "apply_patch", "destructive", "a, b", writes=(folder / "a", folder / "b"), also=(("delete", folder / "b"),)
    )
    assert Policy(load_config(home, folder, rules), Folder(folder)).judge(patch).action == action
