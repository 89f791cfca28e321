"""Carrying out a plan, with a child agent for each try of a step."""

import secrets
from dataclasses import dataclass, field
from functools import partial

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Child, SubagentSpec
from agent_tui._features.checks.checker import require_able_to_fail
from agent_tui._features.checks.command import CommandCheck
from agent_tui._features.plans.background import conversation
from agent_tui._features.plans.graph import PlanStep, run_graph
from agent_tui._features.plans.outcome import HOW, Outcome, Statement
from agent_tui._features.plans.report import live_view, report
from agent_tui._features.plans.tasks import Task, Tasks
from agent_tui._protocol.errors import AgentError, ToolError
from agent_tui._protocol.events import Event, ToolResult
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, showing

_RESULT_CHARACTERS = 4000


@dataclass
class Execution:
    """One run of a plan, from where its tasks stand. What is done is not run again, unless it was undone."""

    context: FeatureContext
    tasks: Tasks
    retries: int
    parallel: int
    _children: dict[str, list[Child]] = field(default_factory=dict)
    _failures: dict[str, str] = field(default_factory=dict)
    """What a step's check printed when it last failed."""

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
        outcome = Outcome()
        try:
            child = await self.context.subagents.spawn(SubagentSpec(task.step.action, extra=[outcome.tool]))
        except ToolError as error:
            self.tasks.move(task, "failed", why=str(error))
            return False
        self._children.setdefault(task.step.id, []).append(child)
        child.watch(partial(self._follow, task, child))
        effects_before = len(task.effects)
        result = await outcome.of(child, message)
        if task.state == "waiting":
            self.tasks.move(task, "running")

        effects = self._new_effects(task)
        has_changed = bool(effects) or len(task.effects) > effects_before
        stated = outcome.stated
        if outcome.is_unreachable and has_changed and not self.tasks.plan.asks_outcomes:
            stated = Statement("done")
        summary = stated.summary if stated else ""
        said = self.context.redacted(summary or result.text)[:_RESULT_CHARACTERS]
        self.tasks.move(task, "running", said=said, effects=effects)
        move = partial(self.tasks.move, task)
        if stated is None and result.stop == "budget":
            move("pending", why="the budget ran out")
        elif child.refused and not has_changed:
            move("failed", why=child.refused[0])
        elif stated is None or stated.outcome == "failed":
            move("failed", why="its agent gave up" if stated else result.detail or "its agent did not say it was done")
            return not child.refused  # the next agent would be refused too
        else:
            return await self._conclude(task, stated, caveat=f"though {child.refused[0]}" if child.refused else "")
        return False

    async def _conclude(self, task: Task, stated: Statement, caveat: str) -> bool:
        """Run the check of a step that its agent calls done, and return whether another try could help."""
        move = partial(self.tasks.move, task)
        line = task.step.check or stated.check.strip()
        if not line:
            move("done", why=caveat)
            return False
        is_users = bool(task.step.check) and self.tasks.plan.is_written
        name = self.context.redacted(f"{'the' if task.step.check else 'its own'} check `{line}`")
        try:
            require_able_to_fail(line)
            ruling = await CommandCheck(self.context, line, origin="user" if is_users else "model").run()
        except AgentError:
            # A model's check that nobody approved shows nothing, one way or the other.
            move("failed" if is_users else "done", why=f"{name} could not be used")
            return False
        if ruling.passed:
            move("done", why=caveat, proof=f"It passed {name} ({ruling.evidence}).")
            return False
        self._failures[task.step.id] = ruling.output[-_RESULT_CHARACTERS:]
        move("failed", why=f"{name} failed: {ruling.detail}, {ruling.evidence}")
        return True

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
        plan = self.tasks.plan
        earlier_talk = conversation(self.context.history.units)
        background = {
            "The conversation so far. What the user asked for or agreed to in it holds for you too": earlier_talk,
            "What the planner found": plan.findings,
            "The plan's notes, which are no steps": plan.notes,
            "The goal of the whole plan": plan.goal,
            "This has to pass in the end, with no existing test weakened": self.tasks.gate,
        }
        parts = [f"{heading}:\n{text}" for heading, text in background.items() if text]
        for name in task.step.after:
            earlier = self.tasks.all[name]
            parts.append(f"Step {earlier.step.id} is done ({earlier.step.action}). Its agent said:\n{earlier.said}")
        if task.attempts:
            parts.append(f"An earlier try did not finish: {task.why}. Look at what it left first.\n{task.said}".strip())
        if printed := self._failures.pop(task.step.id, ""):
            parts.append(f"The check printed:\n{printed}")
        parts.append(f"Your step: {task.step.action}\n{task.step.details}".strip())
        if task.step.check:
            parts.append(f"It is done only if this passes, which is run for you afterwards: {task.step.check}")
        return "\n\n".join([*parts, HOW])
