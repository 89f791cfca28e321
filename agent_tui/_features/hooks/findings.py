"""Telling which of a checker's findings are new, whatever program it is."""

import re
from collections import Counter

_GOES_ON = re.compile(r"\s*$|\s*\d*\s*\||\s*\d+ [-+] |\s*(?:-->|:::|= |\^|~|\.\.\.|(?:help|note|info)\b)")
"""A line that belongs to the finding above it, such as a piece of the source."""
_HAS_PLACE = re.compile(r"\S:\d|\(\d+,\d+\)|\bline \d|^\s*\d+:", re.MULTILINE)
_NUMBER = re.compile(r"\b\d+(?:\.\d+)?(?:m?s)?\b")


def findings_in(printed: str, status: int) -> list[str]:
    """Split a checker's output. Where some findings name a line, those that do not are headings and totals."""
    findings: list[list[str]] = []
    for line in printed.split("\n"):
        if findings and _GOES_ON.match(line):
            findings[-1].append(line)
        elif line.strip():
            findings.append([line])
    texts = ["\n".join(lines).rstrip() for lines in findings]
    placed = [text for text in texts if _HAS_PLACE.search(text)]
    if placed or status == 0:
        return placed
    return texts or [f"It exited with status {status}."]


def new_findings(now: list[str], earlier: list[str]) -> list[str]:
    """Return the findings that were not there earlier. One that has only moved to another line is not new."""
    more = Counter(map(_identity, now)) - Counter(map(_identity, earlier))
    unchanged = set(earlier)
    new = []
    for finding in sorted(now, key=lambda each: each in unchanged):
        if more[_identity(finding)] > 0:
            more[_identity(finding)] -= 1
            new.append(finding)
    return new


def _identity(finding: str) -> str:
    return " ".join(_NUMBER.sub("#", finding.partition("\n")[0]).split())
