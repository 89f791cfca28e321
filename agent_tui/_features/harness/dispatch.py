"""A harness's calls, on the one route. The start of each is journalled before it runs, and its end before the reply."""

import secrets
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from msgspec import Struct, structs

from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import CALL_ID
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import checked
from agent_tui._features.harness.messages import Json, call_for
from agent_tui._features.harness.state import FOLDER, HarnessState
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Event, Instructed, Noted, Notice, ToolCalled, ToolResult
from agent_tui._protocol.messages import Call, unwrapped
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.jobs import BackgroundJob, Jobs

_RECENT_BYTES = 8000
_OUTCOMES = {"ok": "ok", "cancelled": "cancelled", "skipped": "cancelled", "interrupted": "unknown"}


class _Invocation(Struct):
    call_id: str
    name: str
    input: Any
    environment: str = FOLDER
    environment_sequence: int | None = None


class Dispatcher:
    """`on_late` is called when a call that went on in the background has ended."""

    def __init__(
        self,
        context: FeatureContext,
        harness_state: HarnessState,
        environments: Environments,
        on_late: Callable[[], None],
    ) -> None:
        self.proposed: dict[str, Call] = {}
        """The model's calls that are on the screen, and wait for the harness to dispatch them."""
        self.closed = False
        self._context, self._harness_state, self._environments, self._on_late = (
            context,
            harness_state,
            environments,
            on_late,
        )
        self._running: set[int] = set()
        self._results: dict[str, tuple[ToolResult, str] | None] = {}
        self._told: list[str] = []
        context.subscribe(self._watch)

    def _watch(self, event: Event) -> None:
        """What our own loop would tell the model after a call, such as a folder's instructions, joins its output."""
        if self._results and (isinstance(event, Instructed) or (isinstance(event, Noted) and not event.report)):
            lost = isinstance(event, Noted) and event.images
            self._told.append(f"{event.text} [Not shown: a tool's output is text here.]" if lost else event.text)
        elif isinstance(event, ToolResult) and event.id in self._results:
            self._results[event.id], self._told = (event, "\n\n".join([event.content, *self._told])), []

    async def dispatch(self, given: Any, origin: Json) -> list[Json]:
        invocations, answers = checked(given, list[_Invocation]), list[Json]()
        for each in invocations:  # a wrong environment refuses the whole batch, before any of it has run
            await self._environments.enter(each.environment, each.environment_sequence)
        for name, batch in groupby(invocations, lambda each: each.environment):
            tool_runner, jobs = await self._environments.enter(name, None)
            started = [self._start(each, origin) for each in batch]
            try:
                await tool_runner.run([call for call, _ in started], self._context.turn, Repeats())
            finally:
                results, self._results = self._results, {}
                answers += [self._end(start, *ended, jobs) for call, start in started if (ended := results[call.id])]
        return answers

    def _start(self, asked: _Invocation, origin: Json) -> tuple[Call, int]:
        call = unwrapped(call_for(asked.call_id, asked.name, asked.input))
        shown = self.proposed.pop(call.id, None)
        if shown and shown != call:
            self._context.main.tool_runner.skip([shown], "the harness made another call in its place")
        if shown != call and (not CALL_ID.fullmatch(call.id) or call.id in self._context.history.call_ids):
            call = structs.replace(call, id="h" + secrets.token_hex(6))
        facts = {"call_id": asked.call_id, "id": call.id, "name": call.name, "environment": asked.environment}
        start = self._harness_state.note("tool_call_started", facts, origin)["sequence"]
        self._harness_state.in_lost_copies.discard(call.id)
        if shown != call:
            self._context.record(ToolCalled(call.id, call.name, call.arguments))
        self._results[call.id] = None
        return call, start

    def _end(self, start: int, result: ToolResult, output: str, jobs: Jobs) -> Json:
        call_id, job = self._harness_state.open_calls[start], jobs.all.get(result.summary.removeprefix("job "))
        events = [self._output(start, output, not result.ok)]
        if job:
            self._running.add(start)
            job.process.gone.add_done_callback(partial(self._end_late, start, job))
            events.append(self._note("tool_call_returned", start, {"evidence": result.evidence}))
        else:
            outcome = "timeout" if result.summary.startswith("timed out") else _OUTCOMES.get(result.status, "error")
            events.append(self._note("tool_call_ended", start, {"outcome": outcome, "evidence": result.evidence}))
        return {"call_id": call_id, "sequence": start, "events": events, "finished": job is None}

    def _end_late(self, start: int, job: BackgroundJob, _: object) -> None:
        status, printed = job.process.exited.result(), job.capture.tail[-_RECENT_BYTES:].decode(errors="replace")
        self._running.discard(start)
        if self.closed:
            return
        try:
            self._output(start, f"{printed}\n[{job}]".lstrip(), status != 0, pending=True)
            ending = {"outcome": "error" if status else "ok", "evidence": job.capture.id}
            self._note("tool_call_ended", start, ending, pending=True)
        except StoreError as error:
            self._context.emit(Notice(f"The harness was not told that {job.capture.id} ended. {error}", "error"))
        else:
            self._on_late()

    def _output(self, start: int, output: str, is_error: bool, pending: bool = False) -> Json:
        result = {"call_id": self._harness_state.open_calls[start], "output": output, "is_error": is_error}
        return self._note("tool_result_emitted", start, {"result": result}, pending)

    def _note(self, kind: str, start: int, data: Json, pending: bool = False) -> Json:
        about = {"call_id": self._harness_state.open_calls[start], "sequence": start}
        return self._harness_state.note(kind, about | data, {"kind": "tool", "sequence": start}, pending)

    def give_up_lost(self) -> None:
        """Calls that were under way when the agent last stopped. None is sent again."""
        for start in [start for start in self._harness_state.open_calls if start not in self._running]:
            self._output(start, "The agent stopped before this call ended. It was not repeated.", True, pending=True)
            self._note("tool_call_ended", start, {"outcome": "unknown"}, pending=True)

    def withdraw(self, ids: list[str], why: str) -> None:
        """Close the rows of calls that will not be dispatched."""
        self._context.main.tool_runner.skip([self.proposed.pop(id) for id in ids if id in self.proposed], why)
