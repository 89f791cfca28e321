"""Think, act, observe."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.context.history import History
from agent_tui._agent.detectors import ALONG_THE_WAY, AT_THE_END, EMPTY, RUNAWAY, WRAP_UP, Detector, Watch
from agent_tui._agent.limits import Limits, TurnEnd
from agent_tui._agent.meter import Meter
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import Runaway, Stepper
from agent_tui._protocol.errors import BudgetError, ProviderError, StoreError, describe
from agent_tui._protocol.events import Done, Event, Noted, Replied, Steered, ToolCalled, ToolResult, TurnStarted
from agent_tui._protocol.interfaces import Log
from agent_tui._protocol.messages import Call, Image, calls_of, text_of, unwrapped
from agent_tui._system.threads import finish

INTERRUPTED_TURN = "The agent was closed in the middle of this turn. Send a message to go on."
_HEAVY = 0.6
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
        """The turn is over."""


@dataclass
class Loop:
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
    driver: Callable[[str], Awaitable[TurnEnd]] | None = None
    """An outside loop, which takes the place of `steps`. It gets the user's message."""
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
            return await (work() if work else self.pursue(text))

        return await self._to_done(run, start)

    async def pursue(self, text: str) -> TurnEnd:
        """Work on what the history ends with, which is `text`."""
        self.limits.afresh()
        return await (self.driver(text) if self.driver else self._steps())

    async def command_turn(self, line: str) -> None:
        """The user's own shell line, which is not sandboxed, and takes as long as it takes."""
        call = Call("u" + secrets.token_hex(4), "shell", {"command": line, "outside_sandbox": True, "timeout": 86400})

        async def run() -> TurnEnd:
            self.journal.record(ToolCalled(call.id, call.name, {"command": line}))
            await self.tool_runner.run([call], self.history.turn, Repeats(), "user")
            return TurnEnd("end")

        await self._to_done(run, lambda: TurnStarted(self.history.turn + 1, line, command=True))

    async def ask_again(self, call: Call, prepare: Callable[[], Awaitable[None]] | None) -> None:
        """Bring back a card that a crash left open, with no call to the model. `prepare` adds tools that come late."""

        async def run() -> TurnEnd:
            try:
                if prepare:
                    await prepare()
            except BaseException:
                self.tool_runner.skip([call], "the agent stopped before it")
                raise
            await self.tool_runner.run([call], self.history.turn, Repeats(), "returned")
            return TurnEnd("cancelled", INTERRUPTED_TURN)

        await self._to_done(run, None)

    async def _to_done(self, work: Work, start: Callable[[], TurnStarted] | None) -> TurnEnd:
        """Run a turn to its `Done`, which is sent whatever happens. Cancelling the task stops the turn."""
        started, self.said, first = time.monotonic(), None, None
        try:
            self.journal.read_new()
            if start:
                self.journal.record(first := start())
            try:
                async with self.limits.turn():
                    turn_end = await work()
            finally:
                for close in self.closing:
                    await finish(close())
            for follow in self.afterwards:
                await follow()
            await self.tool_runner.settle()
        except asyncio.CancelledError:
            turn_end = TurnEnd("cancelled")
        except TimeoutError:
            turn_end = self.limits.out_of_time()
        except BudgetError as error:
            turn_end = TurnEnd("budget", str(error))
        except Exception as error:
            too_long = isinstance(error, ProviderError) and error.fault == "context"
            turn_end = (
                TurnEnd("context_exceeded", f"{error} {_TOO_LONG}") if too_long else TurnEnd("error", describe(error))
            )
        said = self.said or ""
        unanswered = turn_end.stop == "error" and self.said is None and not (first and first.resumed)
        unsaid, self.steering = self.steering or [], None
        usage, cost, seconds = self.meter.turn.usage, self.meter.turn_cost, time.monotonic() - started
        try:
            for text in unsaid:  # the model gets it with the next message
                self.journal.record(Steered(text))
            self.journal.record(
                Done(turn_end.stop, said, usage, cost, seconds, self.redact(turn_end.detail), unanswered)
            )
        except StoreError as error:
            turn_end = TurnEnd("error", str(error))
            self.journal.emit(Done(turn_end.stop, said, usage, cost, seconds, turn_end.detail, unanswered))
        return turn_end

    async def _steps(self) -> TurnEnd:
        repeats, fired = Repeats(), set[Detector]()
        goal = next((unit.text for unit in reversed(self.history.units) if unit.kind == "user"), "")
        watch = Watch(
            goal, [tool.name for tool in self.history.configured.tools] if self.history.configured else [], self.changed
        )

        def nudges(*detectors: Detector) -> bool:
            detector = next(
                (each for each in detectors if self.stepper.guards and each not in fired and each.fires(watch)), None
            )
            if detector:
                fired.add(detector)
                self.journal.record(detector.nudge(watch))
            return detector is not None

        while not (turn_end := self.limits.reached()):
            while self.steering:
                self.journal.record(Steered(said := self.steering.pop(0)))
                watch.goal += f"\n{said}"
            for call in self.between:
                call()
            wraps_up = self.limits.at_last_step and nudges(WRAP_UP)
            try:
                reply = await self.stepper.step()
            except Runaway:
                if nudges(RUNAWAY):
                    continue
                return TurnEnd("stuck", "The model's reply ran away again, and was cut.")
            calls, watch.text = list(map(unwrapped, calls_of(reply.parts))), text_of(reply.parts)
            if turn_end := UNFINISHED.get(reply.stop):
                self.tool_runner.skip(calls, "the reply that made this call was cut short")
                return turn_end
            if calls:
                results = await self.tool_runner.run(calls, self.history.turn, repeats, serial=self._is_heavy(calls))
                watch.saw(results, repeats.changed)
                if turn_end := repeats.after_step(results):
                    return turn_end
                nudges(*ALONG_THE_WAY)
            elif not (reply.stop == "pause" or self.steering or wraps_up or nudges(*AT_THE_END)):
                if any([await goes_on() for goes_on in self.at_end]):
                    continue
                empty = TurnEnd("stuck" if EMPTY in fired else "end", "The model's reply had no text.")
                return TurnEnd("end") if watch.text.strip() else empty
        return turn_end

    def _is_heavy(self, calls: list[Call]) -> bool:
        """Arguments that near the output budget are the likeliest to be wrong, so each call then runs alone."""
        tokens = self.stepper.compactor.estimator.tokens(sum(len(repr(call.arguments)) for call in calls))
        return tokens > _HEAVY * (self.stepper.compactor.most_output or 8192)
