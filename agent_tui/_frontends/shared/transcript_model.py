"""From events to blocks. A resumed session and a live one take the same path."""

import re

from agent_tui._frontends.shared.blocks import (
    Block,
    Divider,
    Drawn,
    Prose,
    Receipt,
    Remark,
    Thought,
    UndoReport,
    UserMessage,
)
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.progress import ProgressBlock
from agent_tui._protocol.blocks import Exhibit, exhibit_in
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.events import (
    Answered,
    Compacted,
    Decided,
    Delegated,
    Done,
    EffectIntended,
    EffectRecorded,
    Event,
    Instructed,
    Noted,
    Notice,
    Nudged,
    Progress,
    ProgressView,
    ReasoningDelta,
    Replied,
    RevertReported,
    Rewound,
    Steered,
    TextDelta,
    ToolCalled,
    ToolResult,
    TurnStarted,
)
from agent_tui._protocol.messages import Text, Thinking
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._store.paged import PagedList


class TranscriptModel:
    """The conversation as a list of blocks. `changed` collects the positions of those that need drawing again."""

    def __init__(self, *, in_memory: bool = False) -> None:
        self.blocks = PagedList[Block](stays=lambda block: isinstance(block, Drawn), in_memory=in_memory)
        self.changed: set[int] = set()
        self.checklist: Exhibit | None = None
        """The model's latest to-do list."""
        self._streaming: int | None = None
        """The position of the block that deltas are added to."""
        self._streamed = False
        # The positions of blocks: by call id, by progress view id, and by turn.
        self._rows: dict[str, int] = {}
        self._views: dict[str, int] = {}
        self._turns: dict[int, int] = {}
        # For the turn's receipt: the files that it changed, and its changes that cannot be undone.
        self._files: set[str] = set()
        self._permanent: set[str] = set()

    def add(self, block: Block) -> int:
        """Append a block, and return its position."""
        self.changed.add(len(self.blocks))
        self.blocks.append(block)
        return len(self.blocks) - 1

    def apply(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._stream(Prose, event.delta)
            case ReasoningDelta():
                self._stream(Thought, event.delta)
            case TurnStarted():
                self._start_turn(event)
            case Steered():
                self.add(UserMessage(event.text, sign="↳"))
            case Rewound():
                start = self._turns.get(event.turn, len(self.blocks))
                self.changed.update(range(start, len(self.blocks)))
                self.blocks.truncate(start)
                self.add(Remark(f"The conversation is back to before: {one_line(event.text, 80)}"))
            case Nudged():
                self.add(Remark(event.shown, "warning"))
            case Noted(report=True):
                self.add(Prose(event.text, finished=True))
            case ProgressView():
                self._show_progress(event)
            case Delegated(record=Notice(level="warning" | "error") as notice):
                self.add(Remark(f"{event.agent}: {notice.text}", notice.level))
            case Compacted():
                self.add(Divider(event.shown))
            case Replied() if not event.aside:
                self._end_reply(event)
            case ToolCalled():
                self._rows[event.id] = self.add(CallRow(event, exhibit_in(event.name, event.arguments)))
            case Decided() | Progress() | ToolResult():
                self._update_call(event)
            case EffectIntended():
                if event.permanent:
                    self._permanent.add(event.effect)
                if row := self.row(event.call):
                    row.running = True
            case EffectRecorded():
                self._files |= {change.path for change in worth_naming(event.changes)}
                if event.permanent:
                    self._permanent.add(event.effect)
            case Answered() if event.rules:
                lasting = "for this project" if event.choice == "save" else "for this session"
                self.add(Remark(f"Allowed {lasting}: {one_line(', '.join(event.rules))}. /rules revokes it."))
            case Instructed():
                self.add(Remark(f"Gave the model {one_line(event.path)}."))
            case Notice():
                self.add(Remark(event.text, event.level))
            case RevertReported():
                self.add(UndoReport(event))
            case Done():
                self._end_stream()
                self.add(Receipt(event, self._files, len(self._permanent)))
                self._files = set()

    def _start_turn(self, event: TurnStarted) -> None:
        self._files = set()
        self._permanent = set()
        self._rows = {}
        self._views = {}
        if event.resumed:
            position = self.add(Remark("Topped up; going on."))
        else:
            images = tuple(image.name for image in event.images)
            position = self.add(UserMessage(event.text, images, sign="!" if event.command else "❯"))
        self._turns.setdefault(event.turn, position)

    def _show_progress(self, view: ProgressView) -> None:
        block = self._edit(self._views.get(view.id))
        if isinstance(block, ProgressBlock):
            block.view = view
        else:
            self._views[view.id] = self.add(ProgressBlock(view))

    def _end_reply(self, reply: Replied) -> None:
        if not self._streamed:  # a resumed session has replies, and no deltas
            for part in reply.parts:
                if isinstance(part, Text | Thinking):
                    self._stream(Prose if isinstance(part, Text) else Thought, part.text)
        self._end_stream()

    def _update_call(self, event: Decided | Progress | ToolResult) -> None:
        row = self.row(event.id)
        if row is None:
            return
        match event:
            case Decided():
                row.decided = event
                row.running = event.decision == "allow"
            case Progress():
                row.tail = event.tail
            case ToolResult():
                row.result = event
                row.tail = ""
                if row.shows and row.shows.kind == "checklist":
                    self.checklist = row.shows

    def _edit(self, position: int | None) -> Block | None:
        """The block at a position, if it is still there, marked as changed."""
        if position is None or position >= len(self.blocks):
            return None
        self.changed.add(position)
        return self.blocks.edit(position)

    def row(self, call: str) -> CallRow | None:
        """The block of one of this turn's calls."""
        block = self._edit(self._rows.get(call))
        return block if isinstance(block, CallRow) else None

    def _stream(self, kind: type[Prose] | type[Thought], delta: str) -> None:
        block = self._edit(self._streaming)
        if isinstance(block, kind):
            block.text += delta
        elif delta.strip():
            self._end_stream()
            self._streaming = self.add(kind(delta))
            self._streamed = True

    def _end_stream(self) -> None:
        block = self._edit(self._streaming)
        if isinstance(block, Prose | Thought):
            block.finished = True
        self._streaming = None
        self._streamed = False

    def last_answer(self) -> str:
        for block in reversed(self.blocks):
            if isinstance(block, Prose):
                return block.plain()
        return ""

    def markdown(self) -> str:
        """The conversation, for export."""
        parts = []
        for block in self.blocks:
            parts += _exported(block)
        return "\n\n".join(parts) + "\n"


def _exported(block: Block) -> list[str]:
    """A block as paragraphs of Markdown."""
    text = block.plain()
    if isinstance(block, UserMessage):
        return ["## You", f"!{text}" if block.sign == "!" else text, "## Agent"]
    if not text or isinstance(block, Thought):
        return []
    if isinstance(block, Prose):
        return [text]
    if not isinstance(block, CallRow):
        return ["> " + text.replace("\n", "\n> ")]
    if block.shows:
        return [_fenced(text, "")]
    if block.result and block.result.diff:
        return [f"- {text}", _fenced(block.result.diff, "diff")]
    return [f"- {text}"]


def _fenced(code: str, language: str) -> str:
    """A code block whose fence is longer than any run of backticks inside it."""
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * (3 + longest)
    return f"{fence}{language}\n{sanitise(code)}\n{fence}"
