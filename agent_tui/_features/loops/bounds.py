"""Holding a run to its bounds: the kill switch, laps, tokens, cost and the clock."""

import asyncio
import os
from collections.abc import Awaitable
from time import monotonic
from typing import Literal, TypeVar

from agent_tui._config.error_log import traced
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.receipts import End, Run
from agent_tui._features.loops.runner import Attempt
from agent_tui._system.threads import stop_all

T = TypeVar("T")
KILLED = End("KILLED", "killed")
_KILL_VARIABLE = "BOUNDED_LOOPS_KILL"
_POLL_SECONDS = 0.1


class Stop(Exception):
    """Ends a run."""

    def __init__(self, end: End) -> None:
        super().__init__(end.reason)
        self.end = end


def error_end(text: str) -> End:
    """Make an ERROR of a message: its first line is the reason, and the rest is what a program printed."""
    reason, _, output = text.partition("\n")
    return End("ERROR", reason, output)


class Watchdog:
    """Knows when a run has to end, whatever its gate says. What earlier sittings of the run spent counts too."""

    def __init__(self, plan: Plan, run: Run, kill: asyncio.Event) -> None:
        self._bounds = plan.bounds
        self._max_cost = plan.config.settings.max_cost
        self._run = run
        self._kill = kill
        self._unrecorded_since = monotonic()

    def take_seconds(self) -> float:
        """Return the time that no receipt holds yet, for the next one to hold."""
        now = monotonic()
        seconds = round(now - self._unrecorded_since, 3)
        self._unrecorded_since = now
        return seconds

    def require_room(self, last: Attempt) -> None:
        """Raise `Stop` if no lap may follow `last`, whose spending is in no receipt yet."""
        bounds = self._bounds
        if self._is_killed or last.lap >= bounds.max_iterations:
            raise Stop(self.end_of_laps())
        tokens = self._run.tokens + last.tokens
        if bounds.max_tokens is not None and tokens >= bounds.max_tokens:
            raise Stop(End("HALT", f"token budget {bounds.max_tokens} reached ({tokens} spent)"))
        cost = self._run.cost + (last.cost or 0)
        if self._max_cost is not None and cost >= self._max_cost:
            raise Stop(End("HALT", f"cost limit ${self._max_cost:g} reached (${cost:g} spent)"))
        if self._time_left <= 0:
            raise Stop(self._out_of_time)
        if last.halt:
            raise Stop(End("HALT", last.halt))

    def end_of_laps(self) -> End:
        """Say how a run ends that gets no further lap. A kill comes before the count."""
        if self._is_killed:
            return KILLED
        return End("HALT", f"max_iterations {self._bounds.max_iterations} reached")

    async def watch(self, part: Literal["runner", "gate"], work: Awaitable[T]) -> T:
        """Await a part of a lap. Raises `Stop` if it fails, or if the run is killed or out of time meanwhile."""
        task = asyncio.ensure_future(work)
        limit = self._bounds.seconds
        # A gate that uses up more than half of the whole time is at fault, and not the work.
        blames_gate = part == "gate" and self._time_left > limit / 2
        try:
            while True:
                await asyncio.wait([task], timeout=max(0, min(_POLL_SECONDS, self._time_left)))
                if task.done():
                    break
                if self._is_killed:
                    raise Stop(KILLED)
                if self._time_left > 0:
                    continue
                if blames_gate:
                    reason = f"gate: timed out, with no verdict within the wallclock limit of {limit:g} s"
                    raise Stop(End("ERROR", reason))
                raise Stop(self._out_of_time)
            if error := task.exception():
                raise Stop(error_end(f"{part}: {traced(error)}"))
            return task.result()
        finally:
            await stop_all([task])

    @property
    def _is_killed(self) -> bool:
        return bool(os.environ.get(_KILL_VARIABLE)) or self._kill.is_set() or self._run.kill_file.exists()

    @property
    def _time_left(self) -> float:
        return self._bounds.seconds - self._run.seconds - (monotonic() - self._unrecorded_since)

    @property
    def _out_of_time(self) -> End:
        return End("HALT", f"wallclock limit {self._bounds.seconds:g} s reached")
