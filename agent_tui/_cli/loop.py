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

from agent_tui._cli.options import F, config_from, folder_config, json_option, model_options, offering
from agent_tui._cli.startup import open_session_lazily
from agent_tui._config.home import Home
from agent_tui._config.settings import Config
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import count, one_line, reveal, sanitise

if TYPE_CHECKING:
    from agent_tui._features.loops.plan import Overrides
    from agent_tui._features.loops.receipts import Run

_KILL_SECONDS = 30
_OUTPUT_LINES = 8
_PATH = click.Path(path_type=Path)
_yes = click.option(
    "--yes", "-y", is_flag=True, help="Start without asking first. A result that needs approval still waits."
)
_jobs = click.option(
    "--jobs", "-j", type=click.IntRange(min=1), default=4, help="How many loops run at once. [default: 4]"
)
_run = click.argument("name", metavar="[RUN]", default=".")
_RUNNERS = ("stub", "shell", "python_callable", "agent", "codex", "claude-code", "antigravity", "docker", "worktree")


@offering
def _templates() -> Iterable[str]:
    from agent_tui._features.loops.templates import templates

    return templates()


def _running(function: F) -> F:
    """Give a command the options of `run` and `resume`."""
    for option in (
        model_options,
        click.option(
            "--apply",
            is_flag=True,
            help="If the run ends as DONE, write its result to the folder. Undo takes that back.",
        ),
        click.option("--keep-workspace", "keep", is_flag=True, help="Keep the scratch copy after the run."),
        click.option(
            "--max-iterations", type=click.IntRange(1, 1000), metavar="N", help="Stop after N laps (attempts) in all."
        ),
        click.option(
            "--gate", metavar="COMMAND", help="Judge each lap by this command, in place of the loop's own gate."
        ),
        click.option(
            "--runner",
            metavar="NAME",
            help=f"What does the work of each lap: {', '.join(_RUNNERS)}.",
            shell_complete=offering(lambda: _RUNNERS),
        ),
        json_option,
        _yes,
    ):
        function = option(function)
    return function


def _settings(options: dict[str, Any]) -> tuple[Config, "Overrides"]:
    """Split the options into settings and the loop's overrides. --max-tokens and --max-time cap the whole run."""
    from agent_tui._features.loops.plan import Overrides

    overrides = Overrides(
        runner=options.pop("runner"),
        gate=options.pop("gate"),
        max_iterations=options.pop("max_iterations"),
        max_tokens=options["max_tokens"],
        max_wallclock_s=options["max_time"],
        task=options.pop("task", None),
    )
    config = config_from(options)
    if config.start.latest or config.start.resume:
        raise UsageError("--continue and --resume are for conversations. For a loop, use `agent-tui loop resume`.")
    return config, overrides


def _folders(roots: tuple[Path, ...]) -> list[Path]:
    """The loops at or below the given paths, each once. With no path, those of the current folder."""
    from agent_tui._features.loops.manifest import find_loops

    # A pattern such as loops/* also names the catalog's README.
    kept = [root for root in roots if not root.is_file() or root.name == "loop.yaml"]
    found = {}
    for root in kept or roots or [Path()]:
        for folder in find_loops(root):
            found[os.path.realpath(folder)] = folder
    return list(found.values())


@click.group("loop")
def command() -> None:
    """Run loops: tasks that are tried again until a check passes.

    A loop is a folder with a task, the files to start from (the seed) and the check (the gate). Each attempt is a lap.

    A DIR is a loop, a folder of loops (a catalog), or the name of a loop that `list --catalog` shows.
    A RUN is a run's id, or a folder to mean its latest run.
    """


@command.command()
@click.argument("roots", metavar="[DIR]...", nargs=-1, type=_PATH)
@click.option(
    "--task", metavar="TEXT", help="In place of a DIR: work on a copy of this repository until --gate passes."
)
@_running
@_jobs
def run(
    *, roots: tuple[Path, ...], yes: bool, as_json: bool, keep: bool, apply: bool, jobs: int, **options: Any
) -> int:
    """Run loops, each in a scratch copy.

    The exit status is 0 for DONE; 1 for HALT, PAUSE or KILLED; 2 for a bad folder, or if you did not agree to run it;
    and 3 for ERROR.
    """
    from agent_tui._features.loops.plan import make_plan
    from agent_tui._features.loops.terminal import Console, tell

    config, overrides = _settings(options)
    if bool(roots) == (overrides.task is not None):
        raise UsageError("Name a loop's folder or one of the catalog, or else give --task and --gate.")
    folders = _folders(roots) if roots else [config.folder]
    plans = [make_plan(folder, config, overrides) for folder in folders]
    if options["model"] and all(plan.runner_name != "agent" for plan in plans):
        tell("agent-tui: --model is used only with --runner agent.")
    if config.start.ephemeral:
        tell("agent-tui: a loop's receipts and result are kept, even with --ephemeral.")
    console = Console(config, as_json=as_json, keep=keep, apply=apply, open_session=open_session_lazily)
    return console.run(plans, yes, jobs)


