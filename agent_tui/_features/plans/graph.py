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
_UNREAD = re.compile(rf"(?i)[(\[](?:{_NEEDS}|(?:after|depends on){_FIRST}[^)\]]*)[)\]]")


class PlanStep(Struct, frozen=True):
    id: str
    action: str
    after: tuple[str, ...] = ()


def checked(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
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
    return "\n".join(f"{s.id}. {s.action}" + f" (after {', '.join(s.after)})" * bool(s.after) for s in steps)


def from_text(text: str) -> tuple[str, tuple[PlanStep, ...]]:
    """The goal, which is what stands above the first step, and the steps. A line without a number goes on the last."""
    entries = [["", ""]]
    for line in text.splitlines():
        if numbered := _NUMBERED.fullmatch(line):
            entries.append([numbered[1], numbered[2]])
        elif line.strip():
            entries[-1][1] += f" {line.strip()}"
    steps = []
    for name, action in entries[1:]:
        after = _AFTER.search(action)
        if not after and (unread := _UNREAD.search(action)):
            raise UsageError(f"Step {name} has {one_line(unread[0], 40)}. Write it last, like this: (after 1, 2)")
        needs = tuple(dict.fromkeys(re.findall(r"\d+", after[1]))) if after else ()
        steps.append(PlanStep(name, action[: after.start() if after else None].strip(), needs))
    return entries[0][1].strip(" #"), checked(steps)


async def run_graph(
    steps: Sequence[PlanStep], attempt: Callable[[PlanStep], Awaitable[bool]], width: int, done: Collection[str] = ()
) -> set[str]:
    """Start each step as soon as all before it have succeeded, `width` at a time. Returns those that have."""
    succeeded, waiting = set(done), [step for step in steps if step.id not in done]
    running: dict[asyncio.Future[bool], PlanStep] = {}
    try:
        while True:
            for step in [step for step in waiting if succeeded.issuperset(step.after)][: width - len(running)]:
                waiting.remove(step)
                running[asyncio.ensure_future(attempt(step))] = step
            if not running:
                return succeeded
            for task in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                step = running.pop(task)
                succeeded |= {step.id} if task.result() else set()
    finally:
        await stop_all(running)
