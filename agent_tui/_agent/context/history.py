"""The conversation as the model gets it: a view of the journal that, between compactions, only grows at its end."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from agent_tui._agent.context.units import Unit, without_thinking
from agent_tui._ledger.effect_index import HUNK_TOOL
from agent_tui._protocol import events
from agent_tui._protocol.changes import short_names
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Image,
    Message,
    Request,
    ResultMessage,
    Thinking,
    UserMessage,
    calls_of,
)
from agent_tui._protocol.text import scrub, some_of
from agent_tui._providers.vision import without_images
from agent_tui._store.paged import PagedDict, PagedList

INTERRUPTED = (
    "Interrupted: the agent stopped before this call had a result. It may have run in part, and was not repeated."
)
_LISTED = 40
_REPORT = "[The user was shown this report:]\n"
_REVERTED = {
    "undo": "[The user used undo: your changes to {} were undone, or some of them. Do not redo that unless asked.]",
    "redo": "[The user used redo: your changes to {} are back in place.]",
}


class History:
    """The messages of the next request, kept up to date by applying the journal's events.

    A step stays open while its results come in. Notes that arrive meanwhile are placed after it.
    """

    def __init__(self, *, in_memory: bool = False) -> None:
        self.configured: events.Configured | None = None
        self.digest: str | None = None
        self.turn = 0
        self.failed = False
        """Whether a turn has ended in an error since the model last replied."""
        self.call_ids = PagedDict[str, None](in_memory=in_memory)
        self.seen: dict[str, str] = {}
        """The digest of each file as the model last knew it."""
        self.units: list[Unit] = []
        """The conversation, without the step that is still open."""
        self._numbers = 0
        self._reply: AssistantMessage | None = None
        self._results: dict[str, events.ToolResult] = {}
        self._notes: list[tuple[Literal["user", "rules", "note"], str, tuple[Image, ...]]] = []
        self._reverted: dict[str, str] = {}
        self._hunks_taken: set[str] = set()
        self._uncompacted = PagedList[tuple[int, list[Unit]]](page=1, in_memory=in_memory)
        """Each turn with the earlier units as they were before its first compaction, for a rewind."""
        self._command: str | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Replied() if not event.aside:
                self.close_step()
                self.failed = False
                self._reply = AssistantMessage(event.parts)
                for call in calls_of(event.parts):
                    self.call_ids[call.id] = None
            case events.ToolResult() if self._command is not None:
                self._notes.append(
                    ("note", f"[The user ran this command themselves: {self._command}]\n{event.content}", ())
                )
            case events.ToolResult():
                self._results.setdefault(event.id, event)
                self.seen.update(event.seen)
            case events.TurnStarted():
                self._start_turn(event)
            case events.Configured():
                self.configured = event
                self._forget_thinking()
            case events.ProjectSummary():
                self.digest = event.digest
            case events.Done(stop="error"):
                self.failed = True
                if event.unanswered and self.units and self.units[-1].kind == "user":
                    # An image that was refused must not spoil every later request.
                    self.units[-1] = replace(self.units[-1], messages=(UserMessage(self.units[-1].text),))
            case events.Steered():
                self._notes.append(("user", event.text, ()))
            case events.Instructed():
                self._notes.append(("rules", event.text, ()))
            case events.Nudged():
                self._notes.append(("note", event.text, ()))
            case events.Noted():
                text = _REPORT + event.text if event.report else event.text
                self._notes.append(("note", text, event.images))
            case events.EffectIntended() if event.tool == HUNK_TOOL:
                self._hunks_taken.add(event.effect)
            case events.Reverted() if not event.by_model:
                self._note_reverted(event)
            case events.Compacted():
                self._compact(event)
            case events.Rewound():
                self._rewind(event.turn)

    def _note_reverted(self, event: events.Reverted) -> None:
        opposite = "redo" if event.direction == "undo" else "undo"
        for step in event.steps:
            if step.change:  # to undo the entry that took a hunk out is to bring the hunk back
                self._reverted[step.path] = opposite if step.effect in self._hunks_taken else event.direction

    def _rewind(self, turn: int) -> None:
        """Go back to just before this turn, taking back any compaction made since."""
        self.close_step()
        first = bisect_left(self._uncompacted, turn, key=lambda kept: kept[0])
        if first < len(self._uncompacted):
            self.units = self._uncompacted[first][1]
            self._uncompacted.truncate(first)
            self._forget_thinking()
        self.units = [unit for unit in self.units if unit.turn < turn]

    def _start_turn(self, event: events.TurnStarted) -> None:
        self.close_step()
        self.turn = event.turn
        self._command = event.text if event.command else None
        if event.command:
            return
        if self.units and self.units[-1].messages == (UserMessage(event.text),):  # sent again after a failed request
            self.units.pop()
        for note in _revert_notes(self._reverted):
            self._add("note", note)
        self._add("note" if event.resumed else "user", event.text, event.images)
        self._reverted = {}

    def _add(self, kind: Literal["user", "rules", "note", "memory"], text: str, images: tuple[Image, ...] = ()) -> None:
        self._numbers += 1
        self.units.append(Unit(self._numbers, self.turn, kind, (UserMessage(text, images),)))

    def _compact(self, event: events.Compacted) -> None:
        if not self.open_calls:  # as it was when the compaction was planned
            self.close_step()
        self._keep_for_a_rewind()
        shrunk = dict(event.shrunk)
        removed = set(event.removed)
        if event.memory:
            removed.update(unit.number for unit in self.units if unit.kind == "memory")
        # The new memory goes where the last removed unit was.
        last = max((at for at, unit in enumerate(self.units) if unit.number in removed), default=-1)
        units = self.units
        self.units = []
        for at, unit in enumerate(units):
            if unit.number not in removed:
                self.units.append(unit.shrunk(shrunk[unit.number]) if unit.number in shrunk else unit)
            if at == last and event.memory:
                self.units.append(Unit(0, self.turn, "memory", (UserMessage(event.memory),)))
        self._forget_thinking()

    def adopt(self, steps: list[tuple[Message, ...]]) -> None:
        """Replace the conversation with an outside loop's transcript. A reply that it ends with stays open."""
        self._keep_for_a_rewind()
        earlier = self.units
        self.units = []
        self._reply = None
        self._notes = []
        last = steps[-1][-1] if steps else None
        if isinstance(last, AssistantMessage):
            self._reply = last
            steps = steps[:-1]
        for at, step in enumerate(steps):
            if at < len(earlier) and earlier[at].messages == step:
                self.units.append(earlier[at])
            else:
                self._numbers += 1
                kind: Literal["user", "round"] = "user" if isinstance(step[0], UserMessage) else "round"
                self.units.append(Unit(self._numbers, self.turn, kind, step))

    def _keep_for_a_rewind(self) -> None:
        if not self._uncompacted or self._uncompacted[-1][0] < self.turn:
            self._uncompacted.append((self.turn, [unit for unit in self.units if unit.turn < self.turn]))

    def _forget_thinking(self) -> None:
        self.units = [unit.without_thinking() for unit in self.units]
        if self._reply:
            reply = without_thinking(self._reply)
            assert isinstance(reply, AssistantMessage)
            self._reply = reply

    @property
    def messages(self) -> list[Message]:
        """The whole conversation, the open step included."""
        open_round = self._open_round()
        units = [*self.units, open_round] if open_round else self.units
        return [message for unit in units for message in unit.messages]

    @property
    def open_calls(self) -> list[Call]:
        """The calls of the open step that have no result yet."""
        if self._reply is None:
            return []
        return [call for call in calls_of(self._reply.parts) if call.id not in self._results]

    @property
    def has_thinking(self) -> bool:
        return any(unit.without_thinking() is not unit for unit in self.units)

    def request(self, images_after: int = 0) -> Request:
        """Close the open step and build the next request. Units up to number `images_after` go without images."""
        assert self.configured
        self.close_step()
        messages: list[Message] = []
        for unit in self.units:
            sent = unit.messages if unit.number > images_after else map(without_images, unit.messages)
            messages += filter(_can_be_sent, sent)
        return Request(self.configured.system, self.configured.tools, tuple(messages))

    def _open_round(self) -> Unit | None:
        """The open step as a unit. Each call gets one result, in the order of the calls, even if none was recorded."""
        if self._reply is None:
            return None
        results = []
        for call in calls_of(self._reply.parts):
            if result := self._results.get(call.id):
                results.append(ResultMessage(call.id, result.content, result.ok))
            else:
                results.append(ResultMessage(call.id, INTERRUPTED, False))
        evidence = {name: result.evidence for name, result in self._results.items()}
        return Unit(self._numbers + 1, self.turn, "round", (self._reply, *results), evidence)

    def close_step(self) -> None:
        """Move the open step, and the notes that waited for it, into `units`."""
        if unit := self._open_round():
            self._numbers += 1
            self.units.append(unit)
        for note in self._notes:
            self._add(*note)
        self._reply = None
        self._results = {}
        self._notes = []


def _can_be_sent(message: Message) -> bool:
    # A reply that was stopped while it was still thinking has nothing that a provider would take back.
    return not isinstance(message, AssistantMessage) or any(not isinstance(part, Thinking) for part in message.parts)


def _revert_notes(directions: dict[str, str]) -> Iterator[str]:
    """Tell the model which of its changes the user has undone or redone since its last turn."""
    for direction, note in _REVERTED.items():
        paths = [path for path, last in directions.items() if last == direction]
        if names := short_names(paths):
            yield scrub(note.format(some_of(names, _LISTED)))
