"""Generating a text, having it judged and generating it again, for a limited number of rounds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from agent_tui._features.checks.driver import CheckedWork, Driver, Ruling
from agent_tui._features.checks.judges import BrokenJudge, Judge, judged

Generate = Callable[[str | None], Awaitable[str]]
"""Makes the result. It gets the last critique, or None in the first round."""


@dataclass(frozen=True)
class Refined:
    """How the rounds ended, and the last result, accepted or not.

    `detail` is the last critique, or how the judge broke.
    """

    status: Literal["satisfied", "exhausted", "failed", "broken"]
    result: str
    rounds: int
    detail: str = ""


@dataclass
class _Rounds(CheckedWork):
    """A generator and its judge, as work for the driver."""

    goal: str
    generate: Generate
    judge: Judge
    on_ruling: Callable[[Ruling], None] | None
    result: str = ""

    async def work(self, last: Ruling | None) -> bool:
        self.result = await self.generate(_critique(last) if last else None)
        return True

    async def check(self) -> Ruling:
        judgement = await judged(self.judge, self.goal, self.result)
        return Ruling(judgement.status == "satisfied", output=judgement.critique, hopeless=judgement.status == "failed")

    def record(self, ruling: Ruling) -> None:
        if self.on_ruling:
            self.on_ruling(ruling)


async def refine(
    goal: str, generate: Generate, judge: Judge, rounds: int, *, on_ruling: Callable[[Ruling], None] | None = None
) -> Refined:
    """Generate and judge until the judge is satisfied, at most `rounds` times. What `generate` raises goes through."""
    task = _Rounds(goal, generate, judge, on_ruling)
    driver = Driver(task)
    try:
        ending = await driver.run(rounds)
    except BrokenJudge as error:
        return Refined("broken", task.result, driver.laps, str(error))
    if driver.last is None:
        return Refined("exhausted", task.result, driver.laps)
    if ending == "exhausted":
        return Refined("exhausted", task.result, driver.laps, _critique(driver.last))
    return Refined("satisfied" if ending == "passed" else "failed", task.result, driver.laps, driver.last.output)


def _critique(ruling: Ruling) -> str:
    return ruling.output or "It does not meet the standard yet."
