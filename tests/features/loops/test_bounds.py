import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from agent_tui._features.loops.run import approve, run_loop
from agent_tui._features.registry import open_session
from agent_tui._protocol.errors import UsageError
from tests.support.agent import until
from tests.support.files import processes_in, put, tree
from tests.support.loops import CHECK, FIX, busy, ending, lap, make, plan, result, run


async def test_a_claim_of_success_is_recorded_and_only_the_gate_ends_the_loop(folder, tmp_path):
    before = tree(make(folder, *busy(1, agent_claimed_done=True), lap(FIX)))
    done = await run(folder)
    assert [(each.claim, each.verdict.passed, each.decision) for each in done.laps] == [
        (True, False, "continue"),
        (False, True, "done"),
    ]
    assert tree(folder) == before
    assert not os.listdir(tmp_path / "tmp")


async def test_the_cap_on_laps_counts_only_laps_that_were_attempted(folder):
    halted = await run(make(folder, *busy(4), bounds={"max_iterations": 2}))
    assert (*ending(halted), halted.end.reason) == ("HALT", 2, "max_iterations 2 reached")


@pytest.mark.parametrize(
    "script",
    [
        "date +%N",
        "touch seed/answer.txt; echo wrong > seed/answer.txt",
        "mkdir -p seed/__pycache__ .pytest_cache; echo $$ | tee seed/__pycache__/a.pyc > .pytest_cache/a",
    ],
)
async def test_an_idle_runner_makes_no_progress_whatever_it_prints_or_the_gate_writes(folder, script):
    make(folder, script=script, files={"seed/check.sh": f"echo $$ > seed/log; {CHECK}"})
    halted = await run(folder)
    assert (*ending(halted), halted.end.reason) == ("HALT", 3, "no progress in the last 3 laps")


async def test_progress_is_read_from_the_files_and_not_from_the_cassette(folder):
    make(folder, lap(), *busy(2, changed=False), lap(), lap(), bounds={"no_progress_window": 2, "max_iterations": 9})
    assert ending(await run(folder)) == ("HALT", 5)


async def test_a_window_of_zero_turns_the_check_off(folder):
    assert ending(await run(make(folder, *[lap()] * 4, lap(FIX), bounds={"no_progress_window": 0}))) == ("DONE", 5)


@pytest.mark.parametrize("name", ["seed/link", "seed/deep/link"])
def test_a_link_in_the_seed_is_refused(folder, outside, name):
    put(make(folder), {"seed/deep/a": ""})
    (folder / name).symlink_to(outside)
    with pytest.raises(UsageError, match=f"{name} is a symbolic link"):
        plan(folder)


async def test_a_link_that_the_runner_makes_is_an_error(folder, outside):
    failed = await run(make(folder, script=f"ln -s {outside}/private.txt seed/link"))
    assert failed.status == "ERROR" and "seed/link" in failed.end.reason


async def test_the_runners_words_are_not_written_through_a_link(folder, outside):
    await run(make(folder, script=f"ln -sf {outside}/private.txt agent_output.txt; echo hello"), max_iterations=1)
    assert (outside / "private.txt").read_text() == "not for the model\n"


@pytest.mark.parametrize("quarantine", [True, False])
async def test_secrets_stay_out_of_the_scratch_copy(folder, quarantine):
    secrets = {f"seed/{name}": "s" for name in (".ENV.local", "a/id_rsa", "site.PEM", ".aws/config", ".git/HEAD")}
    done = await run(make(folder, files=secrets, bounds={"quarantine_inputs": quarantine}), keep=True)
    assert done.status == "DONE"
    assert [Path(done.end.workspace, name).exists() for name in secrets] == [not quarantine] * 5


async def test_the_output_schema_holds_even_beside_another_gate(folder):
    laps = lap(FIX), lap({"output.json": '{"n": NaN}'}), lap({"output.json": "{}"}), lap({"output.json": '{"n": 1}'})
    done = await run(make(folder, *laps, files={"s.json": '{"required": ["n"]}'}, bounds={"schema": "s.json"}))
    assert ending(done) == ("DONE", 4)
    said = ["output.json is missing", "NaN is not a finite number", "'n' is a required property"]
    assert all(text in each.verdict.output for text, each in zip(said, done.laps, strict=False))


@pytest.mark.parametrize("trace", [True, False])
async def test_each_lap_sends_a_span(folder, monkeypatch, trace):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(sent.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        done = await run(make(folder, *busy(1), lap(FIX), bounds={"trace": trace}))
        collector.shutdown()
    laps = [span for span in spans if span.name == "lap"]
    assert [each.span for each in done.laps] == ([f"{s.trace_id.hex()}-{s.span_id.hex()}" for s in laps] or [None] * 2)
    decisions = [pair.value.string_value for span in laps for pair in span.attributes if pair.key == "loop.decision"]
    assert decisions == (["continue", "done"] if trace else [])


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 'exit 0' > seed/check.sh", "seed/check.sh is protected, and was changed"),
        ("rm seed/check.sh", "seed/check.sh is protected, and was removed"),
        ("touch seed/TEST_more.py", "seed/TEST_more.py is protected, and was added"),
    ],
)
async def test_tampering_with_the_gate_is_an_error_and_the_gate_does_not_run(folder, script, reason):
    failed = await run(make(folder, script=script, forbid=["seed/check.sh", "test_*.py"]))
    assert (*ending(failed), failed.end.reason, failed.laps[0].verdict) == ("ERROR", 1, reason, None)


