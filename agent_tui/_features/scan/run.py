"""One scan of a corpus: estimate, judge slice by slice, add up."""

import asyncio
import json
import secrets
from collections.abc import Iterator
from itertools import chain, groupby, islice

from agent_tui._features.scan import judge
from agent_tui._features.scan.asking import asked_before, keep, read_question
from agent_tui._features.scan.corpus import Corpus, Entry
from agent_tui._features.scan.fields import require_fields, rows
from agent_tui._features.scan.query import SLICE, Mark, Query
from agent_tui._features.scan.result import Match, Missing, Scanned
from agent_tui._features.scan.saved import Saved, saved
from agent_tui._features.scan.totals import Totals
from agent_tui._protocol.errors import BudgetError, ProviderError, ToolError
from agent_tui._protocol.events import Card, ProgressView
from agent_tui._protocol.messages import Usage, text_of
from agent_tui._protocol.text import count, dollars, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

_SLICE_CHARACTERS = 16_000
_WORKERS = 8
_MOST_FAILURES_IN_A_ROW = 32
_TRIES = 2
_EXCERPTS = 20
_LARGE_DOLLARS = 0.5
_LARGE_TOKENS = 200_000
_BYTES_A_TOKEN = 3.5
# The verdicts, as they are saved.
_YES = "yes"
_NO = "no"
_FAILED = "failed"
_MATCHES = f"(SELECT verdict FROM verdicts WHERE at = number) = '{_YES}'"
_SAY_WHAT = "Name it with --group-by or --sum."
_CUT = {
    "max_tokens": "the answer was cut at the output limit",
    "refusal": "the model refused",
    "context_exceeded": "it does not fit the model's context window",
}


class _TooMuch(Exception):
    """A failure that may be due to the slice's size or to one record in it, so that its halves are worth trying."""


