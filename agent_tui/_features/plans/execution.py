"""Carrying out a plan, with a child agent for each try of a step."""

import re
import secrets
from dataclasses import dataclass, field
from functools import partial

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Child, SubagentSpec
from agent_tui._features.plans.graph import PlanStep, run_graph
from agent_tui._features.plans.report import live_view, report
from agent_tui._features.plans.tasks import Task, Tasks
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Event, ToolResult
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, showing

_GAVE_UP = re.compile(r"\A\W*(?:FAILED\b|Failed\W*[:.])|^\W*FAILED\b(?! \S+::)", re.MULTILINE)
"""How an agent says that it gives up. A line of pytest's that it quotes further down does not count."""
_RESULT_CHARACTERS = 4000
_HOW = "Do only your step. If you cannot finish it, start your last message with FAILED and say why."


@dataclass
class Execution:
    """One run of a plan, from where its tasks stand. What is done is not run again, unless it was undone."""

    context: FeatureContext
    tasks: Tasks
    retries: int
    parallel: int
    _children: dict[str, list[Child]] = field(default_factory=dict)

    async def run(self) -> TurnEnd:
        try:
            spent = await self._run_steps()
        finally:
            self.context.report(report(self.tasks, self.context.changes))
        left = self.tasks.left
        if not left:
            return TurnEnd("end")
        return spent or TurnEnd("stuck", f"{count(len(left), 'step')} did not finish. /plan resume tries again.")

    async def _run_steps(self) -> TurnEnd | None:
        """Run what is left. Returns how the turn has to end, if a cap was reached."""
        tasks = self.tasks
        self._reopen_unfinished()
        draw = partial(live_view, self.context, tasks, self._children, secrets.token_hex(4))
        with showing(self.context, draw):
            try:
                done = [name for name, task in tasks.all.items() if task.state == "done"]
                await run_graph(tasks.steps, self._carry_out, self.parallel, done)
            finally:
                self._cancel_running()
            spent = self.context.overspent()
            if not spent:  # otherwise they stay pending, for a top-up
                self._cancel_blocked()
        return spent

    def _reopen_unfinished(self) -> None:
        for task in self.tasks.all.values():
            if task.is_undone(self.context.changes):
                self.tasks.move(task, "pending", why="its changes were undone")
        for task in self.tasks.left:
            if task.state != "pending":
                self.tasks.move(task, "pending", why=task.why or "it was interrupted")

    def _cancel_running(self) -> None:
        for task in self.tasks.left:
            if task.state in ("running", "waiting"):
                self.tasks.move(task, "cancelled", why="it was stopped", effects=self._new_effects(task))

    def _cancel_blocked(self) -> None:
        for task in self.tasks.left:
            if task.state == "pending":
                missing = [name for name in task.step.after if self.tasks.all[name].state != "done"]
                self.tasks.move(task, "cancelled", why=f"not run, since {' and '.join(missing)} did not finish")

    async def _carry_out(self, step: PlanStep) -> bool:
        """Try a step as often as is allowed, and return whether it is done."""
        task = self.tasks.all[step.id]
        for attempt in range(self.retries + 1):
            if self.context.overspent():
                return False
            message = self._message(task)  # before the moves, which clear why the last try failed
            if attempt:
                self.tasks.move(task, "pending")
            self.tasks.move(task, "running")
            worth_retrying = await self._attempt(task, message)
            if not worth_retrying:
                break
        return task.state == "done"

    async def _attempt(self, task: Task, message: str) -> bool:
        """Have a new agent try a step, and return whether another try could help."""
        try:
            child = await self.context.subagents.spawn(SubagentSpec(task.step.action))
        except ToolError as error:
            self.tasks.move(task, "failed", why=str(error))
            return False
        self._children.setdefault(task.step.id, []).append(child)
        child.watch(partial(self._follow, task, child))
        effects_before = len(task.effects)
        result = await child.run(message)
        if task.state == "waiting":
            self.tasks.move(task, "running")

        effects = self._new_effects(task)
        has_changed = bool(effects) or len(task.effects) > effects_before
        said = self.context.redacted(result.text)[:_RESULT_CHARACTERS]
        move = partial(self.tasks.move, task, said=said, effects=effects)
        if result.stop == "budget":
            move("pending", why="the budget ran out")
        elif child.refused and not has_changed:
            move("failed", why=child.refused[0])
        elif result.stop != "end" or _GAVE_UP.search(result.text):
            move("failed", why=result.detail or "its agent gave up")
            return not child.refused  # the next agent would be refused too
        else:
            move("done", why=f"though {child.refused[0]}" if child.refused else "")
        return False

    def _follow(self, task: Task, child: Child, event: Event) -> None:
        """Keep a task's state and effects in step with its agent."""
        if {task.state, child.state} == {"running", "waiting"}:
            self.tasks.move(task, child.state)
        if not isinstance(event, ToolResult):
            return
        if effects := self._new_effects(task):  # recorded at once, so that a crash loses none
            self.tasks.move(task, task.state, effects=effects)

    def _new_effects(self, task: Task) -> list[str]:
        """List the changes by a task's agents, and by theirs, that the task does not hold yet."""
        agents = descendants(self.context.subagents, self._children.get(task.step.id, []))
        return [effect.id for child, _ in agents for effect in child.effects if effect.id not in task.effects]

    def _message(self, task: Task) -> str:
        """Write what a step's agent is told."""
        parts = []
        if self.tasks.goal:
            parts.append(f"The goal of the whole plan: {self.tasks.goal}")
        for name in task.step.after:
            earlier = self.tasks.all[name]
            parts.append(f"Step {earlier.step.id} is done ({earlier.step.action}). Its agent said:\n{earlier.said}")
        if task.attempts:
            parts.append(f"An earlier try did not finish: {task.why}. Look at what it left first.\n{task.said}".strip())
        return "\n\n".join([*parts, f"Your step: {task.step.action}", _HOW])
