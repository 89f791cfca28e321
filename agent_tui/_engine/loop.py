"""Think, act, observe."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from agent_tui._context.history import History
from agent_tui._engine.admission import Origin
from agent_tui._engine.bounds import Bounds, Halt
from agent_tui._engine.detectors import ALONG_THE_WAY, AT_THE_END, EMPTY, RUNAWAY, WRAP_UP, Detector, Watch
from agent_tui._engine.meter import Meter
from agent_tui._engine.repeats import Repeats
from agent_tui._engine.step import Runaway, Stepper
from agent_tui._protocol.errors import ProviderError, StoreError, describe
from agent_tui._protocol.events import Done, Event, Replied, Steered, ToolCalled, ToolResult, TurnStarted
from agent_tui._protocol.messages import Call, Image, calls_of, text_of
from agent_tui._store.journal import Journal

INTERRUPTED_TURN = "The agent was closed in the middle of this turn. Send a message to go on."
_HEAVY = 0.6
_TOO_LONG = "It does not fit the model's context window. Send a shorter message, /compact, or use a larger model."
_UNFINISHED = {
    "max_tokens": Halt("max_tokens", "The reply was cut at the model's output limit (see max_output_tokens)."),
    "refusal": Halt("refusal", "The model refused to go on."),
    "context_exceeded": Halt("context_exceeded", _TOO_LONG),
}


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
    journal: Journal
    history: History
    stepper: Stepper
    route: Calls
    bounds: Bounds
    meter: Meter
    redact: Callable[[str], str]
    changed: Callable[[], Collection[str]]
    """The paths that the session's effects have changed."""
    steering: list[str] | None = None
    """What the user has said to the running turn. None where there is none."""
    _said: str | None = None
    """The turn's latest text. None until the model has replied."""

    def apply(self, event: Event) -> None:
        if isinstance(event, Replied) and event.parts and not event.aside:
            self._said = text_of(event.parts) or self._said or ""

    async def turn(self, text: str, resumed: bool = False, images: tuple[Image, ...] = ()) -> Halt:
        self.steering = []
        return await self._to_done(
            self._steps, lambda: TurnStarted(self.history.turn + (not resumed), text, resumed, images)
        )

    async def command_turn(self, line: str) -> None:
        """The user's own shell line, which is not sandboxed, and takes as long as it takes."""
        call = Call("u" + secrets.token_hex(4), "shell", {"command": line, "outside_sandbox": True, "timeout": 86400})

        async def run() -> Halt:
            self.journal.record(ToolCalled(call.id, call.name, {"command": line}))
            await self.route.run([call], self.history.turn, Repeats(), "user")
            return Halt("end")

        await self._to_done(run, lambda: TurnStarted(self.history.turn + 1, line, command=True))

    async def ask_again(self, call: Call) -> None:
        """Bring back a card that a crash left open. The model is not called."""

        async def run() -> Halt:
            await self.route.run([call], self.history.turn, Repeats(), "returned")
            return Halt("cancelled", INTERRUPTED_TURN)

        await self._to_done(run, None)

    async def _to_done(self, work: Callable[[], Awaitable[Halt]], start: Callable[[], TurnStarted] | None) -> Halt:
        """Run a turn to its `Done`, which is sent whatever happens. Cancelling the task stops the turn."""
        started, self._said, first = time.monotonic(), None, None
        try:
            self.journal.catch_up()
            if start:
                self.journal.record(first := start())
            async with self.bounds.turn():
                halt = await work()
            await self.route.settle()
        except asyncio.CancelledError:
            halt = Halt("cancelled")
        except TimeoutError:
            halt = self.bounds.out_of_time()
        except Exception as error:
            too_long = isinstance(error, ProviderError) and error.fault == "context"
            halt = Halt("context_exceeded", f"{error} {_TOO_LONG}") if too_long else Halt("error", describe(error))
        said = self._said or ""
        unanswered = halt.stop == "error" and self._said is None and not (first and first.resumed)
        unsaid, self.steering = self.steering or [], None
        usage, cost, seconds = self.meter.turn.usage, self.meter.turn_cost, time.monotonic() - started
        try:
            for text in unsaid:  # the model gets it with the next message
                self.journal.record(Steered(text))
            self.journal.record(Done(halt.stop, said, usage, cost, seconds, self.redact(halt.detail), unanswered))
        except StoreError as error:
            halt = Halt("error", str(error))
            self.journal.emit(Done(halt.stop, said, usage, cost, seconds, halt.detail, unanswered))
        return halt

    async def _steps(self) -> Halt:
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

        while not (halt := self.bounds.reached()):
            while self.steering:
                self.journal.record(Steered(said := self.steering.pop(0)))
                watch.goal += f"\n{said}"
            wraps_up = self.bounds.at_last_step and nudges(WRAP_UP)
            try:
                reply = await self.stepper.step()
            except Runaway:
                if nudges(RUNAWAY):
                    continue
                return Halt("stuck", "The model's reply ran away again, and was cut.")
            calls, watch.text = calls_of(reply.parts), text_of(reply.parts)
            if halt := _UNFINISHED.get(reply.stop):
                self.route.skip(calls, "the reply that made this call was cut short")
                return halt
            if calls:
                results = await self.route.run(calls, self.history.turn, repeats, serial=self._is_heavy(calls))
                watch.saw(results, repeats.changed)
                if halt := repeats.after_step(results):
                    return halt
                nudges(*ALONG_THE_WAY)
            elif not (reply.stop == "pause" or self.steering or wraps_up or nudges(*AT_THE_END)):
                empty = Halt("stuck" if EMPTY in fired else "end", "The model's reply had no text.")
                return Halt("end") if watch.text.strip() else empty
        return halt

    def _is_heavy(self, calls: list[Call]) -> bool:
        """Arguments that near the output budget are the likeliest to be wrong, so each call then runs alone."""
        tokens = self.stepper.room.gauge.tokens(sum(len(repr(call.arguments)) for call in calls))
        return tokens > _HEAVY * (self.stepper.room.most_output or 8192)
