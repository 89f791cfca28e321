"""From events to blocks. A resumed session and a live one take the same path."""

import re

from agent_tui._frontends.shared.blocks import Block, Divider, Drawn, Prose, Receipt, Remark, Reversal, Said, Thought
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.progress import BoardView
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
    """`changed` collects the positions of blocks that need drawing again."""

    def __init__(self) -> None:
        self.blocks = PagedList[Block](stays=lambda block: isinstance(block, Drawn))
        self.changed: set[int] = set()
        self.checklist: Exhibit | None = None
        """The model's latest."""
        self._streaming: int | None = None
        self._streamed = False
        self._rows: dict[str, int] = {}
        self._boards: dict[str, int] = {}
        self._turns: dict[int, int] = {}
        self._files: set[str] = set()
        self._permanent: set[str] = set()

    def add(self, block: Block) -> int:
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
                self._files, self._permanent, self._rows, self._boards = set(), set(), {}, {}
                said = Said(event.text, tuple(image.name for image in event.images), "!" if event.command else "❯")
                self._turns.setdefault(event.turn, self.add(Remark("Topped up; going on.") if event.resumed else said))
            case Steered():
                self.add(Said(event.text, sign="↳"))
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
                at = self._boards.get(event.id, len(self.blocks))
                if at < len(self.blocks) and isinstance(view := self.blocks.edit(at), BoardView):
                    view.board = event
                    self.changed.add(at)
                else:
                    self._boards[event.id] = self.add(BoardView(event))
            case Delegated(record=Notice(level="warning" | "error") as notice):
                self.add(Remark(f"{event.agent}: {notice.text}", notice.level))
            case Compacted():
                self.add(Divider(event.shown))
            case Replied() if not event.aside:
                for part in () if self._streamed else event.parts:
                    if isinstance(part, Text | Thinking):
                        self._stream(Prose if isinstance(part, Text) else Thought, part.text)
                self._end_stream()
            case ToolCalled():
                self._rows[event.id] = self.add(CallRow(event, exhibit_in(event.name, event.arguments)))
            case Decided() if row := self.row(event.id):
                row.decided, row.running = event, event.decision == "allow"
            case EffectIntended():
                self._permanent |= {event.effect} if event.permanent else set()
                if row := self.row(event.call):
                    row.running = True
            case Progress() if row := self.row(event.id):
                row.tail = event.tail
            case ToolResult() if row := self.row(event.id):
                row.result, row.tail = event, ""
                self.checklist = row.shows if row.shows and row.shows.kind == "checklist" else self.checklist
            case EffectRecorded():
                self._files |= {change.path for change in worth_naming(event.changes)}
                self._permanent |= {event.effect} if event.permanent else set()
            case Answered() if event.rules:
                lasting = "for this project" if event.choice == "save" else "for this session"
                self.add(Remark(f"Allowed {lasting}: {one_line(', '.join(event.rules))}. /rules revokes it."))
            case Instructed():
                self.add(Remark(f"Gave the model {one_line(event.path)}."))
            case Notice():
                self.add(Remark(event.text, event.level))
            case RevertReported():
                self.add(Reversal(event))
            case Done():
                self._end_stream()
                self.add(Receipt(event, self._files, len(self._permanent)))
                self._files = set()

    def row(self, call: str) -> CallRow | None:
        position = self._rows.get(call, len(self.blocks))
        if position < len(self.blocks) and isinstance(row := self.blocks.edit(position), CallRow):
            self.changed.add(position)
            return row
        return None

    def _stream(self, kind: type[Prose] | type[Thought], delta: str) -> None:
        if self._streaming is None or not isinstance(block := self.blocks.edit(self._streaming), kind):
            if not delta.strip():
                return
            self._end_stream()
            self._streaming, self._streamed = self.add(block := kind()), True
        block.text += delta
        self.changed.add(self._streaming)

    def _end_stream(self) -> None:
        if self._streaming is not None and isinstance(block := self.blocks.edit(self._streaming), Prose | Thought):
            block.finished = True
            self.changed.add(self._streaming)
        self._streaming, self._streamed = None, False

    def last_answer(self) -> str:
        return next((block.plain() for block in reversed(self.blocks) if isinstance(block, Prose)), "")

    def markdown(self) -> str:
        """The conversation, for export."""
        parts = []
        for block in self.blocks:
            text = block.plain()
            if isinstance(block, Said):
                parts.append(f"## You\n\n{'!' * (block.sign == '!')}{text}\n\n## Agent")
            elif isinstance(block, CallRow):
                fenced = text if block.shows else block.result.diff if block.result else ""
                fence = "`" * (3 + max(map(len, re.findall("`+", fenced)), default=0))
                parts += [f"- {text}"] * (not block.shows)
                parts += [f"{fence}{'' if block.shows else 'diff'}\n{sanitise(fenced)}\n{fence}"] * bool(fenced)
            elif text and not isinstance(block, Thought):
                parts.append(text if isinstance(block, Prose) else "> " + text.replace("\n", "\n> "))
        return "\n\n".join(parts) + "\n"
