"""`agent-tui schedule`."""

import asyncio
import json
import signal
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from agent_tui._cli.options import LONG_LINE, config_from, given_settings, json_option, model_options, warn
from agent_tui._config.home import Home
from agent_tui._features.schedule.queue import Queue
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line, reveal

if TYPE_CHECKING:
    from agent_tui._features.schedule.jobs import ScheduledJob

# The options that only `add` takes, by their parameters' names.
_JOB_ONLY_OPTIONS = {
    "latest": "--continue",
    "resume": "--resume",
    "ephemeral": "--ephemeral",
    "folders": "--add-folder",
    "mcp_config": "--mcp-config",
    "harness": "--harness",
}


def _stoppable(work: Callable[[], Awaitable[int]]) -> int:
    """Run `work` for its exit status. A signal stops the job that is running, which is then recorded as failed."""

    async def run() -> int:
        task = asyncio.ensure_future(work())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        return 1 if task.cancelled() else task.result()

    return asyncio.run(run())


@click.group("schedule", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Run prompts later or repeatedly, and approve the calls that they leave waiting."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command()
@click.argument("when")
@click.argument("prompt")
@click.option(
    "--tz",
    "zone",
    metavar="ZONE",
    default="",
    help="The time zone of WHEN, such as Europe/Berlin. [default: this machine's]",
)
@click.option("--until", metavar="COMMAND", help="Have the job work until COMMAND, the gate, exits with 0.")
@json_option
@model_options
def add(when: str, prompt: str, zone: str, until: str | None, as_json: bool, **options: Any) -> None:
    """Run PROMPT later, in this folder and with these options.

    WHEN is 30m, 17:30, 'tomorrow 9am', '2031-05-04 09:00', 'every 2h' or a cron line. A PROMPT of - is read from
    standard input.
    """
    from agent_tui._features.schedule.adding import add_job
    from agent_tui._features.schedule.jobs import under_gate
    from agent_tui._frontends.headless import read_prompt

    prompt = under_gate(until, read_prompt(prompt))
    job, warning = asyncio.run(add_job(config_from(options), when, prompt, zone))
    click.echo(json.dumps(job.as_json()) if as_json else job.line())
    if warning:
        warn(warning)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the jobs of every folder, and how each last ended."""
    jobs = Queue(Home.locate()).jobs()
    if as_json:
        click.echo(json.dumps([job.as_json() for job in jobs]))
        return
    if not jobs:
        click.echo("There are no jobs.")
    for job in jobs:
        click.echo(job.line())
        click.echo("\n".join(f"    {note}" for note in _notes(job) if note))


def _notes(job: "ScheduledJob") -> list[str]:
    """The lines below a job in the list."""
    facts = [job.folder, job.options.get("model")]
    if job.when.repeats and job.failures:
        facts.append(f"{job.failures:,} of {count(job.runs, 'run')} failed")
    notes = [one_line(", ".join(filter(None, facts)), LONG_LINE)]
    if job.state == "waiting" and job.action:  # Show all that `approve` would run.
        notes.append(one_line(job.action.asks))
        notes.append(reveal(json.dumps(job.action.arguments, ensure_ascii=False)))
    elif job.last:
        notes.append(f"last run: {job.outcome()}")
    return notes


@command.command()
@click.argument("name", metavar="ID")
def remove(name: str) -> None:
    """Remove a job, or a call that waits for your approval."""
    job = Queue(Home.locate()).remove(name)
    message = f"Removed {job.id}."
    if job.state == "running":
        message += " The run that is under way goes on."
    click.echo(message)


@command.command()
@json_option
@model_options
def tick(as_json: bool, **options: Any) -> int:
    """Run the jobs that are due. Call this from cron or a timer.

    Options can only tighten the rights and caps of the jobs. Each job keeps the model that it was added with.
    """
    for name, flag in _JOB_ONLY_OPTIONS.items():
        if options[name]:
            raise UsageError(f"{flag} belongs to one job. Give it to `agent-tui schedule add`.")
    home = Home.locate()
    given = given_settings(options)

    async def work() -> int:
        from agent_tui._features.registry import open_session
        from agent_tui._features.schedule import runner

        status = 0
        async for job in runner.tick(home, given, open_session=open_session):
            click.echo(json.dumps(job.as_json()) if as_json else f"{job.id} {job.outcome()}")
            if job.has_failed:
                status = 1
        return status

    # Most ticks find nothing, and need not load the engine.
    return _stoppable(work) if any(job.is_due for job in Queue(home).jobs()) else 0


@command.command()
@click.argument("name", metavar="ID")
def approve(name: str) -> int:
    """Run a call that a job left waiting for your approval, and let that job go on."""
    from agent_tui._features.registry import open_session
    from agent_tui._features.schedule import runner

    async def work() -> int:
        jobs = await runner.approve(Home.locate(), name, open_session=open_session)
        for job in jobs:
            click.echo(f"{job.id} {job.outcome()}")
        return 1 if any(job.has_failed for job in jobs) else 0

    return _stoppable(work)
