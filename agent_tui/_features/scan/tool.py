"""The scan tool, which the user's own scans go through too. The rest of the feature is loaded only when it runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from agent_tui._agent.limits import TurnEnd
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.define import Arguments, define

if TYPE_CHECKING:
    from agent_tui._features.scan.result import Scanned

Records = Iterable[Mapping[str, Any] | str]
_DESCRIPTION = (
    'Answer "how many" or "which" about the records of a JSONL, CSV or text file, where it takes reading and not a '
    "pattern. A model judges every record and code counts, so use it in place of reading and counting yourself."
)
_REPORTED_IDS = 100
_REPORTED_GAPS = 20
_IDS_PER_WRITE = 1000


class ScanArguments(Arguments):
    question: str
    path: str
    header: Annotated[int, Meta(ge=0, description="Line of a table's header, 0 for none, if misjudged")] | None = None
    encoding: str = ""
    slice: Annotated[int, Meta(ge=1, le=1000, description="Records in a request")] = 25
    fresh: Annotated[bool, Meta(description="Do not go on from an unfinished scan")] = False


@dataclass
class Scanning:
    """A scan that the user or a program asked for. `result` is set however it ends, once the records have been read."""

    context: FeatureContext
    question: str
    source: str | PathLike[str] | Records
    header: int | None = None
    slice: int = 25
    fresh: bool = False
    encoding: str = ""
    result: "Scanned | None" = None
    refused: bool = False
    """There is no result, and the file or policy is the cause."""

    async def run(self) -> "Scanned":
        """Scan, within a turn. Raises `UsageError` for a source that cannot be read."""
        if isinstance(self.source, str | PathLike):
            path = fspath(self.source)
        else:
            path = "the records"
            self.source = list(self.source)  # a top-up reads them again
        earlier = self.result
        arguments: dict[str, Any] = {"question": self.question, "path": path}
        if self.header is not None:
            arguments["header"] = self.header
        if self.encoding:
            arguments["encoding"] = self.encoding
        arguments["slice"] = self.slice
        if self.fresh and not earlier:  # a top-up goes on from where the scan stopped
            arguments["fresh"] = True
        called = await self.context.call(scan_tool(self.context, self), arguments, "user")
        if self.result is None or self.result is earlier:
            self.refused = True
            raise UsageError(called.content)
        return self.result

    async def turn(self) -> TurnEnd:
        """The work of a turn that is this scan and its report."""
        try:
            await self.run()
        finally:
            if self.result:
                self.context.report(report(self.result))
        assert self.result
        if not self.result.incomplete:
            return TurnEnd("end")
        return self.context.overspent() or TurnEnd("error", "The scan is incomplete.")


def scan_tool(
    context: FeatureContext, own: Scanning | None = None, on_result: Callable[[str, "Scanned"], None] | None = None
) -> Tool:
    """Make the tool. `own` is the user's scan that it is for, if any. `on_result` gets each question and result."""

    def prepare(arguments: ScanArguments) -> Action:
        if not arguments.question.strip():
            raise ToolError("The question is empty.")
        records = own.source if own and isinstance(own.source, list) else None
        path, note = context.folder.find(arguments.path)

        async def run(output: Output) -> ToolOutcome:
            from agent_tui._features.scan.corpus import opened
            from agent_tui._features.scan.run import Scan

            source = path if records is None else records
            async with opened(context.tool_context, source, arguments.header, arguments.encoding) as corpus:
                if note:
                    corpus.notes.append(note)
                scan = Scan(context, corpus, arguments.question, arguments.slice)
                is_top_up = own is not None and own.result is not None
                try:
                    await scan.run(arguments.fresh, asks=not is_top_up)
                finally:  # the report of a stopped scan points to the evidence too
                    outcome = write_result(scan.result, output)
                    if own:
                        own.result = scan.result
                    if on_result:
                        on_result(f"{arguments.question} ({corpus.name})", scan.result)
            return outcome

        name = context.folder.name(path)
        return Action(Intent("scan", "read", name, reads=(path,) if records is None else ()), run)

    return define("scan", _DESCRIPTION, "read", ScanArguments, prepare, on_demand=True)


def write_result(result: "Scanned", output: Output) -> ToolOutcome:
    """Write a result as a tool's output. The headline is the footer, which the model gets however long the list is."""
    output.write("".join(f"{line}\n" for line in (*result.notes, *result.gaps())))
    if result.ids:
        output.write("Matching ids:\n")
    for start in range(0, len(result.ids), _IDS_PER_WRITE):
        output.write("".join(f"{one_line(str(each))}\n" for each in result.ids[start : start + _IDS_PER_WRITE]))
    summary = "incomplete" if result.incomplete else result.headline.removesuffix(".")
    return ToolOutcome(ok=not result.incomplete, summary=summary, footer=result.headline)


def report(result: "Scanned") -> str:
    """A result for the user, as Markdown."""
    shown = [one_line(str(each), 80).replace("`", "'") for each in result.ids[:_REPORTED_IDS]]
    ids = ", ".join(f"`{each}`" for each in shown)
    if more := len(result.ids) - len(shown):
        ids += f" and {more:,} more, which are in the scan's evidence."
    listed = "\n".join(f"- {line}" for line in (*result.notes, *result.gaps(_REPORTED_GAPS)))
    return "\n\n".join(filter(None, [f"**{result.headline}**", listed, ids]))
