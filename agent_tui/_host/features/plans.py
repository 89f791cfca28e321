"""/plan, and the suggestion to use it."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from agent_tui._config.settings import Count
from agent_tui._host.responses import Perform, Slash, leading_options
from agent_tui._host.session import Session
from agent_tui._plans.complexity import complexity
from agent_tui._plans.graph import Step, as_text, from_text
from agent_tui._plans.planning import Planning
from agent_tui._plans.tasks import Tasks
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Drafted, Notice
from agent_tui._protocol.text import count

_SUGGESTION = "This looks like a big job. /plan GOAL would show you its steps first, and run them in parallel."


class PlanOptions(Struct, frozen=True):
    yes: bool = False
    cached: bool = False
    retries: Annotated[int, Meta(ge=0)] = 1
    parallel: Count = 8


def plan(session: Session, how: PlanOptions, goal: str = "", written: str | None = None) -> Perform:
    """For a goal, for a plan that the user has `written`, or with neither, for what is left of the latest."""
    tasks, steps = session.part(Tasks), tuple[Step, ...]()
    if written is not None:
        heading, steps = from_text(written)
        goal = goal or heading
    elif not (goal or tasks.left or any(task.is_undone(session.archive.ledger.book) for task in tasks.all.values())):
        raise UsageError("This session has no unfinished plan. Give a goal to make one.")
    planning = Planning(session.kit, session.family, tasks, goal, steps, how.yes, how.cached, how.retries, how.parallel)
    text = f"/plan run {goal}\n{as_text(steps)}" if steps else f"/plan {goal or 'resume'}"
    return Perform(text, planning.run)


def _plan(session: Session, argument: str) -> Perform | None:
    how, rest = leading_options(argument, PlanOptions)
    tasks = session.part(Tasks)
    if rest == "edit":
        if not tasks.all:
            raise UsageError("This session has no plan to edit.")
        session.archive.journal.emit(Drafted(f"/plan run {' '.join(tasks.goal.split())}\n{as_text(tasks.steps)}"))
        return None
    if rest.split(None, 1)[:1] == ["run"] and re.search(r"(?m)^\s*(?:run\s+)?\d+[.):]\s", rest):
        return plan(session, how, written=rest.removeprefix("run"))
    return plan(session, how, "" if rest in ("resume", "run") else rest)


async def attach(session: Session) -> None:
    kit, tasks, suggested = session.kit, Tasks(session.kit.journal), False
    session.parts.append(tasks)
    kit.journal.watch(tasks.apply)
    session.offer(Slash("plan", "GOAL|resume|edit", "Plan a big job, and run its steps in parallel", _plan))

    async def suggest() -> None:
        nonlocal suggested
        text = next((unit.text for unit in kit.main.loop.history.units[-1:] if unit.kind == "user"), "")
        if kit.attended and not (suggested or text.startswith("/")) and complexity(text) in ("complex", "critical"):
            suggested = True
            kit.journal.emit(Notice(_SUGGESTION))

    def remind() -> None:
        if tasks.left and any(task.attempts for task in tasks.all.values()):
            kit.journal.emit(Notice(f"The plan has {count(len(tasks.left), 'step')} left. /plan resume goes on."))

    kit.before_turn.append(suggest)
    session.on_start.append(remind)
