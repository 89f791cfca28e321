"""One run of recurse. Whether it is complete is decided here, whatever its agents say."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.subagents import Subagents
from agent_tui._config.error_log import traced
from agent_tui._features.checks.command import by_command, require_allowed
from agent_tui._features.checks.judges import Judge, by_critic, by_predicate, by_rubric
from agent_tui._features.checks.refine import refine
from agent_tui._features.plans.complexity import complexity
from agent_tui._features.recurse.job import Blocker, Gap, Recursed, RecurseJob
from agent_tui._features.recurse.progress import Progress
from agent_tui._features.recurse.retrieval import Way, record_tools, way_for
from agent_tui._features.recurse.splitting import Answers, fan_out, partition
from agent_tui._features.recurse.synthesis import merged, sections
from agent_tui._features.recurse.workers import Unfinished, Workers
from agent_tui._features.scan.asking import Asked, asked_before, keep, read_question
from agent_tui._features.scan.corpus import Corpus, Source, opened
from agent_tui._features.scan.fields import require_fields
from agent_tui._features.scan.result import Scanned
from agent_tui._features.scan.run import Scan
from agent_tui._features.scan.saved import Saved, saved
from agent_tui._features.scan.tool import report, scan_tool
from agent_tui._protocol.errors import BudgetError, ProviderError, ToolError
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import tree
from agent_tui._system.threads import in_thread

_DEFAULT_STANDARD = (
    "It answers every part of the goal and does not contradict itself. That its sources are not shown is fine."
)
_Revise = Callable[[str], Awaitable[str]]
"""Gets the verifier's critique, and returns a new answer."""
_GAPS_IN_A_REASON = 3


