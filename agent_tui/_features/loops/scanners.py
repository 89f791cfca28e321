"""The gates that run a scanner: how each tool is called, and a reader of its report.

A reader returns the findings. It indexes the report strictly, so that any other shape raises and is an ERROR.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

REPORT = "{report}"
"""Stands for a file outside the scratch copy, to which the tool writes."""
PAGES = "{pages}"
"""Stands for the address of every HTML file of the seed."""
_TRIVY_IDS = {"Vulnerabilities": "VulnerabilityID", "Secrets": "RuleID", "Misconfigurations": "ID"}


@dataclass(frozen=True)
class Scanner:
    """A tool that reports findings.

    In `command`, {config}, {severity} and {checkpoint} stand for the gate's fields.
    `failing` are the exit statuses that go with findings. Any other but 0 is an ERROR.
    """

    command: str
    read: Callable[[Any], list[str]]
    failing: tuple[int, ...] = (1,)
    parse: Callable[[str], Any] = json.loads
    config: str | None = None

    @property
    def program(self) -> str:
        return self.command.split()[0]


def _list(value: Any, *, optional: bool = False) -> list[Any]:
    """Return a value of the report that has to be a list. An `optional` one may be null."""
    if not isinstance(value, list) and not (optional and value is None):
        raise TypeError("a list was expected")
    return value or []


def _osv(report: Any) -> list[str]:
    found = []
    for source in _list(report["results"], optional=True):
        for entry in _list(source["packages"]):
            for flaw in _list(entry.get("vulnerabilities"), optional=True):
                package = entry["package"]
                found.append(f"{package['name']} {package['version']}: {flaw['id']}")
    return found


def _checkov(report: Any) -> list[str]:
    parts = report if isinstance(report, list) else [report]  # one for each framework that it found
    summaries = [part.get("summary", part) for part in parts]
    found = []
    for part, summary in zip(parts, summaries, strict=True):
        if summary["failed"]:
            for check in _list(part["results"]["failed_checks"]):
                file = check["file_path"].lstrip("/")
                found.append(f"{file}: {check['check_id']} {check['check_name']} ({check['resource']})")
    if found:
        return found
    if any(summary["failed"] or summary["parsing_errors"] for summary in summaries):
        raise ValueError("some files could not be parsed")
    if not any(summary["passed"] or summary["resource_count"] for summary in summaries):
        raise ValueError("nothing was scanned")
    return []


def _gitleaks(report: Any) -> list[str]:
    return [f"{leak['File']}:{leak['StartLine']}: {leak['RuleID']}" for leak in _list(report)]


def _semgrep(report: Any) -> list[str]:
    found = [
        f"{each['path']}:{each['start']['line']}: {each['check_id']} {each['extra']['message']}"
        for each in _list(report["results"])
    ]
    if found:
        return found
    if errors := [each for each in _list(report["errors"]) if each["level"] == "error"]:
        raise ValueError(errors[0].get("message", "the scan had errors"))
    if not report["paths"]["scanned"]:
        raise ValueError("nothing was scanned")
    return []


def _trivy(report: Any) -> list[str]:
    if report["SchemaVersion"] != 2:
        raise ValueError("its SchemaVersion is not 2")
    found = []
    for result in _list(report.get("Results"), optional=True):
        for kind, id_key in _TRIVY_IDS.items():
            for each in _list(result.get(kind), optional=True):
                if each.get("Status") != "PASS":
                    found.append(f"{result['Target']}: {each[id_key]} {each.get('PkgName') or each.get('Title', '')}")
    return found


def _promptfoo(report: Any) -> list[str]:
    results = _list(report["results"]["results"])
    if not results:
        raise ValueError("no test was run")
    return [f"test {each['testIdx'] + 1}: {each.get('error')}" for each in results if each["success"] is not True]


def _great_expectations(text: str) -> list[str]:
    """Read what it prints: it writes no report, and exits with 1 for a broken project too."""
    if "Validation failed!" in text:
        return [" ".join(line.split()) for line in text.split("\n") if "Failed" in line] or ["Validation failed"]
    if "Validation succeeded!" not in text:
        raise ValueError("it names no result")
    return []


def _axe(report: Any) -> list[str]:
    if not _list(report):
        raise ValueError("no page was checked")
    found = []
    for page in report:
        for flaw in _list(page["violations"]):
            file = page["url"].rpartition("/seed/")[2]
            elements = [node["html"] for node in flaw["nodes"] or ()] or [""]
            found += [f"{file}: {flaw['id']} {flaw['help']} ({element})" for element in elements]
    return found


SCANNERS = {
    "osv": Scanner("osv-scanner scan --format json --recursive .", _osv),
    "checkov": Scanner("checkov -d . --output json", _checkov),
    # Without --no-git it would read the first commit, in which a removed secret stays for ever.
    "gitleaks": Scanner(
        f"gitleaks detect --no-git --source . --no-banner --redact --report-format json --report-path {REPORT}",
        _gitleaks,
    ),
    "semgrep": Scanner("semgrep scan --json --config={config} .", _semgrep, config="auto"),
    "trivy": Scanner("trivy fs --format json --severity={severity} .", _trivy),
    "promptfoo": Scanner(f"promptfoo eval --config={{config}} --output {REPORT}", _promptfoo, failing=(1, 100)),
    "great_expectations": Scanner(
        "great_expectations --config={config} checkpoint run {checkpoint}", _great_expectations, parse=str
    ),
    "axe": Scanner(f"axe {PAGES} --stdout", _axe),
}
