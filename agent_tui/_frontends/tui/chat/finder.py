"""The field that searches the conversation."""

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.finding import MOST_HITS, Hit, search
from agent_tui._frontends.shared.layout import Line, key_hints, spread
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.transcript import Transcript
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.text import one_line

_HINTS = (("enter ↑", "earlier"), ("↓", "later"), ("esc", "close"))
_HINTS_WHILE_TYPING = (("enter", "find in the conversation"), ("esc", "close"))


class Finder(Vertical):
    """Takes a query, and goes through its hits from the last upwards."""

    DEFAULT_CSS = "Finder { height: auto; }"

    def __init__(self, transcript: Transcript, controller: SessionController) -> None:
        super().__init__()
        self._transcript = transcript
        self._controller = controller
        self._field = Field(placeholder="Find in the conversation", id="find", compact=True, select_on_focus=False)
        self._tally = Label(self._draw_tally)
        self._query = ""
        self._hits: list[Hit] = []
        self._at = 0
        self.display = False

    def compose(self) -> ComposeResult:
        yield from (self._field, self._tally)

    def open(self, text: str) -> None:
        self.display = True
        self.screen.set_focus(self._field)
        if text:
            self._field.value = text
            self._field.cursor_position = len(text)
            self._go(1)

    def close(self) -> None:
        self.display = False
        self._field.value = self._query = ""
        self._hits = []
        self._transcript.show_hit(None, "")
        self._tally.redraw()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        message.stop()
        self._go(1)

    def on_input_changed(self) -> None:
        self._tally.redraw()

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down"):
            event.stop()
            self._go(1 if event.key == "up" else -1)

    def _go(self, step: int) -> None:
        """Go to the first hit of a new query, or some hits further up."""
        if self._field.value != self._query:
            self._query = self._field.value
            model = self._transcript.transcript_model
            self._hits = search(model, self._query, self._controller.whole_result) if self._query else []
            self._at = 0
        elif self._hits:
            self._at = (self._at + step) % len(self._hits)
        self._transcript.show_hit(self._hits[self._at] if self._hits else None, self._query)
        self._tally.redraw()

    def _draw_tally(self, palette: Palette, width: int) -> list[Line]:
        tally = []
        if self._hits:
            more = " or more" if len(self._hits) == MOST_HITS else ""
            tally = [Segment(f"{self._at + 1:,} of {len(self._hits):,}{more}", palette.strong)]
        elif self._query:
            tally = [Segment(f"{one_line(self._query, 24)} was not found.", palette.warning)]
        hints = _HINTS if self._hits and self._field.value == self._query else _HINTS_WHILE_TYPING
        return [spread(key_hints(hints, palette, width)[0], tally, width)]
