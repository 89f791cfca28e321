"""One run of a harness, and the callbacks that it makes meanwhile."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.step import Runaway
from agent_tui._features.harness.asking import answer_for, request_in
from agent_tui._features.harness.dispatch import Dispatcher
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import CallError, checked, named
from agent_tui._features.harness.messages import Json
from agent_tui._features.harness.peer import Frame, Peer, size_of
from agent_tui._features.harness.redaction import Veil
from agent_tui._features.harness.state import HarnessState
from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.events import Notice, Replied
from agent_tui._protocol.messages import AssistantMessage, Call, ResultMessage, calls_of, unwrapped
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import stop_all

_MEBIBYTE = 1 << 20
_SHOWN_EVENTS = 100
_OPEN_CALLBACKS = 1000
_CHORES_A_STEP, _LEAST_CHORES = 25, 1500
_RESERVED_KEYS = "brain.harness."
_RESERVED_EVENTS = {
    "turn_started", "turn_ended", "turn_failed", "activation_started", "activation_ended", "activation_failed",
    "model_call_started", "model_call_ended", "model_call_failed", "tool_call_started", "tool_call_returned",
    "tool_call_ended", "tool_result_emitted", "transcript_delta", "kv_set", "kv_delete", "environment_declared",
    "environment_deleted",
}  # fmt: skip
_FATAL_CODES = {"max_steps": "budget", "max_time": "budget", "budget": "budget", "cancelled": "cancelled"}
_Cursor: Any = Annotated[int, Meta(ge=0, le=1 << 62)]


class _Put(Struct):
    key: str
    value: Any


class _Emit(Struct):
    event_type: str
    data: Any = None


@dataclass
class Turn:
    """What the activations of one turn have used. A request that fails is a step too, or retries would never end."""

    steps: int = 0
    chores: int = 0
    """Callbacks, and calls in them. They have a bound too, for a harness that never asks the model."""
    events: int = 0
    event_bytes: int = 0
    replies: list[Replied] = field(default_factory=list)


@dataclass
class Activation:
    """`halted` is the latch: once it is set, every callback is refused."""

    context: FeatureContext
    harness_state: HarnessState
    dispatcher: Dispatcher
    environments: Environments
    veil: Veil
    turn: Turn
    sequence: int
    halted: asyncio.Future[TurnEnd] = field(default_factory=asyncio.Future)
    callbacks: set[asyncio.Task[None]] = field(default_factory=set)
    overflowed: bool = False
    """The last request did not fit the context window."""
    # One reply streams at a time, and each cap is checked against all that came before.
    _asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    _acting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def _origin(self) -> Json:
        return {"kind": "agentloop", "sequence": self.sequence}

    def take(self, peer: Peer, request: Frame) -> None:
        if len(self.callbacks) >= _OPEN_CALLBACKS:
            self.turn_end(TurnEnd("error", f"The harness has more than {_OPEN_CALLBACKS:,} callbacks open."))

        async def serve() -> None:
            try:
                result = await self._serve(request["params"].get("method"), request["params"].get("input"))
            except CallError as error:
                result = error
            except Exception as error:  # the journal has failed, or the outcome is not known
                result = self.turn_end(TurnEnd("error", describe(error)))
            peer.answer(request, result)

        def ended(task: asyncio.Task[None]) -> None:
            self.callbacks.discard(task)
            if task.cancelled():
                peer.answer(request, self.turn_end(TurnEnd("cancelled")))

        self.callbacks.add(task := asyncio.create_task(serve()))
        task.add_done_callback(ended)

    def turn_end(self, turn_end: TurnEnd) -> CallError:
        """The first cause stands. Returns what the harness is told."""
        if not self.halted.done():
            self.halted.set_result(turn_end)
        turn_end = self.halted.result()
        return CallError(
            _FATAL_CODES.get(turn_end.stop, "failed"), turn_end.detail or "The turn was stopped.", fatal=True
        )

    def _go_on(self) -> None:
        if self.halted.done():
            raise self.turn_end(self.halted.result())

    async def stop(self, turn_end: TurnEnd) -> None:
        self.turn_end(turn_end)
        await stop_all(self.callbacks)

    async def _serve(self, method: Any, given: Any) -> Any:
        self._go_on()
        if method == "telemetry":
            return None
        self.turn.chores += max(1, len(given)) if method == "dispatch" and isinstance(given, list) else 1
        if self.turn.chores > (most := max(_LEAST_CHORES, _CHORES_A_STEP * self.context.config.settings.max_steps)):
            cap = f"{most:,} calls and callbacks"
            raise self.turn_end(TurnEnd("max_steps", f"The harness reached the turn's cap of {cap}.", cap))
        match method:
            case "model":
                async with self._asking:
                    self._go_on()
                    return await self._ask(given)
            case "dispatch" | "environments":
                async with self._acting:
                    self._go_on()
                    if method == "dispatch":
                        return await self.dispatcher.dispatch(given, self._origin)
                    return await self.environments.operate(given)
            case "set_transcript":
                return self.harness_state.publish(self.veil.messages(given), self._origin)["sequence"]
            case "kv_read":
                return {"value": self.harness_state.kv[given]} if checked(given, str) in self.harness_state.kv else {}
            case "kv_put":
                put = checked(given, _Put)
                return self._store("kv_set", {"key": put.key, "value": put.value})
            case "kv_delete":
                return self._store("kv_delete", {"key": checked(given, str)})
            case "emit":
                return self._emit(checked(given, _Emit))
            case "events":
                return self.harness_state.page(checked(given or 0, _Cursor))
        raise CallError("unknown_method", f"There is no callback {one_line(repr(method))}.")

    def _store(self, kind: str, data: Json) -> Any:
        if data["key"].startswith(_RESERVED_KEYS):
            raise CallError("reserved", f"Keys that start with {_RESERVED_KEYS} are reserved.")
        if size_of(data) > _MEBIBYTE:
            raise CallError("limit", "A value can have 1 MiB. Keep larger things in the state directory.")
        return self.harness_state.note(kind, data, self._origin)["sequence"]

    def _emit(self, event: _Emit) -> Any:
        if named(event.event_type) in _RESERVED_EVENTS:
            raise CallError("reserved", f"The event type {event.event_type} is reserved.")
        if (size := self.turn.event_bytes + size_of(event)) > _MEBIBYTE:
            raise CallError("limit", "A turn's events can have 1 MiB in all.")
        self.turn.events, self.turn.event_bytes = self.turn.events + 1, size
        data = self.veil.data(event.data)
        sequence = self.harness_state.note(event.event_type, data, self._origin)["sequence"]
        if self.turn.events <= _SHOWN_EVENTS:
            shown = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
            text = f"{self.harness_state.name}: {event.event_type}" + f" {shown}" * (data not in (None, {}))
            self.context.record(Notice(one_line(self.context.redacted(text))))
        return sequence

    async def _ask(self, given: Any) -> Json:
        loop, (request, digest) = self.context.main.loop, request_in(given, self.context, self.veil)
        out_of_steps = self.turn.steps >= self.context.config.settings.max_steps
        if turn_end := loop.limits.overspent() or (loop.limits.out_of_steps() if out_of_steps else None):
            raise self.turn_end(turn_end)
        self.turn.steps, self.overflowed = self.turn.steps + 1, False
        if self.dispatcher.proposed and not self._acting.locked():
            answered = [message.id for message in request.messages if isinstance(message, ResultMessage)]
            self.dispatcher.withdraw(answered, "the harness answered it itself")
        start = self.harness_state.note("model_call_started", {"messages": len(request.messages)}, self._origin)[
            "sequence"
        ]
        try:
            reply = await loop.stepper.ask(request)
        except (ProviderError, Runaway) as error:
            code = error.fault if isinstance(error, ProviderError) else "broken"
            self.overflowed = code == "context"
            message = self.context.redacted(str(error)) or "The model repeated itself without end."
            self.harness_state.note(
                "model_call_failed", {"sequence": start, "code": code, "message": message}, self._origin
            )
            raise CallError(code, message) from error
        self.turn.replies.append(reply)
        self.veil.spare([AssistantMessage(reply.parts)])
        for call in map(unwrapped, calls_of(reply.parts)):
            self.dispatcher.proposed[call.id] = Call(call.id, call.name, call.arguments, call.malformed)
        answer = answer_for(reply, digest)
        ending = {"sequence": start, "stop_reason": answer["stop_reason"], "usage": answer["usage"]}
        self.harness_state.note("model_call_ended", ending, self._origin)
        return answer
