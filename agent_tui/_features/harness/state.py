"""What a session holds for its harness, as a view of the journal. Each record is one of the protocol's events."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agent_tui._agent.context.history import History
from agent_tui._agent.context.units import without_thinking
from agent_tui._features.harness.errors import checked
from agent_tui._features.harness.messages import Json, Said, plain, steps_in, transcript_of
from agent_tui._features.harness.peer import size_of
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import FeatureState
from agent_tui._protocol.messages import Call, Message
from agent_tui._store.journal import Journal

FORMAT = 1
FOLDER = "folder"
PAGE, _PAGE_BYTES = 1000, 8 << 20


class HarnessState:
    """The history follows the transcript that the harness publishes, and the next transcript follows the history."""

    def __init__(self, journal: Journal, history: History) -> None:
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
        self._journal, self._history = journal, history
        self._stores: defaultdict[str, Json] = defaultdict(dict)
        self._plain: list[list[Message]] = []
        """Each message of the transcript in our own form."""
        self._settled: list[Message] | None = None
        """The history as the last activation left it, if that finished."""

    @property
    def kv(self) -> Json:
        return self._stores[self.name]

    @property
    def last(self) -> Message | None:
        return next((messages[-1] for messages in reversed(self._plain) if messages), None)

    def note(self, kind: str, data: Any, origin: Json | None = None, pending: bool = False) -> Json:
        """Journal an event. One that is `pending` is handed to the next activation."""
        event = {
            "sequence": self._journal.length() + 1, "recorded_at_ms": time.time_ns() // 1_000_000,
            "event_type": kind, "data": data, **({"origin": origin} if origin else {}),
        }  # fmt: skip
        self._journal.record(FeatureState("harness", {"format": FORMAT, "event": event, "pending": pending}))
        return event

    def apply(self, kept: Json) -> None:
        if kept["format"] > FORMAT:
            raise StoreError("A newer version of agent-tui ran this session's harness. Upgrade to open it.")
        event, data = kept["event"], kept["event"]["data"]
        self.pending += [event] * kept["pending"]
        match event["event_type"]:
            case "activation_started":
                self.name, self.versions[data["name"]], self._settled = data["name"], data["state_version"], None
                self._history.close_step()  # as the live session did, so that units get the same numbers on a resume
            case "activation_ended":
                self.pending = [each for each in self.pending if each["sequence"] > data["delivered"]]
                self._show()
                self._history.close_step()
                self._settled = self._history.messages
            case "activation_failed":
                self._history.close_step()
            case "transcript_delta":
                self.transcript[data["keep"] :] = data["append"]
                self._plain[data["keep"] :] = map(plain, checked(data["append"], list[Said]))
                self._settled = None
                if "origin" in event:  # the harness's own, and not ours from the history
                    self._show()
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
        """A card that a crash left open comes back, and must not come back for the real folder."""
        return Decision("deny", "it was for a scratch copy, which is gone") if call.id in self.in_lost_copies else None

    def _show(self) -> None:
        self._history.adopt(steps_in([message for messages in self._plain for message in messages]))

    def publish(self, transcript: list[Json], origin: Json) -> Json:
        pairs = enumerate(zip(self.transcript, transcript, strict=False))
        keep = next((at for at, (old, new) in pairs if old != new), min(len(self.transcript), len(transcript)))
        return self.note("transcript_delta", {"keep": keep, "append": transcript[keep:]}, origin)

    def append_missing(self, conversation: Sequence[Message]) -> None:
        """Take in what has happened beside the transcript: a failed activation, an undo, a rewind, other turns."""
        messages, keep, at = list(map(without_thinking, conversation)), 0, 0
        if self._settled is not None and messages[: len(self._settled)] == self._settled:
            keep, at = len(self.transcript), len(self._settled)
        for ours in self._plain[keep:]:
            if messages[at : at + len(ours)] != ours:
                break
            keep, at = keep + 1, at + len(ours)
        if (append := transcript_of(messages[at:])) or keep < len(self.transcript):
            self.note("transcript_delta", {"keep": keep, "append": append})

    def page(self, after: int) -> Json:
        events, size = list[Json](), 0
        for _, _, record in self._journal.read(after):
            if (
                isinstance(record, FeatureState)
                and record.feature == "harness"
                and record.data["event"]["sequence"] > after
            ):
                events.append(record.data["event"])
                if len(events) == PAGE or (size := size + size_of(events[-1])) > _PAGE_BYTES:
                    break
        return {"events": events, "next_cursor": events[-1]["sequence"] if events else after}
