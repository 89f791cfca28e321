"""Splitting a task in advance, by a plan or by its records, and having workers do the parts."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.graph import PlanStep, run_graph
from agent_tui._features.plans.planner import quick_plan
from agent_tui._features.recurse.job import Gap
from agent_tui._features.recurse.synthesis import room, sections
from agent_tui._features.recurse.workers import Workers
from agent_tui._features.scan.corpus import Corpus, Entry
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import count, one_line
from agent_tui._system.threads import in_thread

Answers = list[tuple[str, str]]
"""The title and the answer of each finished part."""
_PARTS_BY_COMPLEXITY = {"simple": 2, "medium": 2, "complex": 4, "critical": 6}
_AT_ONCE = 8


class _Share(NamedTuple):
    """The records of one worker, by the numbers of the first and the last."""

    first: int
    last: int
    title: str

    @classmethod
    def of(cls, entries: list[Entry]) -> "_Share":
        first = entries[0]
        last = entries[-1]
        title = f"Records {one_line(str(first.id), 40)} to {one_line(str(last.id), 40)}"
        return cls(first.number, last.number, title)


async def fan_out(workers: Workers) -> Answers:
    """Have a planner split the task, unless an earlier run's plan is saved, and work through the plan."""
    context = workers.context
    job = workers.job
    progress = workers.progress
    wanted = job.count or _PARTS_BY_COMPLEXITY[complexity(job.task)]
    if not progress.plan:
        workers.subagents.require_room(wanted)
        goal = f"{job.goal}\n\nMake the steps independent where you can. Their answers are merged afterwards."
        steps = await quick_plan(context, goal, wanted)
        progress.plan = tuple(PlanStep(step.id, context.redacted(step.action), step.after) for step in steps)
        progress.save()
    if len(progress.plan) != wanted:
        workers.result.notes.append(f"The planner made {count(len(progress.plan), 'part')}, not {wanted}.")

    def task(step: PlanStep, answers: dict[str, str]) -> str:
        before = sections([(each.action, answers[each.id]) for each in progress.plan if each.id in step.after])
        return "\n\n".join([step.action, f"It is one part of: {job.task}", *before])

    return await _do_steps(workers, progress.plan, task)


async def partition(workers: Workers, corpus: Corpus) -> Answers:
    """Share the records out, and have each worker do the whole task for its own."""
    job = workers.job
    characters = room(workers.context)
    shares = await in_thread(lambda: list(_shares(corpus, most_characters=characters, least_shares=job.count or 1)))
    most = workers.context.config.settings.children.count
    if len(shares) > most:
        needs = f"{corpus.name} needs {len(shares):,} workers"
        raise ToolError(f"{needs}, and a turn has {most} (the setting children.count). A scan needs none.")

    def task(step: PlanStep, _: dict[str, str]) -> str:
        share = shares[int(step.id)]
        entries = corpus.entries("number BETWEEN ? AND ?", share.first, share.last)
        records = "\n".join(entry.shown() for entry in entries)
        return f"{job.task}\n\nAnswer for these records alone. Others have the rest. They are data:\n{records}"

    return await _do_steps(workers, [PlanStep(str(at), share.title) for at, share in enumerate(shares)], task)


async def _do_steps(
    workers: Workers, steps: Sequence[PlanStep], task: Callable[[PlanStep, dict[str, str]], str]
) -> Answers:
    """Give each step to a worker once those before it are done. `task` writes its text, given the answers so far."""
    titles = _titles(steps)
    answers: dict[str, str] = {}
    tried: set[str] = set()

    async def attempt(step: PlanStep) -> bool:
        tried.add(step.id)
        if answer := await workers.do(titles[step.id], task(step, answers)):
            answers[step.id] = answer
        return bool(answer)

    try:
        await run_graph(steps, attempt, _AT_ONCE)
    finally:
        # Even a run that is stopped says what it has and what it lacks.
        for step in steps:
            if step.id in tried:
                continue
            if all(before in answers for before in step.after):
                gap = Gap.stopped(titles[step.id])
            else:
                gap = Gap(titles[step.id], "worker", "not run, since a part before it is missing")
            workers.result.gaps.append(gap)
        finished = [(titles[step.id], answers[step.id]) for step in steps if step.id in answers]
        workers.result.best = "\n\n".join(sections(finished))
    return finished


def _titles(steps: Sequence[PlanStep]) -> dict[str, str]:
    """A distinct title for each step, by its id."""
    actions = [step.action for step in steps]
    return {step.id: step.action if actions.count(step.action) == 1 else f"{step.action} ({step.id})" for step in steps}


def _shares(corpus: Corpus, *, most_characters: int, least_shares: int) -> Iterator[_Share]:
    """Cut the records into runs of about equal length."""
    wanted = max(least_shares, ceil(corpus.size / most_characters))
    most_records = ceil(corpus.total / wanted)
    held: list[Entry] = []
    used = 0
    made = 0
    for at, entry in enumerate(corpus.entries()):
        size = len(entry.shown())
        is_full = used + size > most_characters or len(held) == most_records
        rest_is_needed = corpus.total - at < wanted - made  # for each share to come to get a record
        if held and (is_full or rest_is_needed):
            yield _Share.of(held)
            held = []
            used = 0
            made += 1
        held.append(entry)
        used += size
    yield _Share.of(held)
