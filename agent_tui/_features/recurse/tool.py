"""recurse as a call, which is how the user's own runs take the route too. It loads the rest only when it runs."""

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Annotated

from msgspec import Meta, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Subagents
from agent_tui._features.recurse.job import MOST_PARTS, Mode, Recursed, RecurseJob, Retrieval, Synthesis
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.define import Arguments, define

_DESCRIPTION = (
    "Have a big task split among child agents, and their answers merged and verified. It says so if a part is missing. "
    "In mode auto a worker decides, fanout plans `count` parts, and partition shares out a file's records."
)


class Options(Arguments, kw_only=True):
    mode: Mode = "auto"
    count: Annotated[int, Meta(ge=1, le=MOST_PARTS)] | None = None
    file: Annotated[str, Meta(description="JSONL, CSV or text records that the task is about")] = ""
    retrieval: Retrieval = "auto"
    persona: Annotated[str, Meta(description="The workers' stance")] = ""
    context: Annotated[str, Meta(description="Facts that every worker needs")] = ""
    check: Annotated[str, Meta(description="A command that gets each leaf's answer as input, and must exit 0")] = ""
    verify: Annotated[str, Meta(description="The standard for the whole")] = ""
    rounds: Annotated[int, Meta(ge=1)] = 3
    synthesis: Synthesis = "merge"
    header: Annotated[int, Meta(ge=0, description="Line of a table's header, 0 for none, if misjudged")] | None = None
    fresh: bool = False

    def job(self, task: str) -> RecurseJob:
        given = {name: value for name, value in structs.asdict(self).items() if name not in ("task", "file")}
        return RecurseJob(task, source=self.file.removeprefix("@") or None, **given)


class RecurseArguments(Options):
    task: str


@dataclass
class Recursing:
    """One user's run. `result` is set however it ends, once it has started."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    result: Recursed | None = None
    refused: bool = False
    """There is no result, and the job, its file or policy is the cause."""

    async def run(self) -> Recursed:
        """Within a turn. Raises `UsageError` for a job that cannot be started."""
        job, earlier = self.job, self.result
        records = job.source if job.source is None or isinstance(job.source, str | PathLike) else list(job.source)
        self.job = job = replace(job, source=records, fresh=job.fresh and not earlier)  # a top-up goes on
        told = {name: value for name, value in vars(job).items() if name != "source" and not callable(value)}
        told = {name: value for name, value in told.items() if value != getattr(RecurseJob, name, None)}
        told |= {"file": fspath(job.source)} if isinstance(job.source, str | PathLike) else {}
        called = await self.context.call(recurse_tool(self.context, self.subagents, self), told, "user")
        if self.result is None or self.result is earlier:
            self.refused = True
            raise UsageError(called.content)
        return self.result

    async def turn(self) -> TurnEnd:
        """The work of a turn that is this run and its report."""
        try:
            result = await self.run()
        finally:
            if self.result:
                self.context.report(self.result.report())
        if not result.incomplete:
            return TurnEnd("end")
        return self.context.overspent() or TurnEnd("error", "The answer is incomplete.")


def recurse_tool(context: FeatureContext, subagents: Subagents, own: Recursing | None = None) -> Tool:
    def prepare(arguments: RecurseArguments) -> Action:
        job = own.job if own else arguments.job(arguments.task)
        _require_sense(job)
        path = context.folder.find(fspath(job.source))[0] if isinstance(job.source, str | PathLike) else None

        async def run(output: Output) -> ToolOutcome:
            from agent_tui._features.recurse.run import Run

            running = Run(context, subagents, job, "user" if own else "model")
            try:
                result = await running.run(job.source if isinstance(job.source, list) else path)
            finally:  # the report of a stopped run points to the evidence too
                if running.result:
                    _write(running.result, output)
                    if own:
                        own.result = running.result
            return ToolOutcome(not result.incomplete, result.headline.rstrip("."), result.headline)

        return Action(Intent("recurse", "read", one_line(job.task, 100), reads=(path,) if path else ()), run)

    return define("recurse", _DESCRIPTION, "read", RecurseArguments, prepare, on_demand=True)


def _write(result: Recursed, output: Output) -> None:
    output.write(result.report() + "\n")
    for asked, scanned in result.scans.items():
        output.write(f"\nEvery id that matches {one_line(asked)}\n" * bool(scanned.ids))
        output.write("".join(f"{one_line(str(each))}\n" for each in scanned.ids))


def _require_sense(job: RecurseJob) -> None:
    if not job.task.strip():
        raise ToolError("The task is empty.")
    if job.source is None and (job.mode == "partition" or job.retrieval != "auto"):
        raise ToolError("Partition and retrieval are about records, so they need a file.")
    if job.mode == "partition" and job.retrieval not in ("auto", "scan"):
        raise ToolError("In a partition each worker is handed its records, so there is no retrieval to choose.")
