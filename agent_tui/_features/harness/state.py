"""What a session holds for its harness, as a view of the journal. Each record is one of the protocol's events."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agent_tui._agent.context.units import without_thinking
from agent_tui._features.harness.errors import checked
from agent_tui._features.harness.messages import Json, WireMessage, messages_in, steps_in, transcript_of
from agent_tui._features.harness.peer import size_of
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import FeatureState
from agent_tui._protocol.messages import Call, Message
from agent_tui._session.feature_context import FeatureContext

FORMAT = 1
FOLDER = "folder"
"""The name of the environment that is the user's real folder."""
PAGE = 1000
"""The most events that a harness gets at a time."""
_PAGE_BYTES = 8 << 20
_CAUSES = {
    "error": "The call failed, or was not allowed. Its output says why.",
    "timeout": "The call ran out of time, and was stopped.",
    "cancelled": "The turn was stopped.",
    "unknown": "The agent stopped before the call ended.",
}


class HarnessState:
    """A harness's transcript, key-value store and open calls.

    The history follows the transcript that the harness publishes, and the next transcript follows the history.
    """

    def __init__(self, context: FeatureContext) -> None:
        self.transcript: list[Json] = []
        self.pending: list[Json] = []
        """Observations that no activation has yet finished with."""
        self.open_calls: dict[int, str] = {}
        """The `call_id` of each call without an outcome, by the sequence of its start."""
        self.in_lost_copies: set[str] = set()
        """The ids of calls that an earlier process began in a scratch copy."""
        self.versions: dict[str, str] = {}
        """The `state_version` of each harness that has run, by name."""
        self.name = ""
        self._context = context
        self._history = context.history
        self._stores: defaultdict[str, Json] = defaultdict(dict)
        self._messages: list[list[Message]] = []
        """Each message of the transcript in our own form."""
        self._settled: list[Message] | None = None
        """The history as the last activation left it, if that finished."""

    @property
    def kv(self) -> Json:
        return self._stores[self.name]

    @property
    def last(self) -> Message | None:
        """The message that the transcript ends with."""
        for messages in reversed(self._messages):
            if messages:
                return messages[-1]
        return None

    def record(self, kind: str, data: Any, origin: Json | None = None, *, pending: bool = False) -> Json:
        """Journal an event, and return it. One that is `pending` is handed to the next activation."""
        event = {
            "sequence": self._context.journal_position() + 1,
            "recorded_at_ms": time.time_ns() // 1_000_000,
            "event_type": kind,
            "data": data,
        }
        if origin:
            event["origin"] = origin
        self._context.record(FeatureState("harness", {"format": FORMAT, "event": event, "pending": pending}))
        return event

    def apply(self, stored: Json) -> None:
        """Follow a record of the journal, be it new or from a resumed session."""
        if stored["format"] > FORMAT:
            raise StoreError("A newer version of agent-tui ran this session's harness. Upgrade to open it.")
        event = stored["event"]
        data = event["data"]
        if stored["pending"]:
            self.pending.append(event)
        match event["event_type"]:
            case "activation_started":
                self.name = data["name"]
                self.versions[self.name] = data["state_version"]
                self._settled = None
                self._history.close_step()  # as the live session did, so that units get the same numbers on a resume
            case "activation_ended":
                self.pending = [each for each in self.pending if each["sequence"] > data["delivered"]]
                self._update_history()
                self._history.close_step()
                self._settled = self._history.messages
            case "activation_failed":
                self._history.close_step()
            case "transcript_delta":
                self.transcript[data["keep"] :] = data["append"]
                self._messages[data["keep"] :] = map(messages_in, checked(data["append"], list[WireMessage]))
                self._settled = None
                if "origin" in event:  # the harness's own, and not ours from the history
                    self._update_history()
            case "kv_set":
                self.kv[data["key"]] = data["value"]
            case "kv_delete":
                self.kv.pop(data["key"], None)
            case "tool_call_started":
                self.open_calls[event["sequence"]] = data["call_id"]
                self._history.call_ids[data["id"]] = None
                if data["environment"] != FOLDER:
                    self.in_lost_copies.add(data["id"])
            case "tool_call_ended":
                self.open_calls.pop(data["sequence"], None)

    async def guard(self, call: Call, intent: Intent) -> Decision | None:
        """Deny a call that was meant for a lost copy. Its card comes back after a crash, but for the real folder."""
        return Decision("deny", "it was for a scratch copy, which is gone") if call.id in self.in_lost_copies else None

    def _update_history(self) -> None:
        self._history.adopt(steps_in([message for messages in self._messages for message in messages]))

    def publish(self, transcript: list[Json], origin: Json) -> Json:
        """Take the harness's new transcript. Only what differs from the last one is journalled."""
        keep = 0
        for old, new in zip(self.transcript, transcript, strict=False):
            if old != new:
                break
            keep += 1
        return self.record("transcript_delta", {"keep": keep, "append": transcript[keep:]}, origin)

    def append_missing(self, conversation: Sequence[Message]) -> None:
        """Take in what has happened beside the transcript: a failed activation, an undo, a rewind, other turns."""
        messages = list(map(without_thinking, conversation))
        # The first `keep` messages of the transcript stand for the first `matched` of the conversation.
        keep = 0
        matched = 0
        if self._settled is not None and messages[: len(self._settled)] == self._settled:
            keep = len(self.transcript)
            matched = len(self._settled)
        for ours in self._messages[keep:]:
            if messages[matched : matched + len(ours)] != ours:
                break
            keep += 1
            matched += len(ours)
        append = transcript_of(messages[matched:])
        if append or keep < len(self.transcript):
            self.record("transcript_delta", {"keep": keep, "append": append})

    def page(self, after: int) -> Json:
        """Serve the `events` callback: the next events after this sequence."""
        events: list[Json] = []
        size = 0
        for record in self._context.records_from(after):
            if not (isinstance(record, FeatureState) and record.feature == "harness"):
                continue
            event = record.data["event"]
            if event["sequence"] > after:
                events.append(as_sent(event))
                size += size_of(event)
                if len(events) == PAGE or size > _PAGE_BYTES:
                    break
        return {"events": events, "next_cursor": events[-1]["sequence"] if events else after}


def as_sent(event: Json) -> Json:
    """A stored event as the protocol has it. A call's outcome is stored as a word, and sent as an object."""
    if event["event_type"] != "tool_call_ended":
        return event
    status = event["data"]["outcome"]
    outcome: Json = {"status": status}
    if status != "ok":
        outcome["error"] = {"code": status, "message": _CAUSES[status]}
    return {**event, "data": {**event["data"], "outcome": outcome}}
