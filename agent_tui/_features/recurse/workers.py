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
_AGAIN = "Fix that, and give the whole answer again."
_SPLIT = (
    "Give independent parts of your task to new agents, which work at the same time, and get their answers. Each sees "
    "only its own text. Use it for a task that is too big to do well yourself."
)


class Unfinished(Exception):
    """A worker has no answer that can be accepted. `best` is the last one that it gave, if any."""

    def __init__(self, blocker: Blocker, reason: str, best: str = "") -> None:
        super().__init__(reason)
        self.blocker = blocker
        self.best = best


class _Split(Arguments):
    tasks: Annotated[list[Annotated[str, Meta(pattern=r"\S")]], Meta(min_length=1)]


@dataclass
class Workers:
    """Starts and follows the agents of one run. Each is given `tools` and told `facts`."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    result: Recursed
    progress: Progress
    check: Judge | None
    tools: Sequence[Tool]
    facts: str
    roots: list[Child] = field(default_factory=list)
    """The workers that no other worker started."""
    reused: int = 0
    """How many answers were taken from an earlier run."""
    _parents: set[str] = field(default_factory=set)
    """The agents that have split their task. The others are leaves."""

    async def do(self, title: str, task: str, *, may_split: bool = False, earlier: str = "") -> str | None:
        """Get a part done, and return its answer. If there is none, the result has a gap for it.

        `earlier` is told to the worker too, but does not count in recognising the task in a later run.
        """
        part = self.progress.parts.get(_key(task))
        if part and await self._still_passes(task, part):
            self.reused += 1
            return part.answer
        self.result.forget_gaps(title)
        gaps = self.result.gaps
        # This gap stays only if the run is stopped meanwhile.
        under_way = Gap.stopped(title)
        gaps.append(under_way)
        child: Child | None = None
        try:
            child = await self._spawn(title, may_split)
            message = "\n\n".join(filter(None, [self.facts, earlier, f"Your task: {task}", _HOW]))
            answer = await self._answer(child, task, message)
        except Unfinished as error:
            gaps.append(Gap(title, error.blocker, self.context.redacted(str(error))))
            if child:
                child.state = "failed"
                child.doing = one_line(str(error), 80)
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
        """Have a worker answer again, after the verifier's critique. Raises `Unfinished`."""
        message = f"A reviewer turned your answer down:\n{critique}\n\n{_AGAIN}"
        answer = await self._answer(child, task, message)
        self._keep(child, task, answer)
        return answer

    async def _still_passes(self, task: str, part: Part) -> bool:
        """Check a saved answer again, since an earlier run may have had another check."""
        if self.check is None or not part.leaf:
            return True
        try:
            judgement = await judged(self.check, task, part.answer)
        except BrokenJudge:
            return False
        return judgement.status == "satisfied"

    def _keep(self, child: Child, task: str, answer: str) -> None:
        """Save an answer for a later run, unless it may rest on a missing part or on an unfinished count."""
        is_leaf = child.agent.id not in self._parents
        if not is_leaf and any(gap.blocker != "stopped" for gap in self.result.gaps):
            return
        if any(scanned.incomplete for scanned in self.result.scans.values()):
            return
        agents = [agent for agent, _ in descendants(self.subagents, [child])]
        self.progress.finish(_key(task), self.context.redacted(child.title), answer, leaf=is_leaf, agents=agents)

    async def _say(self, child: Child, text: str) -> str:
        """Send a worker a message, and return its answer. Raises `Unfinished` if it has none."""
        said = await child.run(self.context.redacted(text))
        answer = self.context.redacted(said.text.strip())
        if said.stop != "end":
            raise Unfinished("budget" if said.stop == "budget" else "worker", said.detail or said.stop)
        if not answer or _GAVE_UP.match(answer):
            raise Unfinished("worker", answer or "its agent gave no answer")
        return answer

    async def _spawn(self, title: str, may_split: bool) -> Child:
        context = self.context
        if spent := context.overspent():
            raise Unfinished("budget", spent.detail)
        # Other ways to start agents are closed, since what became of those would not be known here.
        tools = [name for name in context.tools if name not in ("delegate", "recurse", "split")]
        extra = [tool for tool in self.tools if not tool.on_demand or tool.spec.name in tools]
        if may_split and context.depth + 1 < context.config.settings.children.depth:
            extra.append(self._split_tool())
        spec = SubagentSpec(title, self.job.persona, tools=tools, extra=extra)
        try:
            child = await self.subagents.spawn(spec)
        except ToolError as error:
            raise Unfinished("worker", str(error)) from error
        self.progress.follow(child)
        self.result.agents += 1
        if context.agent_id not in self._parents:
            self.roots.append(child)
        return child

    async def _answer(self, child: Child, task: str, message: str) -> str:
        """Get a worker's answer. That of a leaf has to pass the check, in at most the job's rounds."""
        answer = await self._say(child, message)
        if self.check is None or child.agent.id in self._parents:
            return answer

        async def generate(critique: str | None) -> str:
            if critique is None:
                return answer
            return await self._say(child, f"Your answer did not pass the check:\n{critique}\n\n{_AGAIN}")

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
                running = [asyncio.create_task(self.do(task, task, may_split=True)) for task in tasks]
                try:
                    answers = await asyncio.gather(*running)
                finally:
                    await stop_all(running)
                reasons = {gap.part: gap.reason for gap in self.result.gaps}
                for task, answer in zip(tasks, answers, strict=True):
                    text = answer or f"MISSING: {reasons.get(task)}"
                    output.write(f"## {one_line(task)}\n{text}\n\n")
                finished = [answer for answer in answers if answer]
                complete = len(finished) == len(tasks)
                summary = f"{len(finished)} of {count(len(tasks), 'part')} done"
                again = "" if complete else " To try one again, give the very same text."
                return ToolOutcome(ok=complete, summary=summary, footer=f"{summary}.{again}")

            return Action(Intent("split", "read", count(len(tasks), "part")), run)

        return define("split", _SPLIT, "read", _Split, prepare)


def _key(task: str) -> str:
    """The name under which a task's answer is saved."""
    return hashlib.sha256(task.encode(errors="replace")).hexdigest()
