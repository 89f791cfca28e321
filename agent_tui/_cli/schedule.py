"""`agent-tui schedule`."""

import asyncio
import json
import signal
from collections.abc import Awaitable, Callable
from typing import Any

import click

from agent_tui._cli.options import config_from, given_settings, model_options
from agent_tui._config.home import Home
from agent_tui._features.schedule.queue import Queue
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line, reveal, sanitise

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_OF_A_JOB = {
    "latest": "--continue", "resume": "--resume", "ephemeral": "--ephemeral", "folders": "--add-folder",
    "mcp_config": "--mcp-config", "harness": "--harness",
}  # fmt: skip


def _stoppable(work: Callable[[], Awaitable[int]]) -> int:
    """A signal stops the job that is running, which is then recorded as failed."""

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
    """Later and recurring jobs, and their inbox."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command()
@click.argument("when")
@click.argument("prompt")
@click.option("--tz", "zone", metavar="ZONE", default="", help="Such as Europe/Berlin. [default: this machine's]")
@_json_option
@model_options
def add(when: str, prompt: str, zone: str, as_json: bool, **options: Any) -> None:
    """Run PROMPT later, in this folder and with these options.

    WHEN is 30m, 17:30, 'tomorrow 9am', '2031-05-04 09:00', 'every 2h' or a cron line. A PROMPT of - is read from
    standard input.
    """
    from agent_tui._features.schedule.adding import add_job
    from agent_tui._frontends.headless import read_prompt

    job, warning = asyncio.run(add_job(config_from(options), when, read_prompt(prompt), zone))
    click.echo(json.dumps(job.as_json()) if as_json else job.line())
    if warning:
        click.echo(f"agent-tui: {sanitise(warning)}", err=True)


@command.command("list")
@_json_option
def list_(as_json: bool) -> None:
    """The jobs of every folder, and how each last ended."""
    jobs = Queue(Home.locate()).jobs()
    if as_json or not jobs:
        click.echo(json.dumps([job.as_json() for job in jobs]) if as_json else "There are no jobs.")
        return
    for job in jobs:
        click.echo(job.line())
        failures = f"{job.failures:,} of {count(job.runs, 'run')} failed" * (job.when.repeats and bool(job.failures))
        notes = [
            one_line(", ".join(filter(None, [job.folder, job.options.get("model"), failures])), 999),
            f"last run: {job.outcome()}" * bool(job.last),
        ]
        if job.state == "waiting" and job.action:  # all that `approve` would run
            notes[1:] = [one_line(job.action.asks), reveal(json.dumps(job.action.arguments, ensure_ascii=False))]
        click.echo("\n".join(f"    {note}" for note in notes if note))


@command.command()
@click.argument("name", metavar="ID")
def remove(name: str) -> None:
    """Remove a job, or a call from the inbox."""
    job = Queue(Home.locate()).remove(name)
    click.echo(f"Removed {job.id}." + " The run that is under way goes on." * (job.state == "running"))


@command.command()
@_json_option
@model_options
def tick(as_json: bool, **options: Any) -> int:
    """Fire the jobs that are due, for cron or a timer.

    Options narrow the rights and bounds of the jobs. Each keeps the model that it was added with.
    """
    if flag := next((flag for name, flag in _OF_A_JOB.items() if options[name]), None):
        raise UsageError(f"{flag} belongs to one job. Give it to `agent-tui schedule add`.")
    home, given = Home.locate(), given_settings(options)

    async def work() -> int:
        from agent_tui._features.registry import open_session
        from agent_tui._features.schedule import runner

        failed = False
        async for job in runner.tick(home, given, open_session=open_session):
            click.echo(json.dumps(job.as_json()) if as_json else f"{job.id} {job.outcome()}")
            failed |= job.has_failed
        return int(failed)

    # Most ticks find nothing, and need not load the engine.
    return _stoppable(work) if any(job.is_due for job in Queue(home).jobs()) else 0


@command.command()
@click.argument("name", metavar="ID")
def approve(name: str) -> int:
    """Run a call that waits in the inbox."""
    from agent_tui._features.registry import open_session
    from agent_tui._features.schedule import runner

    async def work() -> int:
        job = await runner.approve(Home.locate(), name, open_session=open_session)
        click.echo(f"{job.id} {job.outcome()}")
        return int(job.has_failed)

    return _stoppable(work)
