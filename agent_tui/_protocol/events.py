"""What a session tells its front end. All but the `Live` kinds are also the journal's records.

Tags and field names are a stored format: add fields with defaults, and never rename one.
"""

from typing import Any, Literal

from msgspec import Struct

from agent_tui._protocol.commands import Choice
from agent_tui._protocol.effects import Change, CommandEnd, EffectClass, GitContext, RevertStep, State, Verdict
from agent_tui._protocol.messages import Image, Part, ReplyStop, ToolSpec, Usage

Stop = Literal[
    "end",
    "max_tokens",
    "refusal",
    "context_exceeded",
    "max_steps",
    "max_time",
    "budget",
    "stuck",
    "denied",
    "cancelled",
    "error",
]
CallStatus = Literal["ok", "failed", "denied", "declined", "cancelled", "skipped", "interrupted"]
RowState = Literal["pending", "running", "waiting", "done", "failed", "cancelled"]
Consequence = Literal["harmless", "undoable", "permanent"]
"""A call changes nothing; or undo can take back all that it does; or undo cannot take back some of it."""


class Scope(Struct, frozen=True):
    """The rules that trusting a card would add. Some are too particular to outlive the session."""

    rules: tuple[str, ...]
    savable: bool = True
    words: str = ""
    """What they allow, to follow "Trust", as in "`git commit` with any arguments". Empty in older records."""


class Preview(Struct, frozen=True):
    """What a command would do. Each line comes with whether it is a loss that git could not make good.

    Losses come first, and a folder of dependencies, build output or caches takes one line.
    `caveat` says why the trial was partial or failed, or that this is only an estimate.
    """

    state: Literal["running", "complete", "partial", "failed", "estimate"]
    summary: str = ""
    lines: tuple[tuple[bool, str], ...] = ()
    diff: str = ""
    caveat: str = ""


class Card(Struct, frozen=True):
    """A question to the user. One about a call has the call's id; any other is a plain yes or no.

    One with `options` is the model's own question: it is approved with one of them, or declined.
    """

    id: str
    title: str
    reason: str
    call: str | None = None
    command: str = ""
    diff: str = ""
    detail: str = ""
    undo: str = ""
    undoable: bool = False
    scopes: tuple[Scope, ...] = ()
    yes: str = "approve"
    no: str = "decline"
    options: tuple[str, ...] = ()
    searchable: bool = False
    where: str = ""
    """What confines a command."""
    ticks: tuple[str, ...] = ()
    """Lines that the user can leave out one by one. All start ticked, and `detail` has them as plain text."""
    consequence: Consequence | None = None
    """None where the card is not about a call."""
    sandboxed: bool | None = None
    """None where the card is not about a command."""
    preview: Preview | None = None
    """What is known at once of what would be lost. A `Previewed` may replace it."""
    also: tuple[str, ...] = ()
    """The ids of further, like calls of the same reply, for which the one answer holds too."""
    afterwards: bool = False
    """The command has run already, and `preview` has what it destroyed. To decline is to take it back."""

    @property
    def is_top_up(self) -> bool:
        return self.id == "top-up"

    @property
    def why(self) -> str:
        """The reason, for one who has the conversation in view. A top-up's is in the turn's end, just above."""
        return "" if self.is_top_up else self.reason


class TextDelta(Struct, frozen=True, tag="text"):
    """A piece of the model's answer, as it streams."""

    delta: str


class ReasoningDelta(Struct, frozen=True, tag="reasoning"):
    """A piece of the model's reasoning, as it streams."""

    delta: str


class Progress(Struct, frozen=True, tag="progress"):
    """The last lines that a running call has printed."""

    id: str
    tail: str


class Previewed(Struct, frozen=True, tag="previewed"):
    """More is known of an open card. `undo`, where given, replaces the card's own, along with the fields after it."""

    card: str
    preview: Preview | None = None
    undo: str = ""
    undoable: bool = False
    consequence: Consequence | None = None


class Capturing(Struct, frozen=True, tag="capturing"):
    """How far the first copies for undo have got. `total` is 0 while the files are still being counted."""

    done: int
    total: int
    finished: bool = False


class Waiting(Struct, frozen=True, tag="waiting"):
    """A request will be tried again in `seconds`."""

    reason: str
    seconds: float


