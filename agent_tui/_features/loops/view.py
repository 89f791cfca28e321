"""A run as a progress view."""

import secrets
from dataclasses import dataclass, field

from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.receipts import Lap, Receipt, Run
from agent_tui._features.loops.wording import spending, verdict_words
from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.text import count


@dataclass
class RunView:
    """Follows a run's receipts, and what is told of the lap that is under way."""

    plan: Plan
    run: Run | None = None
    _doing: str = ""
    _id: str = field(default_factory=lambda: secrets.token_hex(4))

    def watch(self, run: Run, _: Receipt) -> None:
        self.run = run
        self._doing = ""

    def tell(self, line: str) -> None:
        self._doing = line

    def draw(self) -> ProgressView:
        plan = self.plan
        run = self.run
        title = f"Loop {plan.name}, with the gate {' and '.join(check.shown for check in plan.checks)}"
        if run is None:
            return ProgressView(self._id, title)
        rows = [_row(lap) for lap in run.laps]
        summary = f"run {run.id} · {spending(run.tokens, run.cost, run.seconds)}"
        if run.end:
            summary = f"{run.end.status}: {run.end.reason} · {summary}"
        elif not run.laps or run.laps[-1].decision == "continue" or self._doing:
            lap = f"Lap {len(rows) + 1} of {plan.bounds.max_iterations}"
            rows.append(Row("running", f"{lap}: {self._doing or f'{plan.runner_name} is working'}"))
        return ProgressView(self._id, title, tuple(rows), summary)


def _row(lap: Lap) -> Row:
    facts = f"{count(len(lap.changes), 'file')} changed · {lap.seconds:.1f} s"
    text = f"Lap {lap.lap}: {verdict_words(lap)}"
    if lap.verdict is None:
        return Row("cancelled" if lap.decision == "killed" else "failed", text, facts, has_verdict=True)
    return Row("done" if lap.verdict.passed else "failed", text, facts, detail=lap.verdict.output, has_verdict=True)
