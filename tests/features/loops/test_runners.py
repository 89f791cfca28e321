"""The agent CLIs and Docker are stand-ins here. scripts/loop-tools runs the real Codex and Claude Code."""

import asyncio
import json
from pathlib import Path

import pytest

from agent_tui._features.loops.result import diff
from agent_tui._features.loops.run import run_loop
from agent_tui._features.registry import open_session
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.loops import CHECK, FIX, busy, ending, lap, make, plan, result, run, stand_in

FIXING = 'echo "$@" > seed/arguments; cat > seed/prompt; echo right > seed/answer.txt'


@pytest.mark.parametrize(
    ("laps", "reason"),
    [
        (busy(1), "no entry for lap 2"),
        ([lap({"../escaped": ""})], "outside the scratch copy"),
        ([lap({"seed/check.sh": CHECK, **FIX})], "seed/check.sh is protected"),
    ],
)
async def test_a_cassette_that_runs_out_or_oversteps_is_an_error(folder, tmp_path, laps, reason):
    failed = await run(make(folder, *laps))
    assert failed.status == "ERROR" and reason in failed.end.reason
    assert not (tmp_path / "tmp/escaped").exists()


async def test_a_cassettes_catch_all_serves_every_further_lap(folder):
    assert ending(await run(make(folder, lap(lap="*"), *busy(1, lap=1)))) == ("HALT", 4)


async def test_the_next_prompt_holds_the_gates_failure_and_the_loops_memory(folder):
    script = "cat > seed/prompt; grep -q 'is not right' seed/prompt && echo right > seed/answer.txt; exit 7"
    done = await run(make(folder, script=script, files={"STATE.md": "Capitals were tried."}))
    assert ending(done) == ("DONE", 2)
    wanted = "Fix seed/answer.txt.", "Capitals were tried.", "lap 2 of at most 5", "Lap 1 changed seed/prompt"
    assert all(text in result(done, "seed/prompt") for text in wanted)


async def test_a_python_function_runs_in_a_process_of_its_own(folder, outside, monkeypatch):
    (outside / "helper.py").write_text("WORD = 'right'")
    monkeypatch.setenv("PYTHONPATH", str(outside))
    glue = (
        "from pathlib import Path\nfrom helper import WORD\n"
        "def work(prompt, workspace):\n"
        "    print('noise'); Path(workspace, 'seed/answer.txt').write_text(WORD)\n"
        "    return {'agent_claimed_done': True, 'tokens': 9, 'log': prompt[:6]}\n"
    )
    runner = {"default": "python_callable", "module_path": "loops.other-name.glue", "function_name": "work"}
    done = await run(make(folder, runner=runner, files={"glue.py": glue}))
    assert (done.status, done.tokens, done.laps[0].claim, done.laps[0].said) == ("DONE", 9, True, "# Goal")


@pytest.mark.parametrize(
    ("body", "reason"),
    [("import absent", "No module named 'absent'"), ("return 1", "not a dict"), ("exit()", "failed")],
)
async def test_a_python_function_that_breaks_is_an_error(folder, body, reason):
    runner = {"default": "python_callable", "module_path": "glue.py"}
    glue = f"def run_turn(*_):\n    {body}"
    failed = await run(make(folder, runner=runner, files={"glue.py": glue}))
    assert failed.status == "ERROR" and reason in failed.end.reason


def printing(*values):
    return "".join(f"\necho '{json.dumps(value)}'" for value in values)


_CODEX = printing(
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Fixed."}},
    {"type": "turn.completed", "usage": {"input_tokens": 10, "cached_input_tokens": 4, "output_tokens": 5}},
)
_USAGE = {"input_tokens": 1, "output_tokens": 2, "cache_creation_input_tokens": 4, "cache_read_input_tokens": 8}
_CLAUDE = printing({"result": "Fixed.", "usage": _USAGE, "is_error": False})


@pytest.mark.parametrize(
    ("runner", "program", "prints", "rung", "arguments", "tokens"),
    [
        ("codex", "codex", _CODEX, "L1", "exec --json --sandbox read-only --skip-git-repo-check -", 15),
        ("codex", "codex", _CODEX, "L2", "--sandbox workspace-write", 15),
        ("claude-code", "claude", _CLAUDE, "L1", "-p --output-format json --bare\n", 15),
        ("claude-code", "claude", _CLAUDE, "L3", "--permission-mode acceptEdits", 15),
        ("antigravity", "agy", "\necho Fixed.", "L2", "-p --headless --approve plan", 0),
        ("docker", "docker", "\necho Fixed.", "L1", "python:3.11-slim true", 0),
    ],
    ids=lambda value: str(value)[:12].strip(),
)
async def test_an_outside_agent_gets_the_prompt_and_its_rungs_rights(
    folder, runner, program, prints, rung, arguments, tokens
):
    stand_in(program, FIXING + prints)
    done = await run(make(folder, rung=rung, bounds={"require_approval": False}), runner=runner)
    assert (done.status, done.tokens, done.laps[0].said.strip()) == ("DONE", tokens, "Fixed.")
    assert arguments in result(done, "seed/arguments") and "Fix seed" in result(done, "seed/prompt")


