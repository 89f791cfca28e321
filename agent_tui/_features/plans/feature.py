"""/plan, and the suggestion to use it."""

import re
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from agent_tui._config.settings import Count
from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.graph import PlanStep, as_text, from_text
from agent_tui._features.plans.planning import Planning
from agent_tui._features.plans.tasks import Tasks
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Drafted, Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options

_SUGGESTION = "This looks like a big job. /plan GOAL would show you its steps first, and run them in parallel."


class PlanOptions(Struct, frozen=True):
    yes: bool = False
    cached: bool = False
    retries: Annotated[int, Meta(ge=0)] = 1
    parallel: Count = 8


def plan(context: FeatureContext, how: PlanOptions, goal: str = "", written: str | None = None) -> Perform:
    """For a goal, for a plan that the user has `written`, or with neither, for what is left of the latest."""
    tasks, steps = context.shared(Tasks), tuple[PlanStep, ...]()
    if written is not None:
        heading, steps = from_text(written)
        goal = goal or heading
    elif not (goal or tasks.left or any(task.is_undone(context.changes) for task in tasks.all.values())):
        raise UsageError("This session has no unfinished plan. Give a goal to make one.")
    planning = Planning(context, context.subagents, tasks, goal, steps, how.yes, how.cached, how.retries, how.parallel)
    text = f"/plan run {goal}\n{as_text(steps)}" if steps else f"/plan {goal or 'resume'}"
    return Perform(text, planning.run)


def _plan(context: FeatureContext, argument: str) -> Perform | None:
    how, rest = leading_options(argument, PlanOptions)
    tasks = context.shared(Tasks)
    if rest == "edit":
        if not tasks.all:
            raise UsageError("This session has no plan to edit.")
        context.emit(Drafted(f"/plan run {' '.join(tasks.goal.split())}\n{as_text(tasks.steps)}"))
        return None
    if rest.split(None, 1)[:1] == ["run"] and re.search(r"(?m)^\s*(?:run\s+)?\d+[.):]\s", rest):
        return plan(context, how, written=rest.removeprefix("run"))
    return plan(context, how, "" if rest in ("resume", "run") else rest)


async def attach(context: FeatureContext) -> None:
    context, tasks, suggested = context, Tasks(context.journal), False
    context.share(tasks)
    context.subscribe(tasks.apply)
    context.add_command(
        "plan", "GOAL|resume|edit", "Plan a big job, and run its steps in parallel", partial(_plan, context)
    )

    async def suggest() -> None:
        nonlocal suggested
        text = next((unit.text for unit in context.history.units[-1:] if unit.kind == "user"), "")
        if context.attended and not (suggested or text.startswith("/")) and complexity(text) in ("complex", "critical"):
            suggested = True
            context.emit(Notice(_SUGGESTION))

    def remind() -> None:
        if tasks.left and any(task.attempts for task in tasks.all.values()):
            context.emit(Notice(f"The plan has {count(len(tasks.left), 'step')} left. /plan resume goes on."))

    context.before_turn(suggest)
    context.on_start(remind)
