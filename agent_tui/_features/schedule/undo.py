"""Deferred jobs as values of the ledger. An undo only marks a job, so that a redo can never fire it a second time."""

from msgspec.structs import replace

from agent_tui._config.home import Home
from agent_tui._features.schedule.jobs import ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.errors import UsageError
from agent_tui._system.threads import in_thread


def queued(job: ScheduledJob) -> Change:
    return Change(f"job:{job.id}", ABSENT, State("value", f"{job.when.text}: {job.title}"))


async def keep(home: Home, change: Change, force: bool) -> bool:
    def turn() -> None:
        with Queue(home).changing() as jobs:
            job, undo = jobs.get(change.path.partition(":")[2]), change.after == ABSENT
            if job is None:
                if not undo:
                    raise UsageError("it has been removed")
            elif job.state == "running":
                raise UsageError("it is running")
            elif job.state in ("done", "failed"):
                where = job.last.session if job.last else ""
                hint = f"; `agent-tui undo --session {where}` takes back what it did" * bool(where)
                if not force:
                    raise UsageError(f"it has already fired{hint}")
            else:
                jobs[job.id] = replace(job, state="cancelled" if undo else "pending" if job.due else "waiting")

    await in_thread(turn)
    return True
