"""Getting a plan from a model."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agent_tui._agent.json_answers import json_in
from agent_tui._agent.subagents import Child
from agent_tui._features.plans.graph import PlanStep, checked
from agent_tui._protocol.errors import AgentError, BudgetError, UsageError
from agent_tui._protocol.messages import text_of
from agent_tui._session.feature_context import FeatureContext

_TRIES = 2
_PLANNER = (
    "You plan work, and do none of it. Each step goes to an agent that sees only the goal, its own step and the "
    "results of the steps that it comes after. Steps run at the same time unless one comes after the other, so two "
    "that change one file must be ordered. End with a JSON array of {} steps, such as "
    '[{{"id": "1", "action": "...", "after": []}}, {{"id": "2", "action": "...", "after": ["1"]}}].'
)


_Needs = list[str | int] | str | int | None


class _Proposed(Struct):
    """A step as models write it."""

    id: str | int
    action: str
    check: str | None = None
    after: _Needs = None
    depends_on: _Needs = None
    depends_on_too: _Needs = msgspec.field(default=None, name="dependsOn")
    dependencies: _Needs = None

    @property
    def needs(self) -> tuple[str, ...]:
        """The steps before it, under any name that models use. One that was missed would let it start too early."""
        names = []
        for given in (self.after, self.depends_on, self.depends_on_too, self.dependencies):
            if isinstance(given, list):
                names += given
            elif given not in (None, ""):  # 0 may be an id
                names.append(given)
        return tuple(str(name) for name in names)


_Steps = Annotated[list[_Proposed], Meta(min_length=1)]


class _Wrapped(Struct):
    """The steps inside an object, as some models give them."""

    steps: _Steps


def planner_prompt(steps: int | None = None) -> str:
    """Return the instructions for a model that plans, in so many steps or else in a few."""
    return _PLANNER.format(steps or "2 to 7")


async def quick_plan(context: FeatureContext, goal: str, steps: int | None = None) -> tuple[PlanStep, ...]:
    """Get a plan from a model that has no tools, and so does not look at the folder."""
    said = ""

    async def ask(text: str) -> str:
        nonlocal said
        if said:  # each request has a fresh context, so a second one has to repeat the first
            text = f"{goal}\n\nYou answered:\n{said}\n\n{text}"
        reply = await context.ask(planner_prompt(steps), text)
        said = text_of(reply.parts)
        return said

    return await _plan_from(ask, goal)


async def explored_plan(planner: Child, request: str) -> tuple[PlanStep, ...]:
    """Get a plan from a child agent that has `planner_prompt` for its persona."""

    async def ask(text: str) -> str:
        result = await planner.run(text)
        if result.stop == "end":
            return result.text
        error = BudgetError if result.stop == "budget" else AgentError
        raise error(f"No plan was made. {result.detail}")

    return await _plan_from(ask, request)


async def _plan_from(ask: Callable[[str], Awaitable[str]], request: str) -> tuple[PlanStep, ...]:
    """Ask for a plan, and once more if the first cannot be used."""
    problem = ""
    for _ in range(_TRIES):
        reply = await ask(f"That plan cannot be used: {problem} Give it again." if problem else request)
        try:
            plan: _Steps | _Wrapped = json_in(reply, _Steps | _Wrapped)  # type: ignore[arg-type]
            return _numbered(plan.steps if isinstance(plan, _Wrapped) else plan)
        except (ValueError, UsageError) as error:
            problem = f"{str(error).rstrip('.')}."
    raise AgentError(f"The model's plan cannot be used: {problem}")


def _numbered(proposed: list[_Proposed]) -> tuple[PlanStep, ...]:
    """Check the steps, and number them from 1 with one line each, as a plan's text needs."""
    steps = checked([PlanStep(str(each.id), each.action, each.needs, each.check or "") for each in proposed])
    numbers = {step.id: str(number) for number, step in enumerate(steps, 1)}
    numbered = []
    for step in steps:
        after = dict.fromkeys(numbers[name] for name in step.after)
        check = "; ".join(step.check.strip().splitlines())
        numbered.append(PlanStep(numbers[step.id], " ".join(step.action.split()), tuple(after), check))
    return tuple(numbered)
