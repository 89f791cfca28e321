"""What the panels share: a heading, a foot with the keys, a banner for a waiting card, and Esc."""

from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.keys import format_key
from textual.screen import Screen

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.layout import HINT_GAP, Line, clip, fill, key_hints, text_of, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.keys import keymap_of
from agent_tui._frontends.tui.lines import Label
from agent_tui._frontends.tui.panels.keys import KEYS
from agent_tui._protocol.events import Answered, Asked, Event
from agent_tui._protocol.text import one_line, sanitise

Hint = tuple[str, str]
"""Some keys and their label. A key is its name in `KEYS` without the prefix, or else is shown as it is written."""
WIDE = 100
"""The least width at which panes stand side by side."""


def option_text(line: Line) -> Text:
    """A line in the form that an `OptionList` takes."""
    return Text.assemble(*((segment.text, segment.style or "") for segment in line), no_wrap=True)


def bindings(names: str) -> list[BindingType]:
    """Bind these names of `KEYS` to the actions of the same names.

    With priority, a key's action ends before the next key is looked at, however fast they come.
    """
    return [Binding(KEYS[f"panel.{name}"][0], name, id=f"panel.{name}", priority=True) for name in names.split()]


class Panel(Screen[str | None]):
    """A screen over the conversation. A subclass gives its `HEADING`, its `KEYS` and its `body`."""

    CSS_PATH = "panels.tcss"
    SCOPED_CSS = False
    BINDINGS: ClassVar[list[BindingType]] = bindings("close")
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012  (Textual declares it so)
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012
    HEADING: ClassVar[tuple[str, str]] = ("", "")
    KEYS: ClassVar[tuple[Hint, ...]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.heading = self.HEADING
        self._said: tuple[str, bool] = ("", True)
        self._foot_lines: list[Line] = []
        self.head = Label(self.draw_heading, id="heading")
        self.foot = Label(self._draw_foot, id="foot")

    @property
    def controller(self) -> SessionController:
        controller: SessionController = getattr(self.app, "chat").controller  # noqa: B009  (the App imports the panels)
        return controller

    def compose(self) -> ComposeResult:
        yield self.head
        yield from self.body()
        yield self.foot

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def _on_mount(self, event: events.Mount) -> None:
        self.controller.watchers.append(self.apply)

    def on_unmount(self) -> None:
        if self.apply in self.controller.watchers:
            self.controller.watchers.remove(self.apply)

    def apply(self, event: Event) -> None:
        """Follow an event of the session, which goes on behind the panel."""
        if isinstance(event, Asked | Answered):
            self.call_later(self.foot.redraw)

    def say(self, text: str, went_well: bool = True) -> None:
        """Show a message in the foot."""
        if self._said != (text, went_well):
            self._said = text, went_well
            self.foot.redraw()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def close_all(self) -> None:
        """Go back to the conversation, past any panels below this one."""
        while isinstance(self.app.screen, Panel):
            self.app.screen.dismiss()

    # The heading and the foot.

    def draw_heading(self, palette: Palette, width: int) -> list[Line]:
        title, about = self.heading
        return [clip([Segment(title, palette.key), Segment(f"  {about}", palette.muted)], width)]

    def hints(self, width: int) -> list[Hint]:
        """What the foot shows at a width."""
        return [*self.KEYS, ("close", "close")]

    def keys_shown(self, names: str) -> str:
        """The keys of a hint, as the user has bound them."""
        rebound = keymap_of(self).own
        shown = []
        for word in names.split():
            name = f"panel.{word}"
            if name in KEYS:
                key = rebound.get(name, KEYS[name][0]).split(",")[0]
                shown.append(key if key == "enter" else format_key(key))
            else:
                shown.append(word)
        return " ".join(shown)

    def _draw_foot(self, palette: Palette, width: int) -> list[Line]:
        lines = []
        session = self.controller.session
        if session and session.card:
            banner = f" A card is waiting, and {self.keys_shown('close')} goes to it: {one_line(session.card.title)}"
            lines.append(fill(clip([Segment(banner)], width), width, palette.found))
        text, went_well = self._said
        if text:
            lines += wrap([Segment(sanitise(text), palette.success if went_well else palette.warning)], width)
        lines += key_hints([(self.keys_shown(names), label) for names, label in self.hints(width)], palette, width)
        self._foot_lines = lines
        return lines

    async def on_click(self, event: events.Click) -> None:
        """A click on a hint does what its key does. Of several keys, the one that is hit counts, or else the first."""
        offset = event.get_content_offset(self.foot)
        if offset is None or offset.y >= len(self._foot_lines):
            return
        row = text_of(self._foot_lines[offset.y])
        for names, label in self.hints(self.foot.size.width):
            keys = self.keys_shown(names)
            start = f"{HINT_GAP}{row}".find(f"{HINT_GAP}{keys} {label}")
            if 0 <= start <= offset.x <= start + len(keys) + len(label):
                hit = keys[: offset.x - start].count(" ") if offset.x - start < len(keys) else 0
                name = names.split()[hit]
                if f"panel.{name}" in KEYS:
                    await self.run_action(name)
                return