@command.command()
@_run
@_running
def resume(*, name: str, yes: bool, as_json: bool, keep: bool, apply: bool, **options: Any) -> int:
    """Continue a run from its last lap. What it has spent still counts."""
    from agent_tui._features.loops.plan import make_plan
    from agent_tui._features.loops.receipts import find_run
    from agent_tui._features.loops.run import require_resumable
    from agent_tui._features.loops.terminal import Console

    config, overrides = _settings(options)
    earlier = find_run(config.home, name)
    console = Console(config, as_json=as_json, keep=keep, apply=apply, open_session=open_session_lazily)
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

    paused = receipts.find_run(Home.locate(), name)
    run.approve(paused)
    click.echo(wording.run_line(paused))


@command.command()
@_run
def apply(name: str) -> None:
    """Write the result of a run that passed to the loop's folder. Undo takes that back."""
    from agent_tui._features.loops import receipts, terminal

    passed = receipts.find_run(Home.locate(), name)
    click.echo(terminal.apply_result(passed, folder_config(), open_session=open_session_lazily))


@command.command()
@_run
@click.option("--all", "everywhere", is_flag=True, help="Stop every running loop, of any folder.")
def kill(name: str, everywhere: bool) -> None:
    """Stop a run at once, or all the runs of a folder."""
    from agent_tui._features.loops.receipts import find_run, list_runs

    home = Home.locate()
    if everywhere:
        found = list_runs(home, None)
    elif Path(name).is_dir():
        found = list_runs(home, Path(name).resolve())
    else:
        found = [find_run(home, name)]
    running = [each for each in found if each.running]
    if not running:
        raise AgentError("No such loop is running.")
    for each in running:
        each.kill_file.touch(0o600)
    deadline = time.monotonic() + _KILL_SECONDS
    for each in running:
        while each.running and time.monotonic() < deadline:
            time.sleep(0.05)
        if each.running:
            raise AgentError(f"Run {each.id} was told to stop, but its process does not answer.")
        each.reload()
        click.echo(f"{each.id}  {each.status}  {one_line(each.start.loop)}")


@command.command()
@click.argument("name", metavar="[RUN | DIR]", default=".")
@click.option("--all", "everywhere", is_flag=True, help="List the runs of every folder.")
@click.option("--diff", is_flag=True, help="Show how the result of RUN differs from the loop's folder.")
@json_option
def runs(name: str, everywhere: bool, diff: bool, as_json: bool) -> None:
    """List the runs of a folder, latest first, or show the laps of one."""
    from agent_tui._features.loops import receipts, wording

    if not diff and Path(name).is_dir():
        found = receipts.list_runs(Home.locate(), None if everywhere else Path(name).resolve())
        if as_json:
            click.echo(json.dumps([each.summary() for each in found]))
        else:
            lines = [f"{each.id}  {_local_time(each.time)}  {wording.run_line(each)}" for each in found]
            click.echo("\n".join(lines) or "No runs.")
        return
    one = receipts.find_run(Home.locate(), name)
    if as_json:
        click.echo(json.dumps(one.details()))
        return
    _print_laps(one)
    if diff:
        from agent_tui._features.loops import result

        one.require_sound()
        click.echo(reveal(result.diff(one)))


def _print_laps(run: "Run") -> None:
    """Print each lap with the last lines of its runner and its gate, and then how the run ended."""
    from agent_tui._features.loops import wording

    for lap in run.laps:
        click.echo(wording.lap_line(lap))
        gate_output = lap.verdict.output if lap.verdict else ""
        for label, text in (("runner", lap.said), ("gate", gate_output)):
            for line in text.strip().splitlines()[-_OUTPUT_LINES:]:
                click.echo(f"  {label:>6} | {one_line(line)}")
    click.echo(f"{wording.run_line(run)}\nReceipts: {run.file}")


def _local_time(moment: str) -> str:
    if not moment:
        return " " * len("YYYY-MM-DD HH:MM")
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


