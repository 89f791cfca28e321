"""A loop's laps, as work for the driver: the runner, the gate and a receipt for each."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import time_ns

from agent_tui._features.checks.driver import CheckedWork, Driver, Ending, Ruling
from agent_tui._features.loops.bounds import Stop, Watchdog
from agent_tui._features.loops.gates import judge
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.programs import TAIL, LapError
from agent_tui._features.loops.receipts import End, Lap, Receipt, Run, Verdict
from agent_tui._features.loops.runner import Attempt, LapRunner
from agent_tui._features.loops.scratch import SPECIAL, Changes, Scratch
from agent_tui._features.loops.trace import Span
from agent_tui._features.loops.worksite import Site
from agent_tui._protocol.text import count, one_line
from agent_tui._store.redact import Redactor
from agent_tui._system.threads import in_thread

_RECALLED_LAPS = 10
# Far more is redacted than is kept, so that the cut does not leave half of a secret unrecognised.
_REDACTED_CHARACTERS = 10 * TAIL


@dataclass
class _OpenLap:
    """A lap that has no receipt yet. It gets one when it is known whether another lap follows."""

    attempt: Attempt
    began_ns: int
    changes: Changes = field(default_factory=dict)
    verdict: Verdict | None = None


@dataclass(kw_only=True)
class Laps(CheckedWork):
    """The laps of a run on one scratch copy. Each that begins gets a receipt, however it ends."""

    plan: Plan
    run: Run
    scratch: Scratch
    site: Site
    runner: LapRunner
    watchdog: Watchdog
    redactor: Redactor
    span: Span
    add_receipt: Callable[[Receipt], None]
    on_gate: Callable[[], None]
    _open: _OpenLap | None = None

    async def run_all(self) -> End:
        """Run laps until the gate passes or a bound is reached."""
        bounds = self.plan.bounds
        driver = Driver(self, idle_limit=bounds.no_progress_window, laps=len(self.run.laps))
        decision = "error"
        try:
            end = self._end_for(await driver.run(bounds.max_iterations))
            decision = end.status.lower()
            return end
        except Stop as stop:
            decision = stop.end.status.lower()
            raise
        except asyncio.CancelledError:
            decision = "killed"
            raise
        finally:
            self._close_lap(decision)

    # What the driver calls.

    def before_lap(self) -> None:
        if self._open:
            self.watchdog.require_room(self._open.attempt)
            self._close_lap("continue")

    async def work(self, last: Ruling | None) -> bool:
        # The prompt is made from the receipts and not from `last`, since a resumed run has only those.
        attempt = Attempt(len(self.run.laps) + 1, _prompt(self.plan, self.run.laps))
        lap = _OpenLap(attempt, time_ns())
        self._open = lap
        try:
            await self.watchdog.watch("runner", self.runner(attempt))
        finally:
            await in_thread(lambda: self._collect_changes(lap))
        return bool(lap.changes)

    async def check(self) -> Ruling:
        self.on_gate()
        ruling = await self.watchdog.watch("gate", judge(self.plan.checks, self.site))
        await in_thread(self.scratch.refresh)  # what the gate wrote is not the next lap's progress
        return ruling

    async def require_untouched(self) -> None:
        self.scratch.require_untouched()

    def record(self, ruling: Ruling) -> None:
        assert self._open
        redact = self.redactor.output
        self._open.verdict = Verdict(ruling.passed, redact(ruling.detail), redact(ruling.output))

    def _collect_changes(self, lap: _OpenLap) -> None:
        """Store what the runner changed. It runs after a runner that failed too, whose tampering is the worse news."""
        scratch = self.scratch
        changes = scratch.own_changes(scratch.files)
        self.run.store_files(scratch.root, changes)
        lap.changes = changes
        scratch.require_untouched()
        for name, state in changes.items():
            if state == SPECIAL:
                raise LapError(f"the runner made {name}, which is a symbolic link or a special file")
        scratch.write_output(lap.attempt.output)

    def _end_for(self, ending: Ending) -> End:
        if ending == "passed":
            return End("PAUSE", "awaiting-approval") if self.plan.needs_approval else End("DONE", "gate-passed")
        if ending == "idle":
            window = count(self.plan.bounds.no_progress_window, "lap")
            return End("HALT", f"no progress in the last {window}", idle=True)
        return self.watchdog.end_of_laps()

    def _close_lap(self, decision: str) -> None:
        lap = self._open
        if lap is None:
            return
        self._open = None
        attempt = lap.attempt
        attributes = {
            "name": self.plan.name,
            "run": self.run.id,
            "lap": attempt.lap,
            "passed": lap.verdict.passed if lap.verdict else None,
            "claim": attempt.claim,
            "tokens": attempt.tokens,
            "decision": decision,
        }
        receipt = Lap(
            lap=attempt.lap,
            verdict=lap.verdict,
            claim=attempt.claim,
            said=self.redactor.output(attempt.output[-_REDACTED_CHARACTERS:])[-TAIL:],
            changes=lap.changes,
            tokens=attempt.tokens,
            cost_usd=attempt.cost,
            seconds=self.watchdog.take_seconds(),
            decision=decision,
            span=self.span(lap.began_ns, attributes),
        )
        self.add_receipt(receipt)


def _prompt(plan: Plan, earlier: list[Lap]) -> str:
    """Write what the runner is told at the start of a lap."""
    manifest = plan.manifest
    rules = [f"This is lap {len(earlier) + 1} of at most {plan.bounds.max_iterations}. Only the gate ends it:"]
    rules += [f"- {check.shown}" for check in plan.checks]
    if patterns := plan.protection.patterns:
        rules.append(f"Do not change, add or remove files that match: {', '.join(patterns)}")
    if manifest.is_task:
        rules.append(
            "Do not change or remove a test file that exists, or the gate's settings. New test files are welcome."
        )
    sections = {"Goal": manifest.fields.description.strip(), "Task": manifest.task, "Rules": "\n".join(rules)}
    if notes := manifest.memory.strip():
        sections["Notes"] = notes
    if judged := [(lap, lap.verdict) for lap in earlier if lap.verdict]:
        lines = []
        for lap, verdict in judged[-_RECALLED_LAPS:]:
            changed = one_line(", ".join(lap.changes)) or "nothing"
            lines.append(f"- Lap {lap.lap} changed {changed}; {verdict.detail}.")
        _, latest = judged[-1]
        sections["Earlier laps"] = "\n".join(lines)
        sections["What the gate said last"] = latest.output or latest.detail
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in sections.items()) + "\n"
