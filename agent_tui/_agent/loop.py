"""The agent's loop: ask the model, run its calls, and repeat until it has finished."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.context.history import History
from agent_tui._agent.detectors import ALONG_THE_WAY, AT_THE_END, EMPTY, RUNAWAY, WRAP_UP, Detector, Watch
from agent_tui._agent.limits import Limits, OutOfTime, TurnEnd
from agent_tui._agent.meter import Meter
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import Runaway, Stepper
from agent_tui._config.error_log import traced
from agent_tui._protocol.errors import BudgetError, ProviderError, StoreError
from agent_tui._protocol.events import Done, Event, Noted, Replied, Steered, ToolCalled, ToolResult, TurnStarted
from agent_tui._protocol.interfaces import Log
from agent_tui._protocol.messages import Call, Image, calls_of, text_of, unwrapped
from agent_tui._system.threads import finish

INTERRUPTED_TURN = "The agent was closed in the middle of this turn. Send a message to go on."
STOPPED_BEFORE = "the agent stopped before it"
"""Why a call is skipped after a crash."""
_HEAVY_SHARE = 0.6
_USUAL_OUTPUT_TOKENS = 8192
_TOO_LONG = "It does not fit the model's context window. Send a shorter message, /compact, or use a larger model."
UNFINISHED = {
    "max_tokens": TurnEnd("max_tokens", "The reply was cut at the model's output limit (see max_output_tokens)."),
    "refusal": TurnEnd("refusal", "The model refused to go on."),
    "context_exceeded": TurnEnd("context_exceeded", _TOO_LONG),
}


Work = Callable[[], Awaitable[TurnEnd]]


class Calls(Protocol):
    """What carries out the model's calls."""

    async def run(
        self, calls: list[Call], turn: int, repeats: Repeats, origin: Origin = "model", serial: bool = False
    ) -> list[tuple[Call, ToolResult]]: ...

    def skip(self, calls: list[Call], why: str) -> None: ...

    async def settle(self) -> None:
        """Finish recording what the turn's calls changed."""


