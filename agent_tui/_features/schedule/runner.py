"""Running the jobs that are due, and those that the user approves."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from agent_tui._config.error_log import traced
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, Start, load_config
from agent_tui._features.schedule.job_session import STOPPED, JobSession, queue_sequel
from agent_tui._features.schedule.jobs import Run, ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import NARROWING, confined, narrowed
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.extension import Extension
from agent_tui._session.opening import SessionOpener


async def tick(
    home: Home,
    options: dict[str, Any] | None = None,
    extensions: Sequence[Extension] = (),
    *,
    open_session: SessionOpener,
) -> AsyncIterator[ScheduledJob]:
    """Run the jobs that are due, one after another, and yield each as it is afterwards.

    `options` narrow every job's rights and limits, and otherwise only fill in what a job leaves open.
    A program's `extensions` cannot be stored, so it gives them again.
    """
    jobs = await asyncio.to_thread(Queue(home).jobs)
    due = [job for job in jobs if job.is_due]
    for job in due:
        if ended := await _run(home, JobSession(job), options or {}, extensions, open_session):
            yield ended


async def approve(
    home: Home, name: str, extensions: Sequence[Extension] = (), *, open_session: SessionOpener
) -> list[ScheduledJob]:
    """Run a call of the inbox that the user has approved, and then the job that goes on from it. Returns both."""
    queue = Queue(home)
    job = queue.get(name)
    job_session = JobSession(job)
    ended = await _run(home, job_session, {}, extensions, open_session) if job.state == "waiting" else None
    if ended is None:
        raise UsageError(f"{job.id} is not waiting for an approval.")
    sequel = None if job_session.call_result is None else queue_sequel(queue, job, job_session.call_result)
    if sequel is None:
        return [ended]
    # An open app may claim it first, and then runs it.
    went_on = await _run(home, JobSession(sequel), {}, extensions, open_session)
    return [ended, went_on] if went_on else [ended]


async def _run(
    home: Home,
    job_session: JobSession,
    options: dict[str, Any],
    extensions: Sequence[Extension],
    open_session: SessionOpener,
) -> ScheduledJob | None:
    """Claim a job, run it and record how it ended. None where another process claimed it first."""
    queue = Queue(home)
    job = job_session.job
    with queue.claimed(job) as ours:
        if not ours:
            return None
        run = Run("failed", STOPPED)
        try:
            config = replace(_config(home, job, options), extensions=tuple(extensions))
            run = await job_session.run(config, open_session)
        except Exception as error:
            run = Run("failed", traced(error))
        finally:
            still_waits = job.state == "waiting" and not job_session.approved
            if still_waits:
                queue.put_back(job)
            else:
                run = structs.replace(run, session=job_session.saved_as, ended=time.time())
                ended = queue.finish(job_session.job, run)
    if still_waits:
        raise AgentError(f"{job.id} did not run, and is still in the inbox. {run.text}")
    return ended


def _config(home: Home, job: ScheduledJob, options: dict[str, Any]) -> Config:
    """The configuration of a job's session: today's settings files, the job's options, and then what narrows them."""
    folder = Path(job.folder)
    if not folder.is_dir():
        raise UsageError(f"Its folder {folder} is gone.")
    left_to_the_job = set(NARROWING)
    if "model" in job.options:
        left_to_the_job |= {"model", "base_url"}
    defaults = {name: value for name, value in options.items() if name not in left_to_the_job}
    config = load_config(home, folder, defaults | job.options, Start(resume=job.resume, ephemeral=job.ephemeral))
    config = replace(config, settings=narrowed(config.settings, options))
    return confined(config, job.rights) if job.rights else config
