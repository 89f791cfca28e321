"""From events to blocks. A resumed session and a live one take the same path."""

from agent_tui._protocol.events import (
    Answered,
    Decided,
    Done,
    EffectIntended,
    EffectRecorded,
    Event,
    Instructed,
    Notice,
    Progress,
    ReasoningDelta,
    Replied,
    RevertReported,
    TextDelta,
    ToolCalled,
    ToolResult,
    TurnStarted,
)
from agent_tui._protocol.messages import Text, Thinking
from agent_tui._protocol.text import one_line
from agent_tui._tui.chat.blocks import Block, CallRow, Prose, Receipt, Remark, Reversal, Said, Thought


class Story:
    """`stale` is the position of the first block that has changed since it was last drawn."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.stale = 0
        self._streaming: list[Prose | Thought] = []
        self._rows: dict[str, tuple[int, CallRow]] = {}
        self._files: set[str] = set()
        self._permanent = 0

    def add(self, block: Block) -> None:
        self.stale = min(self.stale, len(self.blocks))
        self.blocks.append(block)

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._files, self._permanent, self._rows = set(), 0, {}
                self.add(Remark("Topped up; going on.") if event.resumed else Said(event.text))
            case TextDelta():
                self._stream(Prose, event.delta)
            case ReasoningDelta():
                self._stream(Thought, event.delta)
            case Replied():
                self._replied(event)
            case ToolCalled():
                self._rows[event.id] = len(self.blocks), CallRow(event)
                self.add(self._rows[event.id][1])
            case Decided() if row := self._row(event.id):
                row.decided, row.running = event, event.decision == "allow"
            case EffectIntended() if row := self._row(event.call):
                row.running = True
                self._permanent += bool(event.permanent)
            case Progress() if row := self._row(event.id):
                row.tail = event.tail
            case ToolResult() if row := self._row(event.id):
                row.result = event
            case EffectRecorded():
                self._files |= {each.path for each in event.changes if "dir" not in (each.before.kind, each.after.kind)}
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
                self._streaming = []
                self.add(Receipt(event, self._files, self._permanent))

    def _row(self, call: str) -> CallRow | None:
        position, row = self._rows.get(call, (self.stale, None))
        self.stale = min(self.stale, position)
        return row

    def _stream(self, kind: type[Prose] | type[Thought], delta: str) -> None:
        if not self._streaming or not isinstance(self._streaming[-1], kind):
            if not delta.strip():
                return
            self._finish_thought()
            self._streaming.append(kind())
            self.add(self._streaming[-1])
        self._streaming[-1].text += delta
        self._touch(self._streaming[-1])

    def _replied(self, reply: Replied) -> None:
        if not self._streaming:
            for part in reply.parts:
                if isinstance(part, Text | Thinking):
                    self._stream(Prose if isinstance(part, Text) else Thought, part.text)
        self._finish_thought()
        self._streaming = []

    def _finish_thought(self) -> None:
        if self._streaming and isinstance(thought := self._streaming[-1], Thought):
            thought.finished = True
            self._touch(thought)

    def _touch(self, block: Block) -> None:
        position = next(index for index in reversed(range(len(self.blocks))) if self.blocks[index] is block)
        self.stale = min(self.stale, position)
