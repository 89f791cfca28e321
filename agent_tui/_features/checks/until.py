"""Working in laps until a gate passes. What the agent says of its work decides nothing."""

import re
import shutil
import subprocess
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec import Struct

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.settings import Amount, Count
from agent_tui._features.checks.guarded import Guarded
from agent_tui._features.checks.judges import by_predicate, judged
from agent_tui._features.checks.laps import FATAL, Laps
from agent_tui._protocol.errors import AgentError, ToolError
from agent_tui._protocol.events import FeatureState, Notice
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread

_IDLE_LAPS = 3
_FIRST_PROGRAM = re.compile(r"(?:cd [\w./-]+ *&& *)?([\w.+-]+)(?: +[^ (]| *$)")
"""One that is looked for on the PATH. A script that is named by its path may be for the agent to write."""
_RULES = (
    "[You are done only when this gate passes: {}\nIt is run for you each time that you stop. Mend the work itself: "
    "changing an existing test{} ends the job with an error.]"
)


@dataclass(frozen=True)
class Ruling:
    passed: bool
    summary: str
    output: str


Gate = Callable[[], Awaitable[Ruling]]
"""Raises `AgentError` where it cannot say."""


class Terms(Struct, frozen=True):
    """`protect` and `unprotect` are patterns as in .gitignore."""

    laps: Count = 10
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    timeout: Amount = 600
    unsandboxed: bool = False


def command_gate(context: FeatureContext, command: str, terms: Terms) -> Gate:
    """It runs what the agent wrote, so it is sandboxed like the agent's own commands, though it does not ask."""

    async def gate() -> Ruling:
        arguments = {"command": command, "timeout": terms.timeout, "outside_sandbox": terms.unsandboxed}
        result = await context.call("shell", arguments, "user")
        missing = re.search(r"([^\s:/]+): command not found", result.content)
        unknown = missing and result.summary.startswith("exit 127") and missing[1] in command.split()
        ran = result.ok or (result.status == "failed" and result.summary.startswith(("exit", "killed", "timed")))
        if not ran or (missing and unknown and not shutil.which(missing[1])):
            raise AgentError(f"The gate could not run: {one_line(missing[0] if missing else result.summary)}.")
        return Ruling(result.ok, result.summary.partition(" · ")[0], result.content)

    return gate


def function_gate(check: Callable[[], object]) -> Gate:
    async def gate() -> Ruling:
        judgement = await judged(by_predicate(lambda _: check()), "", "")
        return Ruling(judgement.status == "satisfied", "it did not return True", judgement.critique)

    return gate


class Until:
    """With a goal in the turn's message the agent works first; without one, the gate's failure is the goal."""

    def __init__(
        self, context: FeatureContext, command: str, terms: Terms, has_goal: bool, gate: Gate | None = None
    ) -> None:
        self.laps = Laps(context, f"Until {command}")
        self._context, self._command, self._terms, self._has_goal = context, command, terms, has_goal
        self._is_command = gate is None
        self._gate = gate or command_gate(context, command, terms)
        self._guarded = Guarded(context.folder, command * self._is_command, terms.protect, terms.unprotect)
        self._ruling: Ruling | None = None
        self._most = terms.laps

    async def run(self) -> TurnEnd:
        if self._is_command:
            self._context.record(FeatureState("gate", {"command": self._context.redacted(self._command)}))
        return await self.laps.summed_up(self._run)

    async def _run(self) -> TurnEnd:
        laps = self.laps
        if not laps.all and not self._ruling:
            if self._has_goal and self._is_command:
                await self._require_runnable()
                most = count(self._most, "lap")  # the turn opens with the goal, which does not show that it is gated
                self._context.record(
                    Notice(self._context.redacted(f"Working until {self._command} passes, in at most {most}."))
                )
            self._ruling = None if self._has_goal else await self._gate()
            if self._ruling and self._ruling.passed:
                self._context.report("The gate passes already, so nothing was done.")
                return TurnEnd("end")
            await self._guarded.changed()
        self._most += self._terms.laps * (len(laps.all) >= self._most)  # after a top-up
        while len(laps.all) < self._most:
            if spent := self._context.overspent():
                return spent
            lap = await laps.work(self._note())
            if lap.turn_end.stop in FATAL:
                return lap.turn_end
            if turn_end := await self._check():
                return turn_end
            idle = len(laps.all) >= _IDLE_LAPS and not any(each.files for each in laps.all[-_IDLE_LAPS:])
            if idle and self._context.sees_changes:
                return TurnEnd("stuck", f"No file has changed in {_IDLE_LAPS} laps, and the gate still fails.")
        return TurnEnd(
            "max_steps", f"The gate still fails after {count(self._most, 'lap')}.", count(self._terms.laps, "lap")
        )

    async def _require_runnable(self) -> None:
        """So that no lap is paid for under a gate that will be denied, or whose program is mistyped."""
        try:
            await self._context.check("shell", {"command": self._command})
        except ToolError as error:
            raise AgentError(f"The gate could not run. {error}") from error
        if (program := _FIRST_PROGRAM.match(self._command)) and "||" not in self._command:
            look = ["bash", "-c", 'command -v -- "$0"', program[1]]
            found = await in_thread(
                lambda: subprocess.run(look, env=self._context.environment, capture_output=True).stdout
            )
            if not found:
                raise AgentError(f"The gate could not run: {program[1]}: command not found.")

    async def _check(self) -> TurnEnd | None:
        if turn_end := await self._tampering():
            return turn_end
        ruling = self._ruling = await self._gate()
        if turn_end := await self._tampering():  # by the code that the gate ran
            return turn_end
        verdict = "passed" if ruling.passed else f"failed ({ruling.summary})"
        self.laps.rule("done" if ruling.passed else "failed", verdict, ruling.output)
        return TurnEnd("end") if ruling.passed else None

    async def _tampering(self) -> TurnEnd | None:
        effects = self._context.changes.of_turn(self._context.turn)
        created = (
            name for effect in effects for name, entry in effect.entries.items()
            if entry.original.before.kind == "absent"
        )  # fmt: skip
        if not (changed := await self._guarded.changed(created)):
            return None
        names = ", ".join(one_line(name, 80) for name in changed[:5]) + ", ..." * (len(changed) > 5)
        self.laps.rule("failed", f"protected files changed: {names}", "")
        return TurnEnd(
            "error",
            f"Protected files were changed, so the gate proves nothing: {names}. Undo takes the turn back, and "
            "--unprotect PATTERN lets such a file be changed.",
        )

    def _note(self) -> str:
        others = ", ".join(pattern.lstrip("/") for pattern in self._guarded.patterns)
        rules = _RULES.format(self._command, f", or {others}," * bool(others)) if not self.laps.all else ""
        if self._ruling is None:
            return rules
        failure = f"[The gate {self._command} fails ({self._ruling.summary}), so the work is not done. It printed:]"
        return f"{rules}\n{failure}\n{self._ruling.output}".strip()
