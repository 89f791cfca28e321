"""The recurse tool, which the user's own runs go through too. The rest of the feature is loaded only when it runs."""

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Annotated, Any

from msgspec import Meta, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.subagents import Subagents
from agent_tui._features.recurse.job import MOST_PARTS, Mode, Recursed, RecurseJob, Retrieval, Synthesis
from agent_tui._features.scan.query import Mark
from agent_tui._features.scan.tool import HeaderLine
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


# The options that the tool, /recurse and the command line share. A docstring here would be sent to the model.
class Options(Arguments, kw_only=True):
    mode: Mode = "auto"
    count: Annotated[int, Meta(ge=1, le=MOST_PARTS)] | None = None
    file: Annotated[str, Meta(description="A file or folder of the records that the task is about")] = ""
    retrieval: Retrieval = "auto"
    persona: Annotated[str, Meta(description="The workers' stance")] = ""
    context: Annotated[str, Meta(description="Facts that every worker needs")] = ""
    check: Annotated[str, Meta(description="A command that gets each leaf's answer as input, and must exit 0")] = ""
    verify: Annotated[str, Meta(description="The standard for the whole")] = ""
    rounds: Annotated[int, Meta(ge=1)] = 3
    synthesis: Synthesis = "merge"
    header: HeaderLine | None = None
    encoding: str = ""
    decimal: Mark | None = None
    fresh: bool = False

    def job(self, task: str) -> RecurseJob:
        given = {name: value for name, value in structs.asdict(self).items() if name not in ("task", "file")}
        return RecurseJob(task, source=self.file.removeprefix("@") or None, **given)


class RecurseArguments(Options):
    task: str


@dataclass
class Recursing:
    """A run that the user or a program asked for. `result` is set however it ends, once it has started."""

    context: FeatureContext
    subagents: Subagents
    job: RecurseJob
    result: Recursed | None = None
    refused: bool = False
    """There is no result, and the job, its file or policy is the cause."""

    async def run(self) -> Recursed:
        """Run the job, within a turn. Raises `UsageError` for one that cannot be started."""
        earlier = self.result
        # A top-up comes here again. It reads the records a second time, and goes on from where the run stopped.
        source = self.job.source
        if source is not None and not isinstance(source, str | PathLike):
            self.job = replace(self.job, source=list(source))
        if earlier:
            self.job = replace(self.job, fresh=False)
        tool = recurse_tool(self.context, self.subagents, self)
        called = await self.context.call(tool, _as_arguments(self.job), "user")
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


def _as_arguments(job: RecurseJob) -> dict[str, Any]:
    """A job as the journal shows its call: without defaults, and without the functions and records of a program."""
    arguments = {}
    for name, value in vars(job).items():
        if name != "source" and not callable(value) and value != getattr(RecurseJob, name, None):
            arguments[name] = value
    if isinstance(job.source, str | PathLike):
        arguments["file"] = fspath(job.source)
    return arguments


def recurse_tool(context: FeatureContext, subagents: Subagents, own: Recursing | None = None) -> Tool:
    """Make the tool. `own` is the user's run that it is for, if any."""

    def prepare(arguments: RecurseArguments) -> Action:
        job = own.job if own else arguments.job(arguments.task)
        _validate(job)
        path = context.folder.find(fspath(job.source))[0] if isinstance(job.source, str | PathLike) else None

        async def run(output: Output) -> ToolOutcome:
            from agent_tui._features.recurse.run import Run
            from agent_tui._features.scan.corpus import Files

            running = Run(context, subagents, job, "user" if own else "model")
            records = job.source if isinstance(job.source, list) else None
            try:
                result = await running.run(Files((path,)) if path else records)
            finally:  # the report of a stopped run points to the evidence too
                if running.started:
                    _write(running.result, output)
                    if own:
                        own.result = running.result
            return ToolOutcome(ok=not result.incomplete, summary=result.headline.rstrip("."), footer=result.headline)

        return Action(Intent("recurse", "read", one_line(job.task, 100), reads=(path,) if path else ()), run)

    return define("recurse", _DESCRIPTION, "read", RecurseArguments, prepare, on_demand=True)


def _write(result: Recursed, output: Output) -> None:
    output.write(result.report() + "\n")
    for asked, scanned in result.scans.items():
        if groups := scanned.group_lines():
            output.write(f"\nEvery group for {one_line(asked)}\n")
            output.write("".join(f"{line}\n" for line in groups))
        if scanned.ids:
            output.write(f"\nEvery id that matches {one_line(asked)}\n")
            output.write("".join(f"{one_line(str(each))}\n" for each in scanned.ids))


def _validate(job: RecurseJob) -> None:
    if not job.task.strip():
        raise ToolError("The task is empty.")
    if job.source is None and (job.mode == "partition" or job.retrieval != "auto"):
        raise ToolError("Partition and retrieval are about records, so they need a file.")
    if job.mode == "partition" and job.retrieval not in ("auto", "scan"):
        raise ToolError("In a partition each worker is handed its records, so there is no retrieval to choose.")
