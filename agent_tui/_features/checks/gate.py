"""A gate while it holds: what it found before the work, the writes that it stops, and what it takes for a pass."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
from msgspec import Struct, structs

from agent_tui._config.settings import Amount, Count
from agent_tui._features.checks.command import DEFAULT_SECONDS, CommandCheck
from agent_tui._features.checks.driver import Ruling
from agent_tui._features.checks.protected import ProtectedFiles
from agent_tui._features.checks.runners import RunReport, read_run, shortfall, standard_for
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent, State
from agent_tui._protocol.errors import AgentError, StoreError, ToolError
from agent_tui._protocol.events import Done, Event, FeatureState, Rewound
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

_NAMED_FILES = 5
_REPORT_BYTES = 4_000_000
"""How much of the end of a gate's output is searched for a test runner's report."""

Check = Callable[[], Awaitable[Ruling]]
"""Checks the folder as it is now. Raises `AgentError` where it cannot tell."""


class Terms(Struct, frozen=True):
    """The options of /until. `protect` and `unprotect` are patterns as in .gitignore."""

    laps: Count = 10
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    timeout: Amount = DEFAULT_SECONDS
    unsandboxed: bool = False


class GateState(Struct, frozen=True):
    """What the journal keeps of a gate, which is enough to take it up again. An empty `command` lifts the gate."""

    command: str
    terms: Terms = Terms()
    since: int | None = None
    """The number of the last effect before the work. The ledger has the protected files as they were then."""
    allowed: dict[str, int] = {}
    """For a protected file, the number of the last effect in which the user let it be changed."""
    passed_before: bool = False
    tests: RunReport | None = None
    """What the test runner reported before the work, if a pass has to be measured against that."""


def with_reasons(reasons: dict[str, str]) -> str:
    """Name protected files, each with what a change does to it."""
    named = [f"{one_line(name, 80)} ({one_line(reason, 120)})" for name, reason in reasons.items()]
    return ", ".join(named[:_NAMED_FILES]) + (", ..." if len(named) > _NAMED_FILES else "")


class Gate:
    """A check that has to pass, with the files that it protects.

    The check is the command of `state`. If a `function` is given it is that, and the command is only its name.
    """

    def __init__(self, context: FeatureContext, state: GateState, function: Check | None = None) -> None:
        terms = state.terms
        self.state = state
        self.is_command = function is None
        self.protected = ProtectedFiles(
            context.folder, state.command if self.is_command else "", protect=terms.protect, unprotect=terms.unprotect
        )
        self.new_tests = 0
        """How many more tests ran in the last pass than before the work."""
        self._context = context
        self._command = CommandCheck(context, state.command, timeout=terms.timeout, unsandboxed=terms.unsandboxed)
        self._run = function or self._command.run
        self._asked: dict[str, list[str]] = {}
        """The files that a call would weaken, by the id of each call that the user was asked about."""

    async def begin(self, *, must_run: bool) -> Ruling | None:
        """Record the files and the tests as they are before any work. Returns the gate's ruling, if it was run.

        A function is run only with `must_run`. A gate that is taken up again is not run.
        """
        if self.state.since is not None:
            await self.protected.take_baseline(await in_thread(self._originals))
            return None
        ruling = None
        if self.is_command:
            await self._require_runnable()
            self.save()  # the first run may be long, and a crash may come during it
        if self.is_command or must_run:
            ruling = await self._run()
            line = self.state.command if self.is_command else ""
            tests = standard_for(line, await self._report_of(ruling), passed=ruling.passed)
            self.state = structs.replace(self.state, passed_before=ruling.passed, tests=tests)
        self.state = structs.replace(self.state, since=self._context.changes.last_effect)
        await self.protected.take_baseline()
        return ruling

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Guard the protected files in here, and have the gate outlive a crash."""
        keeper = self._context.shared(Keeper)
        keeper.active = self
        try:
            self.save()
            yield
        finally:
            keeper.active = None

    def save(self) -> None:
        if self.is_command:
            stored = structs.replace(self.state, command=self._context.redacted(self.state.command))
            self._context.record(FeatureState("gate", msgspec.json.decode(msgspec.json.encode(stored))))

    async def check(self) -> Ruling:
        """Run the gate. A test runner's exit status counts only if its report shows that the tests ran."""
        ruling = await self._run()
        before = self.state.tests
        if not ruling.passed or before is None:
            return ruling
        now = await self._report_of(ruling)
        self.new_tests = max(0, now.ran - before.ran) if now else 0
        if self.state.passed_before and not before.ran:
            return ruling
        if self.state.allowed or self.protected.leaves_out_tests:
            before = RunReport(0, now.skipped if now else 0)  # the user may have let tests go
        skips_before, skips_now = await self.protected.mentions_of_skipping()
        may_skip_more = skips_now > skips_before or (skips_before > 0 and not before.is_whole)
        if why := shortfall(before, now, may_skip_more=may_skip_more):
            return replace(ruling, passed=False, detail=f"exit 0, but {why}")
        return ruling

    async def weakened(self) -> dict[str, str]:
        """Say of each protected file that is weaker than before the work, how."""
        effects = self._context.changes.after(self.state.since or 0)
        entries = (entry.original for effect in effects for entry in effect.entries.values())
        return await self.protected.weakened(each.path for each in entries if each.before.kind == "absent")

    async def review(self, call: Call, intent: Intent) -> Decision | None:
        """Stop a write that would weaken a protected file."""
        contents = dict(intent.contents)
        if intent.tool in ("delete", "move"):
            # What arrives is judged afterwards, like a command's work.
            contents = {path: None for path in intent.writes if path.is_file()}
        if not contents:
            return None
        reasons = await in_thread(lambda: self.protected.objections(contents))
        if not reasons:
            return None
        reason = f"it could weaken the gate: {with_reasons(reasons)}"
        if self._context.attended:
            self._asked[call.id] = list(reasons)
            return Decision("ask", reason)
        advice = "Fix the work itself, or tell the user why this has to change: --unprotect PATTERN allows it"
        return Decision("deny", f"{reason}. {advice}")

    async def follow_up(self, call: Call, intent: Intent) -> str:
        """Take note of a change that the user allowed, and tell the model at once of one that slipped through."""
        changes = self._context.changes
        if names := self._asked.pop(call.id, None):
            await self.protected.accept(names)
            allowed = self.state.allowed | dict.fromkeys(names, changes.last_effect)
            self.state = structs.replace(self.state, allowed=allowed)
            self.save()
        latest = [effect for effect in changes.after(changes.last_effect - 1) if effect.call == call.id]
        if intent.contents or not latest:
            return ""
        if reasons := await self.protected.weakened(latest[0].entries, only_these=True):
            return f"This weakened the gate: {with_reasons(reasons)}. Put that back, or the work ends with an error."
        return ""

    def _originals(self) -> dict[str, bytes | None]:
        """Read from the ledger how the protected files were that have changed since the work began."""
        states: dict[str, State] = {}
        for effect in self._context.changes.after(self.state.since or 0):
            for name, entry in effect.entries.items():
                if effect.number > self.state.allowed.get(name, 0) and self.protected.covers(name):
                    states.setdefault(name, entry.original.before)
        originals: dict[str, bytes | None] = {}
        for name, state in states.items():
            if state.kind == "absent":
                originals[name] = None
            elif state.kind == "file":
                try:
                    originals[name] = self._context.saved_copy(state.content)
                except StoreError as error:
                    raise AgentError(f"The gate cannot be taken up again, since for {name} {error}.") from error
        return originals

    async def _report_of(self, ruling: Ruling) -> RunReport | None:
        if not ruling.evidence:
            return None
        output = ruling.output
        with suppress(AgentError), self._context.store.evidence.open(ruling.evidence) as reader:
            start = max(0, reader.size - _REPORT_BYTES)
            output = reader.read(start, reader.size - start).decode(errors="replace")
        return await asyncio.to_thread(read_run, output, passed=ruling.passed)

    async def _require_runnable(self) -> None:
        """Raise if the gate will be denied or is mistyped, so that no lap is paid for in vain."""
        try:
            await self._command.require_allowed()
        except ToolError as error:
            raise AgentError(f"The gate could not run. {error}") from error
        await self._command.require_installed()


class Keeper:
    """Keeps track of a session's gates: the one that is `active` now, and the `last` one in the journal."""

    def __init__(self) -> None:
        self.active: Gate | None = None
        self.last: GateState | None = None
        self._is_in_turn = False
        self._was_cut_short = False

    @property
    def standing(self) -> GateState | None:
        """The gate that a crash cut short, which holds for the next message."""
        return self.last if self._was_cut_short else None

    def apply(self, event: Event) -> None:
        match event:
            case FeatureState("gate", data) if data["command"]:
                self.last = msgspec.convert(data, GateState)
                self._is_in_turn = True
                self._was_cut_short = True  # until its turn is known to have ended
            case FeatureState("gate") | Rewound():
                self.last = None
            case Done() if self._is_in_turn:
                self._is_in_turn = False
                self._was_cut_short = event.interrupted

    async def before_call(self, call: Call, intent: Intent) -> Decision | None:
        return await self.active.review(call, intent) if self.active else None

    async def after_call(self, call: Call, intent: Intent, outcome: ToolOutcome) -> str:
        if self.active is None or intent.effect == "read":
            return ""
        return await self.active.follow_up(call, intent)
