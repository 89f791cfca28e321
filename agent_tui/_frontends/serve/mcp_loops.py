"""The tools of `serve mcp` for loops. Their docstrings are what the other agent reads."""

import asyncio
import secrets
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from mcp.server.mcpserver import Context

from agent_tui._config.settings import Config
from agent_tui._features import registry
from agent_tui._features.loops import gates, lint, receipts
from agent_tui._features.loops.manifest import find_loops, listing
from agent_tui._features.loops.plan import Overrides, Plan, make_plan
from agent_tui._features.loops.run import run_loop
from agent_tui._features.loops.wording import lap_line
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import real
from agent_tui._system.threads import stop_all

T = TypeVar("T")
_LISTED_RUNS = 50
_OPEN_PREVIEWS = 200


class Loops:
    """The tools that list, check and run the loops of the served folder."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._previews: dict[str, str] = {}
        """The digest of the plan for which each confirmation was given."""
        self._working: set[asyncio.Task[Any]] = set()

    async def list_loops(self, folder: str = ".") -> dict[str, Any]:
        """List the loops in a folder, or in its loops/ subfolder."""
        return {"loops": [listing(each) for each in self._found(folder)]}

    async def list_gates(self) -> dict[str, Any]:
        """List the kinds of gate, and whether each one's tool is installed."""
        return {"gates": gates.kinds()}

    async def lint_loop(self, folder: str) -> dict[str, Any]:
        """Check the files of a loop, or of a whole catalog. Executes nothing; prove_seed_fails tries the gate."""
        found = [await asyncio.to_thread(lint.inspect, each, self.config) for each in self._found(folder)]
        return {"ok": not any(each.errors for each in found), "loops": [each.fields() for each in found]}

    async def preview_loop(
        self, folder: str, runner: str | None = None, max_iterations: int | None = None
    ) -> dict[str, Any]:
        """Show a loop's task and all that it would execute, and get a confirmation for one use. `runner` may be stub,
        shell, python_callable, agent, codex, claude-code, antigravity, docker or worktree."""
        plan = await self._plan(folder, runner, max_iterations)
        confirmation = secrets.token_hex(8)
        self._previews[confirmation] = plan.digest
        if len(self._previews) > _OPEN_PREVIEWS:
            oldest = next(iter(self._previews))
            del self._previews[oldest]
        return plan.fields() | {"confirmation": confirmation}

    async def prove_seed_fails(self, folder: str, confirmation: str) -> dict[str, Any]:
        """Run a loop's gate once on its untouched seed, which must fail. Needs a confirmation from preview_loop."""
        plan = await self._confirmed(confirmation, folder, runner=None, laps=None)
        findings = lint.Findings(plan.manifest.folder, plan)
        await self._shielded(lint.prove_seed_fails(findings))
        return findings.fields()

    async def run_loop(
        self,
        context: Context,
        folder: str,
        confirmation: str,
        runner: str | None = None,
        max_iterations: int | None = None,
    ) -> dict[str, Any]:
        """Run a loop exactly as preview_loop showed it, with the same arguments. The status is DONE, HALT, PAUSE,
        KILLED or ERROR. Only the user can approve a PAUSE (`agent-tui loop approve RUN`) or apply a result to the
        real folder (`agent-tui loop apply RUN`)."""
        plan = await self._confirmed(confirmation, folder, runner, max_iterations)
        reports = []

        def watch(_: receipts.Run, receipt: receipts.Receipt) -> None:
            if isinstance(receipt, receipts.Lap):
                report = context.report_progress(receipt.lap, plan.bounds.max_iterations, lap_line(receipt))
                reports.append(asyncio.ensure_future(report))

        try:
            run = await self._shielded(run_loop(plan, watch=watch, open_session=registry.open_session))
            return run.details()
        finally:
            await asyncio.gather(*reports, return_exceptions=True)

    async def list_runs(self, folder: str = ".") -> dict[str, Any]:
        """List the latest runs of the loops in a folder."""
        runs = await asyncio.to_thread(receipts.list_runs, self.config.home, self._inside(folder))
        return {"runs": [run.summary() for run in runs[:_LISTED_RUNS]], "total": len(runs)}

    async def read_run(self, run: str) -> dict[str, Any]:
        """Read the receipt of every lap of a run. `problem` is null unless they have been tampered with."""
        for each in await asyncio.to_thread(receipts.list_runs, self.config.home, self.config.folder):
            if each.id == run:
                return each.details()
        raise UsageError(f"No loop of this folder has a run {run!r}. list_runs lists them.")

    async def stop(self) -> None:
        """Stop the runs that are under way, and wait until they have cleaned up."""
        await stop_all(self._working)

    async def _shielded(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` in its own task, which is cancelled once and can clean up. The SDK cancels at every await."""
        task = asyncio.create_task(work)
        self._working.add(task)
        task.add_done_callback(self._working.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    def _inside(self, name: str | Path) -> Path:
        """The real path of `name`, which has to be in the served folder."""
        if "\0" not in str(name):
            path = real(self.config.folder / name)
            if path.is_relative_to(self.config.folder):
                return path
        raise UsageError(f"{name} is outside the served folder, {self.config.folder}.")

    def _found(self, folder: str) -> list[Path]:
        return [self._inside(each) for each in find_loops(self._inside(folder))]

    async def _plan(self, folder: str, runner: str | None, laps: int | None) -> Plan:
        given = self.config.options
        overrides = Overrides(
            runner=runner,
            max_iterations=laps,
            max_tokens=given.get("max_tokens"),
            max_wallclock_s=given.get("max_time"),
        )
        return await asyncio.to_thread(make_plan, self._inside(folder), self.config, overrides)

    async def _confirmed(self, confirmation: str, folder: str, runner: str | None, laps: int | None) -> Plan:
        """Use up a confirmation, and return the plan if it is still the one that was previewed."""
        digest = self._previews.pop(confirmation, None)
        if digest is None:
            raise UsageError("That confirmation is unknown or used up, so nothing ran. Call preview_loop first.")
        plan = await self._plan(folder, runner, laps)
        if plan.digest != digest:
            raise UsageError(
                "The gate, runner, bounds or files are not those that were previewed, so nothing ran. "
                "Call preview_loop again."
            )
        return plan
