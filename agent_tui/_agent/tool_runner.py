"""The one route for every call: validate, policy, ask, record intent, run, read back, redact, keep, record outcome."""

import asyncio
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent_tui._agent.approvals import Approvals
from agent_tui._agent.authorizer import Authorizer, Origin, Refusal, usable
from agent_tui._agent.context.history import INTERRUPTED
from agent_tui._agent.context.instructions import Instructions
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.on_demand import the_pair
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.result_view import model_view
from agent_tui._ledger.effect_index import Effect
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.policy import Policy
from agent_tui._protocol.changes import in_git, tally, worth_naming
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.events import CallStatus, Notice, Progress, ToolResult
from agent_tui._protocol.interfaces import Action, Log, Tool, ToolOutcome
from agent_tui._protocol.messages import Call, ToolSpec
from agent_tui._protocol.text import one_line, scrub
from agent_tui._store.evidence import Capture, Evidence
from agent_tui._store.redact import Redactor
from agent_tui._system.threads import finish, stop_all

_OVERLAP = 8
_PROGRESS_SECONDS = 0.2
_DIFF_CHARACTERS = 20_000
_NAMED = 8


@dataclass
class _PendingCall:
    """One call on its way."""

    call: Call
    capture: Capture
    started: bool = False
    result: ToolResult | None = None


