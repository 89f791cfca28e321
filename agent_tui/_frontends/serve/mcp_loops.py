"""The tools of `serve mcp` for loops. Their docstrings are what the other agent reads."""

import asyncio
import secrets
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from mcp.server.mcpserver import Context

from agent_tui._config.settings import Config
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
        plan, confirmation = await self._plan(folder, runner, max_iterations), secrets.token_hex(8)
        self._previews = dict([*self._previews.items(), (confirmation, plan.digest)][-_OPEN_PREVIEWS:])
        return plan.fields() | {"confirmation": confirmation}

    async def prove_seed_fails(self, folder: str, confirmation: str) -> dict[str, Any]:
        """Run a loop's gate once on its untouched seed, which must fail. Needs a confirmation from preview_loop."""
        plan = await self._confirmed(confirmation, folder, None, None)
        await self._seen_out(lint.prove_seed_fails(findings := lint.Findings(plan.manifest.folder, plan)))
        return findings.fields()

    async def run_loop(
        self, context: Context, folder: str, confirmation: str, runner: str | None = None,
        max_iterations: int | None = None,
    ) -> dict[str, Any]:  # fmt: skip
        """Run a loop exactly as preview_loop showed it, with the same arguments. The status is DONE, HALT, PAUSE,
        KILLED or ERROR. Only the user can approve a PAUSE (`agent-tui loop approve RUN`) or apply a result to the
        real folder (`agent-tui loop apply RUN`)."""
        plan, reports = await self._confirmed(confirmation, folder, runner, max_iterations), []

        def watch(_: receipts.Run, receipt: receipts.Receipt) -> None:
            if isinstance(receipt, receipts.Lap):
                report = context.report_progress(receipt.lap, plan.bounds.max_iterations, lap_line(receipt))
                reports.append(asyncio.ensure_future(report))

        try:
            return (await self._seen_out(run_loop(plan, watch=watch))).details()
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
        await stop_all(self._working)

    async def _seen_out(self, work: Coroutine[Any, Any, T]) -> T:
        """In a task of its own, which is cancelled once and can clean up. The SDK cancels at every await."""
        self._working.add(task := asyncio.create_task(work))
        task.add_done_callback(self._working.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    def _inside(self, name: str | Path) -> Path:
        if "\0" in str(name) or not (path := real(self.config.folder / name)).is_relative_to(self.config.folder):
            raise UsageError(f"{name} is outside the served folder, {self.config.folder}.")
        return path

    def _found(self, folder: str) -> list[Path]:
        return [self._inside(each) for each in find_loops(self._inside(folder))]

    async def _plan(self, folder: str, runner: str | None, laps: int | None) -> Plan:
        given = self.config.options
        overrides = Overrides(runner, None, laps, given.get("max_tokens"), given.get("max_time"))
        return await asyncio.to_thread(make_plan, self._inside(folder), self.config, overrides)

    async def _confirmed(self, confirmation: str, folder: str, runner: str | None, laps: int | None) -> Plan:
        if (digest := self._previews.pop(confirmation, None)) is None:
            raise UsageError("That confirmation is unknown or used up, so nothing ran. Call preview_loop first.")
        if (plan := await self._plan(folder, runner, laps)).digest != digest:
            raise UsageError(
                "The gate, runner, bounds or files are not those that were previewed, so nothing ran. "
                "Call preview_loop again."
            )
        return plan