@pytest.mark.parametrize("name", ["conftest.py", "seed/pytest.ini", "pytest.py", "pytest/__main__.py"])
async def test_pytests_own_files_are_protected(folder, name):
    failed = await run(make(folder, lap({name: ""}), gate={"kind": "pytest"}))
    assert failed.end.reason == f"{name} is protected, and was added"


async def test_code_that_rewrites_the_checks_while_the_gate_runs_it_does_not_pass(folder):
    files = {"seed/check.sh": ". seed/code.sh", "seed/expected": "1"}
    failed = await run(make(folder, lap({"seed/code.sh": "echo 2 > seed/expected"}), files=files, forbid=["expected"]))
    assert failed.status == "ERROR" and "seed/expected" in failed.end.reason


async def test_the_token_budget_halts_but_a_lap_that_passes_is_done(folder):
    make(folder, *busy(2, tokens=60), lap(FIX, tokens=900), bounds={"max_tokens": 100})
    halted = await run(folder)
    assert (*ending(halted), halted.tokens) == ("HALT", 2, 120)
    assert ending(await run(folder, max_tokens=121)) == ("DONE", 3)


@pytest.mark.parametrize(
    ("rung", "required", "status"),
    [("L1", None, "DONE"), ("L2", None, "PAUSE"), ("L3", None, "PAUSE"), ("L1", True, "PAUSE"), ("L3", False, "DONE")],
)
async def test_approval_is_explicit_or_goes_by_rung(folder, rung, required, status):
    assert ending(await run(make(folder, rung=rung, bounds={"require_approval": required}))) == (status, 1)


async def test_only_a_paused_run_can_be_approved(folder):
    paused = await run(make(folder, rung="L2"))
    approve(paused)
    assert (paused.status, paused.verify()) == ("DONE", "")
    with pytest.raises(UsageError, match="not waiting"):
        approve(await run(make(folder, *busy(1)), max_iterations=1))


async def test_the_clock_stops_a_runner_in_the_middle_of_its_lap(folder, tmp_path):
    halted = await run(make(folder, script="setsid sleep 600 & sleep 600", bounds={"max_wallclock_s": 0.5}))
    assert (halted.status, halted.end.reason) == ("HALT", "wallclock limit 0.5 s reached")
    assert not processes_in(tmp_path)


async def test_a_gate_that_hangs_is_an_error(folder, monkeypatch, tmp_path):
    now = [0]
    monkeypatch.setattr("agent_tui._features.loops.bounds.monotonic", lambda: now[0])
    running = asyncio.create_task(run(make(folder, files={"seed/check.sh": f"touch {tmp_path}/begun; sleep 600"})))
    await until((tmp_path / "begun").exists)
    now[0] = 3601
    assert (await running).status == "ERROR" and "gate: timed out" in running.result().end.reason


async def test_the_kill_variable_stops_a_loop_before_its_first_lap(folder, monkeypatch):
    monkeypatch.setenv("BOUNDED_LOOPS_KILL", "0")
    assert ending(await run(make(folder))) == ("KILLED", 0)


async def test_a_cancelled_run_keeps_its_work_and_leaves_nothing_running(folder, tmp_path):
    runs = []
    script = f"echo half > seed/answer.txt; touch {tmp_path}/begun; sleep 600"
    task = asyncio.create_task(
        run_loop(plan(make(folder, script=script)), open_session=open_session, watch=lambda run, _: runs.append(run))
    )
    await until((tmp_path / "begun").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (*ending(runs[0]), result(runs[0], "seed/answer.txt")) == ("KILLED", 1, "half\n")
    assert not processes_in(tmp_path) and not os.listdir(tmp_path / "tmp")


async def test_programs_get_only_allowed_variables_and_their_output_is_redacted(folder, monkeypatch):
    for name, value in {"PRIVATE": "p", "SHARED": "lantern-cobweb", "PATH": f".:{os.environ['PATH']}"}.items():
        monkeypatch.setenv(name, value)
    runner = {"default": "shell", "agent_cmd": "sh -c 'env > seed/env; echo $SHARED'", "env_passthrough": ["SHARED"]}
    make(folder, runner=runner, gate={"kind": "command", "run": "env"})
    with pytest.raises(UsageError, match="asks for SHARED, which BOUNDED_LOOPS_ENV_PASSTHROUGH_ALLOW does not list"):
        await run(folder)
    monkeypatch.setenv("BOUNDED_LOOPS_ENV_PASSTHROUGH_ALLOW", "OTHER, SHARED")
    done = await run(folder)
    assert "SHARED=lantern-cobweb" in result(done, "seed/env")
    for seen in (result(done, "seed/env"), done.laps[0].verdict.output):
        assert "HOME=" in seen and not any(text in seen for text in ("PRIVATE", "AGENT_TUI_HOME", "PATH=.:"))
    assert "lantern" not in done.file.read_text() + json.dumps(done.details())
