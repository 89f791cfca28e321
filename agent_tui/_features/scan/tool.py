"""The scan tool, which the user's own scans go through too. The rest of the feature is loaded only when it runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._features.scan.query import SLICE, Mark, Query
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.define import Arguments, define

if TYPE_CHECKING:
    from agent_tui._features.scan.result import Scanned

Records = Iterable[Mapping[str, Any] | str]
HeaderLine = Annotated[int, Meta(ge=0, description="Line of a table's header, 0 for none, if misjudged")]
_DESCRIPTION = (
    "Count, list, group or sum the records of JSONL, CSV or text files, or of a folder. A model judges which match the "
    "question and code does the arithmetic, so use it in place of reading and counting yourself. With `all` every "
    "record matches, and `show` gives the matching text."
)
_REPORTED_IDS = 100
_REPORTED_GAPS = 20
_REPORTED_GROUPS = 100
_REPORTED_CHARACTERS = 200


# What is worked out, for every tool that scans. A docstring here would be sent to the model.
class Wanted(Arguments, kw_only=True):
    group_by: Annotated[tuple[str, ...], Meta(description="Fields to group by")] = ()
    categories: Annotated[tuple[str, ...], Meta(description="Groups that no field holds, told by reading")] = ()
    sum: Annotated[str, Meta(description="A field of amounts to add")] = ""
    sum_quoted: Annotated[str, Meta(description="Which amount to add, where it is inside a text")] = ""
    all: bool = False
    decimal: Annotated[Mark, Meta(description="The amounts' decimal mark")] | None = None
    show: bool = False

    def query(self) -> Query | None:
        """None if nothing is named, so that the question decides. Raises `ToolError`."""
        if self.sum and self.sum_quoted:
            raise ToolError("A scan makes one sum: of a field, or of amounts quoted from the text.")
        query = Query(self.group_by, self.categories, self.sum, self.sum_quoted, self.all)
        return None if query == Query() else query


# The options that the tool, /scan and the command line share.
class Options(Wanted, kw_only=True):
    header: HeaderLine | None = None
    encoding: str = ""
    slice: Annotated[int, Meta(ge=1, le=1000, description="Records in a request")] = SLICE
    fresh: Annotated[bool, Meta(description="Do not go on from an unfinished scan")] = False


class ScanArguments(Options):
    question: str
    path: str
    more_paths: tuple[str, ...] = ()


@dataclass
class Scanning:
    """A scan that the user or a program asked for. `result` is set however it ends, once the records have been read."""

    context: FeatureContext
    question: str
    source: str | PathLike[str] | Records
    options: Options = field(default_factory=Options)
    more_paths: tuple[str, ...] = ()
    result: "Scanned | None" = None
    refused: bool = False
    """There is no result, and the question, the file or policy is the cause."""

    async def run(self) -> "Scanned":
        """Scan, within a turn. Raises `UsageError` for a source that cannot be read."""
        if isinstance(self.source, str | PathLike):
            path = fspath(self.source)
        else:
            path = "the records"
            self.source = list(self.source)  # a top-up reads them again
        earlier = self.result
        arguments: dict[str, Any] = {"question": self.question, "path": path}
        if self.more_paths:
            arguments["more_paths"] = list(self.more_paths)
        defaults = Options()
        for name, value in structs.asdict(self.options).items():
            if value != getattr(defaults, name):
                arguments[name] = list(value) if isinstance(value, tuple) else value
        if earlier:  # a top-up goes on from where the scan stopped
            arguments.pop("fresh", None)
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
        query = arguments.query()
        if not (arguments.question.strip() or arguments.all):
            raise ToolError("The question is empty.")
        records = own.source if own and isinstance(own.source, list) else None
        found = [context.folder.find(each) for each in (arguments.path, *arguments.more_paths)]
        paths = tuple(path for path, _ in found)

        async def run(output: Output) -> ToolOutcome:
            from agent_tui._features.scan.corpus import Files, opened
            from agent_tui._features.scan.run import Scan

            source = Files(paths) if records is None else records
            columns = query.fields if query else ()
            reading = opened(context.tool_context, source, arguments.header, arguments.encoding, columns=columns)
            async with reading as corpus:
                corpus.notes += [note for _, note in found if note]
                scan = Scan(
                    context,
                    corpus,
                    arguments.question,
                    query,
                    size=arguments.slice,
                    decimal=arguments.decimal,
                    shows_all=arguments.show,
                )
                is_top_up = own is not None and own.result is not None
                try:
                    await scan.run(arguments.fresh, asks=not is_top_up)
                finally:  # the report of a stopped scan points to the evidence too
                    if scan.result:
                        outcome = write_result(scan.result, output)
                        if own:
                            own.result = scan.result
                        if on_result:
                            on_result(f"{arguments.question} ({corpus.name})", scan.result)
            return outcome

        name = ", ".join(map(context.folder.name, paths))
        return Action(Intent("scan", "read", name, reads=paths if records is None else ()), run)

    return define("scan", _DESCRIPTION, "read", ScanArguments, prepare, on_demand=True)


def write_result(result: "Scanned", output: Output) -> ToolOutcome:
    """Write a result as a tool's output. The headline is the footer, which the model gets however long the list is."""
    lines = [*result.notes, *result.gaps(), *result.group_lines()]
    matching = list(result.match_lines())
    if not (matching or result.query.all):
        matching = [one_line(str(each)) for each in result.ids]
    if matching:
        lines += ["Matching records:" if result.shows_all else "Matching ids:", *matching]
    output.write("".join(f"{line}\n" for line in lines))
    summary = "incomplete" if result.incomplete else result.headline.removesuffix(".")
    return ToolOutcome(ok=not result.incomplete, summary=summary, footer=result.headline)


def report(result: "Scanned") -> str:
    """A result for the user, as Markdown."""
    remarks = "\n".join(f"- {line}" for line in (*result.notes, *result.gaps(_REPORTED_GAPS)))
    every_group = result.group_lines()
    groups = [f"- {_literal(line)}" for line in every_group[:_REPORTED_GROUPS]]
    if more := len(every_group) - len(groups):
        groups.append(f"- and {more:,} more, which are in the scan's evidence")
    return "\n\n".join(filter(None, [f"**{result.headline}**", "\n".join(groups), remarks, *_matches(result)]))


def _matches(result: "Scanned") -> list[str]:
    """Paragraphs with the text of the first matches, and the ids of the next. A table of every record needs neither."""
    if result.query.all and not result.shows_all:
        return []
    quoted = result.matches[:_REPORTED_IDS]
    texts = [f"{one_line(str(each.id), 80)}: {one_line(each.text, _REPORTED_CHARACTERS)}" for each in quoted]
    ids = ", ".join(_literal(one_line(str(each), 80)) for each in result.ids[len(quoted) : _REPORTED_IDS])
    if len(result.ids) > _REPORTED_IDS:
        ids += f" and {len(result.ids) - _REPORTED_IDS:,} more, which are in the scan's evidence."
    listed = "\n".join(f"- {_literal(text)}" for text in texts)
    return [f"Matching:\n\n{listed}", ids.strip()] if texts else []


def _literal(text: str) -> str:
    """A record's text as Markdown that shows it as it is."""
    return "`" + text.replace("`", "'") + "`"