@dataclass
class ToolRunner:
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
    """A family's routes share it, so that each change has one author."""
    agent: str = ""
    """A child's name, for its cards."""

    @property
    def authorizer(self) -> Authorizer:
        return Authorizer(self.tools, self.journal, self.policy, self.approvals, self.ledger, self.hooks, self.agent)

    @property
    def offered(self) -> tuple[ToolSpec, ...]:
        """The tools of a request."""
        tools = usable(self.tools, self.policy)
        return (*(tool.spec for tool in tools if not tool.on_demand), *the_pair(tools))

    def offers(self, name: str) -> bool:
        return name in self.tools and not self.policy.refusal(name, self.tools[name].effect)

    async def run(
        self, calls: list[Call], turn: int, repeats: Repeats, origin: Origin = "model", serial: bool = False
    ) -> list[tuple[Call, ToolResult]]:
        """Give every call exactly one result. Reads overlap; anything else waits for all before it, and runs alone."""
        batch = [self._pending(call) for call in calls]
        reads: list[asyncio.Task[None]] = []
        authorizer = self.authorizer
        try:
            for pending in batch:
                tool = self.tools.get(pending.call.name)
                if len(reads) >= (1 if serial else _OVERLAP) or (tool and tool.effect != "read"):
                    await _join(reads)
                with self._concluding(pending):
                    action = await authorizer.authorize(pending.call, repeats, origin, partial(_join, reads))
                    work = partial(self._execute, pending, action, turn, repeats)
                    if action.intent.effect == "read":
                        reads.append(asyncio.create_task(work()))
                        continue
                    async with self.changing:  # a change to files is short, and is never left half done
                        await (finish(work()) if action.intent.writes or action.atomic else work())
            await _join(reads)
        finally:
            try:
                await stop_all(reads)
            finally:
                for pending in (pending for pending in batch if pending.result is None):
                    footer = "Stopped before it finished." if pending.started else "Not run: the turn was stopped."
                    self._conclude(
                        pending, "cancelled" if pending.started else "skipped", ToolOutcome(False, "", footer)
                    )
        return [(pending.call, pending.result) for pending in batch if pending.result]

    def skip(self, calls: list[Call], why: str) -> None:
        for call in calls:
            self._conclude(self._pending(call), "skipped", ToolOutcome(False, why, f"Not run: {why}."))

    async def settle(self) -> None:
        await self.ledger.tracker.sync()

    def interrupted(self, calls: list[Call]) -> None:
        for call in calls:
            self._conclude(self._pending(call), "interrupted", ToolOutcome(False, "", INTERRUPTED))

    def _pending(self, call: Call) -> _PendingCall:
        return _PendingCall(call, self.evidence.create(self.redactor.text))

    async def _execute(self, pending: _PendingCall, action: Action, turn: int, repeats: Repeats) -> None:
        call, capture, intent = pending.call, pending.capture, action.intent
        if intent.shell:
            capture.redact = self.redactor.for_line(intent.shell)
        recorded = intent.effect != "read" and not intent.keeps_own_record
        progress = asyncio.create_task(self._show_progress(pending))
        with self._concluding(pending):
            try:
                async with self.ledger.recording(call.id, turn, intent) if recorded else nullcontext() as recording:
                    pending.started = True
                    outcome = await action.run(capture)
                    if recording:
                        recording.left, recording.values = outcome.left, outcome.values
                    for hook in self.hooks.after:
                        said = await hook(call, intent, outcome)
                        outcome = dataclasses.replace(outcome, footer=f"{outcome.footer} {said}".strip())
            finally:
                progress.cancel()
            effect = self.ledger.effect_index.effects.get(recording.effect) if recording else None
            if intent.is_command:
                outcome = self._with_changes(outcome, effect, intent)
            elif effect and effect.entries and outcome.ok:
                outcome = dataclasses.replace(outcome, footer=f"{outcome.footer} Change {effect.id}.")
            if outcome.ok and intent.effect != "read":
                repeats.after_change()
            advice = repeats.after_write(call, intent, outcome.verdict) if outcome.verdict and intent.writes else ""
            for instructed in self.instructions.reached(intent.paths):
                self.journal.record(instructed)
            self._conclude(
                pending, "ok" if outcome.ok else "failed", outcome, intent.diff if outcome.ok else "", advice
            )

    def _with_changes(self, outcome: ToolOutcome, effect: Effect | None, intent: Intent) -> ToolOutcome:
        """A command's outcome, with what the folder shows that it did."""
        if self.ledger.tracker.off:
            unknown = Verdict(
                "unverified", "only its exit status is known; listing or reading the files would settle it"
            )
            return dataclasses.replace(outcome, verdict=outcome.verdict or (unknown if outcome.ok else None))
        if effect is None or not effect.entries:
            return outcome
        changes = [entry.original for entry in effect.entries.values()]
        named, folder = worth_naming(changes), self.policy.folder
        said = "; ".join(filter(None, [tally(changes), *effect.refs[:3]]))
        # What asked or was allowed by name needs no warning.
        paths = [folder.root / each.path for each in changes if "dir" not in (each.before.kind, each.after.kind)]
        if self.policy.mode == "undoable" and (
            found := self.policy.protected([p for p in paths if _may_run(p, intent)])
        ):
            warning = (
                f"That command changed {one_line(folder.name(found[0]))}, and {found[1]}. See {effect.id} in /ledger."
            )
            self.journal.record(Notice(warning, "warning"))
        if not said:
            return outcome
        names = ", ".join(one_line(each.path, 100) for each in named[:_NAMED]) + ", ..." * (len(named) > _NAMED)
        verdict = Verdict("verified", f"change {effect.id}: {said}{f': {names}' * bool(names)}")
        summary = " · ".join(filter(None, [outcome.summary, said]))
        return dataclasses.replace(outcome, summary=summary, verdict=outcome.verdict or verdict)

    async def _show_progress(self, pending: _PendingCall) -> None:
        shown = 0
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if shown != (shown := pending.capture.size):
                self.journal.emit(Progress(pending.call.id, pending.capture.tail[-1000:].decode(errors="replace")))

    @contextmanager
    def _concluding(self, pending: _PendingCall) -> Iterator[None]:
        """Whatever goes wrong with one call becomes its result."""
        try:
            yield
        except Exception as error:
            if pending.result is not None:  # it is the journal that failed
                raise
            message = str(error) if isinstance(error, Refusal) else describe(error)
            remedy = error.remedy if isinstance(error, ToolError) else None
            advice = f" {remedy[1]}" if remedy and self.offers(remedy[0]) else ""
            pending.capture.write(("\n" if pending.capture.size else "") + scrub(message) + advice)
            if isinstance(error, Refusal):
                verbatim = scrub(message) if error.status == "declined" else None
                self._conclude(pending, error.status, ToolOutcome(False, error.summary), content=verbatim)
            else:
                self._conclude(pending, "failed", ToolOutcome(False, message.partition("\n")[0]))

    def _conclude(
        self,
        pending: _PendingCall,
        status: CallStatus,
        outcome: ToolOutcome,
        diff: str = "",
        advice: str = "",
        content: str | None = None,
    ) -> None:
        capture, verdict = pending.capture, outcome.verdict
        capture.close()
        said = f" Verdict: {verdict.state} ({verdict.detail}).{advice}" if verdict else ""
        view, cut = model_view(capture, self.redactor.text(outcome.footer + said).strip(), self.offers("retrieve"))
        result = ToolResult(
            pending.call.id,
            status,
            capture.id,
            view,
            self.redactor.text(outcome.summary),
            capture.size,
            cut,
            verdict,
            diff[:_DIFF_CHARACTERS],
            outcome.seen,
            outcome.command,
        )
        pending.result = replace(result, content=content) if content and not cut else result
        self.journal.record(pending.result)


def _may_run(path: Path, intent: Intent) -> bool:
    """Of git's own files, only settings and hooks do."""
    inside = in_git(str(path))
    return (
        path not in intent.paths
        and (not inside or path.name == "config" or "hooks/" in inside[1])
        and path.suffix != ".sample"
    )


async def _join(tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.gather(*tasks)
    tasks.clear()
