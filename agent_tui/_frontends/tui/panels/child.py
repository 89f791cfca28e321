"""A child agent's whole transcript."""

from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType
from textual.content import Content

from agent_tui._frontends.shared.blocks import Block, Thought, UserMessage
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.layout import Line, indent
from agent_tui._frontends.shared.text_views import child_transcript
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.evidence import EvidencePanel
from agent_tui._frontends.tui.panels.listing import Listing
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.events import Delegated, Event
from agent_tui._protocol.text import one_line
from agent_tui._session.session import Session


class _Blocks(Rows[Block]):
    """Blocks, which have backgrounds of their own. So the cursor is a bar beside one."""

    def lines(self, position: int, palette: Palette, width: int) -> list[Line]:
        bar = [Segment("▌" if position == self.cursor else " ", palette.accent)]
        lines = indent(self._draw(self.items[position], palette, width - 1), bar, bar)
        is_run_of_calls = all(isinstance(block, CallRow) for block in self.items[position : position + 2])
        return lines if is_run_of_calls else [*lines, []]


class ChildPanel(Listing[Block]):
    """The task, thoughts, calls and answers of one child. It follows a child that is still at work."""

    KEYS = (
        ("next previous", "call"),
        ("open", "its whole result"),
        ("search", "search"),
        ("next_match previous_match", "match"),
    )
    BINDINGS: ClassVar[list[BindingType]] = bindings("next previous")

    def __init__(self, session: Session, name: str) -> None:
        super().__init__(_Blocks(self._draw_block))
        self.heading = (f"Child agent {name}", "its whole transcript")
        self._session = session
        self._agent = name
        self._transcript = child_transcript(session.past(), name)
        self.rows.border_title = Content(one_line(session.store.tasks[name]))

    def text_of(self, item: Block) -> str:
        return item.plain()

    def on_mount(self) -> None:
        self._fill()

    def apply(self, event: Event) -> None:
        super().apply(event)
        if isinstance(event, Delegated) and event.agent == self._agent:
            self._transcript.apply(event.record)
            self._fill()

    def _fill(self) -> None:
        blocks = list(self._transcript.blocks)
        for block in blocks:
            if isinstance(block, UserMessage | Thought):
                block.open = True
        self.rows.show(blocks, self.rows.cursor)

    def _draw_block(self, block: Block, palette: Palette, width: int) -> list[Line]:
        return [self.with_matches(line, palette) for line in block.draw(palette, width)]

    def open(self) -> None:
        block = self.rows.current
        if isinstance(block, CallRow) and block.result:
            self.app.push_screen(EvidencePanel(self._session, block.result.evidence))

    def action_next(self) -> None:
        self.rows.go_to_next(lambda block: isinstance(block, CallRow), 1)

    def action_previous(self) -> None:
        self.rows.go_to_next(lambda block: isinstance(block, CallRow), -1)
