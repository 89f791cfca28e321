"""`agent-tui loop`."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import F, config_from, model_options, offering, working_folder
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import count, one_line, reveal, sanitise

if TYPE_CHECKING:
    from agent_tui._features.loops.plan import Overrides

_PATH = click.Path(path_type=Path)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_yes = click.option("--yes", "-y", is_flag=True, help="Run what is shown without asking. It approves no result.")
_jobs = click.option("--jobs", "-j", type=click.IntRange(min=1), default=4, help="Loops at a time. [default: 4]")
_run = click.argument("name", metavar="[RUN]", default=".")
_RUNNERS = ("stub", "shell", "python_callable", "agent", "codex", "claude-code", "antigravity", "docker", "worktree")


@offering
def _templates() -> Iterable[str]:
    from agent_tui._features.loops.templates import templates

    return templates()


def _running(function: F) -> F:
    for option in (
        model_options,
        click.option("--apply", is_flag=True, help="Write a result that is DONE to the folder; undo takes it back."),
        click.option("--keep-workspace", "keep", is_flag=True, help="Keep the scratch copy."),
        click.option("--max-iterations", type=click.IntRange(1, 1000), metavar="N", help="Laps in all."),
        click.option("--gate", metavar="COMMAND", help="A command in place of the folder's gate."),
        click.option(
            "--runner", metavar="NAME", help=f"{', '.join(_RUNNERS)}.", shell_complete=offering(lambda: _RUNNERS)
        ),
        _json,
        _yes,
    ):
        function = option(function)
    return function


def _settings(options: dict[str, Any]) -> tuple[Config, "Overrides"]:
    """--max-tokens and --max-time bound the whole run."""
    from agent_tui._features.loops.plan import Overrides

    own = [options.pop(name) for name in ("runner", "gate", "max_iterations")]
    config = config_from(options)
    if config.start.latest or config.start.resume:
        raise UsageError("--continue and --resume are for conversations. For a loop, use `agent-tui loop resume`.")
    return config, Overrides(own[0], own[1], own[2], options["max_tokens"], options["max_time"])


def _config() -> Config:
    return load_config(Home.locate(), working_folder())


def _folders(roots: tuple[Path, ...]) -> list[Path]:
    from agent_tui._features.loops.manifest import find_loops

    # A pattern such as loops/* also names the catalog's README.
    kept = [root for root in roots if not root.is_file() or root.name == "loop.yaml"] or roots or [Path()]
    return list({os.path.realpath(folder): folder for root in kept for folder in find_loops(root)}.values())


@click.group("loop")
def command() -> None:
    """Run folders in which a gate, not the agent, says when the work is done.

    A DIR is a loop or a catalog of loops. A RUN is a run's id, or a folder, which stands for its latest run.
    """


@command.command()
@click.argument("roots", metavar="DIR...", nargs=-1, required=True, type=_PATH)
@_running
@_jobs
def run(roots: tuple[Path, ...], yes: bool, as_json: bool, keep: bool, apply: bool, jobs: int, **options: Any) -> int:
    """Run loops, each in a scratch copy.

    Exits with 0 for DONE; 1 for HALT, PAUSE or KILLED; 2 for a bad folder or no consent; 3 for ERROR.
    """
    from agent_tui._features.loops.plan import make_plan
    from agent_tui._features.loops.terminal import Console, tell

    config, overrides = _settings(options)
    plans = [make_plan(folder, config, overrides) for folder in _folders(roots)]
    if options["model"] and overrides.runner != "agent":
        tell("agent-tui: --model is used only with --runner agent.")
    if config.start.ephemeral:
        tell("agent-tui: a loop's receipts and result are kept, even with --ephemeral.")
    return Console(config, as_json, keep, apply).run(plans, yes, jobs)


@command.command()
@_run
@_running
def resume(name: str, yes: bool, as_json: bool, keep: bool, apply: bool, **options: Any) -> int:
    """Go on with a run, from the files and the spending of its last lap."""
    from agent_tui._features.loops.plan import make_plan
    from agent_tui._features.loops.receipts import find_run
    from agent_tui._features.loops.run import require_resumable
    from agent_tui._features.loops.terminal import Console

    config, overrides = _settings(options)
    earlier, console = find_run(config.home, name), Console(config, as_json, keep, apply)
    earlier.require_sound()
    if earlier.status in ("PAUSE", "DONE"):
        return console.conclude(earlier)
    plan = make_plan(Path(earlier.start.folder), config, earlier.start.overrides.then(overrides))
    require_resumable(earlier, plan)
    return console.run([plan], yes, resume=earlier)


@command.command()
@click.argument("name", metavar="RUN")
def approve(name: str) -> None:
    """Approve the result of a run that is paused."""
    from agent_tui._features.loops import receipts, run, wording

    run.approve(paused := receipts.find_run(Home.locate(), name))
    click.echo(wording.run_line(paused))


@command.command()
@_run
def apply(name: str) -> None:
    """Write a passed result to the loop's folder, as one change that undo takes back."""
    from agent_tui._features.loops import receipts, terminal

    click.echo(terminal.apply_result(receipts.find_run(Home.locate(), name), _config()))


