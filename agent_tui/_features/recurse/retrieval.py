"""How workers get at the records: chosen by the question's shape, and offered as tools."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from msgspec import Meta

from agent_tui._features.recurse.job import RecurseJob
from agent_tui._features.scan.corpus import Corpus
from agent_tui._features.scan.result import Scanned
from agent_tui._features.scan.run import Scan
from agent_tui._features.scan.tool import write_result
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import A, Arguments, define

Way = Literal["scan", "search", "exact", "worker", "partition"]

# The shapes of question that `way_for` tells apart.
_ABOUT_ALL = (
    r"(?:how many|count|(?:what is )?(?:the )?number of"
    r"|which (?:of|\w{3,}s|are|have)|(?:list|find|show) (?:all|every))\b"
)
_COUNTS = re.compile(rf"\b(?:{_ABOUT_ALL}|how often|percent|(?:share|fraction|proportion) of)")
_ASKS_MORE = re.compile(r"[.?;]\s+\w|\b(?:and|then),? (?:how|why|what|which|who|when|list|say|explain|summari[sz]e)\b")
_SURVEYS = re.compile(r"\b(?:summari[sz]e|summary|overview|themes?|trends?|(?:each|every) \w+|most common)\b")
_COMPARES = re.compile(r"\b(?:most|least|best|worst|the \w{3,}est)\b")
_LITERAL = re.compile(r"""["“`][^"”`]+["”`]|\b[a-z]+[-_]?\d{2,}\b""")
_LOOKS_UP = re.compile(r"(?:find|who|when|where|what did|is there|was there|did|look (?:up|for))\b")
_Text = Annotated[str, Meta(pattern=r"\S")]


def asks_for_a_count(job: RecurseJob) -> bool:
    return bool(_COUNTS.search(job.task.lower()))


def way_for(job: RecurseJob) -> Way:
    """Choose how a job's records are reached.

    It goes by the English words of the task. Any other question is left to the worker, who has every way.
    """
    task = job.task.strip().lower()
    counts = asks_for_a_count(job)
    if job.retrieval == "scan" or (_only_counts(task) and job.retrieval in ("auto", "search")):
        return "scan"
    if job.mode == "partition":
        return "partition"
    if counts and job.retrieval == "search":  # a search cannot count
        return "worker"
    if job.retrieval != "auto":
        return job.retrieval
    if counts:
        return "worker"
    if _SURVEYS.search(task) and job.mode == "auto":
        return "partition"
    if _LITERAL.search(task):
        return "exact"
    return "search" if _LOOKS_UP.match(task) else "worker"


def _only_counts(task: str) -> bool:
    """Whether a task asks how many or which, and nothing else, so that a scan answers it."""
    if not re.match(_ABOUT_ALL, task):
        return False
    return not any(shape.search(task) for shape in (_ASKS_MORE, _SURVEYS, _COMPARES))


class _Search(Arguments):
    query: _Text
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


class _Match(Arguments):
    terms: Annotated[list[_Text], Meta(min_length=1)]


class _Count(Arguments):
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
        result = await Scan(context, corpus, arguments.question).run()
        on_scan(arguments.question, result)
        return write_result(result, output)

    tools = {
        "search": tool("search_records", "Find a few records by keywords. It cannot count.", _Search, search),
        "exact": tool("match_records", "List and count the records that hold every term, in any case.", _Match, match),
        "scan": tool("scan_records", "Have every record judged, for how many or which. Costs most.", _Count, scan),
    }
    return [tools[way]] if way in tools else list(tools.values())
