"""Think, act, observe."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from agent_tui._context.history import History
from agent_tui._engine.bounds import Bounds, Halt
from agent_tui._engine.meter import Meter
from agent_tui._engine.repeats import Repeats
from agent_tui._engine.route import Route
from agent_tui._engine.step import Stepper
from agent_tui._protocol.errors import ProviderError, StoreError, describe
from agent_tui._protocol.events import Done, Event, Replied, TurnStarted
from agent_tui._protocol.messages import calls_of, text_of
from agent_tui._store.journal import Journal

_TOO_LONG = "The conversation no longer fits the model's context window. Start a new session, or use a larger model."
_UNFINISHED = {
    "max_tokens": Halt("max_tokens", "The reply was cut at the model's output limit (see max_output_tokens)."),
    "refusal": Halt("refusal", "The model refused to go on."),
    "context_exceeded": Halt("context_exceeded", _TOO_LONG),
}


@dataclass
class Loop:
    journal: Journal
    history: History
    stepper: Stepper
    route: Route
    bounds: Bounds
    meter: Meter
    redact: Callable[[str], str]
    _replies: list[Replied] = field(default_factory=list)

    def apply(self, event: Event) -> None:
        if isinstance(event, Replied) and event.parts:
            self._replies.append(event)

    async def turn(self, text: str, resumed: bool = False) -> Halt:
        """Run a turn to its `Done`, which is sent whatever happens. Cancelling the task stops the turn."""
        started, self._replies = time.monotonic(), []
        try:
            self.journal.catch_up()
            self.journal.record(TurnStarted(self.history.turn + (not resumed), text, resumed))
            async with self.bounds.turn():
                halt = await self._steps()
        except asyncio.CancelledError:
            halt = Halt("cancelled")
        except TimeoutError:
            halt = self.bounds.out_of_time()
        except Exception as error:
            too_long = isinstance(error, ProviderError) and error.fault == "context"
            halt = Halt("context_exceeded", f"{error} {_TOO_LONG}") if too_long else Halt("error", describe(error))
        said = next(filter(None, (text_of(reply.parts) for reply in reversed(self._replies))), "")
        unanswered = halt.stop == "error" and not self._replies and not resumed
        usage, cost, seconds = self.meter.turn.usage, self.meter.turn_cost, time.monotonic() - started
        try:
            self.journal.record(Done(halt.stop, said, usage, cost, seconds, self.redact(halt.detail), unanswered))
        except StoreError as error:
            halt = Halt("error", str(error))
            self.journal.emit(Done(halt.stop, said, usage, cost, seconds, halt.detail, unanswered))
        return halt

    async def _steps(self) -> Halt:
        repeats = Repeats()
        while not (halt := self.bounds.reached()):
            reply = await self.stepper.step()
            calls = calls_of(reply.parts)
            if halt := _UNFINISHED.get(reply.stop):
                self.route.skip(calls, "the reply that made this call was cut short")
                return halt
            if not calls and reply.stop != "pause":
                return Halt("end") if text_of(reply.parts).strip() else Halt("end", "The model's reply had no text.")
            if halt := repeats.after_step(await self.route.run(calls, self.history.turn, repeats)):
                return halt
        return halt
