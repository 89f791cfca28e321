"""Whether a loop is worth running: its files are sound, its seed fails, and its recorded fix passes."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agent_tui._config.home import Home
from agent_tui._config.settings import Config
from agent_tui._features.loops.gates import Check, judge
from agent_tui._features.loops.plan import Plan, make_plan
from agent_tui._features.loops.programs import new_redactor
from agent_tui._features.loops.run import run_loop, scratch_copy
from agent_tui._features.loops.scratch import matches
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.text import count

if TYPE_CHECKING:
    from agent_tui._session.opening import SessionOpener

_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", "<")
_PYTHON_TESTS = ("test_*.py", "*_test.py")


@dataclass
class Findings:
    """What lint found in one folder.

    `proved` lists what was shown by running something. There is no `plan` for a folder that cannot be read.
    """

    folder: Path
    plan: Plan | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)

    def fields(self) -> dict[str, object]:
        """Return the findings as `--json` prints them."""
        return {
            "folder": str(self.folder),
            "ok": not self.errors,
            "errors": self.errors,
            "warnings": self.warnings,
            "proved": self.proved,
        }


def inspect(folder: Path, config: Config) -> Findings:
    """Check a loop's files, without running anything."""
    try:
        plan = make_plan(folder, config)
    except UsageError as error:
        return Findings(folder, errors=[str(error)])
    return Findings(folder, plan, warnings=[*plan.manifest.warnings, *_warnings(plan)])


def _warnings(plan: Plan) -> Iterator[str]:
    seed = plan.seed.files
    if not seed:
        yield f"{plan.manifest.folder / 'seed'} is missing or empty."
    if "README.md" not in plan.files:
        yield f"{plan.manifest.folder / 'README.md'} is missing."
    for pattern in plan.manifest.fields.forbid or ():
        if not any(matches(name, [pattern]) for name in seed):
            yield f"{plan.manifest.file}: `forbid` has {pattern}, which matches no file of the seed."
    for check in plan.checks:
        yield from _gate_warnings(plan, check)


def _gate_warnings(plan: Plan, check: Check) -> Iterator[str]:
    file = plan.manifest.file
    seed = plan.seed.files
    if operators := [word for word in check.command if word in _SHELL_OPERATORS]:
        yield f"{file}: `gate.run` has {operators[0]}, which is only a word here: gates run without a shell."
    checker = plan.checker_of(check)
    names = list(checker.scripts)
    if "pytest" in checker.programs:
        names += [name for name in seed if matches(name, _PYTHON_TESTS)]
    for name in dict.fromkeys(names):
        if name in seed and not plan.protection.covers(name):
            yield f"{file}: `forbid` does not cover {name}, so a runner could rewrite the gate."


async def prove_seed_fails(findings: Findings) -> None:
    """Run the gate on the untouched seed, where it has to fail. The user must have consented to the plan."""
    plan = findings.plan
    if plan is None:
        return
    try:
        plan.require_runnable()
        async with asyncio.timeout(plan.bounds.seconds), scratch_copy(plan) as (_, site):
            for check in plan.checks:
                check.require_installed(site)
            ruling = await judge(plan.checks, site)
    except (AgentError, OSError, RecursionError) as error:
        why = "the time ran out" if isinstance(error, TimeoutError) else new_redactor().output(describe(error))
        findings.errors.append(f"{plan.manifest.file}: `gate` gave no verdict on the seed: {why}")
        return
    if ruling.passed:
        findings.errors.append(f"{plan.manifest.file}: `gate` passes on the untouched seed, so it proves nothing.")
    else:
        findings.proved.append("the seed fails")


async def prove_fix_passes(findings: Findings, *, open_session: "SessionOpener") -> None:
    """Replay the loop's cassette, which has to pass. Other runners may cost money, and are not tried."""
    plan = findings.plan
    if plan is None or findings.errors or plan.runner_name != "stub":
        return
    with TemporaryDirectory(prefix="agent-tui-") as temporary:
        config = replace(plan.config, home=Home.at(Path(temporary)))  # so that no receipts are left
        run = await run_loop(replace(plan, config=config), open_session=open_session)
    if run.status in ("DONE", "PAUSE"):
        findings.proved.append(f"the fix passes after {count(len(run.laps), 'lap')}")
    else:
        findings.errors.append(f"{plan.manifest.file}: its cassette ends with {run.status}: {run.summary()['reason']}")