@dataclass
class Loop:
    """Runs turns. It knows the model only as a `Stepper`, and the tools only as `Calls`."""

    journal: Log
    history: History
    stepper: Stepper
    tool_runner: Calls
    limits: Limits
    meter: Meter
    redact: Callable[[str], str]
    changed: Callable[[], Collection[str]]
    """The paths that the session's effects have changed."""
    steering: list[str] | None = None
    """What the user has said to the running turn. None where there is none."""
    runs_users_line: bool = False
    """Whether the call under way is a shell line that the user typed."""
    driver: Callable[[str], Awaitable[TurnEnd]] | None = None
    """An outside loop, which takes the place of `_steps`. It gets the user's message."""
    standing_work: Callable[[], Work | None] = lambda: None
    """Gives the work that a plain message is to start, if not the model's steps."""
    between: list[Callable[[], None]] = field(default_factory=list)
    """Called before each step: the one moment at which a note that comes from elsewhere can join the history."""
    at_end: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    """Asked when the model has finished. True goes on, and is for one that has left it a note."""
    closing: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Run before every `Done`, however the turn ends."""
    afterwards: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    """Run after those, unless the turn was stopped or broke off. They can be stopped."""
    said: str | None = None
    """The turn's latest text. None until the model has replied."""

    def apply(self, event: Event) -> None:
        if isinstance(event, Replied) and event.parts and not event.aside:
            self.said = text_of(event.parts) or self.said or ""
        elif isinstance(event, Noted) and event.report:
            self.said = event.text

    async def turn(
        self,
        text: str,
        *,
        resumed: bool = False,
        images: tuple[Image, ...] = (),
        work: Work | None = None,
        prepare: Callable[[], Awaitable[None]] | None = None,
        caller: str = "",
    ) -> TurnEnd:
        """Run one turn: `prepare`, and then the model's steps, or `work` in their place."""
        self.steering = []

        def start() -> TurnStarted:
            number = self.history.turn if resumed else self.history.turn + 1
            return TurnStarted(number, text, resumed, images, caller=caller)

        async def run() -> TurnEnd:
            if prepare:
                await prepare()
            chosen = work or self.standing_work()
            return await (chosen() if chosen else self.pursue(text))

        return await self._to_done(run, start)

    async def pursue(self, text: str) -> TurnEnd:
        """Work on what the history ends with, which is `text`."""
        self.limits.afresh()
        return await (self.driver(text) if self.driver else self._steps())

    async def command_turn(self, line: str) -> None:
        """Run the user's own shell line, which is not sandboxed, and takes as long as it takes."""
        call = Call("u" + secrets.token_hex(4), "shell", {"command": line, "outside_sandbox": True, "timeout": 86400})

        async def run() -> TurnEnd:
            self.journal.record(ToolCalled(call.id, call.name, {"command": line}))
            self.runs_users_line = True
            try:
                await self.tool_runner.run([call], self.history.turn, Repeats(), "user")
            finally:
                self.runs_users_line = False
            return TurnEnd("end")

        await self._to_done(run, lambda: TurnStarted(self.history.turn + 1, line, command=True))

    async def ask_again(self, call: Call, prepare: Callable[[], Awaitable[None]] | None) -> None:
        """Bring back a card that a crash left open, with no call to the model. `prepare` adds tools that come late."""

        async def run() -> TurnEnd:
            try:
                if prepare:
                    await prepare()
            except BaseException:
                self.tool_runner.skip([call], STOPPED_BEFORE)
                raise
            await self.tool_runner.run([call], self.history.turn, Repeats(), "returned")
            return TurnEnd("cancelled", INTERRUPTED_TURN)

        await self._to_done(run, None)

    async def _to_done(self, work: Work, start: Callable[[], TurnStarted] | None) -> TurnEnd:
        """Run a turn to its `Done`, which is sent whatever happens. Cancelling the task stops the turn."""
        began = time.monotonic()
        self.said = None
        resumed = False
        try:
            self.journal.read_new()
            if start:
                started = start()
                resumed = started.resumed
                self.journal.record(started)
            end = await self._with_follow_ups(work)
        except asyncio.CancelledError:
            end = TurnEnd("cancelled")
        except Exception as error:
            end = self._end_for(error)
        return self._conclude(end, seconds=time.monotonic() - began, resumed=resumed)

    async def _with_follow_ups(self, work: Work) -> TurnEnd:
        try:
            async with self.limits.turn():
                end = await work()
        finally:
            for close in self.closing:
                await finish(close())
        for follow in self.afterwards:
            await follow()
        await self.tool_runner.settle()
        return end

    def _end_for(self, error: Exception) -> TurnEnd:
        if isinstance(error, OutOfTime):
            return self.limits.out_of_time()
        if isinstance(error, BudgetError):
            return TurnEnd("budget", str(error))
        if isinstance(error, ProviderError) and error.fault == "context":
            return TurnEnd("context_exceeded", f"{error} {_TOO_LONG}")
        return TurnEnd("error", traced(error))

    def _conclude(self, end: TurnEnd, *, seconds: float, resumed: bool) -> TurnEnd:
        """Record the turn's `Done`. If the journal fails, the front end still gets one."""
        unheard = self.steering or []
        self.steering = None
        done = Done(
            stop=end.stop,
            text=self.said or "",
            usage=self.meter.turn.usage,
            cost=self.meter.turn_cost,
            seconds=seconds,
            detail=self.redact(end.detail),
            unanswered=end.stop == "error" and self.said is None and not resumed,
        )
        try:
            for text in unheard:  # The model gets these with the next message.
                self.journal.record(Steered(text))
            self.journal.record(done)
        except StoreError as error:
            self.journal.emit(replace(done, stop="error", detail=str(error)))
            return TurnEnd("error", str(error))
        return end

    async def _steps(self) -> TurnEnd:
        """Ask the model and run its calls, until it has finished or a cap is reached."""
        repeats = Repeats()
        watch = self._new_watch()
        fired: set[Detector] = set()
        nudges = partial(self._nudge, watch, fired)

        while not (end := self.limits.reached()):
            self._before_step(watch)
            wraps_up = self.limits.at_last_step and nudges(WRAP_UP)
            try:
                reply = await self.stepper.step()
            except Runaway:
                if nudges(RUNAWAY):
                    continue
                return TurnEnd("stuck", "The model's reply ran away again, and was cut.")
            calls = [unwrapped(call) for call in calls_of(reply.parts)]
            watch.text = text_of(reply.parts)

            if end := UNFINISHED.get(reply.stop):
                self.tool_runner.skip(calls, "the reply that made this call was cut short")
                return end
            if calls:
                results = await self.tool_runner.run(calls, self.history.turn, repeats, serial=self._is_heavy(calls))
                watch.saw(results, repeats.changed)
                if end := repeats.after_step(results):
                    return end
                nudges(*ALONG_THE_WAY)
                continue

            if reply.stop == "pause" or self.steering or wraps_up or nudges(*AT_THE_END):
                continue
            # A list, so that each of them is asked.
            if any([await goes_on() for goes_on in self.at_end]):
                continue
            if watch.text.strip():
                return TurnEnd("end")
            return TurnEnd("stuck" if EMPTY in fired else "end", "The model's reply had no text.")
        return end

    def _new_watch(self) -> Watch:
        goal = next((unit.text for unit in reversed(self.history.units) if unit.kind == "user"), "")
        tools = self.history.configured.tools if self.history.configured else ()
        called_earlier = any(unit.evidence for unit in self.history.units)
        return Watch(goal, [tool.name for tool in tools], self.changed, called_earlier)

    def _before_step(self, watch: Watch) -> None:
        while self.steering:
            said = self.steering.pop(0)
            self.journal.record(Steered(said))
            watch.goal += f"\n{said}"
        for callback in self.between:
            callback()

    def _nudge(self, watch: Watch, fired: set[Detector], *detectors: Detector) -> bool:
        """Give the model the nudge of the first detector that fires. Each fires once at most."""
        if not self.stepper.guards:
            return False
        for detector in detectors:
            if detector not in fired and detector.fires(watch):
                fired.add(detector)
                self.journal.record(detector.nudge(watch))
                return True
        return False

    def _is_heavy(self, calls: list[Call]) -> bool:
        """Whether the arguments come near the output limit. Such calls are often wrong, so each then runs alone."""
        compactor = self.stepper.compactor
        tokens = compactor.estimator.tokens(sum(len(repr(call.arguments)) for call in calls))
        return tokens > _HEAVY_SHARE * (compactor.most_output or _USUAL_OUTPUT_TOKENS)