class Scan:
    """One question put to every record of a corpus, which takes one scan at a time.

    With no `query` it counts, unless a judge finds that the question wants more. However `run` ends, `result` then
    accounts for every record. It stays None only if the question is refused.
    """

    def __init__(
        self,
        context: FeatureContext,
        corpus: Corpus,
        question: str,
        query: Query | None = None,
        *,
        size: int = SLICE,
        decimal: Mark | None = None,
        shows_all: bool = False,
    ) -> None:
        self.result: Scanned | None = None
        self._context = context
        self._corpus = corpus
        self._question = question
        self._query = query
        self._size = size
        self._decimal = decimal
        self._shows_all = shows_all
        self._notes: list[str] = []
        self._id = f"scan-{secrets.token_hex(4)}"
        self._window = context.model.facts.window
        self._estimate = ""
        self._start_over()

    def _start_over(self) -> None:
        self._wants_more = False
        self._details: dict[int, judge.Detail] = {}
        self._stopped = ""
        """Why no further slice is started, once there is a reason."""
        self._judged = 0
        self._matched = 0
        self._failed = 0
        self._failures_in_a_row = 0
        self._corpus.database.executescript(
            "DROP TABLE IF EXISTS verdicts; CREATE TABLE verdicts (at INTEGER PRIMARY KEY, verdict TEXT, why TEXT)"
        )

    async def run(self, fresh: bool = False, *, asks: bool = True) -> Scanned:
        """Judge the records that have no verdict yet. With `asks`, a large estimate is put to the user first.

        Raises `ToolError` for a question that it cannot answer.
        """
        is_refused = False
        try:
            with saved(self._context, "scan", self._corpus.name, self._question) as progress:
                if fresh:
                    progress.clear()
                asked = asked_before(progress)
                if asked and self._query is None:
                    self._adopt(asked.query)
                await self._go_through(progress, asks=asks)
                if self._wants_more and await self._read_question(progress):
                    await self._go_through(progress, asks=False)
                self.result = await in_thread(self._counted)
                if not self.result.incomplete:
                    progress.clear()
        except ToolError:
            is_refused = not self._judged
            raise
        finally:
            if not (is_refused or self.result):
                self.result = self._counted()
            self._show(finished=True)
        return self.result

    async def _go_through(self, progress: Saved, *, asks: bool) -> None:
        query = self._query or Query()
        await in_thread(lambda: require_fields(self._corpus, query))
        if query.all and not query.needs_details:
            self._corpus.database.execute(
                "INSERT INTO verdicts SELECT number, ?, '' FROM records WHERE fault = ''", (_YES,)
            )
            self._judged = self._corpus.total
            return
        await in_thread(lambda: self._restore(progress))
        large = await in_thread(self._make_estimate)
        self._show()
        if large and asks and not await self._is_wanted():
            self._stopped = "the user declined the estimate"
        await self._judge_all(progress)

    async def _read_question(self, progress: Saved) -> bool:
        """Find out what the question wants in place of a count. False if that failed, which stops the scan."""
        self._start_over()
        progress.clear()
        try:
            asked = await read_question(self._context, self._corpus, self._question)
        except (BudgetError, ProviderError) as error:
            self._stopped = one_line(self._context.redacted(str(error)))
            return False
        if asked is None:
            raise ToolError("The question wants more than a count, and the model did not say what. " + _SAY_WHAT)
        if asked.way != "scan":
            raise asked.refusal()
        await in_thread(lambda: require_fields(self._corpus, asked.query))
        keep(progress, asked)
        self._adopt(asked.query)
        return True

    def _adopt(self, query: Query) -> None:
        self._query = query
        self._notes.append(query.as_note())

    def _part(self, entry: Entry) -> str:
        """What a record's verdict is saved under. Details hold only for the query that asked for them."""
        if self._query and self._query.needs_details:
            return f"{self._query}\n{entry.shown()}"
        return entry.shown()

    def _restore(self, progress: Saved) -> None:
        """Take over the verdicts of an earlier, unfinished run."""
        if not progress:
            return
        for entry in self._corpus.entries():
            if kept := progress.get(self._part(entry)):
                verdict, _, detail = kept.partition(" ")
                self._corpus.database.execute("INSERT INTO verdicts VALUES (?, ?, '')", (entry.number, verdict))
                if detail:
                    self._details[entry.number] = judge.Detail(*json.loads(detail))
                if verdict != _FAILED:
                    self._judged += 1
                if verdict == _YES:
                    self._matched += 1

    def _slices(self) -> Iterator[list[Entry]]:
        """Group the records that are still to be judged, one group for each request.

        What failed in an earlier run comes last, so that it cannot keep the rest from ever being tried.
        """
        untried = self._corpus.entries("NOT EXISTS (SELECT 1 FROM verdicts WHERE at = number)")
        # A failure of this run has a reason, and one that was restored has none.
        failed = self._corpus.entries("(SELECT verdict || why FROM verdicts WHERE at = number) = ?", _FAILED)
        room = min(_SLICE_CHARACTERS, self._window or _SLICE_CHARACTERS)
        held: list[Entry] = []
        used = 0
        for entry in chain(untried, failed):
            if held and (len(held) == self._size or used + len(entry.body) > room):
                yield held
                held = []
                used = 0
            held.append(entry)
            used += len(entry.body)
        if held:
            yield held

    def _usage(self, entries: list[Entry]) -> Usage:
        """Estimate a slice's tokens, if half of its records match and the model does not reason at length."""
        labels = judge.labelled(entries)
        asked = len((judge.system(self._query) + judge.message(self._question, labels)).encode())
        return Usage(round(asked / _BYTES_A_TOKEN), output=10 + sum(len(label) + 4 for label in labels) // 5)

    def _make_estimate(self) -> bool:
        """Write the estimate for the user, and return whether it is large enough to ask about."""
        facts = self._context.model.facts
        requests = 0
        tokens = 0
        cost = 0.0
        for usage in map(self._usage, self._slices()):
            requests += 1
            tokens += usage.total
            cost += facts.price(usage) or 0
        left = count(self._corpus.total - self._judged, "record")
        price = f"about {dollars(cost)}" if facts.has_price else "cost unknown"
        earlier = f" An earlier run judged the other {self._judged:,}." if self._judged else ""
        rough = round(tokens, 2 - len(str(tokens)))  # to two significant digits
        self._estimate = f"Estimate: {left} in {count(requests, 'request')}, about {rough:,} tokens, {price}.{earlier}"
        return cost > _LARGE_DOLLARS if facts.has_price else tokens > _LARGE_TOKENS

    async def _is_wanted(self) -> bool:
        card = Card(
            self._id,
            f"Scan {one_line(self._corpus.name)}?",
            self._estimate,
            detail=self._question,
            undo="Changes nothing. Esc stops it, and the same scan goes on from there.",
            undoable=True,
            yes="scan",
            no="not now",
        )
        answer = await self._context.ask_user(card)
        return answer is None or answer.choice == "approve"

    async def _judge_all(self, progress: Saved) -> None:
        slices = self._slices()

        async def work() -> None:
            for entries in slices:
                if self._stopped:
                    return
                await self._judge(entries, progress)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_WORKERS):
                    group.create_task(work())
        except ExceptionGroup as errors:  # only our own stores fail like this
            raise errors.exceptions[0] from None

    async def _judge(self, entries: list[Entry], progress: Saved) -> None:
        """Get a verdict for each record of a slice, or record why there is none."""
        if self._window and len(entries) == 1 and self._usage(entries).total > self._window:
            # Some servers would cut the request without saying so.
            self._record(progress, [(entries[0], _FAILED)], _CUT["context_exceeded"])
            return
        if self._stopped:
            return
        why = ""
        complaint = ""
        for _ in range(_TRIES):
            try:
                found = await self._ask(entries, complaint)
            except judge.MoreThanACount:
                self._wants_more = True
                self._stopped = "the question wants more than a count"
                return
            except BudgetError as error:
                self._stopped = f"the budget is spent ({str(error).rstrip('.')})"
                return
            except (ProviderError, judge.Unusable, _TooMuch) as error:
                if isinstance(error, _TooMuch) and len(entries) > 1:
                    half = len(entries) // 2
                    await self._judge(entries[:half], progress)
                    await self._judge(entries[half:], progress)
                    return
                why = one_line(self._context.redacted(str(error)))
                if isinstance(error, judge.Unusable):
                    complaint = why
                    why = f"the answer {complaint}"
                self._count_failure(error, why)
                if self._stopped or not _is_worth_retrying(error):
                    break
            else:
                self._failures_in_a_row = 0
                self._details.update((each.number, detail) for each, detail in found.items() if any(detail))
                self._record(progress, [(each, _YES if each in found else _NO) for each in entries])
                return
        self._record(progress, [(each, _FAILED) for each in entries], why)

    async def _ask(self, entries: list[Entry], complaint: str) -> dict[Entry, judge.Detail]:
        """Send one request, and return the records that match. `complaint` is what was wrong with the last answer."""
        labels = judge.labelled(entries)
        try:
            reply = await self._context.ask(judge.system(self._query), judge.message(self._question, labels, complaint))
        except ProviderError as error:
            if error.fault == "context":
                raise _TooMuch(_CUT["context_exceeded"]) from error
            raise
        if reply.stop in _CUT:
            raise _TooMuch(_CUT[reply.stop])
        if reply.stop != "end":
            raise judge.Unusable("was not finished")
        return judge.verdicts(text_of(reply.parts), labels, self._query)

    def _count_failure(self, error: Exception, why: str) -> None:
        """Count a failed request, and stop the scan where going on would only spend more."""
        self._failures_in_a_row += 1
        if self._stopped:
            return
        if isinstance(error, ProviderError) and error.fault in ("auth", "quota"):
            self._stopped = why
        elif self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            self._stopped = f"not tried, as {_MOST_FAILURES_IN_A_ROW} requests in a row had failed"

    def _record(self, progress: Saved, verdicts: list[tuple[Entry, str]], why: str = "") -> None:
        """Store and show a slice's verdicts. `why` is the reason, if it failed."""
        stored = [(entry.number, verdict, why) for entry, verdict in verdicts]
        self._corpus.database.executemany("REPLACE INTO verdicts VALUES (?, ?, ?)", stored)
        if why:
            self._failed += len(stored)
        else:
            self._judged += len(stored)
            self._matched += sum(1 for _, verdict in verdicts if verdict == _YES)
        progress.put((self._part(entry), self._as_saved(entry, verdict)) for entry, verdict in verdicts)
        self._show()

    def _as_saved(self, entry: Entry, verdict: str) -> str:
        detail = self._details.get(entry.number)
        return f"{verdict} {json.dumps(detail)}" if detail else verdict

    def _counted(self) -> Scanned:
        """Make the result from the verdicts."""
        corpus = self._corpus
        query = self._query or Query()
        ids = corpus.database.execute(f"SELECT id FROM records WHERE {_MATCHES} ORDER BY number")
        shown = islice(rows(corpus, _MATCHES), None if self._shows_all else _EXCERPTS)
        matches = tuple(Match(row.id, row.file, row.lines[0], row.fields) for row in shown)
        totals = Totals(corpus, query, self._decimal)
        if query.summed or query.is_grouped:
            totals.add_all(rows(corpus, _MATCHES), self._details)
        return Scanned(
            ids=tuple(row[0] for row in ids),
            records=corpus.total,
            missing=(*self._unjudged(), *totals.missing),
            notes=(*corpus.notes, *self._notes, *totals.notes),
            query=query,
            groups=totals.groups,
            whole=totals.whole,
            matches=matches,
            shows_all=self._shows_all,
        )

    def _unjudged(self) -> Iterator[Missing]:
        """The records that have no verdict. Neighbours that lack one for the same reason are one stretch."""
        # Each row has: why the record is missing (if it is), whether it was readable, its file, lines and id.
        found = self._corpus.database.execute(
            "SELECT CASE WHEN verdict IN (?, ?) THEN '' ELSE coalesce(nullif(fault, ''), nullif(why, ''), ?) END, "
            "fault = '', file, line, last, id FROM records LEFT JOIN verdicts ON at = number ORDER BY number",
            (_YES, _NO, self._stopped or "the scan was stopped"),
        )
        for (reason, readable, file), stretch in groupby(found, lambda row: row[:3]):
            if reason:
                *_, lines, lasts, names = zip(*stretch, strict=True)
                yield Missing((lines[0], lasts[-1]), names if readable else (), reason, self._corpus.place(file))

    def _show(self, *, finished: bool = False) -> None:
        """Show the progress, or the end."""
        if finished and self.result is None:
            summary = "Not answered."
        elif self.result:
            done = "read" if self.result.query.all else "judged"
            summary = "Incomplete." if self.result.incomplete else f"Every record was {done}."
        else:
            summary = self._estimate
            if self._judged or self._failed:
                summary += f"\nMatches so far: {self._matched:,}."
            if self._failed:
                summary += f" Not judged: {self._failed:,}."
        view = ProgressView(
            self._id,
            self._context.redacted(f"Scan of {self._corpus.name}: {self._question or self._query}"),
            summary=summary,
            progress=(self._judged, self._corpus.total),
            finished=finished,
        )
        self._context.show(view)


def _is_worth_retrying(error: Exception) -> bool:
    """Whether to ask again. The provider has had its own retries, except for a stream that broke off."""
    if isinstance(error, ProviderError):
        return error.fault in ("broken", "stalled")
    return isinstance(error, judge.Unusable)
