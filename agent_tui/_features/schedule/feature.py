"""defer, /schedule and /inbox; and the waker of an open app."""

import asyncio
import time
from functools import partial

from agent_tui._features.schedule.adding import new_job, options_of
from agent_tui._features.schedule.defer import defer_tool
from agent_tui._features.schedule.jobs import ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.when import split_when
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Response

_USAGE = "[add WHEN PROMPT | remove ID]"
_LOOK_SECONDS = 2
_LISTED = 30


async def attach(context: FeatureContext) -> None:
    if not context.config.start.ephemeral:
        context.add_tool(defer_tool(context, partial(options_of, context)))
    context.add_command("schedule", _USAGE, "List, add or remove later jobs", partial(_schedule, context))
    context.add_command("inbox", "[ID]", "Answer the calls that jobs left waiting", partial(_inbox, context))
    context.on_start(partial(_start_waker, context))


def _start_waker(context: FeatureContext) -> None:
    if not context.on_screen:
        return
    task = asyncio.create_task(_wake(context))

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    context.resources.push_async_callback(stop)


async def _wake(context: FeatureContext) -> None:
    """A session that is to change or save nothing fires nothing."""
    config, tell = context.config, context.emit
    queue, told, problem = Queue(config.home), set[str](), ""
    fires = not (config.settings.read_only or config.start.ephemeral)
    while True:
        try:
            jobs = await asyncio.to_thread(queue.jobs) if queue.exists else []
            here = [job for job in jobs if job.folder == str(config.folder)]
            if waiting := [job for job in here if job.state == "waiting" and job.id not in told]:
                told.update(job.id for job in waiting)
                lines = [f"The inbox has {count(len(waiting), 'call')} to approve. /inbox shows the cards."]
                tell(
                    Notice(
                        "\n".join(lines + [f"{job.id}  {one_line(job.title, 90)}" for job in waiting[:5]]), "warning"
                    )
                )
            if fires and any(job.is_due for job in jobs):
                from agent_tui._features.schedule.runner import tick

                async for job in tick(config.home, open_session=context.open_session):
                    text = f"Job {job.id}{_place(context, job)}: {one_line(job.title, 80)}\n{job.outcome()}"
                    tell(Notice(text, "error" if job.has_failed else "info"))
        except Exception as error:
            if problem != (problem := describe(error)):
                tell(Notice(f"Jobs cannot be fired. {problem}", "warning"))
        await asyncio.sleep(_LOOK_SECONDS)


def _place(context: FeatureContext, job: ScheduledJob) -> str:
    return f" in {one_line(job.folder)}" * (job.folder != str(context.config.folder))


def _inbox(context: FeatureContext, argument: str) -> Response:
    from agent_tui._features.schedule.inbox import inbox

    return inbox(context, argument.strip())


def _schedule(context: FeatureContext, argument: str) -> Notice:
    if not context.attended:
        raise UsageError("/schedule is for the app and plain mode. Use `agent-tui schedule`.")
    queue, (verb, rest) = Queue(context.config.home), [*argument.split(None, 1), "", ""][:2]
    if verb in ("", "list"):
        jobs = queue.jobs()
        lines = [
            job.line() + _place(context, job) + f"\n  last run: {job.outcome()}" * bool(job.last)
            for job in jobs[:_LISTED]
        ]
        lines += [f"`agent-tui schedule list` has {len(jobs) - _LISTED} more."] * (len(jobs) > _LISTED)
        return Notice("\n".join(lines) or "There are no jobs. /schedule add 30m PROMPT adds one.")
    if verb == "remove" and rest:
        return Notice(f"Removed {queue.remove(rest).id}.")
    if verb != "add" or not rest:
        raise UsageError(f"Write /schedule {_USAGE}.")
    when, prompt = split_when(rest, time.time())
    job = new_job(context.config.folder, when, prompt, options_of(context), ephemeral=context.config.start.ephemeral)
    return Notice(f"Added {queue.add(job).line()}")