@pytest.mark.parametrize(
    ("runner", "program", "prints", "reason"),
    [
        ("codex", "codex", printing({"type": "turn.failed", "error": {"message": "no quota"}}), "no quota"),
        ("codex", "codex", "\necho garbage", "did not finish"),
        ("claude-code", "claude", printing({"result": "Log in", "usage": {}, "is_error": True}), "Log in"),
        ("claude-code", "claude", "\necho garbage", "cannot be read"),
        ("antigravity", "agy", "", "no answer"),
        ("docker", "docker", "\nexit 125", "could not run"),
    ],
)
async def test_an_outside_agent_that_fails_is_an_error(folder, runner, program, prints, reason):
    stand_in(program, FIXING + prints)
    failed = await run(make(folder), runner=runner)
    assert failed.status == "ERROR" and reason in failed.end.reason


async def test_killing_a_lap_removes_its_container(folder, tmp_path):
    stand_in("docker", f'echo "$@" >> {tmp_path}/calls; [ $1 = rm ] || sleep 600')
    kill = asyncio.Event()
    task = asyncio.create_task(run_loop(plan(make(folder), runner="docker"), open_session=open_session, kill=kill))
    await until(lambda: (tmp_path / "calls").exists() and (tmp_path / "calls").read_text())
    kill.set()
    assert (await task).status == "KILLED"
    started, removed = (line.split() for line in (tmp_path / "calls").read_text().splitlines())
    assert removed == ["rm", "--force", started[started.index("--name") + 1]]


async def test_a_worktree_carries_each_laps_work_to_the_next(folder):
    script = "test -f .git || exit; if [ -e seed/old ]; then rm seed/old; else echo right > seed/answer.txt; fi"
    done = await run(make(folder, script=script, files={"seed/old": ""}), runner="worktree")
    assert (ending(done), done.changes["seed/old"]) == (("DONE", 2), None)


def model(server):
    return {"model": "compatible/scripted", "base_url": server.url}


async def test_our_own_engine_hears_of_the_failure_and_fixes_it(folder, server):
    edit = call("edit_file", path="seed/answer.txt", old_string="wrong", new_string="right")
    server.add("It looks fine to me.", call("read_file", path="seed/answer.txt"), edit, "Fixed.")
    done = await run(make(folder), model(server), keep=True, runner="agent")
    assert [(each.claim, each.tokens, each.cost_usd) for each in done.laps] == [(True, 120, None), (True, 360, None)]
    assert done.status == "DONE" and "the answer is not right" in json.dumps(server.requests[1])
    assert Path(done.end.workspace, "seed/answer.txt").read_text() == FIX["seed/answer.txt"]
    assert (folder / "seed/answer.txt").read_text() == "wrong\n"


async def test_the_token_budget_holds_inside_a_lap_of_our_own_engine(folder, server):
    server.add(*(call("write_file", path=f"seed/{number}", content="") for number in range(9)))
    halted = await run(make(folder, bounds={"max_tokens": 200}), model(server), runner="agent")
    assert (*ending(halted), halted.tokens, len(server.requests)) == ("HALT", 1, 240, 2)


async def test_a_lap_that_is_killed_in_mid_stream_still_counts_its_tokens(folder, server):
    server.add(call("read_file", path="seed/answer.txt"), Reply("Hm", stop="hang", usage=None))
    kill = asyncio.Event()
    planned = plan(make(folder), model(server), runner="agent")
    task = asyncio.create_task(run_loop(planned, open_session=open_session, kill=kill))
    await until(lambda: len(server.requests) == 2)
    kill.set()
    assert ending(await task) == ("KILLED", 1) and task.result().tokens >= 120


async def test_a_providers_refusal_is_an_error_and_not_a_failed_lap(folder, server):
    server.add(Reply("Wrong key", status=401))
    failed = await run(make(folder), model(server), runner="agent")
    assert ending(failed) == ("ERROR", 1) and "Wrong key" in failed.end.reason


async def test_the_cost_that_a_runner_reports_is_bounded_across_a_resume(folder):
    answer = printing({"result": "Tried.", "usage": _USAGE, "total_cost_usd": 0.25})
    stand_in("claude", f"echo $$ > seed/answer.txt{answer}")
    halted = await run(make(folder), {"max_cost": 0.4}, runner="claude-code")
    assert (*ending(halted), halted.end.reason) == ("HALT", 2, "cost limit $0.4 reached ($0.5 spent)")
    assert ending(await run(folder, {"max_cost": 0.7}, resume=halted, runner="claude-code")) == ("HALT", 3)


async def test_a_variable_that_a_runner_writes_down_is_not_shown_in_the_result(folder, monkeypatch):
    monkeypatch.setenv("DEPLOY", "quiet-harbour-lantern")
    monkeypatch.setenv("BOUNDED_LOOPS_ENV_PASSTHROUGH_ALLOW", "DEPLOY")
    runner = {"default": "shell", "agent_cmd": "sh -c 'echo right $DEPLOY > seed/answer.txt'"}
    shown = diff(await run(make(folder, runner=runner | {"env_passthrough": ["DEPLOY"]})))
    assert "+right" in shown and "harbour" not in shown
