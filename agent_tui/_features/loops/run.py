"""The laps: bounds, runner, tamper check, gate, receipt."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from time import monotonic, time_ns
from typing import TypeVar

from msgspec import structs

from agent_tui._features.loops.gates import Verdict, judge
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.programs import TAIL, LapError, environment, new_redactor
from agent_tui._features.loops.receipts import End, Lap, Receipt, Run, Start, Status
from agent_tui._features.loops.runners import LapRunner, Place, Work
from agent_tui._features.loops.scratch import ODD, Changes, Scratch, difference, matches, remove
from agent_tui._features.loops.trace import Span, tracing
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.text import count, one_line
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import real
from agent_tui._system.threads import in_thread, stop_all

KILL = "BOUNDED_LOOPS_KILL"
T = TypeVar("T")
_KILL_POLL = 0.1
_RECALLED_LAPS = 10
_PAUSED = End("PAUSE", "awaiting-approval")


class _Stop(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        self.end = End(status, *reason.partition("\n")[::2])


@asynccontextmanager
async def scratch_copy(plan: Plan, keep: bool = False) -> AsyncIterator[Scratch]:
    root = real(tempfile.mkdtemp(prefix="agent-tui-loop-"))
    try:
        scratch = Scratch(root, plan.guarded)
        await in_thread(partial(scratch.fill, plan.manifest.folder, plan.files, plan.folders))
        yield scratch
    finally:
        if not keep:
            await in_thread(partial(remove, root))


async def run_loop(
    plan: Plan,
    *,
    resume: Run | None = None,
    keep: bool = False,
    watch: Callable[[Run, Receipt], None] | None = None,
    tell: Callable[[str], None] = lambda _: None,
    kill: asyncio.Event | None = None,
) -> Run:
    """Calling this is the consent. A result that needs approval ends as PAUSE; see `approve`.

    `watch` gets each receipt, and `tell` lines on what goes on within a lap.
    A cancellation is recorded as KILLED, and then raised.
    """
    await asyncio.to_thread(plan.require_runnable)
    run = resume or Run.new(plan.config.home)
    with run.claimed():
        if resume:
            require_resumable(run, plan)
        await _Laps(plan, run, keep, watch, tell, kill or asyncio.Event(), new_redactor()).to_the_end()
    return run


def require_resumable(run: Run, plan: Plan) -> None:
    run.require_sound()
    if run.end and run.end.status in ("DONE", "PAUSE"):
        raise UsageError(f"Run {run.id} has passed its gate, so there is nothing to resume.")
    for name, state in run.changes.items():
        if state == ODD or matches(name, plan.guarded):
            what = "a symbolic link or a special file" if state == ODD else "protected"
            raise UsageError(f"Run {run.id} touched {name}, which is {what}, so it cannot go on. Start a new run.")
    if changed := difference(run.start.seed, plan.seed):
        raise UsageError(f"{next(iter(changed))} has changed since run {run.id} began. Start a new run.")


def approve(run: Run) -> None:
    with run.claimed():
        run.require_sound()
        if run.end is None or run.end.status != "PAUSE":
            raise UsageError(f"Run {run.id} is not waiting for approval.")
        run.append(End("DONE", "gate-passed, approved", workspace=run.end.workspace))


@dataclass
class _Laps:
    plan: Plan
    run: Run
    keep: bool
    watch: Callable[[Run, Receipt], None] | None
    tell: Callable[[str], None]
    kill: asyncio.Event
    redactor: Redactor
    idle: int = 0
    cancelled: bool = False
    began: float = 0
    """When the time that no receipt holds yet began."""

    async def to_the_end(self) -> None:
        plan, run, kept = self.plan, self.run, None
        folder, self.began = str(plan.manifest.folder), monotonic()
        self._record(Start(run.id, plan.name, folder, plan.facts(), plan.digest, plan.overrides, plan.seed))
        try:
            if end := self._bound(Work(len(run.laps), "")):
                raise _Stop(end.status, end.reason)
            async with AsyncExitStack() as stack:
                scratch = await stack.enter_async_context(scratch_copy(plan, self.keep))
                kept = str(scratch.root) if self.keep else None
                await in_thread(partial(scratch.restore, run.changes, run.stored))
                for check in plan.checks:
                    check.require(scratch.root)
                tokens = plan.bounds.max_tokens and plan.bounds.max_tokens - run.tokens
                variables = environment((*plan.passed_on, *plan.runner.variables))
                place = Place(scratch.root, variables, plan.files, tokens, run.cost, self.keep, self.tell)
                step = await self._bounded("runner", stack.enter_async_context(plan.runner.open(place)))
                span = stack.enter_context(tracing(plan.bounds.trace, plan.name))
                while (end := await self._lap(scratch, step, span)) is None:
                    pass
        except (Exception, asyncio.CancelledError) as error:
            end = self._ended_by(error)
        reason, output = one_line(self.redactor.output(end.reason), 500), self.redactor.output(end.output)
        self._record(structs.replace(end, reason=reason, output=output, workspace=kept))
        if self.cancelled:
            raise asyncio.CancelledError

    async def _lap(self, scratch: Scratch, step: LapRunner, span: Span) -> End | None:
        run, began = self.run, time_ns()
        work, changes, verdict = Work(len(run.laps) + 1, self._prompt()), Changes(), None

        def take_stock() -> None:
            before, after = scratch.files, scratch.look()
            run.keep(scratch.root, found := difference(before, after))
            changes.update(found)
            scratch.require_untouched(after)
            if odd := next((name for name, state in found.items() if state == ODD), None):
                raise LapError(f"the runner made {odd}, which is a symbolic link or a special file")
            scratch.tell(work.output)

        try:
            try:
                await self._bounded("runner", step(work))
            finally:
                await in_thread(take_stock)
            found = await self._bounded("gate", judge(self.plan.checks, scratch.root, environment(self.plan.passed_on)))
            # The gate ran the runner's code, which could have rewritten the checks in its turn.
            await in_thread(lambda: scratch.require_untouched(scratch.look()))
            verdict = Verdict(found.passed, self.redactor.output(found.detail), self.redactor.output(found.output))
            self.idle = 0 if changes else self.idle + 1
            end = self._decide(verdict, work)
        except (Exception, asyncio.CancelledError) as error:
            end = self._ended_by(error)
        decision = end.status.lower() if end else "continue"
        facts = {"name": self.plan.name, "run": run.id, "lap": work.lap, "passed": verdict and verdict.passed}
        traced = span(began, facts | {"claim": work.claim, "tokens": work.tokens, "decision": decision})
        said, now = self.redactor.output(work.output[-10 * TAIL :])[-TAIL:], monotonic()
        seconds, self.began = round(now - self.began, 3), now
        self._record(
            Lap(work.lap, verdict, work.claim, said, changes, work.tokens, work.cost, seconds, decision, traced)
        )
        return end

    def _decide(self, verdict: Verdict, work: Work) -> End | None:
        if verdict.passed:
            return _PAUSED if self.plan.needs_approval else End("DONE", "gate-passed")
        if 0 < (window := self.plan.bounds.no_progress_window) <= self.idle:
            return End("HALT", f"no progress in the last {count(window, 'lap')}")
        return self._bound(work) or (End("HALT", work.turn_end) if work.turn_end else None)

    def _bound(self, work: Work) -> End | None:
        """`work` is the last lap, with what it spent that no receipt holds yet."""
        bounds, tokens = self.plan.bounds, self.run.tokens + work.tokens
        if self._killed:
            return End("KILLED", "killed")
        if work.lap >= bounds.max_iterations:
            return End("HALT", f"max_iterations {bounds.max_iterations} reached")
        if bounds.max_tokens is not None and tokens >= bounds.max_tokens:
            return End("HALT", f"token budget {bounds.max_tokens} reached ({tokens} spent)")
        cost, cap = self.run.cost + (work.cost or 0), self.plan.config.settings.max_cost
        if cap is not None and cost >= cap:
            return End("HALT", f"cost limit ${cap:g} reached (${cost:g} spent)")
        return End("HALT", f"wallclock limit {bounds.seconds:g} s reached") if self._time_left <= 0 else None

    @property
    def _killed(self) -> bool:
        return bool(os.environ.get(KILL)) or self.kill.is_set() or self.run.kill_file.exists()

    @property
    def _time_left(self) -> float:
        return self.plan.bounds.seconds - self.run.seconds - (monotonic() - self.began)

    async def _bounded(self, part: str, work: Awaitable[T]) -> T:
        """The kill switch and the clock hold in the middle of a lap too."""
        task, limit, had = asyncio.ensure_future(work), self.plan.bounds.seconds, self._time_left
        try:
            while not (await asyncio.wait([task], timeout=max(0, min(_KILL_POLL, self._time_left))))[0]:
                if self._killed:
                    raise _Stop("KILLED", "killed")
                if self._time_left <= 0 and part == "gate" and had > limit / 2:  # the gate is at fault, not the work
                    raise _Stop("ERROR", f"gate: timed out, with no verdict within the wallclock limit of {limit:g} s")
                if self._time_left <= 0:
                    raise _Stop("HALT", f"wallclock limit {limit:g} s reached")
            if error := task.exception():
                raise _Stop("ERROR", f"{part}: {describe(error)}")
            return task.result()
        finally:
            await stop_all([task])

    def _ended_by(self, error: BaseException) -> End:
        if isinstance(error, asyncio.CancelledError):
            self.cancelled = True
            return End("KILLED", "killed")
        return (error if isinstance(error, _Stop) else _Stop("ERROR", describe(error))).end

    def _record(self, receipt: Receipt) -> None:
        self.run.append(receipt)
        if self.watch:
            self.watch(self.run, receipt)

    def _prompt(self) -> str:
        manifest, laps = self.plan.manifest, self.run.laps
        parts = [f"# Goal\n{manifest.fields.description.strip()}", f"# Task\n{manifest.task}"]
        rules = f"This is lap {len(laps) + 1} of at most {self.plan.bounds.max_iterations}. Only the gate ends it:"
        rules += "".join(f"\n- {text}" for label, text in self.plan.facts() if label == "gate")
        if self.plan.guarded:
            rules += f"\nDo not change, add or remove files that match: {', '.join(self.plan.guarded)}"
        parts += [f"# Rules\n{rules}", *([f"# Notes\n{manifest.memory.strip()}"] if manifest.memory.strip() else [])]
        if judged := [(lap, lap.verdict) for lap in laps if lap.verdict]:
            lines = (
                f"- Lap {lap.lap} changed {one_line(', '.join(lap.changes)) or 'nothing'}; {verdict.detail}."
                for lap, verdict in judged[-_RECALLED_LAPS:]
            )
            parts += ["# Earlier laps\n" + "\n".join(lines)]
            parts += [f"# What the gate said last\n{judged[-1][1].output or judged[-1][1].detail}"]
        return "\n\n".join(parts) + "\n"
