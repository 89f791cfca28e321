"""The conversation as the model gets it: a view of the journal that only ever grows at its end."""

from collections.abc import Iterator

from msgspec.structs import replace

from agent_tui._protocol.events import (
    Configured,
    Done,
    Event,
    Instructed,
    Replied,
    Reverted,
    Rewound,
    Steered,
    ToolResult,
    TurnStarted,
)
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Message,
    Request,
    ResultMessage,
    Thinking,
    UserMessage,
    calls_of,
)
from agent_tui._protocol.text import scrub

INTERRUPTED = (
    "Interrupted: the agent stopped before this call had a result. It may have run in part, and was not repeated."
)
_LISTED = 40
_REVERTED = {
    "undo": "[The user used undo: your changes to {} were undone. Do not make them again unless asked.]",
    "redo": "[The user used redo: your changes to {} are back in place.]",
}


class History:
    def __init__(self) -> None:
        self.configured: Configured | None = None
        self.turn = 0
        self.call_ids: set[str] = set()
        self.seen: dict[str, str] = {}
        """The digest of each file as the model last knew it."""
        self._messages: list[Message] = []
        self._calls: list[Call] = []
        self._results: dict[str, ResultMessage] = {}
        self._notes: list[str] = []
        self._reverted: dict[str, str] = {}
        self._starts: dict[int, int] = {}
        self._command: str | None = None

    def apply(self, event: Event) -> None:
        match event:
            case Configured():
                self.configured = event
                self._messages = [_without_thinking(message) for message in self._messages]
            case TurnStarted():
                self._close_step()
                self.turn, self._command = event.turn, event.text if event.command else None
                self._starts.setdefault(event.turn, len(self._messages))
                if event.command:
                    return
                if self._messages[-1:] == [UserMessage(event.text)]:  # sent again after a failed request
                    self._messages.pop()
                    self._starts[event.turn] = min(self._starts[event.turn], len(self._messages))
                self._messages += [*_revert_notes(self._reverted), UserMessage(event.text, event.images)]
                self._reverted = {}
            case Replied():
                self._close_step()
                self._messages.append(AssistantMessage(event.parts))
                self._calls = calls_of(event.parts)
                self.call_ids.update(call.id for call in self._calls)
            case ToolResult() if self._command is not None:
                self._notes.append(f"[The user ran this command themselves: {self._command}]\n{event.content}")
            case Done(unanswered=True) if self._messages and isinstance(last := self._messages[-1], UserMessage):
                self._messages[-1] = UserMessage(last.text)  # an image that was refused must not spoil every request
            case Steered():
                self._notes.append(event.text)
            case Rewound():
                self._close_step()
                del self._messages[self._starts.get(event.turn, len(self._messages)) :]
                self._starts = {turn: start for turn, start in self._starts.items() if turn < event.turn}
            case ToolResult():
                self._results.setdefault(event.id, ResultMessage(event.id, event.content, event.ok))
                self.seen.update(event.seen)
            case Instructed():
                self._notes.append(event.text)
            case Reverted() if not event.by_model:
                self._reverted.update((step.path, event.direction) for step in event.steps if step.change)

    @property
    def messages(self) -> list[Message]:
        return [*self._messages, *self._results.values()]

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._calls if call.id not in self._results]

    def request(self) -> Request:
        assert self.configured
        self._close_step()
        # A reply that was stopped while it was still thinking has nothing that a provider would take back.
        said = [
            message
            for message in self._messages
            if not isinstance(message, AssistantMessage) or any(not isinstance(p, Thinking) for p in message.parts)
        ]
        return Request(self.configured.system, self.configured.tools, tuple(said))

    def _close_step(self) -> None:
        """Give each call exactly one result, in the order of the calls, even where a record is missing."""
        self._messages += [self._results.get(c.id) or ResultMessage(c.id, INTERRUPTED, False) for c in self._calls]
        self._messages += map(UserMessage, self._notes)
        self._calls, self._results, self._notes = [], {}, []


def _without_thinking(message: Message) -> Message:
    """Thinking is signed together with the model and the prefix, so it cannot outlive them."""
    if not isinstance(message, AssistantMessage):
        return message
    parts = (part for part in message.parts if not isinstance(part, Thinking))
    return AssistantMessage(tuple(replace(part, extra=None) if isinstance(part, Call) else part for part in parts))


def _revert_notes(directions: dict[str, str]) -> Iterator[UserMessage]:
    for direction, note in _REVERTED.items():
        if paths := [path for path, last in directions.items() if last == direction]:
            more = f" and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
            yield UserMessage(scrub(note.format(", ".join(paths[:_LISTED]) + more)))
