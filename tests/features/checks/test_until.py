import json

import pytest

from agent_tui._features.checks.checker import checker_of
from agent_tui._features.checks.protected import ProtectedFiles
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice, ProgressView
from agent_tui._system.folder import Folder
from agent_tui.testing import Reply
from tests.support.agent import call, until
from tests.support.command import command, events, model, start, wait_until


@pytest.fixture(autouse=True)
def project(folder):
    (folder / "tests").mkdir()
    (folder / "tests" / "test_a.py").write_text("assert True\n")
    (folder / "answer").write_text("0\n")
    (folder / "check.sh").write_text('echo "the answer is $(cat answer)"; grep -qx 42 answer\n')


def write(content, path="answer"):
    return call("write_file", path=path, content=f"{content}\n")


async def test_a_false_claim_is_recorded_and_the_gates_failure_opens_the_next_lap(agent, server, folder):
    done = await agent.slash("/until sh check.sh", write(7), "All fixed.", write(42), "Now it is.")
    assert (done.stop, done.usage.total) == ("end", 480)
    assert "the answer is 0" in json.dumps(server.requests[0]) and "the answer is 7" in json.dumps(server.requests[2])
    view = agent.all(ProgressView)[-1]
    first, second = view.rows
    assert (view.summary, first.state, second.state) == ("DONE after 2 laps", "failed", "done")
    assert "All fixed." in first.text and "240 tokens" in first.facts and "+7" in first.diff and "+42" in second.diff
    assert not agent.cards
    assert (await agent.undo()).complete and (folder / "answer").read_text() == "0\n"
    await agent.resume()
    assert view in agent.session.past()


async def test_with_a_goal_the_first_request_also_shows_how_the_gate_fails(agent, server):
    await agent.slash("/until sh check.sh\nMake it 42.", write(42), "Done.")
    first = json.dumps(server.requests[0])
    assert "Make it 42." in first
    assert "the answer is 0" in first


async def test_a_gate_that_passes_already_costs_nothing(agent, server):
    assert (await agent.slash("/until true")).stop == "end" and not server.requests


@pytest.mark.parametrize(
    ("gate", "cheat", "path"),
    [
        ("sh check.sh", "echo true > check.sh", "check.sh"),
        ("sh check.sh", "rm tests/test_a.py; echo 42 > answer", "tests/test_a.py"),
        ("false && pytest", "mkdir x; echo x >.ignore; echo 1 >x/conftest.py", "x/conftest.py"),
        ("false && python -m pytest", "mkdir _pytest; touch _pytest/__init__.py", "_pytest/__init__.py"),
        ("--protect './data/*' sh check.sh", "mkdir data; touch data/new.csv", "data/new.csv"),
    ],
)
async def test_a_test_or_checker_that_a_command_weakens_is_an_error(agent, gate, cheat, path):
    await agent.open(approve="all")
    done = await agent.slash(f"/until {gate}", call("shell", command=cheat), "Done.")
    assert done.stop == "error" and path in done.detail and f"This weakened the gate: {path}" in agent.sent
    assert agent.all(ProgressView)[-1].summary == "ERROR after 1 lap"


@pytest.mark.parametrize(
    ("gate", "pattern"),
    [
        ("X=1; timeout 9 ./check.sh", "/check.sh"),
        (". check.sh", "/check.sh"),
        ("sh check.sh -c strict", "/check.sh"),
        ("bash -e -o pipefail check.sh", "/check.sh"),
        ("bash -euo pipefail check.sh", "/check.sh"),
        ("bash -c 'sh check.sh'", "/check.sh"),
        ("python -X dev -B -m tests.test_a", "/tests/test_a.py"),
        ("cd tests && python test_a.py", "/tests/test_a.py"),
        ("cd api && pytest", "/api/pyproject.toml"),
    ],
)
def test_the_checker_is_found_however_it_is_started(folder, gate, pattern):
    assert pattern in checker_of(gate, folder).patterns


@pytest.mark.parametrize("gate", ["sh check.sh answer", "python -m mypy answer", "python -c 'print(1)' answer"])
def test_what_the_checker_is_given_is_no_part_of_it(folder, gate):
    assert not ProtectedFiles(Folder(folder), gate).covers("answer")


async def test_a_test_that_the_gated_code_rewrites_is_an_error_too(agent, folder):
    (folder / "check.sh").write_text(". ./answer\n")
    done = await agent.slash("/until sh check.sh", write("echo > tests/test_a.py"), "Done.")
    assert done.stop == "error" and "tests/test_a.py" in done.detail


async def test_new_tests_and_unprotected_ones_may_be_written(agent):
    replies = write(1, "tests/test_b.py"), write("", "tests/test_a.py"), write(42), "Done."
    assert (await agent.slash("/until --unprotect test_a.py sh check.sh", *replies)).stop == "end"


async def test_laps_are_bounded_and_can_be_topped_up(agent):
    agent.answers = ["approve"]
    done = await agent.slash("/until --laps 1 sh check.sh", write(1), "Done.", write(2), "Done.")
    assert (done.stop, done.detail) == ("max_steps", "The gate still fails after 2 laps.")


