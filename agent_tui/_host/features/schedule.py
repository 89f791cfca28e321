"""defer, /schedule and /inbox; and the waker of an open app."""

import asyncio
import time
from functools import partial

from agent_tui._host.responses import Response, Slash
from agent_tui._host.session import Session
from agent_tui._host.waker_options import new_job, options_of
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import count, one_line
from agent_tui._schedule.defer import defer_tool
from agent_tui._schedule.jobs import Job
from agent_tui._schedule.queue import Queue
from agent_tui._schedule.when import split_when

_USAGE = "[add WHEN PROMPT | remove ID]"
_LOOK_SECONDS = 2
_LISTED = 30


async def attach(session: Session) -> None:
    if not session.config.start.ephemeral:
        session.kit.add(defer_tool(session.kit, partial(options_of, session)))
    session.offer(
        Slash("schedule", _USAGE, "List, add or remove later jobs", _schedule),
        Slash("inbox", "[ID]", "Answer the calls that jobs left waiting", _inbox),
    )
    session.on_start.append(partial(_start_waker, session))


def _start_waker(session: Session) -> None:
    if not session.on_screen:
        return
    task = asyncio.create_task(_wake(session))

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    session.kit.resources.push_async_callback(stop)


async def _wake(session: Session) -> None:
    """A session that is to change or save nothing fires nothing."""
    config, tell = session.config, session.archive.journal.emit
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
                from agent_tui._host.waker import tick

                async for job in tick(config.home):
                    text = f"Job {job.id}{_place(session, job)}: {one_line(job.title, 80)}\n{job.outcome()}"
                    tell(Notice(text, "error" if job.has_failed else "info"))
        except Exception as error:
            if problem != (problem := describe(error)):
                tell(Notice(f"Jobs cannot be fired. {problem}", "warning"))
        await asyncio.sleep(_LOOK_SECONDS)


def _place(session: Session, job: Job) -> str:
    return f" in {one_line(job.folder)}" * (job.folder != str(session.config.folder))


def _inbox(session: Session, argument: str) -> Response:
    from agent_tui._host.waker_inbox import inbox

    return inbox(session, argument.strip())


def _schedule(session: Session, argument: str) -> Notice:
    if not session.kit.attended:
        raise UsageError("/schedule is for the app and plain mode. Use `agent-tui schedule`.")
    queue, (verb, rest) = Queue(session.config.home), [*argument.split(None, 1), "", ""][:2]
    if verb in ("", "list"):
        jobs = queue.jobs()
        lines = [
            job.line() + _place(session, job) + f"\n  last run: {job.outcome()}" * bool(job.last)
            for job in jobs[:_LISTED]
        ]
        lines += [f"`agent-tui schedule list` has {len(jobs) - _LISTED} more."] * (len(jobs) > _LISTED)
        return Notice("\n".join(lines) or "There are no jobs. /schedule add 30m PROMPT adds one.")
    if verb == "remove" and rest:
        return Notice(f"Removed {queue.remove(rest).id}.")
    if verb != "add" or not rest:
        raise UsageError(f"Write /schedule {_USAGE}.")
    when, prompt = split_when(rest, time.time())
    job = new_job(session.config.folder, when, prompt, options_of(session), ephemeral=session.config.start.ephemeral)
    return Notice(f"Added {queue.add(job).line()}")