class Activity(Struct, frozen=True, tag="activity"):
    """The session has started or finished working on a command."""

    busy: bool


class Drafted(Struct, frozen=True, tag="drafted"):
    """Text for the user to edit and send."""

    text: str


class RevertReported(Struct, frozen=True, tag="revert_reported"):
    """The outcome of a whole undo or redo, in words. Each line comes with whether it went well."""

    headline: str
    lines: tuple[tuple[bool, str], ...]
    complete: bool


class Configured(Struct, frozen=True, tag="configured"):
    """The prefix of every request from here on."""

    model: str
    system: str
    tools: tuple[ToolSpec, ...]


class TurnStarted(Struct, frozen=True, tag="turn"):
    """The start of a turn.

    `resumed` marks one that goes on after a top-up, whose text is ours and not the user's. With `command`, the text is
    a shell line that the user ran, and the turn's one call is not the model's.
    """

    turn: int
    text: str
    resumed: bool = False
    images: tuple[Image, ...] = ()
    command: bool = False
    caller: str = ""
    """On whose behalf a program started it."""


class Steered(Struct, frozen=True, tag="steered"):
    """What the user said in the middle of a turn, recorded when the model gets it."""

    text: str


class Rewound(Struct, frozen=True, tag="rewound"):
    """The conversation is back to just before this turn, whose message was `text`. Turn numbers are not reused."""

    turn: int
    text: str


class Instructed(Struct, frozen=True, tag="instructed"):
    """A nested instruction file was handed to the model."""

    path: str
    text: str


class Replied(Struct, frozen=True, tag="replied"):
    """One reply of the model. Where the server reported no `usage`, `estimate` stands in for its total."""

    parts: tuple[Part, ...]
    stop: ReplyStop
    usage: Usage | None
    cost: float | None
    estimate: int = 0
    model: str = ""
    """Set where a fallback answered."""
    aside: bool = False
    """It was asked for a summary, and is no part of the conversation."""


class SettingsChanged(Struct, frozen=True, tag="tuned"):
    """The settings in force from here on that a replay or an audit needs."""

    detectors: bool
    max_steps: int
    context_window: int | None
    max_output_tokens: int | None
    approve: str = ""
    """The approval mode. Empty in older records."""


class ProjectSummary(Struct, frozen=True, tag="grounded"):
    """The summary of the project that the session opened with."""

    digest: str


class Nudged(Struct, frozen=True, tag="nudged"):
    """A detector fired: `shown` is for the user, and `text` for the model."""

    detector: str
    shown: str
    text: str


class Compacted(Struct, frozen=True, tag="compacted"):
    """Room was made. The numbers are those of the history's units.

    Each of `shrunk` keeps so many characters of a text; `memory` takes the place of all that was ever `removed`.
    """

    shown: str
    shrunk: tuple[tuple[int, int], ...] = ()
    removed: tuple[int, ...] = ()
    memory: str = ""
    tokens: int = 0


class ToolCalled(Struct, frozen=True, tag="tool_call"):
    """A call was made. It has not been checked yet."""

    id: str
    name: str
    arguments: dict[str, Any]


class Decided(Struct, frozen=True, tag="decided"):
    """What policy said of a call."""

    id: str
    effect: EffectClass
    subject: str
    decision: Literal["allow", "ask", "deny"]
    reason: str


class Asked(Struct, frozen=True, tag="asked"):
    """A card is open, and waits for an `Answer`."""

    card: Card


class Answered(Struct, frozen=True, tag="answered"):
    """A card is closed. `choice` is None if it was withdrawn unanswered."""

    card: str
    choice: Choice | None
    note: str = ""
    rules: tuple[str, ...] = ()


class Revoked(Struct, frozen=True, tag="revoked"):
    """The user has withdrawn a rule that a card added."""

    rule: str


class EffectIntended(Struct, frozen=True, tag="effect_intended"):
    """Written before a change starts, with what it is about to replace."""

    effect: str
    call: str
    turn: int
    tool: str
    subject: str
    before: tuple[tuple[str, State], ...]
    permanent: str | None = None
    watched: bool = False


