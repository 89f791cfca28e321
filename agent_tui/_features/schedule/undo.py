"""Undo and redo of a deferred job. An undo only marks the job, so that a redo can never run it a second time."""

from functools import partial

from msgspec.structs import replace

from agent_tui._config.home import Home
from agent_tui._features.schedule.jobs import ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.errors import UsageError
from agent_tui._system.threads import in_thread


def queued(job: ScheduledJob) -> Change:
    """The change that the ledger records when a job is queued."""
    return Change(f"job:{job.id}", ABSENT, State("value", f"{job.when.text}: {job.title}"))


async def keep(home: Home, change: Change, force: bool) -> bool:
    """The undo handler for jobs: cancel one, or queue it again. Raises `UsageError` with the reason if it cannot."""
    await in_thread(partial(_apply, Queue(home), change, force))
    return True


def _apply(queue: Queue, change: Change, force: bool) -> None:
    is_undo = change.after == ABSENT
    with queue.changing() as jobs:
        job = jobs.get(change.path.partition(":")[2])
        if job is None:
            if not is_undo:
                raise UsageError("it has been removed")
        elif job.state == "running":
            raise UsageError("it is running")
        elif job.state in ("done", "failed"):
            if not force:
                raise UsageError(_has_run(job))
        elif is_undo:
            jobs[job.id] = replace(job, state="cancelled")
        else:
            jobs[job.id] = replace(job, state="pending" if job.due else "waiting")


def _has_run(job: ScheduledJob) -> str:
    if job.last and job.last.session:
        return f"it has already run; `agent-tui undo --session {job.last.session}` takes back what it did"
    return "it has already run"
