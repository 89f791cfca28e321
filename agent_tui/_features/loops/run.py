"""A run from its first receipt to its last: starting, resuming and approving one."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from agent_tui._config.error_log import traced
from agent_tui._features.loops.bounds import KILLED, Stop, Watchdog, error_end
from agent_tui._features.loops.laps import Laps
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.programs import environment, new_redactor
from agent_tui._features.loops.receipts import End, Receipt, Run, Start
from agent_tui._features.loops.runner import Attempt, Workspace
from agent_tui._features.loops.scratch import SPECIAL, Scratch, Tampered, difference, remove
from agent_tui._features.loops.trace import tracing
from agent_tui._features.loops.worksite import Site, open_site
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import real
from agent_tui._system.threads import in_thread

if TYPE_CHECKING:
    from agent_tui._session.opening import SessionOpener

_REASON_CHARACTERS = 500


@asynccontextmanager
async def scratch_copy(plan: Plan, *, keep: bool = False) -> AsyncIterator[tuple[Scratch, Site]]:
    """Copy the plan's seed to a temporary folder, and set it up for programs. Unless `keep` is set, it is removed."""
    root = real(tempfile.mkdtemp(prefix="agent-tui-loop-"))
    try:
        scratch = Scratch(root, plan.seed, plan.protection)
        await in_thread(scratch.fill)
        await in_thread(partial(plan.tools.lend_packages, root))
        config = replace(plan.config, settings=plan.sandbox_settings)
        async with open_site(root, plan.start, config, plan.tools, plan.passed_on) as site:
            yield scratch, site
    finally:
        if not keep:
            await in_thread(partial(remove, root))


async def run_loop(
    plan: Plan,
    *,
    open_session: "SessionOpener",
    resume: Run | None = None,
    keep: bool = False,
    watch: Callable[[Run, Receipt], None] | None = None,
    tell: Callable[[str], None] = lambda _: None,
    on_gate: Callable[[], None] = lambda: None,
    kill: asyncio.Event | None = None,
) -> Run:
    """Run a plan that the user has consented to. A result that needs approval ends as PAUSE; see `approve`.

    `open_session` is for the runner `agent`. `watch` gets each receipt, and `tell` lines on what goes on within a lap.
    `on_gate` is called as the gate starts. A cancellation is recorded as KILLED, and then raised.
    """
    await asyncio.to_thread(plan.require_runnable)
    run = resume or Run.new(plan.config.home)
    with run.claimed():
        if resume:
            require_resumable(run, plan)
        watchdog = Watchdog(plan, run, kill or asyncio.Event())
        sitting = _Sitting(
            plan, run, watchdog, open_session=open_session, keep=keep, watch=watch, tell=tell, on_gate=on_gate
        )
        await sitting.run_to_end()
    return run


def require_resumable(run: Run, plan: Plan) -> None:
    """Raise unless the run can go on from where its receipts end."""
    run.require_sound()
    if run.end and run.end.status in ("DONE", "PAUSE"):
        raise UsageError(f"Run {run.id} has passed its gate, so there is nothing to resume.")
    for name, state in run.changes.items():
        if state == SPECIAL or plan.protection.covers(name):
            what = "a symbolic link or a special file" if state == SPECIAL else "protected"
            raise UsageError(f"Run {run.id} touched {name}, which is {what}, so it cannot go on. Start a new run.")
    if changed := difference(run.start.seed, plan.seed.files):
        raise UsageError(f"{min(changed)} has changed since run {run.id} began. Start a new run.")


def approve(run: Run) -> None:
    """Turn a PAUSE into DONE."""
    with run.claimed():
        run.require_sound()
        if run.end is None or run.end.status != "PAUSE":
            raise UsageError(f"Run {run.id} is not waiting for approval.")
        run.append(End("DONE", "gate-passed, approved", workspace=run.end.workspace))


@dataclass
class _Sitting:
    """The part of a run between one start receipt and its end receipt. Each resume is a further sitting."""

    plan: Plan
    run: Run
    watchdog: Watchdog
    open_session: "SessionOpener"
    keep: bool
    watch: Callable[[Run, Receipt], None] | None
    tell: Callable[[str], None]
    on_gate: Callable[[], None]
    _redactor: Redactor = field(default_factory=new_redactor)
    _kept_copy: str | None = None

    async def run_to_end(self) -> None:
        plan = self.plan
        start = Start(
            run=self.run.id,
            loop=plan.name,
            folder=str(plan.manifest.folder),
            plan=plan.facts(),
            consent=plan.digest,
            overrides=plan.overrides,
            seed=plan.seed.files,
        )
        self._add_receipt(start)
        try:
            end = await self._run_laps()
        except asyncio.CancelledError:
            self._finish(KILLED)
            raise
        except Stop as stop:
            end = stop.end
        except Tampered as error:
            end = structs.replace(error_end(str(error)), tampered=error.name)
        except Exception as error:
            end = error_end(traced(error))
        self._finish(end)

    async def _run_laps(self) -> End:
        plan = self.plan
        self.watchdog.require_room(Attempt(len(self.run.laps), ""))
        async with AsyncExitStack() as stack:
            scratch, site = await stack.enter_async_context(scratch_copy(plan, keep=self.keep))
            if self.keep:
                self._kept_copy = str(scratch.root)
            await in_thread(partial(scratch.restore, self.run.changes, self.run.stored))
            for check in plan.checks:
                check.require_installed(site)
            opening = stack.enter_async_context(plan.runner.open(self._workspace(site)))
            runner = await self.watchdog.watch("runner", opening)
            laps = Laps(
                plan=plan,
                run=self.run,
                scratch=scratch,
                site=site,
                runner=runner,
                watchdog=self.watchdog,
                redactor=self._redactor,
                span=stack.enter_context(tracing(plan.bounds.trace, plan.name)),
                add_receipt=self._add_receipt,
                on_gate=self.on_gate,
            )
            return await laps.run_all()

    def _workspace(self, site: Site) -> Workspace:
        plan = self.plan
        budget = plan.bounds.max_tokens
        return Workspace(
            site=replace(site, variables={**environment(plan.runner.variables), **site.variables}),
            files=plan.files,
            tokens_left=None if budget is None else budget - self.run.tokens,
            earlier_cost=self.run.cost,
            kept=self.keep,
            tell=self.tell,
            open_session=self.open_session,
        )

    def _finish(self, end: End) -> None:
        reason = one_line(self._redactor.output(end.reason), _REASON_CHARACTERS)
        output = self._redactor.output(end.output)
        self._add_receipt(structs.replace(end, reason=reason, output=output, workspace=self._kept_copy))

    def _add_receipt(self, receipt: Receipt) -> None:
        self.run.append(receipt)
        if self.watch:
            self.watch(self.run, receipt)
