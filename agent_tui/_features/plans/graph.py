"""A graph of steps: its form as text, what makes it valid, and running it."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import stop_all

MOST_STEPS = 50
_NUMBERED = re.compile(r"\s*(?:[-*] )?(\d{1,4})[.):]\s+(.*)")
_FIRST = r":? (?:steps? )?#?\d+"
_NEEDS = rf"(?:after|depends on|needs|requires){_FIRST}(?:(?:[ ,;&#]|and|step)+\d+)*"
_AFTER = re.compile(rf"(?i)(?:[(\[]|[,;–—-] )({_NEEDS})[)\]]?\.?\s*\Z")
"""The end of a step that names those before it, such as "(after 1, 2)" or "- needs step 3"."""
_MISPLACED = re.compile(rf"(?i)[(\[](?:{_NEEDS}|(?:after|depends on){_FIRST}[^)\]]*)[)\]]")
"""The like in another place or form. It is refused, since to ignore it would let the step start too early."""


class PlanStep(Struct, frozen=True):
    """A step of a plan. `after` has the ids of the steps that must be done first."""

    id: str
    action: str
    after: tuple[str, ...] = ()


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


def as_text(steps: Sequence[PlanStep]) -> str:
    """Write steps as the lines that `from_text` reads."""
    lines = []
    for step in steps:
        after = f" (after {', '.join(step.after)})" if step.after else ""
        lines.append(f"{step.id}. {step.action}{after}")
    return "\n".join(lines)


def from_text(text: str) -> tuple[str, tuple[PlanStep, ...]]:
    """Read a plan: the goal, which stands above the first step, and the steps. A step may go on over several lines."""
    goal: list[str] = []
    entries: list[tuple[str, list[str]]] = []
    current = goal
    for line in text.splitlines():
        if numbered := _NUMBERED.fullmatch(line):
            current = [numbered[2]]
            entries.append((numbered[1], current))
        elif line.strip():
            current.append(line.strip())
    steps = [_read_step(name, " ".join(lines)) for name, lines in entries]
    return " ".join(goal).strip(" #"), checked(steps)


def _read_step(name: str, text: str) -> PlanStep:
    if after := _AFTER.search(text):
        needs = dict.fromkeys(re.findall(r"\d+", after[1]))
        return PlanStep(name, text[: after.start()].strip(), tuple(needs))
    if misplaced := _MISPLACED.search(text):
        raise UsageError(f"Step {name} has {one_line(misplaced[0], 40)}. Write it last, like this: (after 1, 2)")
    return PlanStep(name, text.strip())


async def run_graph(
    steps: Sequence[PlanStep], attempt: Callable[[PlanStep], Awaitable[bool]], width: int, done: Collection[str] = ()
) -> set[str]:
    """Start each step as soon as all before it have succeeded, `width` at a time. Returns those that have."""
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
                return succeeded
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                step = running.pop(task)
                if task.result():
                    succeeded.add(step.id)
    finally:
        await stop_all(running)