@command.command()
@_run
@click.option("--all", "everywhere", is_flag=True, help="Every running loop, of any folder.")
def kill(name: str, everywhere: bool) -> None:
    """Stop a run, or all that run in a folder, in the middle of the lap."""
    from agent_tui._features.loops.receipts import find_run, list_runs

    home = Home.locate()
    several = everywhere or Path(name).is_dir()
    found = list_runs(home, None if everywhere else Path(name).resolve()) if several else [find_run(home, name)]
    if not (running := [each for each in found if each.running]):
        raise AgentError("No such loop is running.")
    for each in running:
        each.kill_file.touch(0o600)
    deadline = time.monotonic() + 30
    for each in running:
        while each.running and time.monotonic() < deadline:
            time.sleep(0.05)
        if each.running:
            raise AgentError(f"Run {each.id} was told to stop, but its process does not answer.")
        each.reload()
        click.echo(f"{each.id}  {each.status}  {one_line(each.start.loop)}")


@command.command()
@click.argument("name", metavar="[RUN | DIR]", default=".")
@click.option("--all", "everywhere", is_flag=True, help="Those of every folder.")
@click.option("--diff", is_flag=True, help="With a run: how its result differs from the folder.")
@_json
def runs(name: str, everywhere: bool, diff: bool, as_json: bool) -> None:
    """List the runs of a folder, latest first, or show the laps of one."""
    from agent_tui._features.loops import receipts, wording

    if not diff and Path(name).is_dir():
        found = receipts.list_runs(Home.locate(), None if everywhere else Path(name).resolve())
        lines = [f"{each.id}  {_local(each.time)}  {wording.run_line(each)}" for each in found]
        click.echo(json.dumps([each.summary() for each in found]) if as_json else "\n".join(lines) or "No runs.")
        return
    one = receipts.find_run(Home.locate(), name)
    if as_json:
        click.echo(json.dumps(one.details()))
        return
    for lap in one.laps:
        click.echo(wording.lap_line(lap))
        for label, text in (("runner", lap.said), ("gate", lap.verdict.output if lap.verdict else "")):
            for line in text.strip().splitlines()[-8:]:
                click.echo(f"  {label:>6} | {one_line(line)}")
    click.echo(f"{wording.run_line(one)}\nReceipts: {one.file}")
    if diff:
        from agent_tui._features.loops import result

        one.require_sound()
        click.echo(reveal(result.diff(one)))


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else " " * 16


@command.command()
@_run
@click.option("--head", metavar="HASH", help="The `head` that `run --json` printed, if you kept it.")
def verify(name: str, head: str | None) -> int:
    """Check that no receipt of a run, or of any run in a folder, was changed or removed."""
    from agent_tui._features.loops.receipts import find_run, list_runs

    every = list_runs(Home.locate(), Path(name).resolve()) if Path(name).is_dir() and head is None else []
    problems = [(each, each.verify(head)) for each in every or [find_run(Home.locate(), name)]]
    for each, problem in problems:
        sound = f"ok    {each.id}  {each.status}, {count(len(each.receipts), 'receipt')}, head {each.head}"
        click.echo(sanitise(f"FAIL  {each.id}  {each.file}: {problem}") if problem else sound)
    return int(any(problem for _, problem in problems))


