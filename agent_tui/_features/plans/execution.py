"""Carrying out a plan with child agents, and reporting what came of it."""

import re
import secrets
from dataclasses import dataclass, field

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Child, Subagents, SubagentSpec
from agent_tui._features.plans.graph import PlanStep, run_graph
from agent_tui._features.plans.tasks import Task, Tasks
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._protocol.changes import listed
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Event, ProgressView, Row, ToolResult
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, showing, total

# Not a line of pytest's that it quotes.
_GAVE_UP = re.compile(r"\A\W*(?:FAILED\b|Failed\W*[:.])|^\W*FAILED\b(?! \S+::)", re.MULTILINE)
_RESULT_CHARACTERS, _NAMED = 4000, 12
_HOW = "Do only your step. If you cannot finish it, start your last message with FAILED and say why."


@dataclass
class Execution:
    """Goes on from where the tasks stand: what is done is not run again, unless it was undone."""

    context: FeatureContext
    subagents: Subagents
    tasks: Tasks
    retries: int
    width: int
    _children: dict[str, list[Child]] = field(default_factory=dict)

    async def run(self) -> TurnEnd:
        try:
            spent = await self._run()
        finally:
            self.context.report(self._report())
        if not (left := self.tasks.left):
            return TurnEnd("end")
        return spent or TurnEnd("stuck", f"{count(len(left), 'step')} did not finish. /plan resume tries again.")

    async def _run(self) -> TurnEnd | None:
        """Returns the cap that was reached, if one was."""
        tasks, name = self.tasks, secrets.token_hex(4)
        for task in (task for task in tasks.all.values() if task.is_undone(self._effect_index)):
            tasks.move(task, "pending", why="its changes were undone")
        for task in (task for task in tasks.left if task.state != "pending"):
            tasks.move(task, "pending", why=task.why or "it was interrupted")
        with showing(self.context, lambda: self._board(name)):
            try:
                done = [name for name, task in tasks.all.items() if task.state == "done"]
                await run_graph(tasks.steps, self._carry_out, self.width, done)
            finally:
                for task in (task for task in tasks.left if task.state in ("running", "waiting")):
                    tasks.move(task, "cancelled", why="it was stopped", effects=self._effects(task))
            spent = self.context.overspent()
            for task in (task for task in tasks.left if task.state == "pending" and not spent):
                missing = [name for name in task.step.after if tasks.all[name].state != "done"]
                tasks.move(task, "cancelled", why=f"not run, since {' and '.join(missing)} did not finish")
        return spent

    @property
    def _effect_index(self) -> EffectIndex:
        return self.context.changes

    async def _carry_out(self, step: PlanStep) -> bool:
        task = self.tasks.all[step.id]
        for attempt in range(self.retries + 1):
            if self.context.overspent():
                return False
            brief = self._brief(task)
            if attempt:
                self.tasks.move(task, "pending")
            self.tasks.move(task, "running")
            if not await self._attempt(task, brief):
                break
        return task.state == "done"

    async def _attempt(self, task: Task, brief: str) -> bool:
        """Whether it is worth another."""
        try:
            child = await self.subagents.spawn(SubagentSpec(task.step.action))
        except ToolError as error:
            self.tasks.move(task, "failed", why=str(error))
            return False
        self._children.setdefault(task.step.id, []).append(child)

        def follow(event: Event) -> None:
            if {task.state, child.state} == {"running", "waiting"}:
                self.tasks.move(task, child.state)
            if isinstance(event, ToolResult) and (effects := self._effects(task)):  # now, so that a crash loses none
                self.tasks.move(task, task.state, effects=effects)

        child.watch(follow)
        known = len(task.effects)
        result = await child.run(brief)
        if task.state == "waiting":
            self.tasks.move(task, "running")
        facts = {"said": self.context.redacted(result.text)[:_RESULT_CHARACTERS], "effects": self._effects(task)}
        if result.stop == "budget":
            self.tasks.move(task, "pending", why="the budget ran out", **facts)
        elif child.refused and not (facts["effects"] or task.effects[known:]):
            self.tasks.move(task, "failed", why=child.refused[0], **facts)
        elif result.stop != "end" or _GAVE_UP.search(result.text):
            self.tasks.move(task, "failed", why=result.detail or "its agent gave up", **facts)
            return not child.refused
        else:
            self.tasks.move(task, "done", why="".join(f"though {each}" for each in child.refused[:1]), **facts)
        return False

    def _effects(self, task: Task) -> list[str]:
        below = descendants(self.subagents, self._children.get(task.step.id, []))
        return [effect.id for child, _ in below for effect in child.effects if effect.id not in task.effects]

    def _brief(self, task: Task) -> str:
        parts = [f"The goal of the whole plan: {self.tasks.goal}"] * bool(self.tasks.goal)
        for earlier in (self.tasks.all[name] for name in task.step.after):
            parts.append(f"Step {earlier.step.id} is done ({earlier.step.action}). Its agent said:\n{earlier.said}")
        if task.attempts:
            parts.append(f"An earlier try did not finish: {task.why}. Look at what it left first.\n{task.said}".strip())
        return "\n\n".join([*parts, f"Your step: {task.step.action}", _HOW])

    def _board(self, name: str) -> ProgressView:
        rows, everyone = list[Row](), list[Child]()
        for task in self.tasks.all.values():
            step, own = task.step, self._children.get(task.step.id, [])
            everyone += (involved := [child for child, _ in descendants(self.subagents, own)])
            facts = [f"after {', '.join(step.after)}"] * bool(step.after and task.state == "pending")
            facts += (
                [f"try {task.attempts}"] * (task.attempts > 1)
                + [child.agent.id for child in own[-1:]]
                + [total(self.context, involved)] * bool(own)
            )
            doing = task.why if task.state in ("failed", "cancelled") else own[-1].doing if own else ""
            text = f"{step.id}. {step.action}" + f" · {doing}" * bool(doing)
            state = own[-1].state if own and task.state == "waiting" else task.state
            rows.append(Row(state, text, " · ".join(facts), detail=task.said))
            rows += [child.row(depth) for child, depth in descendants(self.subagents, own[-1:]) if depth]
        steps = len(self.tasks.all)
        summary = f"{steps - len(self.tasks.left)} of {count(steps, 'step')} done · {total(self.context, everyone)}"
        return ProgressView(name, f"Plan: {self.tasks.goal}" if self.tasks.goal else "Plan", tuple(rows), summary)

    def _report(self) -> str:
        """States and files come from the journal and the ledger. What an agent said is marked as that."""
        tasks = self.tasks
        lines = [f"**{len(tasks.all) - len(tasks.left)} of {count(len(tasks.all), 'step')} done.**", ""]
        for task in tasks.all.values():
            effects = task.recorded(self._effect_index)
            changes = (entry.original for effect in effects for entry in effect.entries.values() if not entry.undone_in)
            state = task.state + f" ({one_line(task.why.rstrip('.'))})" * bool(task.why)
            lines.append(f"{task.step.id}. {task.step.action.rstrip('.')}: **{state}**")
            if task.attempts:
                tries = f" It took {task.attempts} tries." * (task.attempts > 1)
                did, ids = listed(changes, _NAMED, "`"), ", ".join(each.id for each in effects)
                lines.append(f"   - It {did}{f' ({ids})' * bool(ids)}.{tries}")
            lines += [f"   - Its agent said: {one_line(' '.join(task.said.split()), 400)}"] * bool(task.said)
        return "\n".join(lines)
