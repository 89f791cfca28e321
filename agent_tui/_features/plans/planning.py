"""From a goal to a plan that the user has approved, and on to its execution."""

from dataclasses import dataclass

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Subagents, SubagentSpec
from agent_tui._features.plans.execution import Execution
from agent_tui._features.plans.graph import PlanStep, as_text
from agent_tui._features.plans.planner import PLANNER, cache, cached, explored_plan
from agent_tui._features.plans.tasks import Tasks
from agent_tui._protocol.events import Card, Drafted, Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import tree

_RUN, _EDIT = "Run it", "Edit it first"
_CONVERSATION_CHARACTERS = 6000


@dataclass
class Planning:
    """Without `steps` it makes a plan for the `goal`; without either, it goes on with the session's latest."""

    context: FeatureContext
    subagents: Subagents
    tasks: Tasks
    goal: str = ""
    steps: tuple[PlanStep, ...] = ()
    approved: bool = False
    use_cache: bool = False
    retries: int = 1
    width: int = 8

    async def run(self) -> TurnEnd:
        goal, steps = self.context.redacted(self.goal), self.steps
        if goal or steps:
            self._adopt(goal, steps or self._cached(goal) or await self._propose(f"The goal: {goal}"))
            self.goal, self.steps = "", ()  # after a top-up, it goes on
            if not (steps or self.approved or await self._is_approved()):
                return TurnEnd("end")
        return await Execution(self.context, self.subagents, self.tasks, self.retries, self.width).run()

    def _adopt(self, goal: str, steps: tuple[PlanStep, ...]) -> None:
        self.tasks.adopt(goal, tuple(PlanStep(s.id, self.context.redacted(s.action), s.after) for s in steps))
        cache(self.context, goal, tuple(self.tasks.steps))

    def _cached(self, goal: str) -> tuple[PlanStep, ...] | None:
        if steps := cached(self.context, goal) if self.use_cache else None:
            self.context.record(Notice("This is the plan that was made for the same goal before."))
        return steps

    async def _propose(self, request: str) -> tuple[PlanStep, ...]:
        persona = PLANNER.format("2 to 7") + " First look at what you need to in the folder."
        planner = await self.subagents.spawn(SubagentSpec("explores and plans", persona, read_only=True))
        earlier = "\n".join(unit.transcript(600) for unit in self.context.history.units[:-1][-20:])
        preamble = f"The conversation so far:\n{earlier[-_CONVERSATION_CHARACTERS:]}\n\n" * bool(earlier)
        with tree(self.context, self.subagents, "Planning", lambda: [planner]):
            return await explored_plan(planner, preamble + request)

    async def _is_approved(self) -> bool:
        """An answer in the user's own words has the plan made again."""
        goal, reason = self.tasks.goal, "Each step gets an agent of its own. Calls that need approval still ask."
        while True:
            text, steps = as_text(self.tasks.steps), count(len(self.tasks.all), "step")
            card = Card("plan", f"Run this plan of {steps}?", reason, detail=f"{text}\n", options=(_RUN, _EDIT))
            with self.context.clock_paused():
                answer = await self.context.ask_user(card)
            if not (answer and answer.choice == "decline" and answer.note.strip()):
                break
            wish = self.context.redacted(answer.note)
            self._adopt(
                goal, await self._propose(f"The goal: {goal}\n\nA first plan:\n{text}\n\nThe user says: {wish}")
            )
        if answer and answer.choice != "decline" and answer.note == _RUN:
            return True
        self.context.report(text)
        if answer and answer.choice != "decline":
            self.context.emit(Drafted(f"/plan run {' '.join(self.tasks.goal.split())}\n{text}"))
        else:
            how = "/plan resume runs it, and /plan edit changes it" if answer else "`agent-tui plan --continue` runs it"
            self.context.record(Notice(f"The plan was not run. {how}."))
        return False
