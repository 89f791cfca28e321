"""What the panels share: a heading, a foot with the keys, and Esc."""

from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from agent_tui._frontends.shared.layout import Line, clip, key_hints, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.text import sanitise


def option_text(line: Line) -> Text:
    """A line in the form that an `OptionList` takes."""
    return Text.assemble(*((segment.text, segment.style or "") for segment in line), no_wrap=True)


class Panel(Screen[str | None]):
    """A screen over the conversation. A subclass gives its `HEADING`, its `KEYS` and its `body`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,ctrl+c", "dismiss")]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012  (Textual declares it so)
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012
    HEADING: ClassVar[tuple[str, str]] = ("", "")
    KEYS: ClassVar[tuple[tuple[str, str], ...]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.heading = self.HEADING
        self._said: tuple[str, bool] = ("", True)
        self.foot = Label(self._draw_foot, id="foot")

    def compose(self) -> ComposeResult:
        yield Label(self._draw_heading, id="heading")
        yield from self.body()
        yield self.foot

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def say(self, text: str, went_well: bool = True) -> None:
        """Show a message in the foot."""
        self._said = text, went_well
        self.foot.redraw()

    def _draw_heading(self, palette: Palette, width: int) -> list[Line]:
        title, about = self.heading
        return [clip([Segment(title, palette.key), Segment(f"  {about}", palette.muted)], width)]

    def _draw_foot(self, palette: Palette, width: int) -> list[Line]:
        text, went_well = self._said
        said = wrap([Segment(sanitise(text), palette.success if went_well else palette.warning)], width) if text else []
        return said + key_hints([*self.KEYS, ("esc", "close")], palette, width)
