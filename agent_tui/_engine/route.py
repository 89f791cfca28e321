"""The one route for every call: validate, policy, ask, record intent, run, read back, redact, keep, record outcome."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from msgspec.structs import replace

from agent_tui._context.history import INTERRUPTED
from agent_tui._context.instructions import Instructions
from agent_tui._engine.approvals import Approvals, card_for
from agent_tui._engine.repeats import Repeats
from agent_tui._engine.view import model_view
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.gate import Decision, Gate
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.events import CallStatus, Decided, Progress, ToolResult
from agent_tui._protocol.interfaces import Action, Outcome, Tool
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line, scrub
from agent_tui._store.evidence import Capture, Evidence
from agent_tui._store.journal import Journal
from agent_tui._store.redact import Redactor
from agent_tui._workspace.threads import finish

_OVERLAP = 8
_PROGRESS_SECONDS = 0.2
_DIFF_CHARACTERS = 20_000
_UNATTENDED = (
    "Declined: this call needs the user's approval ({}), and there is no screen on which to ask. It did not run. "
    "Tell the user; they can allow it with a rule or with --approve."
)


@dataclass
class _Passage:
    """One call on its way."""

    call: Call
    capture: Capture
    started: bool = False
    result: ToolResult | None = None


class _Refusal(Exception):
    def __init__(self, status: CallStatus, message: str, summary: str) -> None:
        super().__init__(message)
        self.status = status
        self.summary = summary


@dataclass
class Route:
    tools: dict[str, Tool]
    journal: Journal
    gate: Gate
    approvals: Approvals
    ledger: Ledger
    evidence: Evidence
    redactor: Redactor
    instructions: Instructions

    async def run(self, calls: list[Call], turn: int, repeats: Repeats) -> list[tuple[Call, ToolResult]]:
        """Give every call exactly one result. Reads overlap; anything else waits for all before it, and runs alone."""
        passages = [self._passage(call) for call in calls]
        reads: list[asyncio.Task[None]] = []
        try:
            for passage in passages:
                tool = self.tools.get(passage.call.name)
                if len(reads) >= _OVERLAP or (tool and tool.effect != "read"):
                    await _join(reads)
                with self._concluding(passage):
                    action = await self._admit(passage.call, repeats, reads)
                    work = self._execute(passage, action, turn, repeats)
                    if action.intent.effect == "read":
                        reads.append(asyncio.create_task(work))
                    else:  # a change to files is short, and is never left half done
                        await (finish(work) if action.intent.writes else work)
            await _join(reads)
        finally:
            for task in reads:
                task.cancel()
            try:
                await finish(asyncio.gather(*reads, return_exceptions=True))
            finally:
                for passage in (passage for passage in passages if passage.result is None):
                    footer = "Stopped before it finished." if passage.started else "Not run: the turn was stopped."
                    self._conclude(passage, "cancelled" if passage.started else "skipped", Outcome(False, "", footer))
        return [(passage.call, passage.result) for passage in passages if passage.result]

    def skip(self, calls: list[Call], why: str) -> None:
        for call in calls:
            self._conclude(self._passage(call), "skipped", Outcome(False, why, f"Not run: {why}."))

    def interrupted(self, calls: list[Call]) -> None:
        for call in calls:
            self._conclude(self._passage(call), "interrupted", Outcome(False, "", INTERRUPTED))

    def _passage(self, call: Call) -> _Passage:
        return _Passage(call, self.evidence.create(self.redactor.text))

    async def _admit(self, call: Call, repeats: Repeats, reads: list[asyncio.Task[None]]) -> Action:
        action = await self._prepare(call)
        intent = action.intent
        if objection := repeats.objection(call, intent):
            raise ToolError(objection)
        decision = self._decide(call, intent, self.gate.judge(intent))
        if intent.effect != "read" or decision.action == "ask":
            await _join(reads)
        if decision.action == "allow":
            return action
        if not self.approvals.attended:
            raise _Refusal("declined", _UNATTENDED.format(decision.reason), f"needs approval: {decision.reason}")
        answer = await self.approvals.ask(card_for(call.id, intent, decision))
        if answer.choice == "decline":
            note = f" Their note: {answer.note}" if answer.note else " Do not try it another way; ask them if unsure."
            raise _Refusal("declined", f"The user declined this call, so it did not run.{note}", answer.note)
        action = await self._prepare(call)
        if action.intent != intent:
            raise ToolError("Its target changed while the user was being asked, so it did not run. Look again first.")
        return action

    async def _prepare(self, call: Call) -> Action:
        tool = self.tools.get(call.name)
        if tool is None:
            offered = [name for name, each in self.tools.items() if not self.gate.refusal(name, each.effect)]
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {', '.join(offered)}.")
        if refusal := self.gate.refusal(call.name, tool.effect):
            self._decide(call, Intent(call.name, tool.effect, ""), Decision("deny", refusal))
        if call.malformed is not None:
            raise ToolError(
                f"The arguments were not a complete JSON object, so nothing ran: {one_line(call.malformed)}"
            )
        try:
            return await asyncio.to_thread(tool.prepare, call.arguments)
        except ToolError as error:
            if error.intent and (decision := self.gate.judge(error.intent)).action == "deny":
                self._decide(call, error.intent, decision)
            raise

    def _decide(self, call: Call, intent: Intent, decision: Decision) -> Decision:
        """Record what the gate said, and raise if that is no."""
        self.journal.record(Decided(call.id, intent.effect, intent.subject, decision.action, decision.reason))
        if decision.action == "deny":
            raise _Refusal("denied", f"Denied by policy: {decision.reason}. It did not run.", decision.reason)
        return decision

    async def _execute(self, passage: _Passage, action: Action, turn: int, repeats: Repeats) -> None:
        call, capture, intent = passage.call, passage.capture, action.intent
        if intent.shell:
            capture.redact = self.redactor.for_line(intent.shell)
        recording = nullcontext() if intent.effect == "read" else self.ledger.recording(call.id, turn, intent)
        progress = asyncio.create_task(self._show_progress(passage))
        with self._concluding(passage):
            try:
                async with recording:
                    passage.started = True
                    outcome = await action.run(capture)
            finally:
                progress.cancel()
            if outcome.ok and intent.effect != "read":
                repeats.after_change()
            advice = repeats.after_write(call, intent, outcome.verdict) if outcome.verdict and intent.writes else ""
            for instructed in self.instructions.reached(intent.paths):
                self.journal.record(instructed)
            self._conclude(
                passage, "ok" if outcome.ok else "failed", outcome, intent.diff if outcome.ok else "", advice
            )

    async def _show_progress(self, passage: _Passage) -> None:
        shown = 0
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if shown != (shown := passage.capture.size):
                self.journal.emit(Progress(passage.call.id, passage.capture.tail[-1000:].decode(errors="replace")))

    @contextmanager
    def _concluding(self, passage: _Passage) -> Iterator[None]:
        """Whatever goes wrong with one call becomes its result."""
        try:
            yield
        except Exception as error:
            if passage.result is not None:  # it is the journal that failed
                raise
            message = str(error) if isinstance(error, _Refusal) else describe(error)
            passage.capture.write(("\n" if passage.capture.size else "") + scrub(message))
            if isinstance(error, _Refusal):
                verbatim = scrub(message) if error.status == "declined" else None
                self._conclude(passage, error.status, Outcome(False, error.summary), content=verbatim)
            else:
                self._conclude(passage, "failed", Outcome(False, message.partition("\n")[0]))

    def _conclude(
        self,
        passage: _Passage,
        status: CallStatus,
        outcome: Outcome,
        diff: str = "",
        advice: str = "",
        content: str | None = None,
    ) -> None:
        capture, verdict = passage.capture, outcome.verdict
        capture.close()
        said = f" Verdict: {verdict.state} ({verdict.detail}).{advice}" if verdict else ""
        view, cut = model_view(capture, self.redactor.text(outcome.footer + said).strip())
        result = ToolResult(
            passage.call.id, status, capture.id, view, self.redactor.text(outcome.summary), capture.size, cut,
            verdict, diff[:_DIFF_CHARACTERS], outcome.seen,
        )  # fmt: skip
        passage.result = replace(result, content=content) if content and not cut else result
        self.journal.record(passage.result)


async def _join(tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.gather(*tasks)
    tasks.clear()
