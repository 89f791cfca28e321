"""The typed gates meet stand-ins here, which print reports of each tool's form. scripts/loop-tools runs real ones."""

import json
from pathlib import Path

import pytest

from agent_tui._features.loops.gates import judge
from agent_tui._features.loops.programs import LapError
from agent_tui._features.loops.scanners import SCANNERS
from agent_tui._features.loops.worksite import open_site
from tests.support.files import put
from tests.support.loops import FIX, ending, lap, make, plan, run, stand_in

_SUMS = {"passed": 1, "failed": 0, "parsing_errors": 0, "resource_count": 1}
_CHECK = {"file_path": "/a", "check_id": "FLAW", "check_name": "n", "resource": "r"}
_PACKAGE = {"package": {"name": "p", "version": "1"}, "vulnerabilities": [{"id": "FLAW"}]}
_MATCH = {"path": "a", "start": {"line": 1}, "check_id": "FLAW", "extra": {"message": "m"}}
REPORTS = {
    "osv": ({"results": []}, {"results": [{"packages": [_PACKAGE]}]}),
    "checkov": ({"summary": _SUMS}, [{"summary": _SUMS | {"failed": 1}, "results": {"failed_checks": [_CHECK]}}]),
    "gitleaks": ([], [{"File": "a", "StartLine": 1, "RuleID": "FLAW", "Secret": "REDACTED"}]),
    "semgrep": ({"results": [], "errors": [], "paths": {"scanned": ["a"]}}, {"results": [_MATCH]}),
    "trivy": (
        {"SchemaVersion": 2},
        {"SchemaVersion": 2, "Results": [{"Target": "a", "Vulnerabilities": [{"VulnerabilityID": "FLAW"}]}]},
    ),
    "promptfoo": (
        {"results": {"results": [{"success": True}]}},
        {"results": {"results": [{"success": False, "testIdx": 0, "error": "FLAW"}]}},
    ),
    "great_expectations": ("Validation succeeded!", "Validation failed!\n- FLAW   Failed   0 of 1"),
    "axe": ([{"violations": []}], [{"url": "u", "violations": [{"id": "FLAW", "help": "h", "nodes": []}]}]),
}


async def scan(folder, kind, report, status=0):
    put(folder, {"report": report if isinstance(report, str) else json.dumps(report)})
    script = (
        f'for last; do :; done; case $last in */report.json) cp report "$last";; *) cat report;; esac; exit {status}'
    )
    stand_in(SCANNERS[kind].program, f"echo noise >&2; {script}")
    planned = plan(make(folder, gate={"kind": kind}))
    async with open_site(folder, Path(), planned.config, planned.tools, ()) as site:
        return await judge(planned.checks, site)


@pytest.mark.parametrize("kind", SCANNERS)
async def test_a_typed_gate_passes_only_on_a_clean_report_and_a_clean_exit(folder, kind):
    clean, flawed = REPORTS[kind]
    assert (await scan(folder, kind, clean)).passed
    for status in (0, 1):
        verdict = await scan(folder, kind, flawed, status)
        assert not verdict.passed and "FLAW" in verdict.output
    for report, status in (("", 0), ("{", 0), ("{}", 0), ("null", 0), ("[1]", 0), (clean, 1), (clean, 2)):
        with pytest.raises(LapError):
            await scan(folder, kind, report, status)


@pytest.mark.parametrize(
    ("kind", "report"),
    [
        ("checkov", _SUMS | {"passed": 0, "resource_count": 0}),
        ("checkov", {"summary": _SUMS | {"parsing_errors": 1}}),
        ("semgrep", REPORTS["semgrep"][0] | {"paths": {"scanned": []}}),
        ("semgrep", REPORTS["semgrep"][0] | {"errors": [{"level": "error"}]}),
        ("promptfoo", {"results": {"results": []}}),
        ("axe", []),
    ],
)
async def test_a_scan_that_saw_nothing_is_no_pass(folder, kind, report):
    with pytest.raises(LapError, match="cannot be used"):
        await scan(folder, kind, report)


@pytest.mark.parametrize("kind", SCANNERS)
async def test_a_missing_tool_is_an_error_before_any_lap_is_paid_for(folder, monkeypatch, outside, kind):
    monkeypatch.setenv("PATH", str(outside))
    failed = await run(make(folder, gate={"kind": kind}))
    assert (*ending(failed), failed.end.reason) == ("ERROR", 0, f"{SCANNERS[kind].program} is not on PATH")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("sh -c 'exit 2'", "status 2"),
        ("sh -c 'kill -9 $$'", "status -9"),
        ("seed/absent", "missing"),
        ("A=1 b", "shell"),
    ],
)
async def test_a_command_that_gives_no_verdict_is_an_error(folder, line, reason):
    failed = await run(make(folder), gate=line)
    assert failed.status == "ERROR" and reason in failed.end.reason


async def test_a_command_runs_without_a_shell(folder):
    done = await run(make(folder), gate="echo $HOME * ; false")
    assert (done.status, done.laps[0].verdict.output) == ("DONE", "$HOME * ; false")


async def test_a_composite_runs_every_gate_and_needs_them_all(folder):
    gates = [{"kind": "command", "run": "sh seed/check.sh"}, {"kind": "jsonschema", "schema": "s.json"}]
    laps = lap({"output.json": "1"}), lap(FIX), lap({"output.json": "[]"})
    done = await run(
        make(folder, *laps, gate={"kind": "composite", "gates": gates}, files={"s.json": '{"type": "array"}'})
    )
    assert [each.verdict.detail[:10] for each in done.laps] == ["2 of 2 che", "1 of 2 che", "all 2 chec"]


async def test_a_schemas_reference_is_never_fetched(folder, server):
    files = {"s.json": json.dumps({"$ref": f"{server.url}/s.json"})}
    failed = await run(
        make(folder, lap({"output.json": "1"}), gate={"kind": "jsonschema", "schema": "s.json"}, files=files)
    )
    assert failed.status == "ERROR" and "no reference is fetched" in failed.end.reason


@pytest.mark.parametrize(
    ("path", "status"),
    [("_pytest/__init__.py", "ERROR"), ("seed/pyproject.toml", "ERROR"), ("seed/sitecustomize.py", "DONE")],
)
async def test_a_loop_protects_only_the_files_that_its_pytest_would_read(folder, path, status):
    gate = {"kind": "command", "run": "sh seed/check.sh pytest"}
    assert ending(await run(make(folder, lap({**FIX, path: ""}), gate=gate))) == (status, 1)
