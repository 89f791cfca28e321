"""The jobs of all folders, in one file. A job is marked before it runs, so that it never runs twice."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from agent_tui._config.home import Home, locked, private_folder, read_json, updating_json
from agent_tui._features.schedule.jobs import JobState, Run, ScheduledJob, new_id
from agent_tui._protocol.errors import StoreError, UsageError

_FORMAT = 1
_KEPT_WHEN_OVER = 100
_MOST_DEFERRED = 50
_DIED = "The process that ran it was ended. It may have done part of its work, and that run is not repeated."


class Queue:
    """The stored jobs, which several processes may use at once.

    Whoever runs a job holds a lock on a file named after it. A `running` job with a free lock has lost its process.
    """

    def __init__(self, home: Home) -> None:
        self._path = home.data / "schedule.json"
        self._locks = home.data / "firing"

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def _decoded(self, stored: dict[str, Any]) -> dict[str, ScheduledJob]:
        version = stored.get("format", _FORMAT)
        if version != _FORMAT:
            raise StoreError(f"{self._path} was written by a newer agent-tui (format {version}). Upgrade to open it.")
        try:
            return {job.id: job for job in msgspec.convert(stored.get("jobs", []), list[ScheduledJob])}
        except (msgspec.ValidationError, UnicodeError) as error:
            raise StoreError(f"Cannot read {self._path} ({error}). Fix the file or remove it.") from error

    @contextmanager
    def changing(self) -> Iterator[dict[str, ScheduledJob]]:
        """Lock the file and yield its jobs by id. What is left in that dictionary is saved."""
        with updating_json(self._path) as stored:
            jobs = self._decoded(stored)
            yield jobs
            over = sorted((job for job in jobs.values() if job.is_over), key=_last_heard_of)
            for job in over[:-_KEPT_WHEN_OVER]:
                del jobs[job.id]
            stored.update(format=_FORMAT, jobs=msgspec.to_builtins(list(jobs.values())))

    def jobs(self) -> list[ScheduledJob]:
        """List the jobs, those still to come first. One whose process has died is recorded as failed here."""
        jobs = self._decoded(read_json(self._path))
        if any(job.state == "running" for job in jobs.values()):
            with self.changing() as jobs:
                self._fail_abandoned(jobs)
        return sorted((job for job in jobs.values() if job.state != "cancelled"), key=_listing_order)

    def _fail_abandoned(self, jobs: dict[str, ScheduledJob]) -> None:
        for job in list(jobs.values()):
            with ExitStack() as stack:
                if job.state == "running" and self._hold(job, stack):
                    jobs[job.id] = self._ended(job, Run("failed", _DIED))

    def get(self, name: str) -> ScheduledJob:
        """Find a job by its id, which may be written as the ledger shows it."""
        wanted = name.strip().lower().removeprefix("job:")
        for job in self.jobs():
            if job.id == wanted:
                return job
        raise UsageError(f"There is no job {name!r}. `agent-tui schedule list` shows them.")

    def add(self, job: ScheduledJob) -> ScheduledJob:
        """Store a job and return it as stored. For a call that is in the inbox already, return that job."""
        with self.changing() as jobs:
            open_here = [other for other in jobs.values() if other.folder == job.folder and not other.is_over]
            for other in open_here:
                if other.state == job.state == "waiting" and other.action == job.action:
                    return other
            deferred = [other for other in open_here if other.rights]
            if job.rights and len(deferred) >= _MOST_DEFERRED:
                raise UsageError(f"This folder has {_MOST_DEFERRED} deferred and waiting jobs, which is the most.")
            while job.id in jobs:
                job = replace(job, id=new_id())
            job = replace(job, due=job.when.first if job.state == "pending" else None)
            jobs[job.id] = job
        return job

    def remove(self, name: str) -> ScheduledJob:
        """Remove a job. A run that is under way goes on to its end."""
        job = self.get(name)
        with self.changing() as jobs:
            return jobs.pop(job.id, job)

    @contextmanager
    def claimed(self, job: ScheduledJob) -> Iterator[bool]:
        """Try to take a job for running, and yield whether that worked. If so, `finish` it or `put_back`.

        It fails if the job has changed since it was read, or if another process has it.
        """
        with ExitStack() as stack:
            with self.changing() as jobs:
                now = jobs.get(job.id)
                unchanged = now is not None and (now.state, now.due, now.runs) == (job.state, job.due, job.runs)
                ours = unchanged and self._hold(job, stack)
                if ours:
                    jobs[job.id] = replace(job, state="running")
            yield ours

    def finish(self, job: ScheduledJob, run: Run) -> ScheduledJob:
        """Record how a claimed job's run ended, unless the job has been removed meanwhile."""
        with self.changing() as jobs:
            job = self._ended(job, run)
            if job.id in jobs:
                jobs[job.id] = job
        return job

    def put_back(self, job: ScheduledJob) -> None:
        """Give up a claimed job of which nothing has run."""
        with self.changing() as jobs:
            if job.id in jobs:
                jobs[job.id] = job
            (self._locks / job.id).unlink(missing_ok=True)

    def _hold(self, job: ScheduledJob, stack: ExitStack) -> bool:
        """Take a job's lock if it is free. Call it only within `changing`, where lock files are removed too."""
        try:
            stack.enter_context(locked(private_folder(self._locks) / job.id, wait=False))
        except BlockingIOError:
            return False
        return True

    def _ended(self, job: ScheduledJob, run: Run) -> ScheduledJob:
        """Remove a job's lock file, and return the job as it is after this run."""
        (self._locks / job.id).unlink(missing_ok=True)
        try:
            due = job.when.after(time.time())
        except UsageError as error:
            due = None
            run = replace(run, state="failed", text=f"It has no next time. {error} {run.text}")
        state: JobState = run.state
        if due:
            state = "pending"
        elif run.state == "waiting" and not job.action:
            state = "done"  # the calls that a prompt left waiting are jobs of their own
        failures = job.failures + 1 if run.state == "failed" else job.failures
        return replace(job, state=state, due=due, last=run, runs=job.runs + 1, failures=failures)


def _listing_order(job: ScheduledJob) -> tuple[int, float]:
    """Open jobs by their next time, and then finished ones, latest first."""
    if job.is_over:
        return 1, -_last_heard_of(job)
    return 0, job.due or 0


def _last_heard_of(job: ScheduledJob) -> float:
    return job.last.ended if job.last else job.when.first
