"""The jobs of all folders, in one file. A job is marked before it fires, so that it never fires twice."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from agent_tui._config.home import Home, locked, private_folder, read_json, updating_json
from agent_tui._features.schedule.jobs import JobState, Run, ScheduledJob
from agent_tui._protocol.errors import StoreError, UsageError

_FORMAT = 1
_KEPT_WHEN_OVER = 100
_MOST_OF_A_MODELS = 50
_DIED = "Its waker was ended while it ran. It may have done part of its work, and that run is not repeated."


class Queue:
    def __init__(self, home: Home) -> None:
        self._path = home.data / "schedule.json"
        self._locks = home.data / "firing"

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def _decoded(self, stored: dict[str, Any]) -> dict[str, ScheduledJob]:
        if (version := stored.get("format", _FORMAT)) != _FORMAT:
            raise StoreError(f"{self._path} was written by a newer agent-tui (format {version}). Upgrade to open it.")
        try:
            return {job.id: job for job in msgspec.convert(stored.get("jobs", []), list[ScheduledJob])}
        except (msgspec.ValidationError, UnicodeError) as error:
            raise StoreError(f"Cannot read {self._path} ({error}). Mend the file or remove it.") from error

    @contextmanager
    def changing(self) -> Iterator[dict[str, ScheduledJob]]:
        with updating_json(self._path) as stored:
            yield (jobs := self._decoded(stored))
            over = sorted((job for job in jobs.values() if job.is_over), key=_last_heard_of)
            for job in over[:-_KEPT_WHEN_OVER]:
                del jobs[job.id]
            stored.update(format=_FORMAT, jobs=msgspec.to_builtins(list(jobs.values())))

    def jobs(self) -> list[ScheduledJob]:
        """Those still to come first. One whose waker has died is recorded as failed here."""
        jobs = self._decoded(read_json(self._path))
        if any(job.state == "running" for job in jobs.values()):
            with self.changing() as jobs:
                for job in [job for job in jobs.values() if job.state == "running"]:
                    with ExitStack() as stack:
                        if self._hold(job, stack):
                            jobs[job.id] = self._ended(job, Run("failed", _DIED))
        listed = (job for job in jobs.values() if job.state != "cancelled")
        return sorted(listed, key=lambda job: (job.is_over, -_last_heard_of(job) if job.is_over else job.due or 0))

    def get(self, name: str) -> ScheduledJob:
        if job := next((job for job in self.jobs() if job.id == name.strip().lower().removeprefix("job:")), None):
            return job
        raise UsageError(f"There is no job {name!r}. `agent-tui schedule list` shows them.")

    def add(self, job: ScheduledJob) -> ScheduledJob:
        """A call that is in the inbox already is not put there again."""
        with self.changing() as jobs:
            alike = [each for each in jobs.values() if each.folder == job.folder and not each.is_over]
            waiting = (each for each in alike if each.state == job.state == "waiting")
            if same := next((each for each in waiting if each.action == job.action), None):
                return same
            if job.rights and sum(bool(each.rights) for each in alike) >= _MOST_OF_A_MODELS:
                raise UsageError(f"This folder has {_MOST_OF_A_MODELS} deferred and waiting jobs, which is the most.")
            while job.id in jobs:
                job = replace(job, id=ScheduledJob(job.folder, job.when, {}).id)
            jobs[job.id] = job = replace(job, due=job.when.first if job.state == "pending" else None)
        return job

    def remove(self, name: str) -> ScheduledJob:
        """A firing that is under way goes on to its end."""
        job = self.get(name)
        with self.changing() as jobs:
            return jobs.pop(job.id, job)

    @contextmanager
    def claimed(self, job: ScheduledJob) -> Iterator[bool]:
        """Whether it is ours to fire: it is as it was read, and nobody else has it. `finish` it before leaving."""
        with ExitStack() as stack:
            with self.changing() as jobs:
                now = jobs.get(job.id)
                fresh = now is not None and (now.state, now.due, now.runs) == (job.state, job.due, job.runs)
                if ours := fresh and self._hold(job, stack):
                    jobs[job.id] = replace(job, state="running")
            yield ours

    def finish(self, job: ScheduledJob, run: Run) -> ScheduledJob:
        with self.changing() as jobs:
            job = self._ended(job, run)
            if job.id in jobs:
                jobs[job.id] = job
        return job

    def put_back(self, job: ScheduledJob) -> None:
        """For a claimed job of which nothing has run."""
        with self.changing() as jobs:
            if job.id in jobs:
                jobs[job.id] = job
            (self._locks / job.id).unlink(missing_ok=True)

    def _hold(self, job: ScheduledJob, stack: ExitStack) -> bool:
        """Only while the file is being changed, which is also when a lock's own file is removed."""
        try:
            stack.enter_context(locked(private_folder(self._locks) / job.id, wait=False))
        except BlockingIOError:
            return False
        return True

    def _ended(self, job: ScheduledJob, run: Run) -> ScheduledJob:
        (self._locks / job.id).unlink(missing_ok=True)
        try:
            due = job.when.after(time.time())
        except UsageError as error:
            due, run = None, replace(run, state="failed", text=f"It has no next time. {error} {run.text}")
        state: JobState = "pending" if due else "done" if run.state == "waiting" and not job.action else run.state
        failures = job.failures + (run.state == "failed")
        return replace(job, state=state, due=due, last=run, runs=job.runs + 1, failures=failures)


def _last_heard_of(job: ScheduledJob) -> float:
    return job.last.ended if job.last else job.when.first
