"""Turning events into blocks. A resumed session and a live one take the same path."""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from agent_tui._frontends.shared.blocks import Block, Divider, Drawn, Prose, Remark, Thought, UndoReport, UserMessage
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.export import as_markdown
from agent_tui._frontends.shared.links import Links
from agent_tui._frontends.shared.progress import ProgressBlock
from agent_tui._frontends.shared.receipt import Receipt, Tally
from agent_tui._protocol.blocks import Exhibit, exhibit_in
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
    Reverted,
    RevertReported,
    Rewound,
    Steered,
    TextDelta,
    ToolCalled,
    ToolResult,
    TurnStarted,
    undelegated,
)
from agent_tui._protocol.messages import Text, Thinking
from agent_tui._protocol.text import one_line
from agent_tui._store.paged import PagedDict, PagedList


class _Origin(NamedTuple):
    """Where an effect shows in the transcript."""

    call: int | None
    """The position of its call. A child's call has none."""
    turn: int
    receipt: int
    """Which of the turn's receipts counts it."""


class TranscriptModel:
    """The conversation as a list of blocks. `changed` collects the positions of those that need drawing again."""

    def __init__(
        self, folder: Path | None = None, *, in_memory: bool = False, shorten: Callable[[str], str] = str
    ) -> None:
        """`shorten` gives the paths in a label the form in which they are shown."""
        self.blocks = PagedList[Block](stays=lambda block: isinstance(block, Drawn), in_memory=in_memory)
        self.changed: set[int] = set()
        self.links = Links(folder)
        self.finished = 0
        """The blocks before this position are of turns that have ended."""
        self.last_changes: int | None = None
        """The position of the latest receipt that has changes."""
        self._streaming: int | None = None
        """The position of the block that deltas are added to."""
        self._streamed = False
        # The positions of blocks: by call id, by progress view id, and by turn.
        self._rows: dict[str, int] = {}
        self._views: dict[str, int] = {}
        self._turns: dict[int, int] = {}
        self._receipts: dict[int, list[int]] = {}
        """A turn has one more receipt for each top-up."""
        self._effects = PagedDict[str, _Origin](in_memory=in_memory)
        self._lists: dict[int, Exhibit] = {}
        """The last state of each to-do list, by its position."""
        self._list: int | None = None
        """The position of this turn's to-do list."""
        self._by_user = False
        self._tally = Tally()
        self._shorten = shorten

    def add(self, block: Block) -> int:
        """Append a block, and return its position."""
        self.changed.add(len(self.blocks))
        self.blocks.append(block)
        return len(self.blocks) - 1

    def apply(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._stream(Prose, event.delta)
        elif isinstance(event, ReasoningDelta):
            self._stream(Thought, event.delta)
        else:
            self.links.apply(event)
            self._tally.apply(undelegated(event))
            self._show(event)

    def _show(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._start_turn(event)
            case Steered():
                self.add(UserMessage(event.text, sign="↳"))
            case Rewound():
                self._rewind(event)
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
                self._add_call(event)
            case Decided() | Progress() | ToolResult():
                self._update_call(event)
            case EffectIntended():
                receipt = len(self._receipts.get(event.turn, ()))
                self._effects[event.effect] = _Origin(self._rows.get(event.call), event.turn, receipt)
                if row := self.row(event.call):
                    row.running = True
            case EffectRecorded() if event.changes and event.effect in self._effects:
                block = self._edit(self._effects[event.effect].call)
                if isinstance(block, CallRow):
                    block.effect = event.effect
                    block.undoing.changes = len(event.changes)
            case Reverted():
                self._show_undone(event)
            case Answered() if event.rules:
                lasting = "for this project" if event.choice == "save" else "for this session"
                self.add(Remark(f"Allowed {lasting}: {one_line(', '.join(event.rules))}. /rules revokes it."))
            case Instructed():
                self.add(Remark(f"Gave the model {one_line(event.path)}."))
            case Notice():
                self.add(Remark(event.text, event.level))
            case RevertReported():
                lines = tuple((went_well, self._shorten(text)) for went_well, text in event.lines)
                self.add(UndoReport(structs.replace(event, lines=lines)))
            case Done():
                self._end_turn(event)

    def _start_turn(self, event: TurnStarted) -> None:
        self._tally = Tally(event.turn)
        self._by_user = event.command
        self._list = None
        self._rows = {}
        self._views = {}
        if event.resumed:
            position = self.add(Remark("Topped up; going on."))
        else:
            images = tuple(image.name for image in event.images)
            position = self.add(UserMessage(event.text, images, sign="!" if event.command else "❯"))
        self._turns.setdefault(event.turn, position)

    def _end_turn(self, done: Done) -> None:
        self._end_stream()
        receipt = Receipt.of(done, self._tally, is_command=self._by_user, shorten=self._shorten)
        position = self.add(receipt)
        self._receipts.setdefault(receipt.turn, []).append(position)
        if receipt.has_changes:
            self._edit(self.last_changes)  # which loses its keys
            self.last_changes = position
        self.changed.update(self._rows.values())
        self.finished = position
        self._tally = Tally(receipt.turn)

    def _rewind(self, event: Rewound) -> None:
        start = self._turns.get(event.turn, len(self.blocks))
        self.changed.update(range(start, len(self.blocks)))
        self.blocks.truncate(start)
        self.finished = start
        self._turns = {turn: position for turn, position in self._turns.items() if position < start}
        self._receipts = {turn: positions for turn, positions in self._receipts.items() if turn in self._turns}
        self.last_changes = self._last_receipt_with_changes()
        self._edit(self.last_changes)  # which gets its keys back
        self._lists = {position: shown for position, shown in self._lists.items() if position < start}
        self._list = None
        self.add(Remark(f"The conversation is back to before: {one_line(event.text, 80)}"))

    def _last_receipt_with_changes(self) -> int | None:
        for position in sorted(chain.from_iterable(self._receipts.values()), reverse=True):
            receipt = self.blocks[position]
            if isinstance(receipt, Receipt) and receipt.has_changes:
                return position
        return None

    def _show_undone(self, event: Reverted) -> None:
        for effect, steps in Counter(step.effect for step in event.steps if step.change).items():
            origin = self._effects.get(effect)
            if origin is None or origin.turn not in self._turns:  # it was rewound, and other blocks have its positions
                continue
            undone = steps if event.direction == "undo" else -steps
            row = self._edit(origin.call)
            receipts = self._receipts.get(origin.turn, [])
            receipt = self._edit(receipts[origin.receipt]) if origin.receipt < len(receipts) else None
            if isinstance(row, CallRow):
                row.undoing.undone += undone
            if isinstance(receipt, Receipt):
                receipt.undoing.undone += undone
            elif origin.turn == self._tally.turn:
                self._tally.undoing.undone += undone

    def _add_call(self, call: ToolCalled) -> None:
        row = CallRow(call, exhibit_in(call.name, call.arguments), by_user=self._by_user)
        if row.exhibit and self.checklist and self._list is not None:
            row.updates_list = (row.exhibit.kind, row.exhibit.title) == ("checklist", self.checklist.title)
        self._rows[call.id] = self.add(row)

    def _show_list(self, row: CallRow) -> None:
        """Take a call's result, which may be a new to-do list or the next state of the one above."""
        if not (row.shows and row.shows.kind == "checklist"):
            row.updates_list = False
            return
        if self._list is None or not row.updates_list:
            self._list = self._rows[row.call.id]
        self._lists[self._list] = row.shows
        first = self._edit(self._list)
        if isinstance(first, CallRow):
            first.exhibit = row.shows

    @property
    def checklist(self) -> Exhibit | None:
        """The model's latest to-do list."""
        return next(reversed(self._lists.values()), None)

    @property
    def task(self) -> str:
        """Where this turn's to-do list has got to, as in "2/5 Fix the parser"."""
        tasks = self.checklist.tasks() if self.checklist and self._list is not None else []
        for number, (mark, text) in enumerate(tasks, 1):
            if mark == ">":
                return f"{number}/{len(tasks)} {one_line(text)}"
        return ""

    def position_of(self, call: str, turn: int) -> int | None:
        """Where a call is, unless it is a child's or was rewound."""
        for position in range(self._turns.get(turn, len(self.blocks)), len(self.blocks)):
            block = self.blocks[position]
            if isinstance(block, CallRow) and block.call.id == call:
                return position
        return None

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
                is_command = row.call.name == "shell"  # which is shown as it was written
                row.decided = event if is_command else structs.replace(event, subject=self._shorten(event.subject))
                row.running = event.decision == "allow"
            case Progress():
                row.tail = event.tail
            case ToolResult():
                row.result = structs.replace(event, summary=self._shorten(event.summary))
                row.tail = ""
                self._show_list(row)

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
            block.add(delta)
        elif delta.strip():
            self._end_stream()
            block = kind(delta)
            self._streaming = self.add(block)
            self._streamed = True
        while isinstance(block, Prose):
            block = block.split()
            if block:
                self._streaming = self.add(block)

    def _end_stream(self) -> None:
        block = self._edit(self._streaming)
        if isinstance(block, Prose | Thought):
            block.finished = True
        self._streaming = None
        self._streamed = False

    def _whole_answer(self, position: int) -> Prose:
        """The answer whose last part is at a position."""
        parts = []
        for at in range(position, -1, -1):
            block = self.blocks[at]
            assert isinstance(block, Prose)
            parts.append(block.text)
            if not block.is_sequel:
                break
        return Prose("".join(reversed(parts)), finished=True)

    def _has_sequel(self, position: int) -> bool:
        following = self.blocks[position + 1] if position + 1 < len(self.blocks) else None
        return isinstance(following, Prose) and following.is_sequel

    def last_answer(self) -> str:
        for position in reversed(range(len(self.blocks))):
            if isinstance(self.blocks[position], Prose):
                return self._whole_answer(position).plain()
        return ""

    def last_turn(self) -> list[Prose | Receipt]:
        """The latest turn's last answer, if it has one, and its receipt."""
        receipt = self.blocks[self.finished] if self.finished < len(self.blocks) else None
        if not isinstance(receipt, Receipt):
            return []
        for position in range(self.finished, self._turns.get(receipt.turn, 0), -1):
            if isinstance(self.blocks[position], Prose):
                return [self._whole_answer(position), receipt]
        return [receipt]

    def markdown(self) -> str:
        """The conversation, for export."""
        parts = []
        for position, block in enumerate(self.blocks):
            if not isinstance(block, Prose):
                parts += as_markdown(block)
            elif not self._has_sequel(position):
                parts += as_markdown(self._whole_answer(position))
        return "\n\n".join(parts) + "\n"
