"""From a goal to a plan that the user has approved, and on to its execution."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import SubagentSpec
from agent_tui._config.settings import Count
from agent_tui._features.checks.gate import Keeper, Terms
from agent_tui._features.checks.until import Until
from agent_tui._features.plans.background import conversation, findings
from agent_tui._features.plans.cache import cache_plan, cached_plan
from agent_tui._features.plans.execution import Execution
from agent_tui._features.plans.graph import PlanStep
from agent_tui._features.plans.planner import explored_plan, planner_prompt
from agent_tui._features.plans.tasks import Plan, Tasks
from agent_tui._features.plans.text import WrittenPlan, as_text
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.events import Card, Drafted, Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import tree

_RUN = "Run it"
_EDIT = "Edit it first"
_EXPLORING = (
    " First look at what you need to in the folder. Before the array, write down what you found that the steps' agents "
    'should know: they get that, and the conversation too. A step may have a "check", a shell command that exits with '
    "0 only once that step is done."
)


class PlanOptions(Struct, frozen=True):
    """The options of /plan."""

    yes: bool = False
    cached: bool = False
    retries: Annotated[int, Meta(ge=0)] = 1
    parallel: Count = 8
    until: str = ""
    laps: Count = Terms().laps
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()

    @property
    def terms(self) -> Terms:
        return Terms(laps=self.laps, protect=self.protect, unprotect=self.unprotect)


def draft_of(tasks: Tasks) -> Drafted:
    """Put the plan in the composer, as the command that would run it."""
    first_line = " ".join(["/plan", *_gate_options(tasks), "run", *tasks.plan.goal.split()])
    text = f"{first_line}\n{as_text(tasks.steps, with_details=True)}"
    return Drafted(f"{text}\n\n## Notes\n{tasks.plan.notes}" if tasks.plan.notes else text)


def _gate_options(tasks: Tasks) -> list[str]:
    """Write the plan's gate and its terms as options of /plan."""
    if not tasks.gate:
        return []
    terms = tasks.terms
    options = [f"--until {_quoted(tasks.gate)}"]
    if terms.laps != Terms().laps:
        options.append(f"--laps {terms.laps}")
    options += [f"--protect {_quoted(pattern)}" for pattern in terms.protect]
    options += [f"--unprotect {_quoted(pattern)}" for pattern in terms.unprotect]
    return options


def _quoted(value: str) -> str:
    return f'"{value}"' if "'" in value else f"'{value}'"


@dataclass
class Planning:
    """The work of /plan.

    It runs what the user has `written`, or makes a plan for `goal`. With neither, it goes on with the latest plan.
    """

    context: FeatureContext
    tasks: Tasks
    options: PlanOptions
    goal: str = ""
    written: WrittenPlan | None = None
    _until: Until | None = None

    async def run(self) -> TurnEnd:
        goal = self.context.redacted(self.goal)
        written = self.written
        # After a top-up this is called again, and then has to go on with the same plan.
        self.goal = ""
        self.written = None
        if written:
            self._adopt_written(goal, written)
        elif goal:
            cached = self._cached(goal)
            self._adopt(Plan(goal, cached) if cached else await self._propose(goal, f"The goal: {goal}"))
            if not (self.options.yes or await self._is_approved()):
                return TurnEnd("end")
        execution = Execution(self.context, self.tasks, retries=self.options.retries, parallel=self.options.parallel)
        command = self.options.until or self.tasks.gate
        if not command:
            return await execution.run()
        self._until = self._until or self._gate(command, is_new=bool(goal or written))
        turn_end = await self._until.run_after(execution.run)
        if turn_end.stop == "end":
            self.tasks.set_gate("", Terms())
            self.context.record(Notice(self.context.redacted(f"The plan is done: its gate {command} passes.")))
        return turn_end

    def _gate(self, command: str, *, is_new: bool) -> Until:
        """Make the plan's gate. A plan that goes on is still measured against the tests from before its first step."""
        earlier = self.context.shared(Keeper).last
        has_own_terms = self.options.until or self.options.terms != Terms()
        terms = self.options.terms if has_own_terms else self.tasks.terms
        self.tasks.set_gate(self.context.redacted(command), terms)
        has_begun = not is_new and any(task.attempts for task in self.tasks.all.values())
        if has_begun and earlier and earlier.command == command:
            return Until.taken_up(self.context, structs.replace(earlier, terms=terms))
        return Until(self.context, command, terms, has_goal=True)

    def _adopt_written(self, goal: str, written: WrittenPlan) -> None:
        earlier = self.tasks.plan
        is_edited = goal.split() == earlier.goal.split()
        found = earlier.findings if is_edited else ""
        self._adopt(Plan(goal, written.steps, notes=written.notes, findings=found, is_written=True))
        for name in written.ticked:
            self.tasks.move(self.tasks.all[name], "done", why="it is ticked in the plan")
        self.context.record(Notice(f"The steps run in this order:\n{as_text(self.tasks.steps)}"))

    def _adopt(self, plan: Plan) -> None:
        redacted = self.context.redacted
        steps = tuple(
            structs.replace(
                step, action=redacted(step.action), check=redacted(step.check), details=redacted(step.details)
            )
            for step in plan.steps
        )
        texts = {"notes": redacted(plan.notes), "findings": redacted(plan.findings)}
        self.tasks.adopt(structs.replace(plan, steps=steps, asks_outcomes=True, **texts))
        if self.options.until:
            self.tasks.set_gate(redacted(self.options.until), self.options.terms)
        cache_plan(self.context.config, plan.goal, steps)

    def _cached(self, goal: str) -> tuple[PlanStep, ...] | None:
        if not self.options.cached:
            return None
        steps = cached_plan(self.context.config, goal)
        if steps:
            self.context.record(Notice("This is the plan that was made for the same goal before."))
        return steps

    async def _propose(self, goal: str, request: str) -> Plan:
        """Have a read-only agent explore the folder and make a plan."""
        context = self.context
        spec = SubagentSpec("explores and plans", planner_prompt() + _EXPLORING, read_only=True)
        planner = await context.subagents.spawn(spec)
        if earlier := conversation(context.history.units):
            request = f"The conversation so far:\n{earlier}\n\n{request}"
        with tree(context, context.subagents, "Planning", lambda: [planner]):
            steps = await explored_plan(planner, request)
        return Plan(goal, steps, findings=findings(planner))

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
        first = self.tasks.plan
        request = f"The goal: {first.goal}\n\nA first plan:\n{as_text(first.steps)}\n\nThe user says: {wish}"
        plan = await self._propose(first.goal, request)
        notes = f"{first.notes}\nThe user said of an earlier plan: {wish}".strip()
        self._adopt(structs.replace(plan, notes=notes, findings=f"{first.findings}\n{plan.findings}"))
