"""Closing the turn that a crash left open. Nothing runs again, and no model is called."""

from agent_tui._agent.loop import INTERRUPTED_TURN, STOPPED_BEFORE, Loop
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._protocol.events import Answered, Asked, Done, Event, Noted, ToolCalled, ToolResult, TurnStarted
from agent_tui._protocol.messages import Call, unwrapped

_JOBS_ENDED = "[The session was closed and opened again. Its background jobs have ended; start any that you need.]"


class Unfinished:
    """A view of the journal: what the latest turn still has open, and whether the model may count on a job."""

    def __init__(self) -> None:
        self._in_turn = False
        self._calls: dict[str, Call] = {}
        self._asked_about: str | None = None
        self._knows_of_jobs = False

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted() | Done():
                self._in_turn = isinstance(event, TurnStarted)
                self._calls = {}
            case ToolCalled():
                self._calls[event.id] = Call(event.id, event.name, event.arguments)
            case ToolResult():
                self._calls.pop(event.id, None)
                if event.command and event.command.job:
                    self._knows_of_jobs = True
            case Noted() if event.text == _JOBS_ENDED:
                self._knows_of_jobs = False
            case Asked() if not event.card.afterwards:  # the call of such a card has run, and must not run again
                self._asked_about = event.card.call
            case Asked() | Answered():
                self._asked_about = None

    def close(self, loop: Loop, tool_runner: ToolRunner, attended: bool) -> Call | None:
        """Close what is open. Returns the call whose card is to come back, for which the turn stays open."""
        if self._knows_of_jobs:
            loop.journal.record(Noted(_JOBS_ENDED))
        for call in map(unwrapped, loop.history.open_calls):
            if call.id not in self._calls:
                loop.journal.record(ToolCalled(call.id, call.name, call.arguments))
        calls = list(self._calls.values())
        asked = next((call for call in calls if call.id == self._asked_about), None)
        if asked and attended:
            tool_runner.skip([call for call in calls if call is not asked], STOPPED_BEFORE)
            return asked
        if asked:
            tool_runner.skip(calls, STOPPED_BEFORE)
        else:
            tool_runner.interrupted(calls)
        if self._in_turn:
            loop.journal.record(
                Done("cancelled", "", loop.meter.turn.usage, loop.meter.turn_cost, seconds=0, detail=INTERRUPTED_TURN)
            )
        return None
