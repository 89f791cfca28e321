"""One recorded turn, standing in for all that is outside the loop: the model, the tools and the features."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Loop
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import Runaway
from agent_tui._protocol import events
from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import Call, Completion, Request, calls_of, text_of
from agent_tui._store.journal import Journal

_OF_FEATURES = (events.Noted, events.ProgressView, events.FeatureState, events.Delegated)


class RecordedTurn:
    """Gives the loop the recorded replies and results. What features did in between is taken over as it was."""

    loop: Loop

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._records: list[events.Record] = []
        self._replies: deque[int] = deque()
        """The positions of the model's replies that are still to be given."""
        self._of_features: deque[int] = deque()
        """The positions of the features' records that are still to be taken over."""

    def load(self, records: list[events.Record]) -> None:
        self._records = records
        self._replies = deque()
        self._of_features = deque()
        by_the_model: set[str] = set()
        for position, record in enumerate(records):
            if isinstance(record, events.Replied) and not record.aside:
                self._replies.append(position)
                by_the_model.update(call.id for call in calls_of(record.parts))
            elif isinstance(record, events.ToolCalled):
                if record.id not in by_the_model:
                    self._of_features.append(position)
            elif isinstance(record, (events.Replied, *_OF_FEATURES)):
                self._of_features.append(position)

    @property
    def _ending(self) -> events.Done | None:
        return next((each for each in self._records if isinstance(each, events.Done)), None)

    async def work(self, text: str) -> TurnEnd:
        """Run the loop once for each stretch of replies, such as a gate's laps."""
        ending = self._ending
        as_recorded = TurnEnd(ending.stop if ending else "cancelled")
        if any(isinstance(each, events.FeatureState) and each.feature == "harness" for each in self._records):
            # The loop was another program's, so nothing in this turn was ours to decide.
            for record in self._records:
                if isinstance(record, events.ToolCalled):
                    self._take_over_call(record)
            return as_recorded
        while self._replies or not self._of_features:
            end = await self.loop.pursue(text)
            following = self._replies[0] if self._replies else len(self._records)
            a_feature_follows = self._of_features and self._of_features[0] < following
            if not a_feature_follows:
                return end
        self._take_over(len(self._records))
        return as_recorded

    def _take_over(self, end: int) -> None:
        """Repeat the features' calls and notes from before this position."""
        while self._of_features and self._of_features[0] < end:
            record = self._records[self._of_features.popleft()]
            if isinstance(record, events.ToolCalled):
                self._take_over_call(record)
            elif isinstance(record, events.Noted):
                self._journal.record(record)

    def _take_over_call(self, called: events.ToolCalled) -> None:
        self._journal.record(called)
        self._repeat_result(called.id)

    def _repeat_result(self, call: str) -> tuple[events.ToolResult, bool]:
        """Record a call's effects and result again. Also says whether it changed anything."""
        effects = set()
        result = events.ToolResult(call, "skipped", "", "The recording has no result for this call.")
        for record in self._records:
            if isinstance(record, events.EffectIntended) and record.call == call:
                effects.add(record.effect)
            if isinstance(record, events.EffectIntended | events.EffectRecorded) and record.effect in effects:
                self._journal.record(record)
            elif isinstance(record, events.ToolResult) and record.id == call:
                result = record
        self._journal.record(result)
        return result, bool(effects)

    # As the model.

    def before_step(self) -> None:
        self._take_over(self._replies[0] if self._replies else 0)

    def _next_reply(self) -> events.Replied | None:
        """The next reply. What the user said while it was worked on is handed to the loop."""
        if not self._replies:
            return None
        position = self._replies.popleft()
        if self._replies:
            meanwhile = self._records[position : self._replies[0]]
            self.loop.steering = [each.text for each in meanwhile if isinstance(each, events.Steered)]
        reply = self._records[position]
        assert isinstance(reply, events.Replied)
        return reply

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        if not request.tools:  # It asks for a summary, which a replay does without.
            raise ProviderError("The recording has no further reply.", "rejected")
        stop = self._ending.stop if self._ending else None
        reply = self._next_reply()
        if reply:
            yield events.TextDelta(text_of(reply.parts))
            if reply.usage:
                yield reply.usage
        if reply and reply.stop not in ("cancelled", "error"):
            yield Completion(reply.parts, reply.stop, reply.cost)
        elif reply and reply.stop == "error" and (self._replies or stop == "stuck"):
            raise Runaway
        elif stop in ("cancelled", "max_time", "budget"):
            raise asyncio.CancelledError  # It came from outside the loop, so it is taken over as it was.
        else:
            too_long = stop == "context_exceeded"
            raise ProviderError("The recording has no further reply.", "context" if too_long else "rejected")

    async def close(self) -> None:
        """It holds nothing."""

    # As the tools.

    async def run(
        self, calls: list[Call], turn: int, repeats: Repeats, origin: Origin = "model", serial: bool = False
    ) -> list[tuple[Call, events.ToolResult]]:
        results = []
        for call in calls:
            result, changed = self._repeat_result(call.id)
            if result.ok and changed:
                repeats.after_change()
            results.append((call, result))
        return results

    def skip(self, calls: list[Call], why: str) -> None:
        for call in calls:
            self._journal.record(events.ToolResult(call.id, "skipped", "", why))

    async def settle(self) -> None:
        """It started nothing."""
