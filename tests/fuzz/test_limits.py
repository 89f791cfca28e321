"""Input past a limit is refused with its cause. The program runs under caps on memory and CPU time, to show that."""

import json
import resource
import subprocess

import pytest

from agent_tui.testing import Reply
from tests.support.agent import PATIENCE
from tests.support.command import PROGRAM, events, model

DEEP = "[" * 100_000
BOMB = "a: &a [x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefghijk", "bcdefghijkl", strict=True)
)
ENDLESS = object()


def capped(folder, *arguments, stdin=subprocess.DEVNULL):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    ran = subprocess.run(
        [*PROGRAM, *arguments],
        cwd=folder,
        stdin=stdin,
        capture_output=True,
        text=True,
        preexec_fn=cap,
        timeout=PATIENCE,
    )
    assert ran.returncode >= 0 and "Traceback" not in ran.stderr and "MemoryError" not in ran.stderr, ran.stderr[-2000:]
    return ran


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "content", "arguments", "cause"),
    [
        (".agent-tui/settings.toml", f"deny = {DEEP}", ["rules"], "settings.toml"),
        (".agent-tui/settings.toml", ENDLESS, ["rules"], "settings.toml"),
        ("mcp.json", DEEP, ["mcp", "--mcp-config", "mcp.json"], "mcp.json"),
        ("mcp.json", ENDLESS, ["mcp", "--mcp-config", "mcp.json"], "mcp.json"),
        ("l/loop.yaml", f"{BOMB}name: *l\nrole: *l", ["loop", "lint", "l"], "loop.yaml"),
        ("l/loop.yaml", f"name: {DEEP}", ["loop", "lint", "l"], "loop.yaml"),
        ("l/loop.yaml", ENDLESS, ["loop", "lint", "l"], "loop.yaml"),
        (".agent-tui/skills/s/SKILL.md", f"---\n{BOMB}description: *l\n---\nx", ["skills"], "SKILL.md"),
        (".agent-tui/skills/s/SKILL.md", ENDLESS, ["skills"], "SKILL.md"),
        ("r.jsonl", DEEP, ["replay", "r.jsonl"], "r.jsonl"),
        ("r.jsonl", ENDLESS, ["replay", "r.jsonl"], "r.jsonl"),
        ("plan.md", ENDLESS, ["plan", "--from", "plan.md", "MODEL"], "plan.md"),
        ("t.csv", ENDLESS, ["scan", "Which?", "t.csv", "MODEL"], "t.csv"),
        ("t.jsonl", DEEP, ["scan", "Which?", "t.jsonl", "MODEL"], "t.jsonl"),
    ],
    ids=lambda value: "endless" if value is ENDLESS else value[:14] if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_named(folder, server, path, content, arguments, cause):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    with (folder / path).open("w") as file:
        if content is ENDLESS:  # 3 GB, of which only the start takes room on the disk
            file.write("a" * 200_000)
            file.truncate(3 << 30)
        else:
            file.write(content)
    ran = capped(folder, *(word for each in arguments for word in (model(server) if each == "MODEL" else [each])))
    assert cause in ran.stdout + ran.stderr and len(ran.stdout + ran.stderr) < 5000


@pytest.mark.parametrize("arguments", [["run", "-", "MODEL"], ["memory", "add", "-"]])
def test_endless_standard_input_is_refused(folder, server, arguments):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        words = (word for each in arguments for word in (model(server) if each == "MODEL" else [each]))
        ran = capped(folder, *words, stdin=endless.stdout)
        endless.kill()
    assert ran.returncode == 2 and "Standard input" in ran.stderr


@pytest.mark.slow
def test_a_models_monstrous_calls_each_get_a_result_and_the_session_can_be_resumed(folder, server):
    calls = [
        ("read_file", f'{{"path": {DEEP}'),
        ("read_file", '{"path": ' + "[" * 400 + "]" * 400 + "}"),
        ("invoke", json.dumps({"name": "read_file", "arguments": '{"path": ' + "[" * 900 + "]" * 900 + "}"})),
        ("shell", json.dumps({"command": "echo " + "$(" * 20_000})),
        ("shell", json.dumps({"command": "echo " + "{a,b}" * 5000})),
        ("grep", json.dumps({"pattern": "(" * 50_000})),
    ]
    unclosed = "```\n" + "x. <tool_call>\n" * 30_000
    server.add(Reply(calls=calls), "Done.", unclosed)
    printed = events(capped(folder, "run", "Go.", "--json", *model(server)).stdout)
    assert [each["ok"] for each in printed if each["type"] == "tool_result"] == [False] * len(calls)
    assert printed[-1]["stop"] == "end"
    (folder.parent / "home/settings.toml").write_text('detectors = false\ntext_tools = "always"')
    assert capped(folder, "run", "More.", "--continue", *model(server)).returncode == 0
    assert capped(folder, "audit").stdout.count('"tool_call"') == len(calls)
