"""Reading from a test runner's output how many tests ran, and whether a pass has left some out."""

import re
from collections import Counter

from msgspec import Struct

from agent_tui._protocol.text import count, strip_controls

_PYTEST = re.compile(r"(?m)^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in [\d.]+ ?s(?:econds)?\b")
_PYTEST_PROGRESS = re.compile(r"(?m)^(?:\S+\.py )?([.FEsxX]+) +\[ *\d+%\]$")
_PYTEST_MARKS = {".": "passed", "X": "passed", "F": "failed", "E": "error", "s": "skipped", "x": "skipped"}
_PYTEST_CUT_SHORT = re.compile(r"(?m)^!+ (?:stopping after|Interrupted|_pytest\.outcomes\.Exit)")
_UNITTEST = re.compile(r"(?m)^Ran (\d+) tests? in [\d.]+s\s+(?:OK|FAILED|NO TESTS RAN)(.*)")
_MAVEN = re.compile(r"(?m)Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: (\d+)$")
_GO_PACKAGE = re.compile(r"(?m)^(?:ok  |FAIL)\t\S+\t(?:[\d.]+s|\(cached\))(?!.*no tests to run)")
_RSPEC = re.compile(r"(?m)^(\d+) examples?, \d+ failures?(?:, (\d+) pending)?")
_NODE = re.compile(r"(?m)^[#ℹ] (pass|fail|skipped|todo) (\d+)$")
_SUMMARY = re.compile(
    r"(?m)^test result: .*"  # cargo
    r"|^ *Tests:? +\d+ (?:passed|failed|skipped|todo).*"  # jest, vitest
    r"|^  \d+ (?:passing \(\w+\)|failing|pending)$"  # mocha
)
_RAN = "passed passing pass xpassed failed failing fail".split()
_SKIPPED = "skipped ignored pending todo xfailed".split()
_ALWAYS_REPORTS = re.compile(
    r"(?:^|&&|;) *(?:\w+=\S* +|timeout \S+ +|(?:uv|poetry) run +|npx +|\S*python[\d.]*(?: +-\w)* +-m +)*(?:\S*/)?"
    r"(?:pytest|unittest|jest|vitest|(?:cargo|go) test|node --test)(?![\w./-])"
)
_RUNS_NO_TESTS = re.compile(r"--(?:collect-only|co|no-run|setup-plan|listTests)(?![\w-])")


class RunReport(Struct, frozen=True):
    """What a test runner reported. For `go test`, which reports no more, `ran` counts packages."""

    ran: int
    skipped: int = 0
    is_whole: bool = False
    """It is known to have got to every test."""


def read_run(output: str, *, passed: bool) -> RunReport | None:
    """Find the report of a known test runner in a gate's output."""
    text = strip_controls(output.replace("\r\n", "\n"))
    found = _of_pytest(text, passed=passed)
    is_pytest = bool(found)
    for summary in _SUMMARY.findall(text):
        found.update(_numbers(summary))
    for word, number in _NODE.findall(text):
        found[word] += int(number)
    totals = [*_MAVEN.findall(text), *_RSPEC.findall(text)]
    for total, rest in _UNITTEST.findall(text):
        totals.append((total, sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d+)", rest)))))
    for total, skipped in totals:
        found.update(passed=max(0, int(total) - int(skipped or 0)), skipped=int(skipped or 0))
    if packages := _GO_PACKAGE.findall(text):
        found["passed"] += len(packages)
    if not found:
        return None
    was_cut_short = found["error"] or found["errors"] or _PYTEST_CUT_SHORT.search(text)
    is_whole = passed or (is_pytest and not was_cut_short)
    return RunReport(sum(found[word] for word in _RAN), sum(found[word] for word in _SKIPPED), is_whole)


def _of_pytest(text: str, *, passed: bool) -> Counter[str]:
    if passed and _PYTEST_CUT_SHORT.search(text):
        return Counter(passed=0)
    summaries = _PYTEST.findall(text)
    if not summaries:  # -qq leaves it out
        return Counter(_PYTEST_MARKS[mark] for line in _PYTEST_PROGRESS.findall(text) for mark in line)
    found = Counter(passed=0)
    # A failure may quote the output of another run, and its subtests are counted only when they fail.
    for summary in summaries if passed else summaries[-1:]:
        found.update(_numbers(summary))
    found["failed"] = max(0, found["failed"] - len(re.findall(r"(?m)^SUBFAIL", text)))
    return found


def _numbers(summary: str) -> dict[str, int]:
    return {word: int(number) for number, word in re.findall(r"(\d+) ([a-z]+)", summary)}


def standard_for(command: str, before: RunReport | None, *, passed: bool) -> RunReport | None:
    """Choose what a pass of a command is measured against, given its run before the work. None for no test run."""
    if _RUNS_NO_TESTS.search(command):
        return None
    if before or passed:
        return before
    is_redirected = re.search(r">(?!&)|\||reporter|-json", command)
    return RunReport(0) if _ALWAYS_REPORTS.search(command) and not is_redirected else None


def shortfall(before: RunReport, now: RunReport | None, *, may_skip_more: bool) -> str:
    """Say how a run that exited with 0 fails to show that the tests of the run `before` have passed, or return ""."""
    if now is None:
        return "the test runner gave no report, so it was cut short"
    if not now.ran:
        return "no test ran to its end"
    if now.ran < before.ran:
        return f"only {count(now.ran, 'test')} ran, and {before.ran:,} did before the work"
    if now.skipped > before.skipped and not may_skip_more:
        return f"it skipped {count(now.skipped, 'test')}, and {before.skipped:,} before the work"
    return ""
