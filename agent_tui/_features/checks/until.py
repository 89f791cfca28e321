"""A turn in which the main agent works in laps until a gate passes."""

from collections.abc import Awaitable, Callable, Iterator

from msgspec import Struct

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.settings import Amount, Count
from agent_tui._features.checks.command import DEFAULT_SECONDS, CommandCheck
from agent_tui._features.checks.driver import CheckedWork, Driver, Ruling
from agent_tui._features.checks.judges import by_predicate, judged
from agent_tui._features.checks.laps import FATAL, Halted, Laps
from agent_tui._features.checks.protected import ProtectedFiles
from agent_tui._protocol.errors import AgentError, ToolError
from agent_tui._protocol.events import FeatureState, Notice
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext

_IDLE_LAPS = 3
_NAMED_FILES = 5
_RULES = (
    "[You are done only when this gate passes: {}\nIt is run for you each time that you stop. Mend the work itself: "
    "changing an existing test{} ends the job with an error.]"
)

Gate = Callable[[], Awaitable[Ruling]]
"""Checks the folder as it is now. Raises `AgentError` where it cannot tell."""


class Terms(Struct, frozen=True):
    """The options of /until. `protect` and `unprotect` are patterns as in .gitignore."""

    laps: Count = 10
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    timeout: Amount = DEFAULT_SECONDS
    unsandboxed: bool = False


def function_gate(check: Callable[[], object]) -> Gate:
    """Make a gate of a function that returns True, False, or a text that says what is wrong."""

    async def gate() -> Ruling:
        judgement = await judged(by_predicate(lambda _: check()), "", "")
        return Ruling(judgement.status == "satisfied", "it did not return True", judgement.critique)

    return gate


class Until(CheckedWork):
    """The work of /until. The gate is the shell line `command`, unless a `gate` is given, which `command` then names.

    With a goal in the turn's message the agent works first. Without one, the gate's failure is the goal.
    """

    def __init__(
        self, context: FeatureContext, command: str, terms: Terms, has_goal: bool, gate: Gate | None = None
    ) -> None:
        self._context = context
        self._name = command
        self._terms = terms
        self._has_goal = has_goal
        self._command: CommandCheck | None = None
        if gate is None:
            self._command = CommandCheck(context, command, timeout=terms.timeout, unsandboxed=terms.unsandboxed)
            gate = self._command.run
        self._gate = gate
        line = command if self._command else ""
        self._protected = ProtectedFiles(context.folder, line, protect=terms.protect, unprotect=terms.unprotect)
        self._laps = Laps(context, f"Until {command}")
        self._driver = Driver(self, idle_limit=_IDLE_LAPS)
        self._max_laps = terms.laps

    async def run(self) -> TurnEnd:
        """Run the laps. After the user has topped up a cap, it is called again and goes on."""
        if self._command:
            self._context.record(FeatureState("gate", {"command": self._context.redacted(self._name)}))
        return await self._laps.run_and_show(self._run)

    async def _run(self) -> TurnEnd:
        driver = self._driver
        if not driver.laps and not driver.last:
            await self._begin()
        if driver.laps >= self._max_laps:
            self._max_laps += self._terms.laps
        match await driver.run(self._max_laps):
            case "passed":
                return TurnEnd("end")
            case "idle":
                return TurnEnd("stuck", f"No file has changed in {_IDLE_LAPS} laps, and the gate still fails.")
        detail = f"The gate still fails after {count(self._max_laps, 'lap')}."
        return TurnEnd("max_steps", detail, top_up=count(self._terms.laps, "lap"))

    async def _begin(self) -> None:
        if not self._has_goal:
            self._driver.last = await self._gate()
            if self._driver.last.passed:
                self._context.report("The gate passes already, so nothing was done.")
                raise Halted(TurnEnd("end"))
        elif self._command:
            await _require_runnable(self._command)
            # The turn opens with the goal alone, which does not show that there is a gate.
            text = f"Working until {self._name} passes, in at most {count(self._max_laps, 'lap')}."
            self._context.record(Notice(self._context.redacted(text)))
        await self._protected.take_baseline()

    # What the driver calls.

    def before_lap(self) -> None:
        if spent := self._context.overspent():
            raise Halted(spent)

    async def work(self, last: Ruling | None) -> bool:
        lap = await self._laps.work(self._note(last))
        if lap.turn_end.stop in FATAL:
            raise Halted(lap.turn_end)
        # In a folder that is not tracked, any lap may have changed something.
        return bool(lap.files) or not self._context.sees_changes

    async def check(self) -> Ruling:
        return await self._gate()

    async def require_untouched(self) -> None:
        changed = await self._protected.changed(self._created_paths())
        if not changed:
            return
        names = ", ".join(one_line(name, 80) for name in changed[:_NAMED_FILES])
        if len(changed) > _NAMED_FILES:
            names += ", ..."
        self._laps.add_verdict("failed", f"protected files changed: {names}")
        detail = (
            f"Protected files were changed, so the gate proves nothing: {names}. Undo takes the turn back, and "
            "--unprotect PATTERN lets such a file be changed."
        )
        raise Halted(TurnEnd("error", detail))

    def record(self, ruling: Ruling) -> None:
        if ruling.passed:
            self._laps.add_verdict("done", "passed", ruling.output)
        else:
            self._laps.add_verdict("failed", f"failed ({ruling.detail})", ruling.output)

    def _created_paths(self) -> Iterator[str]:
        for effect in self._context.changes.of_turn(self._context.turn):
            for name, entry in effect.entries.items():
                if entry.original.before.kind == "absent":
                    yield name

    def _note(self, last: Ruling | None) -> str:
        """Write what opens a lap: the rules in the first one, and the gate's last failure if there is one."""
        parts = []
        if not self._laps.all:
            others = ", ".join(pattern.lstrip("/") for pattern in self._protected.patterns)
            parts.append(_RULES.format(self._name, f", or {others}," if others else ""))
        if last:
            parts.append(f"[The gate {self._name} fails ({last.detail}), so the work is not done. It printed:]")
            parts.append(last.output)
        return "\n".join(parts).strip()


async def _require_runnable(command: CommandCheck) -> None:
    """Raise if the gate will be denied or is mistyped, so that no lap is paid for in vain."""
    try:
        await command.require_allowed()
    except ToolError as error:
        raise AgentError(f"The gate could not run. {error}") from error
    await command.require_installed()