@command.command()
@_run
@click.option(
    "--head",
    metavar="HASH",
    help="Also check that the last receipt has this hash: the `head` that `loop run --json` printed.",
)
def verify(name: str, head: str | None) -> int:
    """Check that the records (receipts) of a run, or of all the runs of a folder, were not changed or removed."""
    from agent_tui._features.loops.receipts import find_run, list_runs

    found = []
    if Path(name).is_dir() and head is None:
        found = list_runs(Home.locate(), Path(name).resolve())
    status = 0
    for each in found or [find_run(Home.locate(), name)]:
        if problem := each.verify(head):
            click.echo(sanitise(f"FAIL  {each.id}  {each.file}: {problem}"))
            status = 1
        else:
            click.echo(f"ok    {each.id}  {each.status}, {count(len(each.receipts), 'receipt')}, head {each.head}")
    return status


def _add_check(name: str, summary: str) -> None:
    """Add `lint` or `audit`. An audit also looks for names that are used twice, and tries the recorded fixes."""

    @command.command(name, help=summary)
    @click.argument("roots", metavar="[DIR]...", nargs=-1, type=_PATH)
    @click.option("--no-run", is_flag=True, help="Only read the files, and run no gate.")
    @_yes
    @json_option
    @_jobs
    def check(*, roots: tuple[Path, ...], no_run: bool, yes: bool, as_json: bool, jobs: int) -> int:
        from agent_tui._features.loops import lint, terminal, wording

        async def prove(findings: lint.Findings, _: object) -> None:
            await lint.prove_seed_fails(findings)
            if name == "audit":
                await lint.prove_fix_passes(findings, open_session=open_session_lazily)

        config = folder_config()
        found = [lint.inspect(folder, config) for folder in _folders(roots)]
        names = Counter(each.plan.name for each in found if each.plan)
        for each in found:
            if name == "audit" and each.plan and names[each.plan.name] > 1:
                each.errors.append(f"{each.plan.manifest.file}: `name` is also that of another loop.")
        if not no_run:
            terminal.consent([each.plan for each in found if each.plan], yes, ", and --no-run only reads the files")
            terminal.together(found, prove, jobs, cancel=True)
        if as_json:
            click.echo(json.dumps([each.fields() for each in found]))
        else:
            for each in found:
                click.echo(sanitise("\n".join(wording.findings_lines(each))))
        if any(each.plan is None for each in found):  # Its files could not be read as a loop.
            return 2
        return 1 if any(each.errors for each in found) else 0


_add_check("lint", "Check a loop's files, and that its gate fails before any work is done.")
_add_check("audit", "Lint a whole catalog, and check that each loop's recorded fix passes its gate.")


@command.command("list")
@click.argument("roots", metavar="[DIR]...", nargs=-1, type=_PATH)
@click.option("--catalog", "shipped", is_flag=True, help="List the loops that come with agent-tui, and run by name.")
@json_option
def list_loops(roots: tuple[Path, ...], shipped: bool, as_json: bool) -> None:
    """List the loops of a catalog."""
    from agent_tui._features.loops import catalog
    from agent_tui._features.loops.manifest import listing

    rows = [listing(folder) for folder in _folders((catalog.folder(), *roots) if shipped else roots)]
    if as_json:
        click.echo(json.dumps(rows))
        return
    labels = [row["folder"].removeprefix(f"{catalog.folder()}/") if shipped else row["folder"] for row in rows]
    width = max(map(len, labels))
    for label, row in zip(labels, rows, strict=True):
        about = row.get("error") or f"{row['rung']}  {row['gate']:<10}  {row['description']}"
        click.echo(one_line(f"{label:<{width}}  {about}", 400))


@command.command()
@click.argument("root", metavar="DIR", type=_PATH)
@json_option
def show(root: Path, as_json: bool) -> None:
    """Show what a loop would execute, and its task."""
    from agent_tui._features.loops.plan import make_plan

    for folder in _folders((root,)):
        plan = make_plan(folder, folder_config())
        click.echo(json.dumps(plan.fields()) if as_json else f"{plan.text()}\n\n{reveal(plan.manifest.task)}")


@command.command()
@json_option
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
    """Make a loop from a template, or copy one of the catalog. With no arguments, list the templates."""
    from agent_tui._features.loops.templates import create, templates

    if template is None:
        click.echo("\n".join(f"{name:<11} {each['about']}" for name, each in templates().items()))
    elif folder is None:
        raise UsageError("Name a template and a new folder, as in `agent-tui loop new pytest my-loop`.")
    else:
        create(template, folder)
        click.echo(sanitise(f"Made {folder}. `agent-tui loop run {folder}` runs it."))
