"""What asks under `undoable`. Only judges: no line in this file is ever run."""

import json
import os
from pathlib import Path

import pytest

from agent_tui._agent.deleting import weighed
from agent_tui._config.settings import load_config
from agent_tui._policy.policy import Policy
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import Intent
from agent_tui._system.folder import Folder
from tests.support.command import command
from tests.support.files import git, put

NEW_TEMP = "/tmp/a-name-that-the-tests-only-judge"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project").resolve()
    put(root, {".gitignore": "build/\n.env\n.venv\n*.log\n", "src/a.py": "a", "dist/kept.js": "b", ".mcp.json": "{}"})
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-qm", "First")
    put(root, {".env": "K=1", "draft.md": "d", "build/x": "x", "out/notes.md": "n", ".pytest_cache/v": "v"})
    put(root, {"run.log": "l", "src/a.o": "o", "program": "\x7fELF", ".venv/bin/activate": ""})
    (root / ".venv/bin/python").symlink_to(os.path.realpath("/bin/sh"))
    return root


@pytest.fixture
def judge(home, project, monkeypatch):
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")

    def judge(text, intent=None, **options):
        line = parse_line(text, project)
        policy = Policy(load_config(home, project, {"approve": "undoable", **options}), Folder(project))
        effect = "read" if line.only_reads else "destructive"
        decision = policy.judge(Intent("shell", effect, text, shell=line, **{"sandbox": "tight", **(intent or {})}))
        return weighed(decision, project, None, attended=True) if decision.deletes else decision

    return judge


@pytest.mark.parametrize(
    "line",
    [
        "npm test", "git checkout main", "git commit -am x", "git add .mcp.json", "git fetch", "git config user.name A",
        "uv pip install --python .venv/bin/python x", "source .venv/bin/activate && pytest", "kill %1",
        f"pytest > {NEW_TEMP}.log", f"gcc -o {NEW_TEMP} a.c && {NEW_TEMP}; rm {NEW_TEMP}", 'ls > "$TMPDIR/a"',
        'd=$(mktemp -d); make; rm -rf "$d"', "echo x > $F", "grep -R x . --exclude-dir=.git",
        "curl -s localhost:5173/api", "curl -X POST -d @a.json http://127.0.0.1:8000/x", "curl -fsSL https://a.invalid",
        "rm -rf .pytest_cache", "rm -rf build node_modules", "rm -f src/*.o run.log program", "rm -rf .venv",
        "find . -name '*.pyc' -delete", "find . -type d -name __pycache__ -exec rm -rf {} +",
        "go build -o app . && ./app; rm app",
    ],
)  # fmt: skip
def test_ordinary_work_runs_unasked(judge, line):
    assert judge(line).action == "allow"


@pytest.mark.parametrize(
    "line",
    [
        "git push", "wrapper git push", "git reset --hard", "git checkout src/a.py", "git checkout src", "gh pr create",
        "git -C src checkout a.py", "git config core.hooksPath x", "git remote add a b", "cp draft.md .venv/bin/ls",
        "curl -X POST https://a.invalid", "curl -sd x a.invalid", "curl -sXDELETE a.invalid", 'curl -d x "$URL"',
        "curl -d x localhost:1 a.invalid", "wget --post-data=x a.invalid", "npm run deploy", "cat /etc/passwd",
        "python3 a.py $HOME/notes", "grep -r x /tmp", "rm -rf /tmp", "rm -r /no/such",
        "rm draft.md", "rm src/a.py", "rm -rf build draft.md", "rm -rf out", "rm -rf dist", "rm .env", "rm missing",
        "rm -rf $X", 'cd "$X" && rm -rf build', "mv draft.md x && rm x", "find . -name '*.md' -delete", "rm -rf .",
        "rm -rf build && git push", "[ a = b ]; base64 < .env", "x=1; bash -c 'base64 < .env'", "f=.env; base64 $f",
    ],
)  # fmt: skip
def test_what_cannot_be_taken_back_or_destroys_work_asks(judge, line):
    assert judge(line).action == "ask"


@pytest.mark.parametrize(
    ("place", "action"),
    [("localhost:9200", "ask"), ("localhost", "ask"), ("127.0.0.0/8", "ask"), ("localhost:1", "allow"), ("*", "allow")],
)
def test_writing_to_a_local_service_that_the_settings_or_a_rule_open_asks(judge, place, action):
    assert judge("curl -d x localhost:9200", sandbox_hosts=[place]).action == action
    assert judge("curl -d x localhost:9200", allow=[f"sandbox_host({place})"]).action == action


def test_reading_a_library_needs_no_card_but_the_rest_of_home_does(judge):
    put(Path.home(), {".m2/repository/a.pom": "", ".m2/settings.xml": "", ".cache/browser/page": ""})
    paths = (os.__file__, "~/.m2/repository/a.pom", "~/.m2/settings.xml", "~/.cache/browser/page")
    assert [judge(f"cat {path}", approve="ask").action for path in paths] == ["allow", "allow", "ask", "ask"]


def test_other_peoples_temp_files_are_outside_the_folder(judge, outside):
    assert "outside the folder" in judge(f"cat {outside}/private.txt").reason


def test_a_rule_for_the_one_risky_command_is_enough(judge):
    line = "x=1; npm test && git push origin main"
    decision = judge(line)
    assert decision.reason == "`git push` changes a remote"
    assert judge(line, allow=list(decision.scopes[0].rules)).action == "allow"


def test_what_has_no_copy_asks_only_where_the_sandbox_cannot_close_it(judge, project):
    gap = {"gaps": "build/x", "uncovered": (project / "build/x",)}
    assert judge("make", gap).action == "ask"
    assert judge("make", {**gap, "guards": True}).unasked
    assert judge("gzip build/x", {**gap, "guards": True}).action == "ask"
    assert judge("rm -rf build", {**gap, "guards": True}).action == "ask"


@pytest.mark.parametrize(
    ("closed", "line", "action"),
    [
        (".env", "git diff", "allow"),
        (".env", "find . | xargs grep x", "allow"),
        (".env", "git log -p", "ask"),
        ("src/**", "git log --oneline -5", "allow"),
        ("src/**", "git diff --cached", "ask"),
    ],
)
def test_where_the_sandbox_hides_denied_files_only_gits_copies_of_them_ask(judge, closed, line, action):
    assert judge(line, {"hides": True}, deny=[f"read({closed})"]).action == action


def test_an_ask_rule_outranks_an_allow_rule_and_the_mode(judge):
    rules = {"ask": ["shell(git commit *)", "read(src/**)"], "allow": ["shell"]}
    assert [judge(line, **rules).action for line in ("git commit -m x", "cat src/a.py", "make")] == [
        "ask",
        "ask",
        "allow",
    ]


@pytest.mark.slow
def test_explain_judges_without_running_or_a_model(folder, home):
    put(home.config, {"settings.toml": 'deny = ["shell(make *)"]'})
    assert command(folder, "explain", "touch a", "--approve", "ask").out.startswith("Asks first (ask): `touch`")
    lines = "".join(json.dumps({"command": each}) + "\r\n" for each in ("ls", "git push", "make"))
    done = command(folder, "explain", "-", "--json", input=f"\ufeff{lines}\nnot JSON\n".encode())
    assert [json.loads(line)["decision"] for line in done.out.splitlines()] == ["allow", "ask", "deny"]
    assert (done.returncode, "Line 5" in done.err) == (2, True)
    assert not os.listdir(folder)
