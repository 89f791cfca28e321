"""Getting a plan from the model, or from the cache."""

import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agent_tui._agent.json_answers import json_in
from agent_tui._agent.subagents import Child
from agent_tui._config.home import read_json, updating_json
from agent_tui._features.plans.graph import PlanStep, checked
from agent_tui._protocol.errors import AgentError, BudgetError, StoreError, UsageError
from agent_tui._protocol.messages import text_of
from agent_tui._session.feature_context import FeatureContext

_CACHED, _CACHE_SECONDS = 50, 7 * 86400
PLANNER = (
    "You plan work, and do none of it. Each step goes to an agent that sees only the goal, its own step and the "
    "results of the steps that it comes after. Steps run at the same time unless one comes after the other, so two "
    "that change one file must be ordered. End with a JSON array of {} steps, such as "
    '[{{"id": "1", "action": "...", "after": []}}, {{"id": "2", "action": "...", "after": ["1"]}}].'
)


_Needs = list[str | int] | str | int | None


class _Proposed(Struct):
    id: str | int
    action: str
    after: _Needs = None
    depends_on: _Needs = None
    depends_on_too: _Needs = msgspec.field(default=None, name="dependsOn")
    dependencies: _Needs = None

    @property
    def needs(self) -> tuple[str, ...]:
        """Under every name that models give them, since one passed over would let a step start too early."""
        given = self.after, self.depends_on, self.depends_on_too, self.dependencies
        return tuple(str(name) for each in given if each for name in (each if isinstance(each, list) else [each]))


_Steps = Annotated[list[_Proposed], Meta(min_length=1)]


class _Wrapped(Struct):
    steps: _Steps


async def quick_plan(context: FeatureContext, goal: str, steps: int | None = None) -> tuple[PlanStep, ...]:
    """From one request, without looking at the folder."""
    said = ""

    async def ask(text: str) -> str:
        nonlocal said
        earlier = f"{goal}\n\nYou answered:\n{said}\n\n" * bool(said)
        return (said := text_of((await context.ask(PLANNER.format(steps or "2 to 7"), earlier + text)).parts))

    return await _plan_from(ask, goal)


async def explored_plan(planner: Child, request: str) -> tuple[PlanStep, ...]:
    """From a child that has `PLANNER` for its persona."""

    async def ask(text: str) -> str:
        if (result := await planner.run(text)).stop != "end":
            raise (BudgetError if result.stop == "budget" else AgentError)(f"No plan was made. {result.detail}")
        return result.text

    return await _plan_from(ask, request)


async def _plan_from(ask: Callable[[str], Awaitable[str]], request: str) -> tuple[PlanStep, ...]:
    problem = ""
    for _ in range(2):
        reply = await ask(f"That plan cannot be used: {problem} Give it again." if problem else request)
        try:
            plan: _Steps | _Wrapped = json_in(reply, _Steps | _Wrapped)  # type: ignore[arg-type]
            return _numbered(plan.steps if isinstance(plan, _Wrapped) else plan)
        except (ValueError, UsageError) as error:
            problem = f"{str(error).rstrip('.')}."
    raise AgentError(f"The model's plan cannot be used: {problem}")


def _numbered(proposed: list[_Proposed]) -> tuple[PlanStep, ...]:
    steps = checked([PlanStep(str(p.id), p.action, p.needs) for p in proposed])
    numbers = {step.id: str(number) for number, step in enumerate(steps, 1)}
    return tuple(
        PlanStep(numbers[s.id], " ".join(s.action.split()), tuple(dict.fromkeys(map(numbers.__getitem__, s.after))))
        for s in steps
    )


def cached(context: FeatureContext, goal: str) -> tuple[PlanStep, ...] | None:
    with suppress(StoreError, LookupError, TypeError, ValueError, UsageError):
        entry = read_json(_cache(context))[_key(context, goal)]
        if time.time() - entry["time"] < _CACHE_SECONDS:
            return checked(msgspec.convert(entry["steps"], list[PlanStep]))
    return None


def cache(context: FeatureContext, goal: str, steps: tuple[PlanStep, ...]) -> None:
    if not context.config.start.ephemeral:
        with suppress(StoreError), updating_json(_cache(context)) as entries:
            entries.pop(key := _key(context, goal), None)
            entries[key] = {"time": time.time(), "steps": msgspec.to_builtins(steps)}
            for old in list(entries)[:-_CACHED]:
                del entries[old]


def _cache(context: FeatureContext) -> Path:
    return context.config.home.data / "plans.json"


def _key(context: FeatureContext, goal: str) -> str:
    return hashlib.sha256(ascii((context.config.folder, goal.split())).encode()).hexdigest()
