"""One run of a harness, and the callbacks that it makes meanwhile."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_tui._engine.bounds import Halt
from agent_tui._engine.step import Runaway
from agent_tui._harness.asking import answer_for, request_in
from agent_tui._harness.diary import Diary
from agent_tui._harness.dispatch import Dispatcher
from agent_tui._harness.environments import Environments
from agent_tui._harness.errors import CallError, checked, named
from agent_tui._harness.messages import Json
from agent_tui._harness.peer import Frame, Peer, size_of
from agent_tui._harness.veil import Veil
from agent_tui._kit.kit import Kit
from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.events import Notice, Replied
from agent_tui._protocol.messages import AssistantMessage, Call, ResultMessage, calls_of, unwrapped
from agent_tui._protocol.text import one_line
from agent_tui._workspace.threads import stop_all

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

    kit: Kit
    diary: Diary
    dispatcher: Dispatcher
    environments: Environments
    veil: Veil
    turn: Turn
    sequence: int
    halted: asyncio.Future[Halt] = field(default_factory=asyncio.Future)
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
            self.halt(Halt("error", f"The harness has more than {_OPEN_CALLBACKS:,} callbacks open."))

        async def serve() -> None:
            try:
                result = await self._serve(request["params"].get("method"), request["params"].get("input"))
            except CallError as error:
                result = error
            except Exception as error:  # the journal has failed, or the outcome is not known
                result = self.halt(Halt("error", describe(error)))
            peer.answer(request, result)

        def ended(task: asyncio.Task[None]) -> None:
            self.callbacks.discard(task)
            if task.cancelled():
                peer.answer(request, self.halt(Halt("cancelled")))

        self.callbacks.add(task := asyncio.create_task(serve()))
        task.add_done_callback(ended)

    def halt(self, halt: Halt) -> CallError:
        """The first cause stands. Returns what the harness is told."""
        if not self.halted.done():
            self.halted.set_result(halt)
        halt = self.halted.result()
        return CallError(_FATAL_CODES.get(halt.stop, "failed"), halt.detail or "The turn was stopped.", fatal=True)

    def _go_on(self) -> None:
        if self.halted.done():
            raise self.halt(self.halted.result())

    async def stop(self, halt: Halt) -> None:
        self.halt(halt)
        await stop_all(self.callbacks)

    async def _serve(self, method: Any, given: Any) -> Any:
        self._go_on()
        if method == "telemetry":
            return None
        self.turn.chores += max(1, len(given)) if method == "dispatch" and isinstance(given, list) else 1
        if self.turn.chores > (most := max(_LEAST_CHORES, _CHORES_A_STEP * self.kit.config.settings.max_steps)):
            cap = f"{most:,} calls and callbacks"
            raise self.halt(Halt("max_steps", f"The harness reached the turn's cap of {cap}.", cap))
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
                return self.diary.publish(self.veil.messages(given), self._origin)["sequence"]
            case "kv_read":
                return {"value": self.diary.kv[given]} if checked(given, str) in self.diary.kv else {}
            case "kv_put":
                put = checked(given, _Put)
                return self._store("kv_set", {"key": put.key, "value": put.value})
            case "kv_delete":
                return self._store("kv_delete", {"key": checked(given, str)})
            case "emit":
                return self._emit(checked(given, _Emit))
            case "events":
                return self.diary.page(checked(given or 0, _Cursor))
        raise CallError("unknown_method", f"There is no callback {one_line(repr(method))}.")

    def _store(self, kind: str, data: Json) -> Any:
        if data["key"].startswith(_RESERVED_KEYS):
            raise CallError("reserved", f"Keys that start with {_RESERVED_KEYS} are reserved.")
        if size_of(data) > _MEBIBYTE:
            raise CallError("limit", "A value can have 1 MiB. Keep larger things in the state directory.")
        return self.diary.note(kind, data, self._origin)["sequence"]

    def _emit(self, event: _Emit) -> Any:
        if named(event.event_type) in _RESERVED_EVENTS:
            raise CallError("reserved", f"The event type {event.event_type} is reserved.")
        if (size := self.turn.event_bytes + size_of(event)) > _MEBIBYTE:
            raise CallError("limit", "A turn's events can have 1 MiB in all.")
        self.turn.events, self.turn.event_bytes = self.turn.events + 1, size
        data = self.veil.data(event.data)
        sequence = self.diary.note(event.event_type, data, self._origin)["sequence"]
        if self.turn.events <= _SHOWN_EVENTS:
            shown = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
            text = f"{self.diary.name}: {event.event_type}" + f" {shown}" * (data not in (None, {}))
            self.kit.journal.record(Notice(one_line(self.kit.redacted(text))))
        return sequence

    async def _ask(self, given: Any) -> Json:
        loop, (request, digest) = self.kit.main.loop, request_in(given, self.kit, self.veil)
        out_of_steps = self.turn.steps >= self.kit.config.settings.max_steps
        if halt := loop.bounds.overspent() or (loop.bounds.out_of_steps() if out_of_steps else None):
            raise self.halt(halt)
        self.turn.steps, self.overflowed = self.turn.steps + 1, False
        if self.dispatcher.proposed and not self._acting.locked():
            answered = [message.id for message in request.messages if isinstance(message, ResultMessage)]
            self.dispatcher.withdraw(answered, "the harness answered it itself")
        start = self.diary.note("model_call_started", {"messages": len(request.messages)}, self._origin)["sequence"]
        try:
            reply = await loop.stepper.ask(request)
        except (ProviderError, Runaway) as error:
            code = error.fault if isinstance(error, ProviderError) else "broken"
            self.overflowed = code == "context"
            message = self.kit.redacted(str(error)) or "The model repeated itself without end."
            self.diary.note("model_call_failed", {"sequence": start, "code": code, "message": message}, self._origin)
            raise CallError(code, message) from error
        self.turn.replies.append(reply)
        self.veil.spare([AssistantMessage(reply.parts)])
        for call in map(unwrapped, calls_of(reply.parts)):
            self.dispatcher.proposed[call.id] = Call(call.id, call.name, call.arguments, call.malformed)
        answer = answer_for(reply, digest)
        ending = {"sequence": start, "stop_reason": answer["stop_reason"], "usage": answer["usage"]}
        self.diary.note("model_call_ended", ending, self._origin)
        return answer
