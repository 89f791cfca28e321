"""One scan of a corpus: estimate, judge slice by slice, count."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import chain, groupby

from agent_tui._features.scan import judge
from agent_tui._features.scan.corpus import Corpus, Entry
from agent_tui._features.scan.result import Missing, Scanned
from agent_tui._features.scan.saved import Saved, saved
from agent_tui._protocol.errors import BudgetError, ProviderError
from agent_tui._protocol.events import Card, ProgressView
from agent_tui._protocol.messages import Usage, text_of
from agent_tui._protocol.text import count, dollars, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

SLICE = 25
_SLICE_CHARACTERS = 16_000
_WORKERS = 8
_FAILURES_RUNNING = 32
_LARGE_DOLLARS, _LARGE_TOKENS = 0.5, 200_000
_BYTES_A_TOKEN = 3.5
_YES, _NO, _FAILED = "yes", "no", "failed"
_CUT = {
    "max_tokens": "the answer was cut at the output limit", "refusal": "the model refused",
    "context_exceeded": "it does not fit the model's context window",
}  # fmt: skip


class _TooMuch(Exception):
    """A failure that may be due to the slice's size or to one record in it, so that its halves are worth trying."""


class Scan:
    """However `run` ends, `result` then accounts for every record. A corpus takes one scan at a time."""

    def __init__(self, context: FeatureContext, corpus: Corpus, question: str, size: int = SLICE) -> None:
        self._context, self._corpus, self._question, self._size = context, corpus, question, size
        self._id, self._window = f"scan-{secrets.token_hex(4)}", context.model.facts.window
        self._estimate = self._stopped = ""
        self._judged = self._matched = self._failed = self._running = 0
        corpus.database.executescript(
            "DROP TABLE IF EXISTS verdicts; CREATE TABLE verdicts (at INTEGER PRIMARY KEY, verdict TEXT, why TEXT)"
        )

    async def run(self, fresh: bool = False, asks: bool = True) -> Scanned:
        """With `asks`, a large estimate is put to the user first, if there is one."""
        try:
            with saved(self._context, "scan", self._corpus.name, self._question) as progress:
                if fresh:
                    progress.clear()
                await in_thread(lambda: self._recall(progress))
                large = await in_thread(self._reckon)
                self._show()
                if large and asks and not await self._is_wanted():
                    self._stopped = "the user declined the estimate"
                await self._judge_all(progress)
                if self._judged == self._corpus.total and not self._corpus.unreadable:
                    progress.clear()
        finally:
            self.result = self._counted()
            self._show(self.result)
        return self.result

    def _recall(self, progress: Saved) -> None:
        for entry in self._corpus.entries() if progress else ():
            if verdict := progress.get(entry.shown()):
                self._corpus.database.execute("INSERT INTO verdicts VALUES (?, ?, '')", (entry.number, verdict))
                self._judged += verdict != _FAILED
                self._matched += verdict == _YES

    def _slices(self) -> Iterator[list[Entry]]:
        """What failed in an earlier run comes last, so that it cannot keep the rest from ever being tried."""
        untried = self._corpus.entries("NOT EXISTS (SELECT 1 FROM verdicts WHERE at = number)")
        failed = self._corpus.entries("(SELECT verdict || why FROM verdicts WHERE at = number) = ?", _FAILED)
        room, held, used = min(_SLICE_CHARACTERS, self._window or _SLICE_CHARACTERS), list[Entry](), 0
        for entry in chain(untried, failed):
            if held and (len(held) == self._size or used + len(entry.body) > room):
                yield held
                held, used = [], 0
            held.append(entry)
            used += len(entry.body)
        if held:
            yield held

    def _usage(self, entries: list[Entry]) -> Usage:
        """Supposing that half of the records match, and that the model does not reason at length."""
        labels = judge.labelled(entries)
        asked = len((judge.SYSTEM + judge.message(self._question, labels)).encode())
        return Usage(round(asked / _BYTES_A_TOKEN), output=10 + sum(len(label) + 4 for label in labels) // 5)

    def _reckon(self) -> bool:
        """Words the estimate, and says whether it is large."""
        facts, requests, tokens, cost = self._context.model.facts, 0, 0, 0.0
        for usage in map(self._usage, self._slices()):
            requests, tokens, cost = requests + 1, tokens + usage.total, cost + (facts.price(usage) or 0)
        left = count(self._corpus.total - self._judged, "record")
        price = f"about {dollars(cost)}" if facts.has_price else "cost unknown"
        earlier = f" An earlier run judged the other {self._judged:,}." * bool(self._judged)
        rough = round(tokens, 2 - len(str(tokens)))
        self._estimate = f"Estimate: {left} in {count(requests, 'request')}, about {rough:,} tokens, {price}.{earlier}"
        return cost > _LARGE_DOLLARS if facts.has_price else tokens > _LARGE_TOKENS

    async def _is_wanted(self) -> bool:
        card = Card(
            self._id, f"Scan {one_line(self._corpus.name)}?", self._estimate, detail=self._question,
            undo="Changes nothing. Esc stops it, and the same scan goes on from there.", undoable=True,
            yes="scan", no="not now",
        )  # fmt: skip
        answer = await self._context.ask_user(card)
        return answer is None or answer.choice == "approve"

    async def _judge_all(self, progress: Saved) -> None:
        slices = self._slices()

        async def work() -> None:
            while not self._stopped and (entries := next(slices, None)):
                await self._settle(entries, progress)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_WORKERS):
                    group.create_task(work())
        except ExceptionGroup as errors:  # only our own stores fail like this
            raise errors.exceptions[0] from None

    async def _settle(self, entries: list[Entry], progress: Saved) -> None:
        why = ""
        if self._window and not entries[1:] and self._usage(entries).total > self._window:
            self._note(progress, [(entries[0], _FAILED)], _CUT["context_exceeded"])  # some servers would cut it unsaid
            return
        for _ in range(2):
            if self._stopped and not why:
                return
            try:
                found = await self._ask(entries, why.removeprefix("the answer ") * why.startswith("the answer "))
            except BudgetError as error:
                self._stopped = f"the budget is spent ({str(error).rstrip('.')})"
                return
            except (ProviderError, judge.Unusable, _TooMuch) as error:
                if isinstance(error, _TooMuch) and (half := len(entries) // 2):
                    await self._settle(entries[:half], progress)
                    await self._settle(entries[half:], progress)
                    return
                why = self._after(error)
                # The provider has had its own retries, but for a stream that broke off.
                again = isinstance(error, judge.Unusable) or getattr(error, "fault", "") in ("broken", "stalled")
                if self._stopped or not again:
                    break
            else:
                self._running = 0
                self._note(progress, [(each, _YES if each in found else _NO) for each in entries])
                return
        self._note(progress, [(each, _FAILED) for each in entries], why)

    async def _ask(self, entries: list[Entry], complaint: str) -> set[Entry]:
        labels = judge.labelled(entries)
        try:
            reply = await self._context.ask(judge.SYSTEM, judge.message(self._question, labels, complaint))
        except ProviderError as error:
            if error.fault == "context":
                raise _TooMuch(_CUT["context_exceeded"]) from error
            raise
        if reply.stop in _CUT:
            raise _TooMuch(_CUT[reply.stop])
        if reply.stop != "end":
            raise judge.Unusable("was not finished")
        return {labels[label] for label in judge.matches(text_of(reply.parts), list(labels))}

    def _after(self, error: Exception) -> str:
        """Words a failure, and stops the scan where going on would only spend more."""
        why = one_line(
            self._context.redacted(f"the answer {error}" if isinstance(error, judge.Unusable) else str(error))
        )
        self._running += 1
        if isinstance(error, ProviderError) and error.fault in ("auth", "quota"):
            self._stopped = self._stopped or why
        elif self._running >= _FAILURES_RUNNING:
            self._stopped = self._stopped or f"not tried, as {_FAILURES_RUNNING} requests in a row had failed"
        return why

    def _note(self, progress: Saved, verdicts: list[tuple[Entry, str]], why: str = "") -> None:
        rows = [(entry.number, verdict, why) for entry, verdict in verdicts]
        self._corpus.database.executemany("REPLACE INTO verdicts VALUES (?, ?, ?)", rows)
        self._matched += sum(verdict == _YES for _, verdict in verdicts)
        self._judged += len(rows) * (not why)
        self._failed += len(rows) * bool(why)
        progress.put((entry.shown(), verdict) for entry, verdict in verdicts)
        self._show()

    def _counted(self) -> Scanned:
        run, corpus, missing = self._corpus.database.execute, self._corpus, []
        joined = "FROM records LEFT JOIN verdicts ON at = number"
        ids = tuple(row[0] for row in run(f"SELECT id {joined} WHERE verdict = ? ORDER BY number", (_YES,)))
        rows = run(
            "SELECT CASE WHEN verdict IN (?, ?) THEN '' ELSE coalesce(nullif(fault, ''), nullif(why, ''), ?) END, "
            f"fault = '', line, last, id {joined} ORDER BY number",
            (_YES, _NO, self._stopped or "the scan was stopped"),
        )
        for (reason, readable), stretch in groupby(rows, lambda row: row[:2]):
            if reason:
                _, _, lines, lasts, names = zip(*stretch, strict=True)
                missing.append(Missing((lines[0], lasts[-1]), names if readable else (), reason))
        return Scanned(ids, corpus.total, tuple(missing), tuple(corpus.notes))

    def _show(self, result: Scanned | None = None) -> None:
        title, progress = f"Scan of {self._corpus.name}: {self._question}", (self._judged, self._corpus.total)
        if result:
            summary = "Incomplete." if result.incomplete else "Every record was judged."
        else:
            failed = f" Not judged: {self._failed:,}." * bool(self._failed)
            summary = self._estimate + f"\nMatches so far: {self._matched:,}.{failed}" * bool(self._judged or failed)
        self._context.show(
            ProgressView(self._id, self._context.redacted(title), (), summary, progress, result is not None)
        )
