"""From a goal to a plan that the user has approved, and on to its execution."""

from dataclasses import dataclass

from agent_tui._engine.bounds import Halt
from agent_tui._kit.family import Brief, Family
from agent_tui._kit.kit import Kit
from agent_tui._plans.execution import Execution
from agent_tui._plans.graph import Step, as_text
from agent_tui._plans.planner import PLANNER, cache, cached, explored_plan
from agent_tui._plans.tasks import Tasks
from agent_tui._protocol.events import Card, Drafted, Notice
from agent_tui._protocol.text import count
from agent_tui._workflows.tree import tree

_RUN, _EDIT = "Run it", "Edit it first"
_CONVERSATION_CHARACTERS = 6000


@dataclass
class Planning:
    """Without `steps` it makes a plan for the `goal`; without either, it goes on with the session's latest."""

    kit: Kit
    family: Family
    tasks: Tasks
    goal: str = ""
    steps: tuple[Step, ...] = ()
    approved: bool = False
    use_cache: bool = False
    retries: int = 1
    width: int = 8

    async def run(self) -> Halt:
        goal, steps = self.kit.redacted(self.goal), self.steps
        if goal or steps:
            self._adopt(goal, steps or self._cached(goal) or await self._propose(f"The goal: {goal}"))
            self.goal, self.steps = "", ()  # after a top-up, it goes on
            if not (steps or self.approved or await self._is_approved()):
                return Halt("end")
        return await Execution(self.kit, self.family, self.tasks, self.retries, self.width).run()

    def _adopt(self, goal: str, steps: tuple[Step, ...]) -> None:
        self.tasks.adopt(goal, tuple(Step(s.id, self.kit.redacted(s.action), s.after) for s in steps))
        cache(self.kit, goal, tuple(self.tasks.steps))

    def _cached(self, goal: str) -> tuple[Step, ...] | None:
        if steps := cached(self.kit, goal) if self.use_cache else None:
            self.kit.journal.record(Notice("This is the plan that was made for the same goal before."))
        return steps

    async def _propose(self, request: str) -> tuple[Step, ...]:
        persona = PLANNER.format("2 to 7") + " First look at what you need to in the folder."
        planner = await self.family.spawn(Brief("explores and plans", persona, read_only=True))
        earlier = "\n".join(unit.transcript(600) for unit in self.kit.agent.loop.history.units[:-1][-20:])
        context = f"The conversation so far:\n{earlier[-_CONVERSATION_CHARACTERS:]}\n\n" * bool(earlier)
        with tree(self.kit, self.family, "Planning", lambda: [planner]):
            return await explored_plan(planner, context + request)

    async def _is_approved(self) -> bool:
        """An answer in the user's own words has the plan made again."""
        goal, reason = self.tasks.goal, "Each step gets an agent of its own. Calls that need approval still ask."
        while True:
            text, steps = as_text(self.tasks.steps), count(len(self.tasks.all), "step")
            card = Card("plan", f"Run this plan of {steps}?", reason, detail=f"{text}\n", options=(_RUN, _EDIT))
            with self.kit.main.loop.bounds.paused():
                answer = await self.kit.bench.ask(card)
            if not (answer and answer.choice == "decline" and answer.note.strip()):
                break
            wish = self.kit.redacted(answer.note)
            self._adopt(
                goal, await self._propose(f"The goal: {goal}\n\nA first plan:\n{text}\n\nThe user says: {wish}")
            )
        if answer and answer.choice != "decline" and answer.note == _RUN:
            return True
        self.kit.report(text)
        if answer and answer.choice != "decline":
            self.kit.journal.emit(Drafted(f"/plan run {' '.join(self.tasks.goal.split())}\n{text}"))
        else:
            how = "/plan resume runs it, and /plan edit changes it" if answer else "`agent-tui plan --continue` runs it"
            self.kit.journal.record(Notice(f"The plan was not run. {how}."))
        return False