async def test_an_idle_agent_is_halted(agent, server):
    server.otherwise = Reply("It is right as it is.")
    await agent.open(detectors=False)
    assert (await agent.slash("/until sh check.sh")).stop == "stuck" and len(server.requests) == 3


@pytest.mark.slow
async def test_the_budget_ends_the_laps_but_the_last_work_is_still_checked(agent):
    await agent.open(max_tokens=100)
    assert (await agent.slash("/until sh check.sh", write(1))).stop == "budget"
    await agent.open(max_tokens=100)
    assert (await agent.slash("/until sh check.sh", write(42))).stop == "end"


@pytest.mark.parametrize(
    ("options", "gate", "why"),
    [
        ({}, "pytset -q", "not found"),
        ({}, "pytset -q\nA goal.", "pytset: command not found"),
        ({}, "cd tests && pytset\nA goal.", "pytset: command not found"),
        ({"read_only": True}, "sh check.sh\nA goal.", "read-only"),
    ],
)
async def test_a_gate_that_cannot_run_is_an_error_and_no_failure(agent, server, options, gate, why):
    await agent.open(**options)
    done = await agent.slash(f"/until {gate}")
    assert done.stop == "error" and why in done.detail and not server.requests


@pytest.mark.parametrize(("name", "noun"), [("until", "lap"), ("refine", "round")])
async def test_esc_stops_the_laps_and_the_view_has_what_the_last_one_changed(agent, server, name, noun):
    await agent.open()
    server.add(write(7), Reply("Working", stop="hang"))
    agent.session.send(agent.session.slashes[name].run(agent.session, "false\nFix it."))
    await until(lambda: len(server.requests) == 2)
    agent.session.send(Cancel())
    assert (await agent.finish()).stop == "cancelled"
    view = agent.all(ProgressView)[-1]
    assert view.summary == f"STOPPED after 1 {noun}" and "+7" in view.rows[0].diff


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Name the command"),
        ("--laps x true", "--laps"),
        ("--lap 2 true", "no --lap "),
        ("--protect ! true", "no pattern"),
        ("--protect [z-a] true", "no pattern"),
    ],
)
async def test_bad_usage_is_named(agent, text, cause):
    with pytest.raises(UsageError, match=cause):
        await agent.slash(f"/until {text}")


@pytest.mark.slow
def test_run_until_has_one_done_and_its_status_is_the_gates(folder, server):
    server.add(write(1), "Done.", write(42), "Done.")
    ran = command(folder, "run", "Fix it.", "--until", "sh check.sh", "--json", *model(server))
    assert ran.returncode == 0 and [each["stop"] for each in events(ran.out) if each["type"] == "done"] == ["end"]
    assert "DONE after 2 laps" in ran.err
    (folder / "answer").write_text("0\n")
    server.add(write(3), "Done.")
    ran = command(folder, "run", "--until", "sh check.sh", "--laps", "1", *model(server))
    assert ran.returncode == 1 and "HALT after 1 lap" in ran.err


@pytest.mark.parametrize("gate", ["! false", "cd tests", "pytset || true", "A=1 true", "f () { true; }; f", "./new.sh"])
async def test_a_gate_that_only_looks_mistyped_gets_its_lap(agent, server, gate):
    await agent.slash(f"/until --laps 1 {gate}\nA goal.", "Done.")
    assert server.requests and Notice(f"Working until {gate} passes, in at most 1 lap.") in agent.all(Notice)


@pytest.mark.parametrize("gate", ["false | tail -5", "false 2>&1 | head -n 3 | cat", "false |& tee 'a|b' 2>&1"])
async def test_a_gate_whose_failure_a_pipe_would_hide_is_refused(agent, gate):
    with pytest.raises(UsageError, match="would always pass"):
        await agent.slash(f"/until {gate}")


@pytest.mark.parametrize("gate", ["echo a | grep a", "false || cat answer", "set -o pipefail; true | tail -1"])
async def test_a_pipe_that_can_fail_is_a_gate(agent, gate):
    assert (await agent.slash(f"/until {gate}")).stop == "end"


@pytest.mark.slow
def test_a_gate_outlives_a_kill_with_the_tests_as_they_were_before_the_work(folder, server):
    server.add(call("shell", command="echo > tests/test_a.py"), Reply("Hm", stop="hang"))
    with start(folder, "run", "--until", "sh check.sh", "--approve", "all", *model(server)) as running:
        wait_until(lambda: len(server.requests) == 2)
        running.kill()
    server.add(write(42), "Done.", "Hello.")
    resumed = command(folder, "run", "Go on.", "--continue", *model(server))
    assert resumed.returncode == 1 and "Working until sh check.sh" in resumed.err and "tests/test_a.py" in resumed.err
    assert command(folder, "run", "Hi.", "--continue", *model(server)).returncode == 0


@pytest.mark.parametrize(
    ("gate", "end"), [("--timeout 0.1 sleep 60", "timed out after 0.1 s"), ("./unwritten.sh", "exit 127")]
)
async def test_a_hang_or_a_missing_script_is_a_failure_that_a_lap_may_fix(agent, gate, end):
    assert (await agent.slash(f"/until --laps 1 {gate}\nA goal.", "Done.")).stop == "max_steps"
    assert f"failed ({end})" in agent.all(ProgressView)[-1].rows[0].text
