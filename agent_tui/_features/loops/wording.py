"""Laps, runs and lint findings as lines for people."""

from agent_tui._features.loops import catalog
from agent_tui._features.loops.lint import Findings
from agent_tui._features.loops.receipts import End, Lap, Run
from agent_tui._features.loops.scratch import SPECIAL
from agent_tui._protocol.text import count, dollars, one_line

_QUOTED_LINES = 15


def spending(tokens: int, cost: float | None, seconds: float) -> str:
    """Put what was spent into words."""
    parts = [count(tokens, "token")]
    if cost:
        parts.append(dollars(cost))
    parts.append(f"{seconds:.1f} s")
    return ", ".join(parts)


def verdict_words(lap: Lap) -> str:
    """Say what the gate found in a lap."""
    if lap.verdict is None:
        return "no verdict"
    detail = one_line(lap.verdict.detail)
    return f"{detail}, though the runner claimed to be done" if lap.claim and not lap.verdict.passed else detail


def lap_line(lap: Lap) -> str:
    """Sum up a lap: its verdict, what it changed and what it spent."""
    verdict = verdict_words(lap)
    if lap.verdict:
        verdict = f"{'pass' if lap.verdict.passed else 'FAIL'}  {verdict}"
    changed = f"{count(len(lap.changes), 'file')} changed"
    return f"lap {lap.lap}  {verdict} ({changed}, {spending(lap.tokens, lap.cost_usd, lap.seconds)})"


def run_line(run: Run) -> str:
    """Sum up a run: its status, the reason and what it spent."""
    facts = run.summary()
    spent = spending(run.tokens, facts["cost_usd"], run.seconds)
    reason = f": {facts['reason']}" if facts["reason"] else ""
    return one_line(f"{run.status}  {run.start.loop}{reason} ({count(len(run.laps), 'lap')}, {spent})", 900)


def next_step(run: Run, command: str = "agent-tui loop") -> str:
    """Say what the user can do with a run that has ended. `command` is how they resume one."""
    if not run.end:
        return ""
    text = _advice(run, run.end, command)
    if run.end.workspace:
        text += f"\nThe scratch copy is kept in {run.end.workspace}"
    return text


def _advice(run: Run, end: End, command: str) -> str:
    look = f"`agent-tui loop runs {run.id} --diff` shows the result"
    if run.status in ("DONE", "PAUSE") and catalog.is_installed(run.start.target):
        return f"{look}. {catalog.how_to_copy(run.start.target)}"
    if run.status == "DONE":
        return f"{look}, and `agent-tui loop apply {run.id}` applies it."
    if run.status == "PAUSE":
        return f"{look}, and `agent-tui loop approve {run.id}` approves it."
    quoted = _last_output(run, end)
    changes = run.changes
    if SPECIAL in changes.values() or end.tampered in changes:
        return f"{quoted}{look}. The run cannot be resumed."
    condition = ", once its bounds allow it" if run.status == "HALT" and not end.idle else ""
    return f"{quoted}`{command} resume {run.id}` goes on from here{condition}."


def _last_output(run: Run, end: End) -> str:
    """Quote the last lines of the program that failed, or else of the gate."""
    output = end.output
    verdict = run.laps[-1].verdict if run.laps else None
    if verdict and not output:
        output = verdict.output
    if not output.strip():
        return ""
    return "".join(f"  | {line}\n" for line in output.strip().split("\n")[-_QUOTED_LINES:])


def findings_lines(findings: Findings) -> list[str]:
    """Report on one linted folder: a heading, then its errors and warnings."""
    heading = f"{'FAIL' if findings.errors else 'ok':<5} {findings.folder}"
    if findings.proved:
        heading += f": {', '.join(findings.proved)}"
    elif not findings.errors:
        heading += ": nothing was run"
    errors = [f"      error: {text}" for text in findings.errors]
    warnings = [f"      warning: {text}" for text in findings.warnings]
    return [heading, *errors, *warnings]
