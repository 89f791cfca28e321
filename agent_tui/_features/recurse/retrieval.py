"""How workers get at the records: chosen by what the task asks, and offered as tools."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from msgspec import Meta

from agent_tui._features.recurse.job import RecurseJob
from agent_tui._features.scan.asking import Asked
from agent_tui._features.scan.corpus import Corpus
from agent_tui._features.scan.result import Scanned
from agent_tui._features.scan.run import Scan
from agent_tui._features.scan.tool import Wanted, write_result
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import A, Arguments, define

Way = Literal["scan", "search", "exact", "worker", "partition"]

_Text = Annotated[str, Meta(pattern=r"\S")]


def way_for(job: RecurseJob, asked: Asked | None) -> Way:
    """Choose how a job's records are reached, by its options and by what a model says that its task asks.

    A task that the model could not place is left to the worker, who has every way.
    """
    wanted = asked.way if asked else "other"
    if job.retrieval == "scan" or (wanted == "scan" and job.retrieval in ("auto", "search")):
        return "scan"
    if job.mode == "partition":
        return "partition"
    if wanted == "figures" and job.retrieval == "search":  # a search cannot count
        return "worker"
    if job.retrieval != "auto":
        return job.retrieval
    if wanted == "survey" and job.mode == "auto":
        return "partition"
    if wanted == "search" or wanted == "exact":
        return wanted
    return "worker"


class _Search(Arguments):
    query: _Text
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


class _Match(Arguments):
    terms: Annotated[list[_Text], Meta(min_length=1)]


class _Count(Wanted):
    question: _Text


def record_tools(
    context: FeatureContext, corpus: Corpus, way: Way, on_scan: Callable[[str, Scanned], None], notes: list[str]
) -> list[Tool]:
    """Make the tools with which workers reach the records. Policy has already allowed the file to be read."""
    one_at_a_time = asyncio.Lock()  # the corpus has one connection, and one table of verdicts

    def tool(name: str, description: str, shape: type[A], work: Callable[[A, Output], Awaitable[ToolOutcome]]) -> Tool:
        def prepare(arguments: A) -> Action:
            async def run(output: Output) -> ToolOutcome:
                async with one_at_a_time:
                    return await work(arguments, output)

            return Action(Intent(name, "read", corpus.name), run)

        return define(name, description, "read", shape, prepare)

    async def search(arguments: _Search, output: Output) -> ToolOutcome:
        found = await in_thread(lambda: corpus.search(arguments.query, arguments.limit))
        output.write("".join(f"{entry.shown()}\n" for entry in found))
        return ToolOutcome(
            summary=count(len(found), "record"), footer="These are the nearest by words. It is no count."
        )

    async def match(arguments: _Match, output: Output) -> ToolOutcome:
        def write() -> int:
            found = 0
            for entry in corpus.containing(arguments.terms):
                found += 1
                output.write(f"{entry.shown()}\n")
            return found

        found = f"{await in_thread(write):,} of {count(corpus.total, 'record')}"
        notes.append(context.redacted(f"Counted in code, holding {one_line(' and '.join(arguments.terms))}: {found}."))
        return ToolOutcome(summary=found, footer=f"Holding every term: {found}.")

    async def scan(arguments: _Count, output: Output) -> ToolOutcome:
        query = arguments.query()
        scan = Scan(context, corpus, arguments.question, query, decimal=arguments.decimal, shows_all=arguments.show)
        result = await scan.run()
        on_scan(f"{arguments.question} ({query})" if query else arguments.question, result)
        return write_result(result, output)

    tools = {
        "search": tool("search_records", "Find a few records by keywords. It cannot count.", _Search, search),
        "exact": tool("match_records", "List and count the records that hold every term, in any case.", _Match, match),
        "scan": tool("scan_records", "Count, list, group or sum, judging every record. Costs most.", _Count, scan),
    }
    return [tools[way]] if way in tools else list(tools.values())
