"""One run of a harness, and the callbacks that it makes meanwhile."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Loop
from agent_tui._agent.step import Runaway
from agent_tui._config.error_log import traced
from agent_tui._features.harness.asking import answer_for, request_in
from agent_tui._features.harness.dispatch import Dispatcher
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import CallError, checked, checked_name
from agent_tui._features.harness.messages import Json
from agent_tui._features.harness.peer import Frame, Peer, size_of
from agent_tui._features.harness.redaction import Redaction
from agent_tui._features.harness.state import HarnessState
from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import Notice, Replied
from agent_tui._protocol.messages import AssistantMessage, Call, ResultMessage, calls_of, unwrapped
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import stop_all

_MEBIBYTE = 1 << 20
_SHOWN_EVENTS = 100
_OPEN_CALLBACKS = 1000
_CALLS_A_STEP = 25
_LEAST_CALLS = 1500
_RESERVED_KEY = "brain.harness.activation"
_RESERVED_EVENTS = set(
    "turn_started turn_ended turn_failed activation_started activation_ended activation_failed model_call_started "
    "model_call_ended model_call_failed tool_call_started tool_call_returned tool_call_ended tool_result_emitted "
    "transcript_delta kv_set kv_delete environment_declared environment_deleted".split()
)
_FATAL_CODES = {"max_steps": "budget", "max_time": "budget", "budget": "budget", "cancelled": "cancelled"}
_Cursor: Any = Annotated[int, Meta(ge=0, le=1 << 62)]


class _Put(Struct):
    """The input of `kv_put`."""

    key: str
    value: Any


class _Emit(Struct):
    """The input of `emit`."""

    event_type: str
    data: Any = None


@dataclass
class Turn:
    """What the activations of one turn have used. A request that fails is a step too, or retries would never end."""

    steps: int = 0
    calls: int = 0
    """Callbacks, and calls in them. They have a cap too, for a harness that never asks the model."""
    events: int = 0
    event_bytes: int = 0
    replies: list[Replied] = field(default_factory=list)


@dataclass(kw_only=True)
class Activation:
    """Serves the callbacks of one `session/run`."""

    context: FeatureContext
    loop: Loop
    state: HarnessState
    dispatcher: Dispatcher
    environments: Environments
    redaction: Redaction
    turn: Turn
    sequence: int
    halted: asyncio.Future[TurnEnd] = field(default_factory=asyncio.Future)
    """Why it has to end. Once this is set, every callback is refused."""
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
        """Serve a callback in a task of its own. It is answered however that ends."""
        if len(self.callbacks) >= _OPEN_CALLBACKS:
            self._halt(TurnEnd("error", f"The harness has more than {_OPEN_CALLBACKS:,} callbacks open."))

        async def serve() -> None:
            try:
                result = await self._serve(request["params"].get("method"), request["params"].get("input"))
            except CallError as error:
                result = error
            except Exception as error:  # the journal has failed, or the outcome is not known
                result = self._halt(TurnEnd("error", traced(error)))
            peer.answer(request, result)

        def ended(task: asyncio.Task[None]) -> None:
            self.callbacks.discard(task)
            if task.cancelled():
                peer.answer(request, self._halt(TurnEnd("cancelled")))

        task = asyncio.create_task(serve())
        self.callbacks.add(task)
        task.add_done_callback(ended)

    async def stop(self, end: TurnEnd) -> None:
        self._halt(end)
        await stop_all(self.callbacks)

    def _halt(self, end: TurnEnd) -> CallError:
        """Refuse all further callbacks, and return what the harness is told. The first cause stands."""
        if not self.halted.done():
            self.halted.set_result(end)
        cause = self.halted.result()
        return CallError(_FATAL_CODES.get(cause.stop, "failed"), cause.detail or "The turn was stopped.", fatal=True)

    def _refuse_if_halted(self) -> None:
        if self.halted.done():
            raise self._halt(self.halted.result())

    async def _serve(self, method: Any, given: Any) -> Any:
        self._refuse_if_halted()
        if method == "telemetry":
            return None
        self._count(method, given)
        match method:
            case "model":
                async with self._asking:
                    self._refuse_if_halted()
                    return await self._ask(given)
            case "dispatch" | "environments":
                async with self._acting:
                    self._refuse_if_halted()
                    if method == "dispatch":
                        return await self.dispatcher.dispatch(given, self._origin)
                    return await self.environments.operate(given)
            case "set_transcript":
                return self.state.publish(self.redaction.messages(given), self._origin)["sequence"]
            case "kv_read":
                key = checked(given, str)
                return {"value": self.state.kv[key]} if key in self.state.kv else {}
            case "kv_put":
                put = checked(given, _Put)
                return self._store("kv_set", {"key": put.key, "value": put.value})
            case "kv_delete":
                return self._store("kv_delete", {"key": checked(given, str)})
            case "emit":
                return self._emit(checked(given, _Emit))
            case "events":
                return self.state.page(checked(given or 0, _Cursor))
        raise CallError("unknown_method", f"There is no callback {one_line(repr(method))}.")

    def _count(self, method: Any, given: Any) -> None:
        """Count a callback against the turn's cap. A batch counts once for each call in it."""
        is_batch = method == "dispatch" and isinstance(given, list)
        self.turn.calls += max(1, len(given)) if is_batch else 1
        most = max(_LEAST_CALLS, _CALLS_A_STEP * self.context.config.settings.max_steps)
        if self.turn.calls > most:
            cap = f"{most:,} calls and callbacks"
            raise self._halt(TurnEnd("max_steps", f"The harness reached the turn's cap of {cap}.", cap))

    def _record(self, kind: str, data: Any) -> int:
        """Journal an event of this activation, and return its sequence."""
        sequence: int = self.state.record(kind, data, self._origin)["sequence"]
        return sequence

    def _store(self, kind: str, data: Json) -> int:
        if data["key"] == _RESERVED_KEY:
            raise CallError("reserved", f"The key {_RESERVED_KEY} is reserved.")
        if size_of(data) > _MEBIBYTE:
            raise CallError("limit", "A value can have 1 MiB. Keep larger things in the state directory.")
        return self._record(kind, data)

    def _emit(self, event: _Emit) -> int:
        if checked_name(event.event_type) in _RESERVED_EVENTS:
            raise CallError("reserved", f"The event type {event.event_type} is reserved.")
        size = self.turn.event_bytes + size_of(event)
        if size > _MEBIBYTE:
            raise CallError("limit", "A turn's events can have 1 MiB in all.")
        self.turn.events += 1
        self.turn.event_bytes = size
        data = self.redaction.data(event.data)
        sequence = self._record(event.event_type, data)
        # The SDK also emits the answer, which is on the screen already.
        is_the_answer = isinstance(data, dict) and data.get("type") == "assistant_message"
        if self.turn.events <= _SHOWN_EVENTS and not is_the_answer:
            self._show(event.event_type, data)
        return sequence

    def _show(self, event_type: str, data: Any) -> None:
        text = f"{self.state.name}: {event_type}"
        if data not in (None, {}):
            shown = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
            text += f" {shown}"
        self.context.record(Notice(one_line(self.context.redacted(text))))

    async def _ask(self, given: Any) -> Json:
        request, digest = request_in(given, self.context, self.redaction)
        self._take_step()
        if self.dispatcher.proposed and not self._acting.locked():
            answered = [message.id for message in request.messages if isinstance(message, ResultMessage)]
            self.dispatcher.withdraw(answered, "the harness answered it itself")
        start = self._record("model_call_started", {"messages": len(request.messages)})
        try:
            reply = await self.loop.stepper.ask(request)
        except (ProviderError, Runaway) as error:
            code = error.fault if isinstance(error, ProviderError) else "broken"
            self.overflowed = code == "context"
            message = self.context.redacted(str(error)) or "The model repeated itself without end."
            self._record("model_call_failed", {"sequence": start, "code": code, "message": message})
            raise CallError(code, message) from error
        self.turn.replies.append(reply)
        self.redaction.spare([AssistantMessage(reply.parts)])
        for call in map(unwrapped, calls_of(reply.parts)):
            if not self.dispatcher.is_alias(call.name):
                self.dispatcher.proposed[call.id] = Call(call.id, call.name, call.arguments, call.malformed)
        answer = answer_for(reply, digest)
        ending = {"sequence": start, "stop_reason": answer["stop_reason"], "usage": answer["usage"]}
        self._record("model_call_ended", ending)
        return answer

    def _take_step(self) -> None:
        """Count a request, or halt if a cap allows no more."""
        if spent := self.context.overspent():
            raise self._halt(spent)
        if self.turn.steps >= self.context.config.settings.max_steps:
            raise self._halt(self.loop.limits.out_of_steps())
        self.turn.steps += 1
        self.overflowed = False
