"""The one loop of work, check, work again. /until, /refine, recurse and loop folders all run on it."""

from dataclasses import dataclass
from typing import Literal, Protocol

Ending = Literal["passed", "hopeless", "idle", "exhausted"]


@dataclass(frozen=True)
class Ruling:
    """What a check found. `detail` is one line, and `output` is what the worker needs in order to fix the work."""

    passed: bool
    detail: str = ""
    output: str = ""
    hopeless: bool = False
    """No further lap can help."""
    evidence: str = ""
    """The id of the check's whole output, if it is kept."""


class CheckedWork(Protocol):
    """Work that a `Driver` repeats. Any method may raise to end the laps: the driver catches nothing."""

    async def work(self, last: Ruling | None) -> bool:
        """Work for one lap, given the ruling on the lap before. Return whether anything changed."""

    async def check(self) -> Ruling:
        """Judge the work as it is now. A check that cannot tell raises, so it is taken for neither pass nor fail."""

    def before_lap(self) -> None:
        """Raise if a limit of the work's own, such as a budget, forbids another lap."""
        return

    async def require_untouched(self) -> None:
        """Raise if a file that the check relies on has changed."""
        return

    def record(self, ruling: Ruling) -> None:
        """Take note of a ruling that stands."""
        return


@dataclass
class Driver:
    """Runs laps until the check passes. Only the check decides: what the worker says of its work plays no part."""

    task: CheckedWork
    idle_limit: int = 0
    """How many laps in a row may change nothing. With 0, any number may."""
    laps: int = 0
    """How many laps have begun."""
    last: Ruling | None = None
    _idle_laps: int = 0

    async def run(self, max_laps: int) -> Ending:
        """Run until `max_laps` laps have begun in all. Call it again with a higher number to go on."""
        while self.laps < max_laps:
            self.task.before_lap()
            ruling = await self._lap()
            if ruling.passed:
                return "passed"
            if ruling.hopeless:
                return "hopeless"
            if 0 < self.idle_limit <= self._idle_laps:
                return "idle"
        return "exhausted"

    async def _lap(self) -> Ruling:
        self.laps += 1
        changed = await self.task.work(self.last)
        self._idle_laps = 0 if changed else self._idle_laps + 1
        await self.task.require_untouched()
        ruling = await self.task.check()
        # The check may have run the worker's code, which could have rewritten the tests in its turn.
        await self.task.require_untouched()
        self.last = ruling
        self.task.record(ruling)
        return ruling
