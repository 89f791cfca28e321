"""Running a harness's tool calls. The start of each is journalled before it runs, and its end before the reply."""

import secrets
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from msgspec import Struct, structs

from agent_tui._agent.agent import Agent
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import CALL_ID
from agent_tui._features.harness.environments import Environments
from agent_tui._features.harness.errors import checked
from agent_tui._features.harness.messages import Json, call_for
from agent_tui._features.harness.state import FOLDER, HarnessState, as_sent
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import Event, Instructed, Noted, Notice, ToolCalled, ToolResult
from agent_tui._protocol.messages import Call, unwrapped
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.jobs import BackgroundJob, Jobs

_RECENT_BYTES = 8000
_OUTCOMES = {"ok": "ok", "cancelled": "cancelled", "skipped": "cancelled", "interrupted": "unknown"}


class _Invocation(Struct):
    """One call in the input of `dispatch`."""

    call_id: str
    name: str
    input: Any
    environment: str = FOLDER
    environment_sequence: int | None = None


class Dispatcher:
    """Runs a harness's calls as any other call is run, and reports them as the protocol's events.

    A call is known by `start`, the sequence of its first event. `on_late` is called when one that went on in the
    background has ended.
    """

    def __init__(
        self,
        context: FeatureContext,
        *,
        agent: Agent,
        state: HarnessState,
        environments: Environments,
        on_late: Callable[[], None],
    ) -> None:
        self.proposed: dict[str, Call] = {}
        """The model's calls that are on the screen, and wait for the harness to dispatch them."""
        self.closed = False
        self._context = context
        self._agent = agent
        self._state = state
        self._environments = environments
        self._on_late = on_late
        self._running: set[int] = set()
        self._results: dict[str, tuple[ToolResult, str] | None] = {}
        """For each call of the running batch, its result and its output once it has them."""
        self._notes: list[str] = []
        context.subscribe(self._watch)
        agent.loop.stepper.is_alias = self.is_alias

    def is_alias(self, name: str) -> bool:
        """Whether this is a name such as `shell__env2`, which the protocol's SDK gives a tool in one environment."""
        tools = self._agent.tool_runner.tools
        return name not in tools and name.rpartition("__")[0] in tools

    def _watch(self, event: Event) -> None:
        """Collect results. What our loop would tell the model after a call, such as instructions, joins its output."""
        if not self._results:
            return
        if isinstance(event, Instructed):
            self._notes.append(event.text)
        elif isinstance(event, Noted) and not event.report:
            lost = " [Not shown: a tool's output is text here.]" if event.images else ""
            self._notes.append(event.text + lost)
        elif isinstance(event, ToolResult) and event.id in self._results:
            self._results[event.id] = (event, "\n\n".join([event.content, *self._notes]))
            self._notes = []

    async def dispatch(self, given: Any, origin: Json) -> list[Json]:
        """Serve the `dispatch` callback."""
        invocations = checked(given, list[_Invocation])
        for each in invocations:  # a wrong environment refuses the whole batch, before any of it has run
            await self._environments.enter(each.environment, each.environment_sequence)
        answers = []
        for name, batch in groupby(invocations, lambda each: each.environment):
            runner, jobs = await self._environments.enter(name, None)
            started = [self._start(each, origin) for each in batch]
            try:
                await runner.run([call for call, _ in started], self._context.turn, Repeats())
            finally:  # the calls that ended are journalled after a cancel too
                results = self._results
                self._results = {}
                for call, start in started:
                    if ended := results[call.id]:
                        answers.append(self._end(start, *ended, jobs))
        return answers

    def _start(self, asked: _Invocation, origin: Json) -> tuple[Call, int]:
        call = unwrapped(call_for(asked.call_id, asked.name, asked.input))
        proposed = self.proposed.pop(call.id, None)
        is_shown = proposed == call
        if proposed and not is_shown:
            self._agent.tool_runner.skip([proposed], "the harness made another call in its place")
        if not is_shown and (not CALL_ID.fullmatch(call.id) or call.id in self._context.history.call_ids):
            call = structs.replace(call, id="h" + secrets.token_hex(6))
        facts = {"call_id": asked.call_id, "id": call.id, "name": call.name, "environment": asked.environment}
        start = self._state.record("tool_call_started", facts, origin)["sequence"]
        self._state.in_lost_copies.discard(call.id)  # this process has the copy
        if not is_shown:
            self._context.record(ToolCalled(call.id, call.name, call.arguments))
        self._results[call.id] = None
        return call, start

    def _end(self, start: int, result: ToolResult, output: str, jobs: Jobs) -> Json:
        call_id = self._state.open_calls[start]
        job = _job_of(result, jobs)
        events = [self._output(start, output, is_error=not result.ok)]
        if job:
            self._running.add(start)
            job.process.gone.add_done_callback(partial(self._end_late, start, job))
            events.append(self._record("tool_call_returned", start, {"evidence": result.evidence}))
        else:
            ending = {"outcome": _outcome_of(result), "evidence": result.evidence}
            events.append(self._record("tool_call_ended", start, ending))
        return {"call_id": call_id, "sequence": start, "events": list(map(as_sent, events)), "finished": job is None}

    def _end_late(self, start: int, job: BackgroundJob, _: object) -> None:
        self._running.discard(start)
        if self.closed:
            return
        failed = job.process.exited.result() != 0
        printed = job.capture.tail[-_RECENT_BYTES:].decode(errors="replace")
        try:
            self._output(start, f"{printed}\n[{job}]".lstrip(), is_error=failed, pending=True)
            ending = {"outcome": "error" if failed else "ok", "evidence": job.capture.id}
            self._record("tool_call_ended", start, ending, pending=True)
        except StoreError as error:
            self._context.emit(Notice(f"The harness was not told that {job.capture.id} ended. {error}", "error"))
        else:
            self._on_late()

    def _output(self, start: int, output: str, *, is_error: bool, pending: bool = False) -> Json:
        result = {"call_id": self._state.open_calls[start], "output": output, "is_error": is_error}
        return self._record("tool_result_emitted", start, {"result": result}, pending=pending)

    def _record(self, kind: str, start: int, data: Json, *, pending: bool = False) -> Json:
        about = {"call_id": self._state.open_calls[start], "sequence": start}
        return self._state.record(kind, about | data, {"kind": "tool", "sequence": start}, pending=pending)

    def give_up_lost(self) -> None:
        """End the calls that were under way when the agent last stopped. None is sent again."""
        lost = [start for start in self._state.open_calls if start not in self._running]
        for start in lost:
            output = "The agent stopped before this call ended. It was not repeated."
            self._output(start, output, is_error=True, pending=True)
            self._record("tool_call_ended", start, {"outcome": "unknown"}, pending=True)

    def withdraw(self, ids: list[str], why: str) -> None:
        """Close the rows of calls that will not be dispatched."""
        self._agent.tool_runner.skip([self.proposed.pop(id) for id in ids if id in self.proposed], why)


def _job_of(result: ToolResult, jobs: Jobs) -> BackgroundJob | None:
    """The job that a command became. One that has exited is finished, whatever it left running."""
    command = result.command
    if command and command.status is None:
        return jobs.all.get(command.job)
    return None


def _outcome_of(result: ToolResult) -> str:
    if result.command and result.command.timed_out:
        return "timeout"
    return _OUTCOMES.get(result.status, "error")