class EffectRecorded(Struct, frozen=True, tag="effect_recorded"):
    """What was found afterwards. `uncertain` changes may be the user's. `refs` words each commit and branch move."""

    effect: str
    changes: tuple[Change, ...]
    uncertain: bool = False
    refs: tuple[str, ...] = ()
    permanent: str | None = None
    doubtful: tuple[str, ...] = ()
    """The paths whose author is not known. If an `uncertain` effect names none, that is all of them."""
    mixed: tuple[str, ...] = ()
    """The paths that somebody else wrote too, in a way that cannot be told apart."""
    linked: tuple[str, ...] = ()
    """The files that were changed in place while they had further hard links."""
    moved_in: tuple[str, ...] = ()
    """The files that came from outside the covered folders, and are gone from there."""
    git_context: tuple[GitContext, ...] = ()


class Reverting(Struct, frozen=True, tag="reverting"):
    """Written before an undo or redo touches a file, so that what it overwrites can always be found."""

    direction: Literal["undo", "redo"]
    batch: int
    steps: tuple[RevertStep, ...]


class Reverted(Struct, frozen=True, tag="reverted"):
    """An undo or redo was carried out. `by_model`: the model knows already, from the result of a call."""

    direction: Literal["undo", "redo"]
    batch: int
    steps: tuple[RevertStep, ...]
    by_model: bool = False


class ToolResult(Struct, frozen=True, tag="tool_result"):
    """The result of a call.

    `content` is exactly what the model gets. `seen` has the digest of each file that the model now knows.
    """

    id: str
    status: CallStatus
    evidence: str
    content: str
    summary: str = ""
    size: int = 0
    cut: bool = False
    verdict: Verdict | None = None
    diff: str = ""
    seen: tuple[tuple[str, str], ...] = ()
    command: CommandEnd | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"


class Notice(Struct, frozen=True, tag="notice"):
    """Something for the user alone."""

    text: str
    level: Literal["info", "warning", "error"] = "info"


class Noted(Struct, frozen=True, tag="noted"):
    """Something for the model that nobody typed. With `report`, the user sees it too, as the turn's answer."""

    text: str
    report: bool = False
    images: tuple[Image, ...] = ()


class Row(Struct, frozen=True, omit_defaults=True):
    """One lap, step, agent or slice. `detail` and `diff` show when its view is opened."""

    state: RowState
    text: str
    facts: str = ""
    depth: int = 0
    detail: str = ""
    diff: str = ""
    has_verdict: bool = False
    """Its text says how it went, so its state needs no word."""


class ProgressView(Struct, frozen=True, tag="board"):
    """A live view of longer work. It takes the place of the last one with its id, and is stored once `finished`."""

    id: str
    title: str
    rows: tuple[Row, ...] = ()
    summary: str = ""
    progress: tuple[int, int] | None = None
    finished: bool = False


class FeatureState(Struct, frozen=True, tag="kept"):
    """A feature's own state, in a form that the feature defines."""

    feature: str
    data: dict[str, Any]


class Delegated(Struct, frozen=True, tag="delegated"):
    """A record of a child agent's conversation. Its cards and effects are the session's own."""

    agent: str
    record: "Record"


class Done(Struct, frozen=True, tag="done"):
    """The end of a turn. `unanswered` is set where it failed before the model had said anything."""

    stop: Stop
    text: str
    usage: Usage
    cost: float | None
    seconds: float
    detail: str = ""
    unanswered: bool = False

    @property
    def interrupted(self) -> bool:
        """Whether a crash cut the turn short. A user's own cancel comes with no detail."""
        return self.stop == "cancelled" and bool(self.detail)


Live = TextDelta | ReasoningDelta | Progress | Previewed | Capturing | Waiting | Activity | Drafted | RevertReported
Record = (
    Configured
    | TurnStarted
    | Instructed
    | Replied
    | ToolCalled
    | Decided
    | Asked
    | Answered
    | Revoked
    | EffectIntended
    | EffectRecorded
    | Reverting
    | Reverted
    | ToolResult
    | Steered
    | Rewound
    | Notice
    | Done
    | SettingsChanged
    | ProjectSummary
    | Nudged
    | Compacted
    | Noted
    | ProgressView
    | FeatureState
    | Delegated
)
Event = Live | Record


def undelegated(event: Event) -> Event:
    """A child's record without its wrapping, or any other event as it is."""
    return event.record if isinstance(event, Delegated) else event
