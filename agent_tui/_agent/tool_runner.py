"""Runs every tool call the same way: validate, policy, ask, record intent, run, read back, redact, keep, record."""

import asyncio
import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from agent_tui._agent.aftermath import Aftermath
from agent_tui._agent.approvals import Approvals
from agent_tui._agent.authorizer import Authorized, Authorizer, Origin, Refusal, usable
from agent_tui._agent.context.history import INTERRUPTED
from agent_tui._agent.context.instructions import Instructions
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.on_demand import describe_and_invoke
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.result_view import model_view
from agent_tui._config.error_log import traced
from agent_tui._ledger.effect_index import Effect
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.policy import Policy
from agent_tui._protocol.changes import names_of, tally
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import CallStatus, Progress, ToolResult
from agent_tui._protocol.interfaces import Log, Tool, ToolOutcome
from agent_tui._protocol.messages import Call, ToolSpec
from agent_tui._protocol.text import scrub, some_of
from agent_tui._store.evidence import Capture, Evidence
from agent_tui._store.redact import Redactor
from agent_tui._system.threads import finish, stop_all

_MOST_READS_AT_ONCE = 8
_PROGRESS_SECONDS = 0.2
_DIFF_CHARACTERS = 20_000
_MOST_REFS = 3
_MOST_NAMED_PATHS = 8


@dataclass
class _PendingCall:
    """A call that is being run, with its output so far."""

    call: Call
    capture: Capture
    started: bool = False
    result: ToolResult | None = None
    ran: ToolOutcome | None = None
    """How it ended, while the user is asked whether to keep what it did."""
    answer: str = ""
    """What the user said to that, for the model."""


