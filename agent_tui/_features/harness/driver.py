"""A turn whose loop is a harness: one activation, and more where something comes in meanwhile."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from agent_tui._agent.context.units import Unit
from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import UNFINISHED
from agent_tui._features.harness.activation import Activation, Turn
from agent_tui._features.harness.asking import model_info
from agent_tui._features.harness.dispatch import Dispatcher
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import CallError
from agent_tui._features.harness.messages import Json, media_for
from agent_tui._features.harness.peer import Frame, Peer, error_message
from agent_tui._features.harness.program import Program
from agent_tui._features.harness.redaction import Redaction
from agent_tui._features.harness.state import PAGE, HarnessState, as_sent
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Steered, Stop
from agent_tui._protocol.messages import AssistantMessage, Message, UserMessage, text_of
from agent_tui._session.feature_context import FeatureContext

_MOST_WAKINGS = 20
"""Background activations between two messages: each has steps of its own, and can start the next."""
_WAKE_DELAY_SECONDS = 0.005
"""So that jobs which end together wake the harness once."""


class Driver:
    """Takes the place of the main agent's loop. `wake` is called when a background activation may have become due."""

    def __init__(self, context: FeatureContext, state: HarnessState, wake: Callable[[], None]) -> None:
        self._context = context
        self._state = state
        self._wake = wake
        self._program = Program(context, state, self._on_request)
        agent = context.set_driver(self.drive)
        self._loop = agent.loop
        self._environments = Environments(context, agent, state)
        self._dispatcher = Dispatcher(
            context, agent=agent, state=state, environments=self._environments, on_late=self._on_late
        )
        self._redaction = Redaction(context.redacted)
        self._activation: Activation | None = None
        self._has_news = False
        """A job has ended, and the harness has not been told."""
        self._wakings = 0
        context.remove_tool("stash")  # the model's context is the harness's business
        context.resources.push_async_callback(self._close)

    @property
    def is_due(self) -> bool:
        """Whether a background activation should run."""
        return self._has_news and self._wakings < _MOST_WAKINGS and not self._dispatcher.closed

    def _on_late(self) -> None:
        self._has_news = True
        asyncio.get_running_loop().call_later(_WAKE_DELAY_SECONDS, self._wake)

    def _on_request(self, peer: Peer, request: Frame) -> None:
        params = request.get("params")
        activation = self._activation
        if request["method"] != "brain/call" or not isinstance(params, dict):
            peer.answer(request, CallError("unknown_method", "A callback is brain/call, with an object as params."))
        elif activation and self._is_for(activation, params):
            activation.take(peer, request)
        else:
            inactive = CallError("inactive", "That session and sequence name no open activation.", fatal=True)
            peer.answer(request, inactive)

    def _is_for(self, activation: Activation, params: Json) -> bool:
        return params.get("session_id") == self._program.session_id and params.get("sequence") == activation.sequence

    async def drive(self, text: str, background: bool = False) -> TurnEnd:
        """Run activations until nothing more has come in.

        `text` is what the history ends with. In the `background` it is not the user's, and is not passed on.
        """
        turn = Turn()
        if not background:
            self._wakings = 0
        while True:
            self._has_news = False
            if background:
                self._wakings += 1
            end = await self._activate(turn, text, background)
            if end.stop != "end":
                return end
            text = ""
            background = False
            if self._loop.steering:
                text = "\n\n".join(self._loop.steering)
                self._context.record(Steered(text))
                self._loop.steering.clear()
            elif self.is_due:
                background = True
            elif not any([await goes_on() for goes_on in self._loop.at_end]):  # a list, so that each is asked
                return end

    def _input(self, text: str, background: bool) -> Json:
        """Bring the transcript up to date with the history, and return the user's part of a run's input.

        The user's message stays out of the transcript, since it is for the harness to add.
        """
        history = self._context.history
        for callback in self._loop.between:
            callback()
        history.close_step()
        self._redaction.spare(history.messages)
        own = self._units_of(text, background)
        taken = {unit.number for unit in own}
        others = [unit for unit in history.units if unit.number not in taken]
        self._state.append_missing([each for unit in others for each in unit.messages])
        if background:
            return {}
        said = [each for unit in own for each in unit.messages if isinstance(each, UserMessage)]
        given: Json = {"message": "\n\n".join(dict.fromkeys(each.text for each in said)) or text or "[No text.]"}
        if media := media_for(image for each in said for image in each.images):
            given["media"] = media
        return {"input": given}

    def _units_of(self, text: str, background: bool) -> list[Unit]:
        """The units at the history's end that `text` is made of. Failing that, the last message or note."""
        history = self._context.history
        latest = takewhile(lambda unit: unit.turn == history.turn and unit.kind != "round", reversed(history.units))
        told = [unit for unit in latest if unit.kind in ("user", "note")]
        told.reverse()
        paragraphs = f"\n\n{text.strip()}\n\n"
        own = [unit for unit in told if f"\n\n{unit.text.strip()}\n\n" in paragraphs]
        if own or background:
            return own
        return told[-1:]

    async def _activate(self, turn: Turn, text: str, background: bool) -> TurnEnd:
        """Run one activation to its end."""
        peer = await self._program.ready()
        self._dispatcher.give_up_lost()
        given = self._input(text, background)
        tools = self._environments.tools()
        events = list(map(as_sent, self._state.pending[:PAGE]))
        identity = self._program.identity
        started = self._state.record(
            "activation_started", {"name": identity.name, "state_version": identity.state_version}
        )
        last_before = self._state.last
        replies_before = len(turn.replies)
        activation = Activation(
            context=self._context,
            loop=self._loop,
            state=self._state,
            dispatcher=self._dispatcher,
            environments=self._environments,
            redaction=self._redaction,
            turn=turn,
            sequence=started["sequence"],
        )
        self._activation = activation
        run = peer.send("session/run", self._run_params(started, {**given, "events": events, "tools": tools}))

        failure: TurnEnd | None = TurnEnd("cancelled")  # which it stays, if the wait is cancelled
        try:
            failure = await self._watch(peer, run, activation)
        finally:
            await self._conclude(peer, run, activation, failure)
        if failure:
            return failure

        has_streamed = len(turn.replies) > replies_before
        last = None if self._state.last is last_before else self._state.last
        self._show_answer(turn, _answer_in(last, run.result()["result"], has_streamed))
        delivered = events[-1]["sequence"] if events else 0
        self._state.record("activation_ended", {"sequence": activation.sequence, "delivered": delivered})
        if has_streamed and turn.replies[-1].stop in UNFINISHED:
            return UNFINISHED[turn.replies[-1].stop]
        return TurnEnd("end")

    def _run_params(self, started: Json, given: Json) -> Json:
        """The params of `session/run`, for the activation that this event has started."""
        session_id = self._program.session_id
        configured = self._context.history.configured
        assert configured
        seed = hashlib.sha256(f"{session_id} {started['sequence']}".encode()).digest()
        return {
            "session_id": session_id,
            "sequence": started["sequence"],
            "model": model_info(self._context),
            "input": {
                **given,
                "transcript": self._state.transcript,
                "kv": self._state.kv,
                "configuration": self._program.configuration,
                "system": configured.system,
                "runtime": {"logical_time_ms": started["recorded_at_ms"], "deterministic_seed": list(seed)},
            },
        }

    async def _watch(self, peer: Peer, run: asyncio.Future[Frame], activation: Activation) -> TurnEnd | None:
        """Wait for the run to end, and return why it failed, if it did."""
        timeout = self._program.harness.timeout
        while not (run.done() or activation.halted.done() or peer.broken.done()):
            # Silence counts only while the harness waits for nothing of ours.
            left = timeout if activation.callbacks else peer.last_frame + timeout - time.monotonic()
            if left <= 0:
                peer.abandon(f"was silent for {timeout:g} s, and was stopped (see its `timeout`)")
            await peer.wait(run, activation.halted, seconds=left)
        # A run that is still open keeps its activation, so that each further callback is told the cause.
        self._activation = None if run.done() else activation
        if run.done() and "result" in run.result():
            while activation.callbacks and not activation.halted.done():  # those that the harness did not wait for
                under_way: list[asyncio.Future[Any]] = [activation.halted, *activation.callbacks]
                await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
        if activation.halted.done():
            return activation.halted.result()
        if not run.done():
            return TurnEnd("error", str(peer.failure()))
        if "error" in run.result():
            stop: Stop = "context_exceeded" if activation.overflowed else "error"
            return TurnEnd(stop, f"The harness failed: {error_message(run.result())}")
        return None

    async def _conclude(
        self, peer: Peer, run: asyncio.Future[Frame], activation: Activation, failure: TurnEnd | None
    ) -> None:
        """Stop what is left of an activation, and journal its failure."""
        if not run.done():
            self._program.cancel(peer, run)
        try:
            await activation.stop(failure or TurnEnd("end", "The activation has ended."))
        finally:
            why = "the turn was stopped" if failure else "the harness did not dispatch it"
            self._dispatcher.withdraw(list(self._dispatcher.proposed), why)
            if failure:
                self._has_news = False  # it waits for the user
                data = {"sequence": activation.sequence, "stop": failure.stop}
                with suppress(StoreError):  # the first cause is the one to report
                    self._state.record("activation_failed", data, pending=True)

    def _show_answer(self, turn: Turn, text: str) -> None:
        """Make this the turn's answer. What has streamed is not shown again."""
        if not text.strip():
            return
        if any(text.strip() == text_of(reply.parts).strip() for reply in turn.replies):
            self._loop.said = text
        else:
            self._context.report(text)

    async def _close(self) -> None:
        self._dispatcher.closed = True
        try:
            await self._program.close()
        finally:
            await self._environments.close()


def _answer_in(last: Message | None, ending: Any, has_streamed: bool) -> str:
    """The reply that the transcript ends with, or else the run's result. JSON counts only if nothing has streamed."""
    text = text_of(last.parts) if isinstance(last, AssistantMessage) else ""
    if text:
        return text
    result = ending.get("result") if isinstance(ending, dict) else None
    if isinstance(result, str):
        return result
    if result is None or has_streamed:
        return ""
    return json.dumps(result, ensure_ascii=False)
