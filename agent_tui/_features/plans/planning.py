"""From a goal to a plan that the user has approved, and on to its execution."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import SubagentSpec
from agent_tui._config.settings import Count
from agent_tui._features.plans.cache import cache_plan, cached_plan
from agent_tui._features.plans.execution import Execution
from agent_tui._features.plans.graph import PlanStep, as_text
from agent_tui._features.plans.planner import explored_plan, planner_prompt
from agent_tui._features.plans.tasks import Tasks
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.events import Card, Drafted, Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import tree

_RUN = "Run it"
_EDIT = "Edit it first"
# How much of the conversation the planner is shown.
_RECALLED_UNITS = 20
_UNIT_CHARACTERS = 600
_CONVERSATION_CHARACTERS = 6000


class PlanOptions(Struct, frozen=True):
    """The options of /plan."""

    yes: bool = False
    cached: bool = False
    retries: Annotated[int, Meta(ge=0)] = 1
    parallel: Count = 8


def draft_of(tasks: Tasks) -> Drafted:
    """Put the plan in the composer, as the command that would run it."""
    return Drafted(f"/plan run {' '.join(tasks.goal.split())}\n{as_text(tasks.steps)}")


@dataclass
class Planning:
    """The work of /plan.

    It runs `steps` that the user wrote, or makes a plan for `goal`. With neither, it goes on with the latest plan.
    """

    context: FeatureContext
    tasks: Tasks
    options: PlanOptions
    goal: str = ""
    steps: tuple[PlanStep, ...] = ()

    async def run(self) -> TurnEnd:
        goal = self.context.redacted(self.goal)
        written = self.steps
        if goal or written:
            self._adopt(goal, written or self._cached(goal) or await self._propose(f"The goal: {goal}"))
            # After a top-up this is called again, and then has to go on with the same plan.
            self.goal = ""
            self.steps = ()
            if not (written or self.options.yes or await self._is_approved()):
                return TurnEnd("end")
        execution = Execution(self.context, self.tasks, retries=self.options.retries, parallel=self.options.parallel)
        return await execution.run()

    def _adopt(self, goal: str, steps: tuple[PlanStep, ...]) -> None:
        redacted = tuple(structs.replace(step, action=self.context.redacted(step.action)) for step in steps)
        self.tasks.adopt(goal, redacted)
        cache_plan(self.context.config, goal, tuple(self.tasks.steps))

    def _cached(self, goal: str) -> tuple[PlanStep, ...] | None:
        if not self.options.cached:
            return None
        steps = cached_plan(self.context.config, goal)
        if steps:
            self.context.record(Notice("This is the plan that was made for the same goal before."))
        return steps

    async def _propose(self, request: str) -> tuple[PlanStep, ...]:
        """Have a read-only agent explore the folder and make a plan."""
        context = self.context
        persona = planner_prompt() + " First look at what you need to in the folder."
        planner = await context.subagents.spawn(SubagentSpec("explores and plans", persona, read_only=True))
        units = context.history.units[:-1]  # the last one is the /plan itself
        earlier = "\n".join(unit.transcript(_UNIT_CHARACTERS) for unit in units[-_RECALLED_UNITS:])
        if earlier:
            request = f"The conversation so far:\n{earlier[-_CONVERSATION_CHARACTERS:]}\n\n{request}"
        with tree(context, context.subagents, "Planning", lambda: [planner]):
            return await explored_plan(planner, request)

    async def _is_approved(self) -> bool:
        """Ask whether to run the plan. An answer in the user's own words has it made again."""
        answer = await self._ask()
        while answer and answer.choice == "decline" and answer.note.strip():
            await self._revise(self.context.redacted(answer.note))
            answer = await self._ask()
        if answer and answer.choice != "decline" and answer.note == _RUN:
            return True
        self.context.report(as_text(self.tasks.steps))
        if answer is None:
            self.context.record(Notice("The plan was not run. `agent-tui plan --continue` runs it."))
        elif answer.choice == "decline":
            self.context.record(Notice("The plan was not run. /plan resume runs it, and /plan edit changes it."))
        else:
            self.context.emit(draft_of(self.tasks))
        return False

    async def _ask(self) -> Answer | None:
        card = Card(
            "plan",
            f"Run this plan of {count(len(self.tasks.all), 'step')}?",
            "Each step gets an agent of its own. Calls that need approval still ask.",
            detail=f"{as_text(self.tasks.steps)}\n",
            options=(_RUN, _EDIT),
        )
        with self.context.clock_paused():
            return await self.context.ask_user(card)

    async def _revise(self, wish: str) -> None:
        goal = self.tasks.goal
        request = f"The goal: {goal}\n\nA first plan:\n{as_text(self.tasks.steps)}\n\nThe user says: {wish}"
        self._adopt(goal, await self._propose(request))