def _checking(name: str, summary: str) -> None:
    @command.command(name, help=summary)
    @click.argument("roots", metavar="[DIR]...", nargs=-1, type=_PATH)
    @click.option("--no-run", is_flag=True, help="Only read the files.")
    @_yes
    @_json
    @_jobs
    def check(roots: tuple[Path, ...], no_run: bool, yes: bool, as_json: bool, jobs: int) -> int:
        from agent_tui._features.loops import lint, terminal, wording

        async def prove(findings: lint.Findings, _: object) -> None:
            await lint.prove_seed_fails(findings)
            if name == "audit":
                await lint.prove_fix_passes(findings)

        config = _config()
        found = [lint.inspect(folder, config) for folder in _folders(roots)]
        names = Counter(each.plan.name for each in found if each.plan)
        for each in found:
            if name == "audit" and each.plan and names[each.plan.name] > 1:
                each.errors.append(f"{each.plan.manifest.file}: `name` is also that of another loop.")
        if not no_run:
            terminal.consent([each.plan for each in found if each.plan], yes, ", and --no-run only reads the files")
            terminal.together(found, prove, jobs, cancel=True)
        lines = [line for each in found for line in wording.findings_lines(each)]
        click.echo(json.dumps([each.fields() for each in found]) if as_json else sanitise("\n".join(lines)))
        return max(2 if each.plan is None else int(bool(each.errors)) for each in found)


_checking("lint", "Check a loop's files, and prove that its untouched seed fails.")
_checking("audit", "Lint a whole catalog, and prove that each recorded fix passes.")


@command.command("list")
@click.argument("roots", metavar="[DIR]...", nargs=-1, type=_PATH)
@_json
def list_loops(roots: tuple[Path, ...], as_json: bool) -> None:
    """List the loops of a catalog."""
    from agent_tui._features.loops.manifest import listing

    rows = [listing(folder) for folder in _folders(roots)]
    width = max(len(row["folder"]) for row in rows)
    for row in () if as_json else rows:
        about = row.get("error") or f"{row['rung']}  {row['gate']:<10}  {row['description']}"
        click.echo(one_line(f"{row['folder']:<{width}}  {about}", 400))
    if as_json:
        click.echo(json.dumps(rows))


@command.command()
@click.argument("root", metavar="DIR", type=_PATH)
@_json
def show(root: Path, as_json: bool) -> None:
    """Show what a loop would execute, and its task."""
    from agent_tui._features.loops.plan import make_plan

    for folder in _folders((root,)):
        plan = make_plan(folder, _config())
        click.echo(json.dumps(plan.fields()) if as_json else f"{plan.text()}\n\n{reveal(plan.manifest.task)}")


@command.command()
@_json
def gates(as_json: bool) -> None:
    """List the kinds of gate, and whether their tools are installed."""
    from agent_tui._features.loops.gates import kinds

    rows = kinds()
    lines = [f"{row['kind']:<19} {'ready' if row['available'] else 'missing':<8} {row['runs']}" for row in rows]
    click.echo(json.dumps(rows) if as_json else "\n".join(lines))


@command.command()
@click.argument("template", required=False, shell_complete=_templates)
@click.argument("folder", metavar="[DIR]", required=False, type=_PATH)
def new(template: str | None, folder: Path | None) -> None:
    """Make a loop from a template. With no arguments, list the templates."""
    from agent_tui._features.loops.templates import create, templates

    if template is None:
        click.echo("\n".join(f"{name:<11} {each['about']}" for name, each in templates().items()))
    elif folder is None:
        raise UsageError("Name a template and a new folder, as in `agent-tui loop new pytest my-loop`.")
    else:
        create(template, folder)
        click.echo(sanitise(f"Made {folder}. `agent-tui loop run {folder}` runs it."))
