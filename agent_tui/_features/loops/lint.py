"""Whether a loop is worth running: its files are sound, its seed fails, and its recorded fix passes."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui._config.settings import Config
from agent_tui._features.loops.gates import judge
from agent_tui._features.loops.plan import Plan, make_plan
from agent_tui._features.loops.programs import environment, new_redactor
from agent_tui._features.loops.run import run_loop, scratch_copy
from agent_tui._features.loops.scratch import matches
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.text import count


@dataclass
class Findings:
    """`proved` lists what was shown by running something. There is no `plan` for a folder that cannot be read."""

    folder: Path
    plan: Plan | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)

    def fields(self) -> dict[str, object]:
        lists = {"errors": self.errors, "warnings": self.warnings, "proved": self.proved}
        return {"folder": str(self.folder), "ok": not self.errors, **lists}


def inspect(folder: Path, config: Config) -> Findings:
    """Executes nothing."""
    try:
        plan = make_plan(folder, config)
    except UsageError as error:
        return Findings(folder, errors=[str(error)])
    return Findings(folder, plan, warnings=[*plan.manifest.warnings, *_doubts(plan)])


def _doubts(plan: Plan) -> Iterator[str]:
    file, seed = plan.manifest.file, plan.seed
    if not seed:
        yield f"{plan.manifest.folder / 'seed'} is missing or empty."
    if not plan.manifest.task:
        yield f"{plan.manifest.folder / plan.manifest.fields.spec} is empty."
    if "README.md" not in plan.files:
        yield f"{plan.manifest.folder / 'README.md'} is missing."
    for pattern in plan.manifest.fields.forbid or ():
        if not any(matches(name, [pattern]) for name in seed):
            yield f"{file}: `forbid` has {pattern}, which matches no file of the seed."
    for check in plan.checks:
        if operator := next((word for word in check.command if word in ("&&", "||", "|", ";", ">", "<")), None):
            yield f"{file}: `gate.run` has {operator}, which is only a word here: gates run without a shell."
        checkers = [word.removeprefix("./") for word in check.command[:2]]
        checkers += [name for name in seed if matches(name, ["test_*.py", "*_test.py"])] * (check.kind == "pytest")
        for name in (name for name in checkers if name in seed and not matches(name, plan.guarded)):
            yield f"{file}: `forbid` does not cover {name}, so a runner could rewrite the gate."


async def prove_seed_fails(findings: Findings) -> None:
    """Runs the gate, so calling this is the consent."""
    if (plan := findings.plan) is None:
        return
    try:
        plan.require_runnable()
        async with asyncio.timeout(plan.bounds.seconds), scratch_copy(plan) as scratch:
            for check in plan.checks:
                check.require(scratch.root)
            verdict = await judge(plan.checks, scratch.root, environment(plan.passed_on))
    except (AgentError, OSError, RecursionError) as error:
        why = "the time ran out" if isinstance(error, TimeoutError) else new_redactor().output(describe(error))
        findings.errors.append(f"{plan.manifest.file}: `gate` gave no verdict on the seed: {why}")
        return
    if verdict.passed:
        findings.errors.append(f"{plan.manifest.file}: `gate` passes on the untouched seed, so it proves nothing.")
    else:
        findings.proved.append("the seed fails")


async def prove_fix_passes(findings: Findings) -> None:
    """Replays a cassette, and leaves no receipts. Other runners may cost money, and are not tried."""
    if (plan := findings.plan) is None or findings.errors or plan.runner_name != "stub":
        return
    with TemporaryDirectory(prefix="agent-tui-") as place:
        run = await run_loop(replace(plan, config=replace(plan.config, home=Home.at(Path(place)))))
    if run.status in ("DONE", "PAUSE"):
        findings.proved.append(f"the fix passes after {count(len(run.laps), 'lap')}")
    else:
        findings.errors.append(f"{plan.manifest.file}: its cassette ends with {run.status}: {run.summary()['reason']}")