@dataclass
class Run:
    """One run of a job. However it ends, `result` then says what is missing."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    origin: Origin
    """Who gave the check's command, which decides whether policy asks about it."""
    started: bool = False
    result: Recursed = field(default_factory=Recursed)

    async def run(self, source: Source | None) -> Recursed:
        """Work on the job, with the records of `source`. Raises `ToolError` if it cannot be started."""
        async with AsyncExitStack() as stack:
            job = self.job
            corpus = None
            asked = None
            if source is not None:
                reading = opened(self.context.tool_context, source, job.header, job.encoding)
                corpus = await stack.enter_async_context(reading)
                route = stack.enter_context(saved(self.context, "route", corpus.name, job.goal))
                try:
                    asked = await self._read_task(corpus, route)
                except (BudgetError, ProviderError) as error:
                    self.started = True
                    self.result.add_failure("The task", error, self.context.redacted(str(error)))
                    return self.result
            way = way_for(job, asked) if corpus else None
            if way != "scan":
                self.subagents.require_room(1)
                if job.check and isinstance(job.check, str):
                    await require_allowed(self.context, job.check)
            self.started = True
            try:
                if corpus and way == "scan":
                    await self._scan(corpus, asked)
                else:
                    await self._work(corpus, way)
                    if corpus and way != "exact":
                        self._note_uncounted(asked)
            except Exception as error:
                if not self.started:
                    raise
                self.result.add_failure("The task", error, traced(error))
            except BaseException:
                self.result.add_stop()
                raise
            if corpus and not self.result.can_go_on:
                route.clear()
        return self.result

    async def _read_task(self, corpus: Corpus, route: Saved) -> Asked | None:
        """Have a model say what the task asks, unless the options settle the way. Raises `ToolError` to refuse it."""
        job = self.job
        if job.retrieval not in ("auto", "search"):
            return None
        if job.fresh:
            route.clear()
        asked = asked_before(route) or await read_question(self.context, corpus, job.goal)
        if asked is None:
            return None
        if asked.way == "refuse":
            raise asked.refusal()
        if asked.way == "scan":
            await in_thread(lambda: require_fields(corpus, asked.query))
        keep(route, asked)
        return asked

    def _note_uncounted(self, asked: Asked | None) -> None:
        may_want_figures = asked is None or asked.way == "figures"
        if may_want_figures and not self.result.scans:
            self.result.notes.append(
                "No scan was made, so a number in this answer is a model's word. A scan counts in code."
            )

    async def _scan(self, corpus: Corpus, asked: Asked | None) -> None:
        """Answer with a scan alone, and no agent."""
        query = asked.query if asked else None
        if query and (query.all or query.summed or query.is_grouped):
            corpus.notes.append(query.as_note())
        else:
            query = None  # so a judge can still say that a count is not what is wanted
        scan = Scan(self.context, corpus, self.job.goal, query, decimal=self.job.decimal)
        try:
            await scan.run(self.job.fresh)
        except ToolError:
            self.started = scan.result is not None
            raise
        finally:
            if scan.result:
                self._add_scan(self.job.task, scan.result)
                self.result.best = report(scan.result)
        if unused := [name for name in ("check", "verify", "persona") if getattr(self.job, name)]:
            self.result.notes.append(f"A scan has no use for {' or '.join(unused)}.")

    def _add_scan(self, question: str, scanned: Scanned) -> None:
        """Add a scan to the result, in place of an earlier one for the same question."""
        part = f'Scan for "{question}"'
        self.result.scans[question] = scanned
        self.result.forget_gaps(part)
        if not scanned.incomplete:
            return
        blocker: Blocker = "worker"
        if not any(stretch.ids for stretch in scanned.missing):
            blocker = "data"
        elif self.context.overspent():
            blocker = "budget"
        self.result.gaps.append(Gap(part, blocker, " ".join(scanned.missing_lines(_GAPS_IN_A_REASON))))

    async def _work(self, corpus: Corpus | None, way: Way | None) -> None:
        """Answer with agents, going on from what an earlier run of the same job has saved."""
        context = self.context
        job = self.job
        result = self.result
        digest = ""
        if corpus:
            result.notes += corpus.notes
            result.gaps += [Gap(f"Line {line} of {file}", "data", fault) for file, line, fault in corpus.faults()]
            if way != "partition":  # there a part's task holds its records, so only those that changed are redone
                digest = await in_thread(corpus.digest)
        identity = (job.task, job.mode, job.count, way, job.persona, job.context, digest)
        with saved(context, "recurse", *identity) as store, ExitStack() as if_unfinished:
            if job.fresh:
                store.clear()
            progress = await in_thread(lambda: Progress(store, context.config.folder))
            if_unfinished.callback(progress.save)  # a part that fails may change a file that a finished one read
            workers = self._workers(progress, corpus, way)
            with tree(context, self.subagents, context.redacted(f"Recurse: {job.task}"), lambda: workers.roots):
                if corpus and way == "partition":
                    revise = await self._combine(await partition(workers, corpus))
                elif job.mode == "fanout" or job.count:
                    revise = await self._combine(await fan_out(workers))
                else:
                    revise = await self._lead(workers)
                self._note_reuse(workers)
                if not result.gaps:
                    await self._verify(workers, revise)
            if not result.can_go_on:
                if_unfinished.pop_all()
                store.clear()

    def _workers(self, progress: Progress, corpus: Corpus | None, way: Way | None) -> Workers:
        tools = [scan_tool(self.context, on_result=self._add_scan)]
        facts = []
        if self.job.context:
            facts.append(f"Context: {self.job.context}")
        if corpus and way and way != "partition":
            for_records = record_tools(self.context, corpus, way, on_scan=self._add_scan, notes=self.result.notes)
            tools += for_records
            names = ", ".join(tool.spec.name for tool in for_records)
            facts.append(f"The data is {count(corpus.total, 'record')} ({corpus.name}). Reach them with {names}.")
        return Workers(
            context=self.context,
            subagents=self.subagents,
            job=self.job,
            result=self.result,
            progress=progress,
            check=self._check(),
            tools=tools,
            facts="\n\n".join(facts),
        )

    def _check(self) -> Judge | None:
        check = self.job.check
        if not check:
            return None
        if isinstance(check, str):
            return by_command(self.context, check, self.origin)
        return by_predicate(check)

    def _note_reuse(self, workers: Workers) -> None:
        notes = self.result.notes
        if outdated := workers.progress.outdated:
            notes.append(f"Not taken from an earlier run, as files have changed: {count(outdated, 'part')}.")
        if workers.reused:
            notes.append(f"Taken from an earlier run: {count(workers.reused, 'part')}.")

    async def _lead(self, workers: Workers) -> _Revise | None:
        """Give the whole task to one worker. It decides whether to split, and its last message is the answer."""
        task = self.job.task
        earlier = ""
        if done := sections([(part.title, part.answer) for part in workers.progress.parts.values()]):
            earlier = "\n\n".join(["An earlier run finished these parts. Do not do them again.", *done])
        if answer := await workers.do(task, task, may_split=True, earlier=earlier):
            self.result.best = answer
        if not workers.roots:
            return None
        return lambda critique: workers.revise(workers.roots[0], task, critique)

    async def _combine(self, parts: Answers) -> _Revise | None:
        """Make one answer of the parts. If one is missing they stay apart: merged, they would read like the whole."""
        job = self.job
        if self.result.gaps or job.synthesis == "concat":
            return None
        answers = [answer for _, answer in parts]
        if callable(job.synthesis):
            self.result.best = job.synthesis(answers)
            return None

        async def merge(critique: str = "") -> str:
            objection = f"An earlier merge was turned down: {critique}" if critique else ""
            return await merged(self.context, job.persona, job.goal, sections(parts), objection)

        try:
            self.result.best = await merge() if len(answers) > 1 else answers[0]
        except (BudgetError, ProviderError) as error:
            self.result.add_failure("The synthesis", error, str(error))
        return merge

    def _verifier(self, workers: Workers) -> Judge | None:
        """Choose the judge of the whole answer. None for one agent's answer with no standard and little at stake."""
        job = self.job
        if not (job.verify or self.result.agents > 1 or workers.reused or complexity(job.task) == "critical"):
            return None
        if callable(job.verify):
            return by_predicate(job.verify)
        changed_files = any(part.before for part in workers.progress.parts.values())
        if changed_files:  # it takes tools to judge those
            return by_critic(self.context, self.subagents, job.verify)
        return by_rubric(self.context, job.verify or _DEFAULT_STANDARD)

    async def _verify(self, workers: Workers, revise: _Revise | None) -> None:
        """Have the whole answer judged, and revised for as long as it is turned down and rounds are left."""
        result = self.result
        judge = self._verifier(workers)
        if judge is None:
            return

        async def generate(critique: str | None) -> str:
            if critique is not None and revise:
                result.best = await revise(critique)
            return result.best

        try:
            refined = await refine(self.job.goal, generate, judge, self.job.rounds if revise else 1)
        except Unfinished as error:
            result.gaps.append(Gap("The revision", error.blocker, str(error)))
            return
        result.verified = refined.status == "satisfied" and not result.gaps
        if refined.status == "broken":
            result.gaps.append(Gap("The verdict", "broken_verifier", refined.detail))
        elif refined.status != "satisfied":
            result.gaps.append(Gap("The verdict", "verifier", f"it was turned down: {refined.detail}"))
