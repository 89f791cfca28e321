"""The slash command /plan, and the suggestion to use it."""

import re
from functools import partial

from agent_tui._features.checks.checker import require_able_to_fail
from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.planning import Planning, PlanOptions, draft_of
from agent_tui._features.plans.tasks import Tasks
from agent_tui._features.plans.text import as_text, read_plan
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options

__all__ = ["PlanOptions", "attach", "plan"]

_SUGGESTION = "This looks like a big job. /plan GOAL would show you its steps first, and run them in parallel."
_RUN_WORD = re.compile(r"\s*run\s")
_NUMBERED_LINE = re.compile(r"^\s*(?:run\s+)?(?:(?:#+ )?(?:Step )?\d+[.):]|[-*] \[[ xX]\])\s", re.MULTILINE)


def plan(context: FeatureContext, how: PlanOptions, goal: str = "", written: str | None = None) -> Perform:
    """Prepare a turn for a goal, for a plan that the user has `written`, or else for what is left of the latest."""
    tasks = context.shared(Tasks)
    if how.until:
        require_able_to_fail(how.until)
    elif (how.protect or how.unprotect) and (goal or written or not tasks.gate):
        raise UsageError("The options of a gate need --until COMMAND.")
    if written is None:
        has_gate = tasks.all and (tasks.gate or how.until)
        if not (goal or tasks.left or has_gate or any(task.is_undone(context.changes) for task in tasks.all.values())):
            raise UsageError("This session has no unfinished plan. Give a goal to make one.")
        return Perform(f"/plan {goal or 'resume'}", Planning(context, tasks, how, goal=goal).run)
    read = read_plan(written)
    for step in read.steps:
        if step.check:
            require_able_to_fail(step.check)
    goal = goal or read.goal
    planning = Planning(context, tasks, how, goal=goal, written=read)
    return Perform(f"/plan run {goal}\n{as_text(read.steps)}", planning.run)


def _plan(context: FeatureContext, argument: str) -> Perform | None:
    how, rest = leading_options(argument, PlanOptions)
    if rest == "edit":
        tasks = context.shared(Tasks)
        if not tasks.all:
            raise UsageError("This session has no plan to edit.")
        context.emit(draft_of(tasks))
        return None
    if rest in ("resume", "run"):
        return plan(context, how)
    # Without numbered steps, "run the migration" is a goal like any other.
    if _RUN_WORD.match(rest) and _NUMBERED_LINE.search(rest):
        return plan(context, how, written=rest.removeprefix("run").lstrip(" "))
    return plan(context, how, rest)


def _looks_big(context: FeatureContext) -> bool:
    """Whether the message that opens this turn looks like a job for a plan."""
    units = context.history.units
    if not units or units[-1].kind != "user":
        return False
    text = units[-1].text
    return not text.startswith("/") and complexity(text) in ("complex", "critical")


async def attach(context: FeatureContext) -> None:
    tasks = Tasks(context.record)
    context.share(tasks)
    context.subscribe(tasks.apply)
    context.add_command(
        "plan", "GOAL|resume|edit", "Plan a big job, and run its steps in parallel", partial(_plan, context)
    )
    suggested = False

    async def suggest() -> None:
        nonlocal suggested
        if context.attended and not suggested and _looks_big(context):
            suggested = True
            context.emit(Notice(_SUGGESTION))

    def remind() -> None:
        if tasks.left and any(task.attempts for task in tasks.all.values()):
            context.emit(Notice(f"The plan has {count(len(tasks.left), 'step')} left. /plan resume goes on."))

    context.before_turn(suggest)
    context.on_start(remind)
