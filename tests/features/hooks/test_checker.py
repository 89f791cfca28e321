import dataclasses

import pytest

from agent_tui._features.hooks import checker
from agent_tui._features.hooks.findings import findings_in, new_findings
from agent_tui._protocol.events import ToolResult
from tests.support.agent import call
from tests.support.files import put

FINDS_BAD = 'grep -Hn bad "$AGENT_TUI_PATH"'


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(checker, "PROMPT_SECONDS", 60)


async def checked_by(agent, run, **options):
    await agent.open(hooks=[{"on": "check", "paths": ["*.txt"], "run": run}], **options)
    return agent.session.context.sandbox


def add(line, path="a.txt"):
    return {"path": path, "old_string": "top\n", "new_string": f"top\n{line}\n"}


@pytest.mark.parametrize("has_view", [True, False])
async def test_only_the_findings_that_a_write_brings_are_shown(agent, folder, has_view):
    put(folder, {"a.txt": "top\nbad old\n", "b.md": "top\n"})
    sandbox = await checked_by(agent, FINDS_BAD)
    if not has_view:
        sandbox.can = dataclasses.replace(sandbox.can, namespaces=False)
    assert "checker" not in (await agent.do("edit_file", **add("good"))).content
    assert "checker" not in (await agent.do("edit_file", **add("bad", "b.md"))).content
    content = (await agent.do("edit_file", **add("bad new"))).content
    assert "1 new finding:" in content and "a.txt:2:bad new" in content and "bad old" not in content
    assert (folder / "a.txt").read_text() == "top\nbad new\ngood\nbad old\n"


async def test_a_checker_runs_in_the_sandbox_and_one_that_is_missing_is_named(agent, outside):
    sandbox = await checked_by(agent, f"touch {outside}/escaped; no-such-linter")
    assert "no-such-linter: command not found" in (await agent.do("write_file", path="a.txt", content="x")).content
    assert not sandbox.kind or not (outside / "escaped").exists()


async def test_a_slow_checker_holds_up_no_call_and_reports_before_the_turn_ends(agent, folder, monkeypatch):
    put(folder, {"a.txt": "top\nbad old\n"})
    monkeypatch.setattr(checker, "PROMPT_SECONDS", 0)
    if not (await checked_by(agent, f"until test -e go; do sleep 0.05; done; {FINDS_BAD}")).can.namespaces:
        pytest.skip("without a throwaway view, the write waits for the checker")
    edits = [call("edit_file", **add("bad one")), call("edit_file", **add("bad two"))]
    done = await agent.turn(*edits, call("write_file", path="go", content=""), "Written.", "I see.")
    assert "still running" in agent.all(ToolResult)[0].content
    assert "2 new findings" in agent.sent and ":bad old" not in agent.sent and done.stop == "end"


RUST = (
    "warning: unused variable: `{0}`\n --> a.rs:{1}:9\n  |\n{1} |     let {0} = 1;\n  |         ^ help: prefix it\n\n"
)


@pytest.mark.parametrize(
    ("earlier", "now", "new"),
    [
        ("a.py:1:1: E1 x\nFound 1 error.", "a.py:1:1: E2 x\na.py:2:1: E1 x\nFound 2 errors.", ["a.py:1:1: E2 x"]),
        ("a.py:1: x\na.py:2: y\nFound 2 errors", "a.py:1: y\nFound 1 error", []),
        ("a.py:1: x", "a.py:1: x\na.py:7: x", ["a.py:7: x"]),
        ("/a.js\n  3:1  error  x", "/a.js\n  1:1  error  y\n  4:1  error  x\n\n2 problems", ["  1:1  error  y"]),
        (RUST.format("a", 2), RUST.format("b", 2) + RUST.format("a", 3), [RUST.format("b", 2).rstrip()]),
        ("Checked in 1.20s", "Checked in 13ms\nThe title is missing", ["The title is missing"]),
    ],
)
def test_a_finding_that_has_only_moved_is_not_new(earlier, now, new):
    assert new_findings(findings_in(now, 1), findings_in(earlier, 1)) == new
