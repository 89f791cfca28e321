"""A turn in which the main agent works in laps until a gate passes."""

from collections.abc import Callable

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Work
from agent_tui._features.checks.driver import CheckedWork, Driver, Ruling
from agent_tui._features.checks.gate import Check, Gate, GateState, Terms, with_reasons
from agent_tui._features.checks.judges import by_predicate, judged
from agent_tui._features.checks.laps import FATAL, Halted, Laps
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext

_IDLE_LAPS = 3
_FAILURE_LINES = 25
_FAILURE_CHARACTERS = 2500
_RULES = (
    "[You are done only when this gate passes: {}\nIt is run for you each time that you stop. Fix the work itself. "
    "You may add tests and dependencies, but not change, skip or remove an existing test, or change the checker.]"
)


def function_gate(check: Callable[[], object]) -> Check:
    """Make a gate of a function that returns True, False, or a text that says what is wrong."""

    async def gate() -> Ruling:
        judgement = await judged(by_predicate(lambda _: check()), "", "")
        return Ruling(judgement.status == "satisfied", "it did not return True", judgement.critique)

    return gate


class Until(CheckedWork):
    """The work of /until. The gate is the shell line `command`, unless a `gate` is given, which `command` then names.

    With a goal in the turn's message the agent works on that. Without one, the gate's failure is the goal.
    """

    def __init__(
        self, context: FeatureContext, command: str, terms: Terms, has_goal: bool, gate: Check | None = None
    ) -> None:
        self._context = context
        self._name = command
        self._terms = terms
        self._has_goal = has_goal
        self._gate = Gate(context, GateState(command, terms), gate)
        self._laps = Laps(context, f"Until {command}")
        self._driver = Driver(self, idle_limit=_IDLE_LAPS)
        self._max_laps = terms.laps
        self._has_begun = False

    @classmethod
    def taken_up(cls, context: FeatureContext, state: GateState) -> "Until":
        """Go on under an earlier gate, measuring against what it found before any work."""
        until = cls(context, state.command, state.terms, has_goal=True)
        until._gate.state = state
        return until

    async def run(self) -> TurnEnd:
        """Run the laps. After the user has topped up a cap, it is called again and goes on."""
        return await self._laps.run_and_show(self._run)

    async def run_after(self, work: Work) -> TurnEnd:
        """Have other work done under the gate. Laps follow only if it ends well and the gate then fails."""
        if not self._laps.all:  # or else it is done, and the laps were topped up
            await self._begin()
            with self._gate.holding():
                turn_end = await work()
            if turn_end.stop != "end":
                return turn_end
        return await self._laps.run_and_show(self._check_and_run)

    async def _check_and_run(self) -> TurnEnd:
        await self.require_untouched()
        self._driver.last = await self.check()
        await self.require_untouched()
        return self._passed() if self._driver.last.passed else await self._run()

    async def _run(self) -> TurnEnd:
        driver = self._driver
        await self._begin()
        if driver.laps >= self._max_laps:
            self._max_laps += self._terms.laps
        with self._gate.holding():
            ending = await driver.run(self._max_laps)
        if ending == "passed":
            return self._passed()
        self._report_halt()
        if ending == "idle":
            return TurnEnd("stuck", f"No file has changed in {_IDLE_LAPS} laps, and the gate still fails.")
        detail = f"The gate still fails after {count(self._max_laps, 'lap')}."
        return TurnEnd("max_steps", detail, top_up=count(self._terms.laps, "lap"))

    async def _begin(self) -> None:
        if self._has_begun:
            return
        ruling = await self._gate.begin(must_run=not self._has_goal)
        self._has_begun = True
        if ruling and not ruling.passed:
            self._driver.last = ruling
        if not self._has_goal:
            if ruling and ruling.passed:
                self._context.report("The gate passes already, so nothing was done. It proves nothing new.")
                raise Halted(TurnEnd("end"))
        elif self._gate.is_command:
            # The turn opens with the goal alone, which does not show that there is a gate.
            self._tell(f"Working until {self._name} passes, in at most {count(self._max_laps, 'lap')}.")
            if self._gate.state.passed_before:
                self._tell("The gate passes already, before any work.")

    def _tell(self, text: str) -> None:
        self._context.record(Notice(self._context.redacted(text)))

    def _passed(self) -> TurnEnd:
        state = self._gate.state
        if state.passed_before:
            if self._gate.new_tests:
                text = f"but for {count(self._gate.new_tests, 'new test')} it proves nothing about the goal"
            else:
                text = "it proves nothing about the goal"
            self._context.record(Notice(f"The gate passed before any work too, so {text}.", "warning"))
        return TurnEnd("end")

    def _report_halt(self) -> None:
        """Give what was tried and what still fails as the turn's answer."""
        last = self._driver.last
        if last is None or not self._laps.all:
            return
        output = "\n".join(last.output.strip().splitlines()[-_FAILURE_LINES:])[-_FAILURE_CHARACTERS:]
        lines = ["**What was tried**", "", *self._laps.account(), ""]
        lines += [f"**What still fails:** `{self._name}` ({last.detail})", "", "````", output, "````"]
        self._context.report("\n".join(lines))

    # What the driver calls.

    def before_lap(self) -> None:
        if spent := self._context.overspent():
            self._report_halt()
            raise Halted(spent)

    async def work(self, last: Ruling | None) -> bool:
        lap = await self._laps.work(self._note(last))
        if lap.turn_end.stop in FATAL:
            raise Halted(lap.turn_end)
        # In a folder that is not tracked, any lap may have changed something.
        return bool(lap.files) or not self._context.sees_changes

    async def check(self) -> Ruling:
        return await self._gate.check()

    async def require_untouched(self) -> None:
        weakened = await self._gate.weakened()
        if not weakened:
            return
        if self._laps.awaits_verdict:
            self._laps.add_verdict("failed", f"protected files changed: {with_reasons(weakened)}")
        detail = (
            f"Protected files were changed, so the gate proves nothing: {with_reasons(weakened)}. "
            "Undo takes the turn back, and --unprotect PATTERN lets such a file be changed."
        )
        raise Halted(TurnEnd("error", detail))

    def record(self, ruling: Ruling) -> None:
        if ruling.passed:
            verdict = "passed, as it did before any work" if self._gate.state.passed_before else "passed"
            self._laps.add_verdict("done", verdict, ruling.output)
        else:
            self._laps.add_verdict("failed", f"failed ({ruling.detail})", ruling.output)

    def _note(self, last: Ruling | None) -> str:
        """Write what opens a lap: the rules in the first one, and the gate's last failure if there is one."""
        parts = []
        if not self._laps.all:
            parts.append(_RULES.format(self._name))
            if self._terms.protect:
                parts.append(f"[Leave these as they are: {', '.join(self._terms.protect)}]")
        if last:
            parts.append(f"[The gate {self._name} fails ({last.detail}), so the work is not done. It printed:]")
            parts.append(last.output)
        return "\n".join(parts).strip()