@dataclass
class ToolRunner:
    """Takes one agent's calls from the model's reply to their recorded results."""

    tools: dict[str, Tool]
    journal: Log
    policy: Policy
    approvals: Approvals
    ledger: Ledger
    evidence: Evidence
    redactor: Redactor
    instructions: Instructions
    hooks: Hooks = field(default_factory=Hooks)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a call changes anything. An agent and its subagents share it, so that each change has one author."""
    agent: str = ""
    """A subagent's name, for its cards."""

    @property
    def authorizer(self) -> Authorizer:
        return Authorizer(
            tools=self.tools,
            journal=self.journal,
            policy=self.policy,
            approvals=self.approvals,
            ledger=self.ledger,
            hooks=self.hooks,
            agent=self.agent,
        )

    @property
    def offered(self) -> tuple[ToolSpec, ...]:
        """The tools of a request."""
        tools = usable(self.tools, self.policy)
        return (*(tool.spec for tool in tools if not tool.on_demand), *describe_and_invoke(tools))

    def offers(self, name: str) -> bool:
        return name in self.tools and not self.policy.refusal(name, self.tools[name].effect)

    async def run(
        self, calls: list[Call], turn: int, repeats: Repeats, origin: Origin = "model", serial: bool = False
    ) -> list[tuple[Call, ToolResult]]:
        """Give every call exactly one result. Reads overlap; anything else waits for all before it, and runs alone."""
        batch = [self._pending(call) for call in calls]
        reads: list[asyncio.Task[None]] = []
        authorizer = self.authorizer
        most_reads = 1 if serial else _MOST_READS_AT_ONCE
        try:
            for position, pending in enumerate(batch, 1):
                tool = self.tools.get(pending.call.name)
                if len(reads) >= most_reads or (tool and tool.effect != "read"):
                    await _join(reads)
                with self._concluding(pending):
                    authorized = await authorizer.authorize(
                        pending.call, repeats, origin, wait=partial(_join, reads), following=calls[position:]
                    )
                    action = authorized.action
                    work = partial(self._execute, pending, authorized, turn, repeats)
                    if action.intent.effect == "read":
                        reads.append(asyncio.create_task(work()))
                        continue
                    async with self.changing:
                        if action.intent.writes or action.atomic:
                            await finish(work())  # a change to files is short, and is never left half done
                        else:
                            await work()
            await _join(reads)
        finally:
            try:
                await stop_all(reads)
            finally:
                self._conclude_unfinished(batch)
        return [(pending.call, pending.result) for pending in batch if pending.result]

    def _conclude_unfinished(self, batch: list[_PendingCall]) -> None:
        for pending in batch:
            if pending.result is not None:
                continue
            if pending.ran:
                self._conclude(pending, "ok" if pending.ran.ok else "failed", pending.ran)
            elif pending.started:
                self._conclude(pending, "cancelled", ToolOutcome(ok=False, footer="Stopped before it finished."))
            else:
                self._conclude(pending, "skipped", ToolOutcome(ok=False, footer="Not run: the turn was stopped."))

    def skip(self, calls: list[Call], why: str) -> None:
        """Give each call a result that says why it did not run."""
        for call in calls:
            self._conclude(
                self._pending(call), "skipped", ToolOutcome(ok=False, summary=why, footer=f"Not run: {why}.")
            )

    async def settle(self) -> None:
        """Wait until the ledger has caught up with the folder."""
        await self.ledger.tracker.sync()

    def interrupted(self, calls: list[Call]) -> None:
        """Give a result to each call that a crash left without one."""
        for call in calls:
            latest_first = self.ledger.effect_index.effects.scan(backwards=True)
            counted, detail = _changes_in_words(next((each for each in latest_first if each.call == call.id), None))
            footer = f"{INTERRUPTED} It made {detail}." if counted else INTERRUPTED
            self._conclude(self._pending(call), "interrupted", ToolOutcome(ok=False, footer=footer))

    def _pending(self, call: Call) -> _PendingCall:
        return _PendingCall(call, self.evidence.create(self.redactor.text))

    async def _execute(self, pending: _PendingCall, authorized: Authorized, turn: int, repeats: Repeats) -> None:
        """Run a call that is authorized, inside the ledger's recording if it can change anything."""
        call = pending.call
        capture = pending.capture
        action = authorized.action
        intent = action.intent
        if intent.shell:
            capture.redact = self.redactor.for_line(intent.shell)
        recorded = intent.effect != "read" and not intent.keeps_own_record
        progress = asyncio.create_task(self._show_progress(pending))
        with self._concluding(pending):
            try:
                async with self.ledger.recording(call.id, turn, intent) if recorded else nullcontext() as recording:
                    pending.started = True
                    if recording:
                        recording.reached = action.reached
                    outcome = await action.run(capture)
                    if recording:
                        recording.left = outcome.left
                        recording.left_daemon = outcome.left_daemon
                        recording.values = outcome.values
                    for hook in self.hooks.after:
                        outcome = _with_footer(outcome, await hook(call, intent, outcome))
            finally:
                progress.cancel()
            effect = self.ledger.effect_index.effects.get(recording.effect) if recording else None
            if intent.is_command:
                outcome = self._with_changes(outcome, effect, intent)
                if effect and authorized.unasked:
                    outcome = await self._settle_aftermath(pending, outcome, effect, intent)
            elif effect and effect.entries and outcome.ok:
                outcome = _with_footer(outcome, f"Change {effect.id}.")
            for hook in self.hooks.later:
                outcome = dataclasses.replace(outcome, printed=capture.tail.decode(errors="replace"))
                outcome = _with_footer(outcome, await hook(call, intent, outcome))
            if outcome.ok and intent.effect != "read":
                repeats.after_change()
            advice = repeats.after_write(call, intent, outcome.verdict) if outcome.verdict and intent.writes else ""
            for instructed in self.instructions.reached(intent.paths):
                self.journal.record(instructed)
            if outcome.ok:
                self._conclude(pending, "ok", outcome, diff=intent.diff, advice=advice)
            else:
                self._conclude(pending, "failed", outcome, advice=advice)

    def _with_changes(self, outcome: ToolOutcome, effect: Effect | None, intent: Intent) -> ToolOutcome:
        """A command's outcome, with what the folder shows that it did."""
        if self.ledger.tracker.off:
            unknown = Verdict(
                "unverified", "only its exit status is known; listing or reading the files would settle it"
            )
            return dataclasses.replace(outcome, verdict=outcome.verdict or (unknown if outcome.ok else None))
        counted, detail = _changes_in_words(effect)
        if not counted:
            return outcome
        summary = " · ".join(filter(None, [outcome.summary, counted]))
        if outcome.ok and not outcome.verdict and not _hides_failure(intent):
            return dataclasses.replace(outcome, summary=summary, verdict=Verdict("verified", detail))
        # That files changed does not show that a command which failed, or may have, did its job.
        return _with_footer(dataclasses.replace(outcome, summary=summary), f"It made {detail}.")

    async def _settle_aftermath(
        self, pending: _PendingCall, outcome: ToolOutcome, effect: Effect, intent: Intent
    ) -> ToolOutcome:
        """Let the user take back what an unasked command destroyed. If the turn is stopped meanwhile, it stands."""
        pending.ran = outcome
        aftermath = Aftermath(self.journal, self.policy, self.approvals, self.ledger, self.agent)
        settled = await aftermath.settle(effect, intent)
        pending.answer = settled.told
        if not settled.taken_back:
            return outcome
        return dataclasses.replace(outcome, ok=False, summary=f"{outcome.summary} · taken back", verdict=None)

    async def _show_progress(self, pending: _PendingCall) -> None:
        shown = 0
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if pending.capture.size != shown:
                shown = pending.capture.size
                self.journal.emit(Progress(pending.call.id, pending.capture.tail[-1000:].decode(errors="replace")))

    @contextmanager
    def _concluding(self, pending: _PendingCall) -> Iterator[None]:
        """Turn whatever goes wrong with one call into its result."""
        try:
            yield
        except Exception as error:
            if pending.result is not None:  # it is the journal that failed
                raise
            message = str(error) if isinstance(error, Refusal) else traced(error)
            text = scrub(message)
            if isinstance(error, ToolError) and error.remedy:
                tool, advice = error.remedy
                if self.offers(tool):
                    text += f" {advice}"
            pending.capture.write(f"\n{text}" if pending.capture.size else text)
            if isinstance(error, Refusal):
                # The user's note on a card reaches the model as it was typed, without redaction.
                verbatim = scrub(message) if error.status == "declined" else None
                self._conclude(pending, error.status, ToolOutcome(ok=False, summary=error.summary), content=verbatim)
            else:
                self._conclude(pending, "failed", ToolOutcome(ok=False, summary=message.partition("\n")[0]))

    def _conclude(
        self,
        pending: _PendingCall,
        status: CallStatus,
        outcome: ToolOutcome,
        diff: str = "",
        advice: str = "",
        content: str | None = None,
    ) -> None:
        """Close the call's evidence and record its one result. `content` replaces what the model would be shown."""
        capture = pending.capture
        verdict = outcome.verdict
        capture.close()
        said = f" Verdict: {verdict.state} ({verdict.detail}).{advice}" if verdict else ""
        footer = self.redactor.text(outcome.footer + said).strip()
        if pending.answer:  # the user's note reaches the model as it was typed
            footer = f"{footer} {scrub(pending.answer)}"
        view, cut = model_view(capture, footer, self.offers("retrieve"), self.evidence.open, numbered=outcome.numbered)
        if cut and outcome.whole:
            view = scrub(self.redactor.text(outcome.whole)) + (f"\n[{footer}]" if footer else "")
            cut = False
        if outcome.command and not cut:  # the note on a cut names the evidence already
            view = f"{view.removesuffix(']')} Evidence {capture.id}.]"
        pending.result = ToolResult(
            id=pending.call.id,
            status=status,
            evidence=capture.id,
            content=content if content and not cut else view,
            summary=self.redactor.text(outcome.summary),
            size=capture.size,
            cut=cut,
            verdict=verdict,
            diff=diff[:_DIFF_CHARACTERS],
            seen=outcome.seen,
            command=outcome.command,
        )
        self.journal.record(pending.result)


