"""What an open app does in the background: it runs the jobs that are due, and announces what is in the inbox."""

import asyncio

from agent_tui._config.error_log import traced
from agent_tui._features.schedule.jobs import ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import stop_all

_POLL_SECONDS = 2
_MOST_ANNOUNCED = 5


def start_polling(context: FeatureContext) -> None:
    """Poll the queue until the session closes. Only the app and plain mode do."""
    if not context.on_screen:
        return
    task = asyncio.create_task(_poll(context))
    context.resources.push_async_callback(stop_all, [task])


async def _poll(context: FeatureContext) -> None:
    config = context.config
    queue = Queue(config.home)
    # A session that is to change or save nothing runs no job either.
    runs_jobs = not (config.settings.read_only or config.start.ephemeral)
    announced: set[str] = set()
    last_problem = ""
    while True:
        try:
            jobs = await asyncio.to_thread(queue.jobs) if queue.exists else []
            _announce_inbox(context, jobs, announced)
            if runs_jobs and any(job.is_due for job in jobs):
                await _run_due_jobs(context)
        except Exception as error:
            problem = traced(error)
            if problem != last_problem:
                context.emit(Notice(f"Jobs cannot be run. {problem}", "warning"))
            last_problem = problem
        await asyncio.sleep(_POLL_SECONDS)


def _announce_inbox(context: FeatureContext, jobs: list[ScheduledJob], announced: set[str]) -> None:
    """Name this folder's waiting calls that are not yet in `announced`, and add them to it."""
    here = str(context.config.folder)
    new = [job for job in jobs if job.folder == here and job.state == "waiting" and job.id not in announced]
    if not new:
        return
    announced.update(job.id for job in new)
    lines = [f"The inbox has {count(len(new), 'call')} to approve. /inbox shows the cards."]
    lines += [f"{job.id}  {one_line(job.title, 90)}" for job in new[:_MOST_ANNOUNCED]]
    context.emit(Notice("\n".join(lines), "warning"))


async def _run_due_jobs(context: FeatureContext) -> None:
    from agent_tui._features.schedule.runner import tick

    async for job in tick(context.config.home, open_session=context.open_session):
        place = job.place(seen_from=context.config.folder)
        text = f"Job {job.id}{place}: {one_line(job.title, 80)}\n{job.outcome()}"
        context.emit(Notice(text, "error" if job.has_failed else "info"))
