"""Laps, runs and findings as lines for people."""

from agent_tui._features.loops.lint import Findings
from agent_tui._features.loops.receipts import Lap, Run
from agent_tui._features.loops.scratch import ODD
from agent_tui._protocol.text import count, dollars, one_line


def _spent(tokens: int, cost: float | None, seconds: float) -> str:
    return ", ".join([count(tokens, "token"), *([dollars(cost)] if cost else []), f"{seconds:.1f} s"])


def lap_line(lap: Lap) -> str:
    verdict = f"{'pass' if lap.verdict.passed else 'FAIL'}  {lap.verdict.detail}" if lap.verdict else "no verdict"
    belied = ", though the runner claimed to be done" * bool(lap.claim and lap.verdict and not lap.verdict.passed)
    changed = f"{count(len(lap.changes), 'file')} changed"
    return f"lap {lap.lap}  {one_line(verdict)}{belied} ({changed}, {_spent(lap.tokens, lap.cost_usd, lap.seconds)})"


def run_line(run: Run) -> str:
    facts = run.summary()
    spent = _spent(run.tokens, facts["cost_usd"], run.seconds)
    reason = f": {facts['reason']}" * bool(facts["reason"])
    return one_line(f"{run.status}  {run.start.loop}{reason} ({count(len(run.laps), 'lap')}, {spent})", 900)


def next_step(run: Run) -> str:
    """With what the gate or the failing program said last."""
    if not run.end:
        return ""
    kept = f"\nThe scratch copy is kept in {run.end.workspace}" * bool(run.end.workspace)
    look = f"`agent-tui loop runs {run.id} --diff` shows the result"
    if run.status in ("DONE", "PAUSE"):
        verb, does = ("apply", "applies") if run.status == "DONE" else ("approve", "approves")
        return f"{look}, and `agent-tui loop {verb} {run.id}` {does} it.{kept}"
    verdict = run.laps[-1].verdict if run.laps else None
    said = (run.end.output or (verdict.output if verdict else "")).strip().split("\n")[-15:]
    quoted = "".join(f"  | {line}\n" for line in said) if any(said) else ""
    if ODD in run.changes.values() or any(run.end.reason.startswith(f"{name} is protected") for name in run.changes):
        return f"{quoted}{look}. The run cannot be resumed.{kept}"
    given = ", once its bounds allow it" if run.status == "HALT" and "progress" not in run.end.reason else ""
    return f"{quoted}`agent-tui loop resume {run.id}` goes on from here{given}.{kept}"


def findings_lines(findings: Findings) -> list[str]:
    proved = ", ".join(findings.proved) or ("" if findings.errors else "nothing was run")
    return [
        f"{'FAIL' if findings.errors else 'ok':<5} {findings.folder}{f': {proved}' * bool(proved)}",
        *(f"      error: {text}" for text in findings.errors),
        *(f"      warning: {text}" for text in findings.warnings),
    ]
