"""Think, act, observe."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from agent_tui._context.history import History
from agent_tui._engine.bounds import Bounds, Halt
from agent_tui._engine.meter import Meter
from agent_tui._engine.repeats import Repeats
from agent_tui._engine.route import Route
from agent_tui._engine.step import Stepper
from agent_tui._protocol.errors import ProviderError, StoreError, describe
from agent_tui._protocol.events import Done, Event, Replied, Steered, ToolCalled, TurnStarted
from agent_tui._protocol.messages import Call, Image, calls_of, text_of
from agent_tui._store.journal import Journal

INTERRUPTED_TURN = "The agent was closed in the middle of this turn. Send a message to go on."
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
    steering: list[str] | None = None
    """What the user has said to the running turn. None where there is none."""
    _replies: list[Replied] = field(default_factory=list)

    def apply(self, event: Event) -> None:
        if isinstance(event, Replied) and event.parts:
            self._replies.append(event)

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
        started, self._replies, first = time.monotonic(), [], None
        try:
            self.journal.catch_up()
            if start:
                self.journal.record(first := start())
            async with self.bounds.turn():
                halt = await work()
            await self.route.ledger.tracker.catch_up()
        except asyncio.CancelledError:
            halt = Halt("cancelled")
        except TimeoutError:
            halt = self.bounds.out_of_time()
        except Exception as error:
            too_long = isinstance(error, ProviderError) and error.fault == "context"
            halt = Halt("context_exceeded", f"{error} {_TOO_LONG}") if too_long else Halt("error", describe(error))
        said = next(filter(None, (text_of(reply.parts) for reply in reversed(self._replies))), "")
        unanswered = halt.stop == "error" and not self._replies and not (first and first.resumed)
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
        repeats = Repeats()
        while not (halt := self.bounds.reached()):
            while self.steering:
                self.journal.record(Steered(self.steering.pop(0)))
            reply = await self.stepper.step()
            calls = calls_of(reply.parts)
            if halt := _UNFINISHED.get(reply.stop):
                self.route.skip(calls, "the reply that made this call was cut short")
                return halt
            if not calls and reply.stop != "pause" and not self.steering:
                return Halt("end") if text_of(reply.parts).strip() else Halt("end", "The model's reply had no text.")
            if halt := repeats.after_step(await self.route.run(calls, self.history.turn, repeats)):
                return halt
        return halt
