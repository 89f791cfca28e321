"""A turn whose loop is a harness: one activation, and more where something comes in meanwhile."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import UNFINISHED
from agent_tui._features.harness.activation import Activation, Turn
from agent_tui._features.harness.asking import model_card
from agent_tui._features.harness.dispatch import Dispatcher
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import CallError
from agent_tui._features.harness.messages import Json, media_for
from agent_tui._features.harness.peer import Frame, Peer, complaint
from agent_tui._features.harness.program import Program
from agent_tui._features.harness.redaction import Veil
from agent_tui._features.harness.state import PAGE, HarnessState
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Steered, Stop
from agent_tui._protocol.messages import AssistantMessage, Message, UserMessage, text_of
from agent_tui._session.feature_context import FeatureContext
from agent_tui._store.catalog import SessionEntry
from agent_tui._tools.jobs import Jobs

MOST_WAKINGS = 20
"""Background activations between two messages: each has steps of its own, and can start the next."""


class Driver:
    """`wake` is called when a background activation may have become due."""

    def __init__(
        self,
        context: FeatureContext,
        harness_state: HarnessState,
        jobs: Jobs,
        entry: SessionEntry,
        wake: Callable[[], None],
    ) -> None:
        self._context, self._harness_state, self._wake = context, harness_state, wake
        self._program = Program(context, harness_state, entry, self._on_request)
        self._environments = Environments(context, harness_state, jobs)
        self._dispatcher = Dispatcher(context, harness_state, self._environments, self._on_late)
        self._veil = Veil(context.redacted)
        self._activation: Activation | None = None
        self._news, self._wakings = False, 0
        context.main.tool_runner.tools.pop("stash", None)  # the context is the harness's business
        context.resources.push_async_callback(self._close)

    @property
    def is_due(self) -> bool:
        return self._news and self._wakings < MOST_WAKINGS and not self._dispatcher.closed

    def _on_late(self) -> None:
        self._news = True
        asyncio.get_running_loop().call_later(0.005, self._wake)  # jobs that end together wake it once

    def _on_request(self, peer: Peer, request: Frame) -> None:
        params, activation = request.get("params"), self._activation
        if request["method"] != "brain/call" or not isinstance(params, dict):
            peer.answer(request, CallError("unknown_method", "A callback is brain/call, with an object as params."))
        elif activation and (params.get("session_id"), params.get("sequence")) == self._key(activation):
            activation.take(peer, request)
        else:
            peer.answer(request, CallError("inactive", "That session and sequence name no open activation.", True))

    def _key(self, activation: Activation) -> tuple[str, int]:
        return self._program.session_id, activation.sequence

    async def drive(self, text: str, background: bool = False) -> TurnEnd:
        """`text` is what the history ends with. In the `background` it is not the user's, and is not passed on."""
        loop, turn = self._context.main.loop, Turn()
        self._wakings *= background
        while True:
            self._news, self._wakings = False, self._wakings + background
            if (turn_end := await self._activate(turn, text, background)).stop != "end":
                return turn_end
            text, background = "", False
            if loop.steering:
                self._context.record(Steered(text := "\n\n".join(loop.steering)))
                loop.steering.clear()
            elif self.is_due:
                background = True
            elif not any([await goes_on() for goes_on in loop.at_end]):
                return turn_end

    def _input(self, text: str, background: bool) -> Json:
        """Takes the message out of the conversation, since it is for the harness to add. No `text` is the last note."""
        history = self._context.history
        for call in self._context.main.loop.between:
            call()
        history.close_step()
        self._veil.spare(history.messages)
        latest = takewhile(lambda unit: unit.turn == history.turn and unit.kind != "round", reversed(history.units))
        told = [unit for unit in latest if unit.kind in ("user", "note")][::-1]
        own = [unit for unit in told if f"\n\n{unit.text.strip()}\n\n" in f"\n\n{text.strip()}\n\n"]
        own = own or told[-1:] * (not background)
        taken = {unit.number for unit in own}
        self._harness_state.append_missing(
            [each for unit in history.units if unit.number not in taken for each in unit.messages]
        )
        said = [each for unit in own for each in unit.messages if isinstance(each, UserMessage)]
        media = media_for(image for each in said for image in each.images)
        message = "\n\n".join(dict.fromkeys(each.text for each in said)) or text or "[No text.]"
        return {} if background else {"input": {"message": message, **({"media": media} if media else {})}}

    async def _activate(self, turn: Turn, text: str, background: bool) -> TurnEnd:
        context, harness_state, program = self._context, self._harness_state, self._program
        peer = await program.ready()
        self._dispatcher.give_up_lost()
        given, tools, events = self._input(text, background), self._environments.tools(), harness_state.pending[:PAGE]
        identity = {"name": program.identity.name, "state_version": program.identity.state_version}
        started, before = harness_state.note("activation_started", identity), harness_state.last
        sequence, configured = started["sequence"], context.history.configured
        assert configured
        seed = hashlib.sha256(f"{program.session_id} {sequence}".encode()).digest()
        given |= {
            "transcript": harness_state.transcript, "kv": harness_state.kv, "events": events, "configuration": program.configuration,
            "system": configured.system, "tools": tools,
            "runtime": {"logical_time_ms": started["recorded_at_ms"], "deterministic_seed": list(seed)},
        }  # fmt: skip
        activation = Activation(
            context, harness_state, self._dispatcher, self._environments, self._veil, turn, sequence
        )
        self._activation = activation
        params = {"session_id": program.session_id, "sequence": sequence, "model": model_card(context), "input": given}
        run, replies = peer.send("session/run", params), len(turn.replies)
        failure: TurnEnd | None = TurnEnd("cancelled")
        try:
            failure = await self._watch(peer, run, activation)
        finally:
            await self._conclude(peer, run, activation, failure)
        if failure:
            return failure
        result = answer.get("result") if isinstance(answer := run.result()["result"], dict) else None
        self._answer(
            turn, None if harness_state.last is before else harness_state.last, result, len(turn.replies) > replies
        )
        harness_state.note(
            "activation_ended", {"sequence": sequence, "delivered": events[-1]["sequence"] if events else 0}
        )
        return UNFINISHED.get(turn.replies[-1].stop, TurnEnd("end")) if len(turn.replies) > replies else TurnEnd("end")

    async def _watch(self, peer: Peer, run: asyncio.Future[Frame], activation: Activation) -> TurnEnd | None:
        """Returns why it failed, if it did. The clock runs only while the harness waits for nothing of ours."""
        timeout = self._program.harness.timeout
        while not (run.done() or activation.halted.done() or peer.broken.done()):
            left = timeout if activation.callbacks else peer.last_frame + timeout - time.monotonic()
            if left <= 0:
                peer.abandon(f"was silent for {timeout:g} s, and was stopped (see its `timeout`)")
            await peer.wait(run, activation.halted, seconds=left)
        self._activation = None if run.done() else activation
        while run.done() and "result" in run.result() and activation.callbacks and not activation.halted.done():
            under_way: list[asyncio.Future[Any]] = [activation.halted, *activation.callbacks]
            await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
        if activation.halted.done():
            return activation.halted.result()
        if not run.done():
            return TurnEnd("error", str(peer.failure()))
        if "error" in run.result():
            stop: Stop = "context_exceeded" if activation.overflowed else "error"
            return TurnEnd(stop, f"The harness failed: {complaint(run.result())}")
        return None

    async def _conclude(
        self, peer: Peer, run: asyncio.Future[Frame], activation: Activation, failure: TurnEnd | None
    ) -> None:
        """A run that is still open keeps its activation, whose latch gives each further callback the cause."""
        if not run.done():
            self._program.cancel(peer, run)
        try:
            await activation.stop(failure or TurnEnd("end", "The activation has ended."))
        finally:
            why = "the turn was stopped" if failure else "the harness did not dispatch it"
            self._dispatcher.withdraw(list(self._dispatcher.proposed), why)
            if failure:
                self._news = False  # it waits for the user
                data = {"sequence": activation.sequence, "stop": failure.stop}
                with suppress(StoreError):  # the first cause is the one to report
                    self._harness_state.note("activation_failed", data, pending=True)

    def _answer(self, turn: Turn, last: Message | None, result: Any, has_streamed: bool) -> None:
        """The reply that the transcript ends with, or else the run's result. What has streamed is not shown again."""
        text = text_of(last.parts) if isinstance(last, AssistantMessage) else ""
        if not text and (isinstance(result, str) or (result is not None and not has_streamed)):
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        if text.strip() and text.strip() not in [text_of(reply.parts).strip() for reply in turn.replies]:
            self._context.report(text)
        elif text.strip():
            self._context.main.loop.said = text

    async def _close(self) -> None:
        self._dispatcher.closed = True
        try:
            await self._program.close()
        finally:
            await self._environments.close()
