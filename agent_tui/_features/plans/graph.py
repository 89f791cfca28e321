"""A graph of steps: what makes it valid, and running it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from agent_tui._protocol.errors import UsageError
from agent_tui._system.threads import stop_all

MOST_STEPS = 50


class PlanStep(Struct, frozen=True):
    """A step of a plan. `after` has the ids of the steps that must be done first."""

    id: str
    action: str
    after: tuple[str, ...] = ()
    check: str = ""
    """A shell line that has to pass for the step to be done."""
    details: str = ""
    """What stands below its first paragraph in a plan's text."""


def checked(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
    """Return the steps if they make a plan that can be run, or else raise `UsageError`."""
    names = Counter(step.id for step in steps)
    if not 0 < len(steps) <= MOST_STEPS:
        raise UsageError(f"A plan has 1 to {MOST_STEPS} steps, each a line such as `2. Test it (after 1)`.")
    for step in steps:
        if names[step.id] > 1:
            raise UsageError(f"The plan has two steps called {step.id}.")
        if not step.action.strip():
            raise UsageError(f"Step {step.id} does not say what to do.")
        if unknown := [name for name in step.after if name not in names]:
            raise UsageError(f"Step {step.id} comes after {unknown[0]}, which is not in the plan.")
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise UsageError(f"The plan goes round in a circle: {' → '.join(error.args[1])}.") from None
    return tuple(steps)


async def run_graph(
    steps: Sequence[PlanStep], attempt: Callable[[PlanStep], Awaitable[bool]], width: int, done: Collection[str] = ()
) -> None:
    """Start each step as soon as all before it have succeeded, `width` at a time. Those `done` have succeeded."""
    succeeded = set(done)
    waiting = [step for step in steps if step.id not in done]
    running: dict[asyncio.Future[bool], PlanStep] = {}
    try:
        while True:
            ready = [step for step in waiting if succeeded.issuperset(step.after)]
            for step in ready[: width - len(running)]:
                waiting.remove(step)
                running[asyncio.ensure_future(attempt(step))] = step
            if not running:
                return
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                step = running.pop(task)
                if task.result():
                    succeeded.add(step.id)
    finally:
        await stop_all(running)
