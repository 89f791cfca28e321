"""The agents of one run. Each does a part, or splits it further; what becomes of them is known in code."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from agent_tui._agent.subagents import Child, Subagents, SubagentSpec
from agent_tui._features.checks.judges import BrokenJudge, Judge, judged
from agent_tui._features.checks.refine import refine
from agent_tui._features.recurse.job import Blocker, Gap, Recursed, RecurseJob
from agent_tui._features.recurse.progress import Part, Progress
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants
from agent_tui._system.threads import stop_all
from agent_tui._tools.define import Arguments, define

_GAVE_UP = re.compile(r"\W*FAILED\b")
_HOW = "If you cannot finish, start your last message with FAILED and say why."
_AGAIN = "Mend that, and give the whole answer again."
_SPLIT = (
    "Give independent parts of your task to new agents, which work at the same time, and get their answers. Each sees "
    "only its own text. Use it for a task that is too big to do well yourself."
)


class Unfinished(Exception):
    """`best` is the last answer that was given, if any."""

    def __init__(self, blocker: Blocker, reason: str, best: str = "") -> None:
        super().__init__(reason)
        self.blocker, self.best = blocker, best


class _Split(Arguments):
    tasks: Annotated[list[Annotated[str, Meta(pattern=r"\S")]], Meta(min_length=1)]


@dataclass
class Workers:
    """`tools` are given to every worker, and `facts` told to each."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    result: Recursed
    progress: Progress
    check: Judge | None
    tools: Sequence[Tool]
    facts: str
    roots: list[Child] = field(default_factory=list)
    reused: int = 0
    _parents: set[str] = field(default_factory=set)
    """The agents that have split their task. The others are leaves."""

    async def do(self, title: str, task: str, splits: bool = False, earlier: str = "") -> str | None:
        """A part's answer, or None, and then the result has its gap. `earlier` is no part of what the task is."""
        gaps = self.result.gaps
        if (part := self.progress.parts.get(_key(task))) and await self._still_passes(task, part):
            self.reused += 1
            return part.answer
        gaps[:] = [gap for gap in gaps if gap.part != title]  # this is another try
        gaps.append(under_way := Gap(title, "stopped", "it was stopped"))
        child: Child | None = None
        try:
            child = await self._spawn(title, splits)
            message = "\n\n".join(filter(None, [self.facts, earlier, f"Your task: {task}", _HOW]))
            answer = await self._answer(child, task, message)
        except Unfinished as error:
            gaps.append(Gap(title, error.blocker, self.context.redacted(str(error))))
            if child:
                child.state, child.doing = "failed", one_line(str(error), 80)
            if task == self.job.task:
                self.result.best = error.best
            elif error.best:
                self.result.notes.append(f"Not accepted, for {one_line(title, 60)}: {one_line(error.best, 2000)}")
            answer = None
        gaps[:] = [gap for gap in gaps if gap is not under_way]
        if child and answer is not None:
            self.result.notes += [f"{child.agent.id}: {why}." for why in dict.fromkeys(child.refused)]
            self._keep(child, task, answer)
        return answer

    async def revise(self, child: Child, task: str, critique: str) -> str:
        """Raises `Unfinished`."""
        message = f"A reviewer turned your answer down:\n{critique}\n\n{_AGAIN}"
        self._keep(child, task, answer := await self._answer(child, task, message))
        return answer

    async def _still_passes(self, task: str, part: Part) -> bool:
        """The check may not be the one that an earlier run had."""
        try:
            return not (self.check and part.leaf) or (await judged(self.check, task, part.answer)).status == "satisfied"
        except BrokenJudge:
            return False

    def _keep(self, child: Child, task: str, answer: str) -> None:
        """Not an answer that may rest on a missing part, or on a count that was not finished."""
        lacking = child.agent.id in self._parents and any(gap.blocker != "stopped" for gap in self.result.gaps)
        if not lacking and not any(each.incomplete for each in self.result.scans.values()):
            below = [each for each, _ in descendants(self.subagents, [child])]
            self.progress.finish(
                _key(task), self.context.redacted(child.title), answer, child.agent.id not in self._parents, below
            )

    async def _say(self, child: Child, text: str) -> str:
        said = await child.run(self.context.redacted(text))
        answer = self.context.redacted(said.text.strip())
        if said.stop != "end":
            raise Unfinished("budget" if said.stop == "budget" else "worker", said.detail or said.stop)
        if not answer or _GAVE_UP.match(answer):
            raise Unfinished("worker", answer or "its agent gave no answer")
        return answer

    async def _spawn(self, title: str, splits: bool) -> Child:
        context, parent = self.context, self.context.agent
        if spent := parent.loop.limits.overspent():
            raise Unfinished("budget", spent.detail)
        # Other ways to start agents are closed, since what became of those would not be known here.
        tools = [name for name in parent.tool_runner.tools if name not in ("delegate", "recurse", "split")]
        splits = splits and parent.depth + 1 < context.config.settings.children.depth
        extra = [tool for tool in self.tools if not tool.on_demand or tool.spec.name in tools]
        brief = SubagentSpec(title, self.job.persona, tools=tools, extra=extra + [self._split_tool()] * splits)
        try:
            child = await self.subagents.spawn(brief)
        except ToolError as error:
            raise Unfinished("worker", str(error)) from error
        self.progress.follow(child)
        self.result.agents += 1
        self.roots += [child] * (parent.id not in self._parents)
        return child

    async def _answer(self, child: Child, task: str, message: str) -> str:
        answer = await self._say(child, message)
        if self.check is None or child.agent.id in self._parents:
            return answer

        async def generate(critique: str | None) -> str:
            again = f"Your answer did not pass the check:\n{critique}\n\n{_AGAIN}"
            return answer if critique is None else await self._say(child, again)

        refined = await refine(task, generate, self.check, self.job.rounds)
        if refined.status == "broken":
            raise Unfinished("broken_check", refined.detail.replace("The judge", "The check", 1), refined.result)
        if refined.status != "satisfied":
            failed = f"it failed the check {count(refined.rounds, 'time')}: {refined.detail}"
            raise Unfinished("check", failed, refined.result)
        return refined.result

    def _split_tool(self) -> Tool:
        def prepare(arguments: _Split) -> Action:
            tasks = list(dict.fromkeys(map(self.context.redacted, arguments.tasks)))

            async def run(output: Output) -> ToolOutcome:
                self.subagents.require_room(len(tasks))
                self._parents.add(self.context.agent_id)
                running = [asyncio.create_task(self.do(task, task, splits=True)) for task in tasks]
                try:
                    answers = await asyncio.gather(*running)
                finally:
                    await stop_all(running)
                reasons = {gap.part: gap.reason for gap in self.result.gaps}
                for task, answer in zip(tasks, answers, strict=True):
                    output.write(f"## {one_line(task)}\n{answer or f'MISSING: {reasons.get(task)}'}\n\n")
                done = f"{sum(map(bool, answers))} of {count(len(tasks), 'part')} done"
                again = " To try one again, give the very same text." * (not all(answers))
                return ToolOutcome(all(answers), done, f"{done}.{again}")

            return Action(Intent("split", "read", count(len(tasks), "part")), run)

        return define("split", _SPLIT, "read", _Split, prepare)


def _key(task: str) -> str:
    return hashlib.sha256(task.encode(errors="replace")).hexdigest()
