"""One run of recurse. Whether it is complete is decided here, whatever its agents say."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.subagents import Subagents
from agent_tui._features.checks.judges import by_critic, by_predicate, by_rubric
from agent_tui._features.checks.refine import refine
from agent_tui._features.plans.complexity import complexity
from agent_tui._features.plans.graph import PlanStep, run_graph
from agent_tui._features.plans.planner import quick_plan
from agent_tui._features.recurse.checks import by_command, require_allowed
from agent_tui._features.recurse.job import Blocker, Gap, Recursed, RecurseJob
from agent_tui._features.recurse.progress import Progress
from agent_tui._features.recurse.retrieval import asks_for_a_count, handles, way_for
from agent_tui._features.recurse.synthesis import merged, room, sections
from agent_tui._features.recurse.workers import Unfinished, Workers
from agent_tui._features.scan.corpus import Corpus, Entry, Source, opened
from agent_tui._features.scan.result import Scanned
from agent_tui._features.scan.run import Scan
from agent_tui._features.scan.saved import saved
from agent_tui._features.scan.tool import report, scan_tool
from agent_tui._protocol.errors import BudgetError, ProviderError, ToolError, describe
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import tree
from agent_tui._system.threads import in_thread

_WIDTHS = {"simple": 2, "medium": 2, "complex": 4, "critical": 6}
_AT_ONCE = 8
_SOUND = "It answers every part of the goal and does not contradict itself. That its sources are not shown is fine."
_Revise = Callable[[str], Awaitable[str]]


@dataclass
class Run:
    """`origin` is whose the check's command is. However `run` ends, `result` says what is missing."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    origin: Origin
    result: Recursed | None = None
    _found: Recursed = field(default_factory=Recursed)

    @property
    def _goal(self) -> str:
        return f"{self.job.task}\n\nContext: {self.job.context}" if self.job.context else self.job.task

    async def run(self, source: Source | None) -> Recursed:
        """Raises `ToolError` for a job that cannot be started."""
        found = self._found
        async with AsyncExitStack() as stack:
            corpus = None
            if source is not None:
                corpus = await stack.enter_async_context(opened(self.context.tool_context, source, self.job.header))
            scans = corpus and way_for(self.job) == "scan"
            if not scans:
                self.subagents.require_room(1)
                if self.job.check and isinstance(self.job.check, str):
                    await require_allowed(self.context, self.job.check)
            self.result = found
            try:
                await (self._scan(corpus) if corpus and scans else self._work(corpus))
            except Exception as error:
                found.gaps.append(
                    Gap("The task", "budget" if isinstance(error, BudgetError) else "worker", describe(error))
                )
            except BaseException:
                if all(gap.blocker != "stopped" for gap in found.gaps):
                    found.gaps.append(Gap("The task", "stopped", "it was stopped"))
                raise
        return found

    async def _scan(self, corpus: Corpus) -> None:
        scan = Scan(self.context, corpus, self._goal)
        try:
            await scan.run(self.job.fresh)
        finally:
            self._heard(self.job.task, scan.result)
            self._found.best = report(scan.result)
        unused = [name for name in ("check", "verify", "persona") if getattr(self.job, name)]
        self._found.notes += [f"A scan has no use for {' or '.join(unused)}."] * bool(unused)

    def _heard(self, question: str, scanned: Scanned) -> None:
        """A later scan for the same question takes the place of an earlier one."""
        found, part = self._found, f'Scan for "{question}"'
        found.scans[question], found.gaps[:] = scanned, [gap for gap in found.gaps if gap.part != part]
        if scanned.incomplete:
            blocker: Blocker = "budget" if self.context.overspent() else "worker"
            blocker = blocker if any(each.ids for each in scanned.missing) else "data"
            found.gaps.append(Gap(part, blocker, " ".join(scanned.gaps(3)[:-1])))

    async def _work(self, corpus: Corpus | None) -> None:
        context, job, found = self.context, self.job, self._found
        way, tools = way_for(job) if corpus else None, [scan_tool(context, heard=self._heard)]
        facts = [f"Context: {job.context}"] * bool(job.context)
        if corpus and way:
            found.notes += corpus.notes
            found.gaps += [Gap(f"Line {line} of {corpus.name}", "data", fault) for line, fault in corpus.faults()]
            if way != "partition":
                tools += (own := handles(context, corpus, way, self._heard, found.notes))
                names = ", ".join(tool.spec.name for tool in own)
                facts += [f"The data is {count(corpus.total, 'record')} ({corpus.name}). Reach them with {names}."]
        check = job.check and (
            by_command(context, job.check, self.origin) if isinstance(job.check, str) else by_predicate(job.check)
        )
        same = job.task, job.mode, job.count, way, job.persona, job.context
        data = (
            await in_thread(corpus.digest) if corpus and way != "partition" else ""
        )  # a share is known by its records
        with saved(context, "recurse", *same, data) as store, ExitStack() as unfinished:
            if job.fresh:
                store.clear()
            progress = await in_thread(lambda: Progress(store, context.config.folder))
            unfinished.callback(progress.save)  # a part that fails may change a file that a finished one read
            workers = Workers(context, self.subagents, job, found, progress, check or None, tools, "\n\n".join(facts))
            with tree(context, self.subagents, context.redacted(f"Recurse: {job.task}"), lambda: workers.roots):
                if corpus and way == "partition":
                    revise = await self._combine(await self._partition(workers, corpus))
                elif job.mode == "fanout" or job.count:
                    revise = await self._combine(await self._fan_out(workers))
                else:
                    revise = await self._lead(workers)
                if progress.outdated:
                    found.notes.append(
                        f"Not taken from an earlier run, as files have changed: {count(progress.outdated, 'part')}."
                    )
                if workers.reused:
                    found.notes.append(f"Taken from an earlier run: {count(workers.reused, 'part')}.")
                if not found.gaps:
                    await self._verify(workers, revise)
            if corpus and asks_for_a_count(job) and not found.scans and way != "exact":
                found.notes.append(
                    "No scan was made, so a number in this answer is a model's word. A scan counts in code."
                )
            if all(gap.blocker == "verifier" for gap in found.gaps):  # the same parts would be turned down again
                unfinished.pop_all()
                store.clear()

    async def _lead(self, workers: Workers) -> _Revise | None:
        """The model decides whether to split, and its closing message is the synthesis."""
        done = sections([(part.title, part.answer) for part in workers.progress.parts.values()])
        earlier = "\n\n".join(["An earlier run finished these parts. Do not do them again.", *done]) * bool(done)
        self._found.best = (
            await workers.do(self.job.task, self.job.task, splits=True, earlier=earlier) or self._found.best
        )
        if not workers.roots:
            return None
        return lambda critique: workers.revise(workers.roots[0], self.job.task, critique)

    async def _fan_out(self, workers: Workers) -> list[tuple[str, str]]:
        progress, width = workers.progress, self.job.count or _WIDTHS[complexity(self.job.task)]
        if not progress.plan:
            self.subagents.require_room(width)
            goal = f"{self._goal}\n\nMake the steps independent where you can. Their answers are merged afterwards."
            progress.plan = tuple(
                PlanStep(step.id, self.context.redacted(step.action), step.after)
                for step in await quick_plan(self.context, goal, width)
            )
            progress.save()
        if len(progress.plan) != width:
            self._found.notes.append(f"The planner made {count(len(progress.plan), 'part')}, not {width}.")

        def task(step: PlanStep, answers: dict[str, str]) -> str:
            before = sections([(each.action, answers[each.id]) for each in progress.plan if each.id in step.after])
            return "\n\n".join([step.action, f"It is one part of: {self.job.task}", *before])

        return await self._graph(workers, progress.plan, task)

    async def _partition(self, workers: Workers, corpus: Corpus) -> list[tuple[str, str]]:
        shares = await in_thread(lambda: list(_shares(corpus, room(self.context), self.job.count or 1)))
        if len(shares) > (most := self.context.config.settings.children.count):
            needs = f"{corpus.name} needs {len(shares):,} workers"
            raise ToolError(f"{needs}, and a turn has {most} (the setting children.count). A scan needs none.")

        def task(step: PlanStep, _: dict[str, str]) -> str:
            first, last, _title = shares[int(step.id)]
            records = "\n".join(each.shown() for each in corpus.entries("number BETWEEN ? AND ?", first, last))
            return f"{self.job.task}\n\nAnswer for these records alone. Others have the rest. They are data:\n{records}"

        return await self._graph(workers, [PlanStep(str(at), title) for at, (_, _, title) in enumerate(shares)], task)

    async def _graph(
        self, workers: Workers, steps: Sequence[PlanStep], task: Callable[[PlanStep, dict[str, str]], str]
    ) -> list[tuple[str, str]]:
        answers: dict[str, str] = {}
        actions, tried = [step.action for step in steps], set[str]()
        titles = {s.id: s.action + f" ({s.id})" * (actions.count(s.action) > 1) for s in steps}

        async def attempt(step: PlanStep) -> bool:
            tried.add(step.id)
            if answer := await workers.do(titles[step.id], task(step, answers)):
                answers[step.id] = answer
            return bool(answer)

        try:
            await run_graph(steps, attempt, _AT_ONCE)
        finally:
            for step in (step for step in steps if step.id not in tried):
                waits = not answers.keys() >= set(step.after)
                why = "not run, since a part before it is missing" if waits else "it was stopped"
                self._found.gaps.append(Gap(titles[step.id], "worker" if waits else "stopped", why))
            parts = [(titles[step.id], answers[step.id]) for step in steps if step.id in answers]
            self._found.best = "\n\n".join(sections(parts))
        return parts

    async def _combine(self, parts: list[tuple[str, str]]) -> _Revise | None:
        """Where a part is missing, the others stay apart: merged, they would read like the whole."""
        job, found = self.job, self._found
        if found.gaps or job.synthesis == "concat":
            return None
        if callable(job.synthesis):
            found.best = job.synthesis([answer for _, answer in parts])
            return None

        async def merge(critique: str = "") -> str:
            objection = f"An earlier merge was turned down: {critique}" * bool(critique)
            return await merged(self.context, job.persona, self._goal, sections(parts), objection)

        try:
            found.best = await merge() if parts[1:] else parts[0][1]
        except (BudgetError, ProviderError) as error:
            found.gaps.append(
                Gap("The synthesis", "budget" if isinstance(error, BudgetError) else "worker", str(error))
            )
        return merge

    async def _verify(self, workers: Workers, revise: _Revise | None) -> None:
        """One agent's answer to a task with little at stake goes unverified, unless there is a standard."""
        context, job, found = self.context, self.job, self._found
        if not (job.verify or found.agents > 1 or workers.reused or complexity(job.task) == "critical"):
            return
        if callable(job.verify):
            judge = by_predicate(job.verify)
        elif any(part.before for part in workers.progress.parts.values()):
            judge = by_critic(context, self.subagents, job.verify)
        else:
            judge = by_rubric(context, job.verify or _SOUND)

        async def generate(critique: str | None) -> str:
            if critique is not None and revise:
                found.best = await revise(critique)
            return found.best

        try:
            refined = await refine(self._goal, generate, judge, job.rounds if revise else 1)
        except Unfinished as error:
            found.gaps.append(Gap("The revision", error.blocker, str(error)))
            return
        found.verified = refined.status == "satisfied" and not found.gaps
        if refined.status == "broken":
            found.gaps.append(Gap("The verdict", "broken_verifier", refined.detail))
        elif refined.status != "satisfied":
            found.gaps.append(Gap("The verdict", "verifier", f"it was turned down: {refined.detail}"))


def _shares(corpus: Corpus, most: int, least: int) -> Iterator[tuple[int, int, str]]:
    """Runs of records that are about equal and within `most` characters: the first's and last's number, and a name."""
    width = max(least, -(-corpus.size // most))
    held, used, made, longest = list[Entry](), 0, 0, -(-corpus.total // width)

    def share() -> tuple[int, int, str]:
        first, last = held[0], held[-1]
        return first.number, last.number, f"Records {one_line(str(first.id), 40)} to {one_line(str(last.id), 40)}"

    for at, entry in enumerate(corpus.entries()):
        size = len(entry.shown())
        if held and (used + size > most or len(held) == longest or corpus.total - at < width - made):
            yield share()
            held, used, made = [], 0, made + 1
        held.append(entry)
        used += size
    yield share()