def _with_footer(outcome: ToolOutcome, more: str) -> ToolOutcome:
    return dataclasses.replace(outcome, footer=f"{outcome.footer} {more}".strip())


def _changes_in_words(effect: Effect | None) -> tuple[str, str]:
    """What a command changed: in figures for the user, and with its id and paths for the model. Empty if nothing."""
    if effect is None:
        return "", ""
    changes = [entry.original for entry in effect.entries.values()]
    names = names_of(changes)
    figures = tally(changes)
    refs = effect.refs[:_MOST_REFS]
    detail = f"change {effect.id}: {'; '.join(filter(None, [figures, *refs]))}"
    if names:
        detail += f": {some_of(names, _MOST_NAMED_PATHS)}"
    if names and all(name.endswith("/") for name in names):  # "deleted 47 files" would alarm, of an install
        figures += f" in {some_of(names, 1)}"
    return "; ".join(filter(None, [figures, *refs])), detail


def _hides_failure(intent: Intent) -> bool:
    """Whether a line's exit status is not that of its real work, as in `make | tail` or `make || true`."""
    line = intent.shell
    if line is None or "pipefail" in line.command:
        return False
    working = [re.escape(part.text) for part in line.parts if part.concern]
    return any(re.search(rf"{text}(\s*\d?>&\d|\s*\d?>\s*[\w./-]+)*\s*\|", line.command) for text in working)


async def _join(tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.gather(*tasks)
    tasks.clear()
