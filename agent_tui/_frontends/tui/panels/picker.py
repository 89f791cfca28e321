"""A list to search and choose from: commands, sessions, models, earlier messages, the model's own options."""

from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from agent_tui._frontends.shared.completion import fuzzy
from agent_tui._frontends.shared.layout import Line, clip, fill, key_hints, spread, width_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.text import one_line

_MOST_ROWS = 14
_ROWS_AROUND_LIST = 9


class Picker(ModalScreen[int | str | None]):
    """A searchable list. Its result is a row's position, the typed text where no row matches it, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "dismiss"),
        Binding("down,tab,ctrl+n,ctrl+r", "move(1)", priority=True),
        Binding("up,shift+tab,ctrl+p", "move(-1)", priority=True),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
    ]

    def __init__(self, title: str, rows: Sequence[tuple[str, str]], chosen: int = 0) -> None:
        """Each row is a label and a detail."""
        super().__init__()
        self._title = title
        self._rows = [(one_line(label, 300), one_line(detail)) for label, detail in rows]
        self._widest_label = max((cell_len(label) for label, _ in self._rows), default=0)
        self._widest_detail = max((cell_len(detail) for _, detail in self._rows), default=0)
        self._matches = list(range(len(rows)))
        self._chosen = chosen
        self._list = Label(self._draw)
        self._input = Field(placeholder="Type to search", compact=True)

    def compose(self) -> ComposeResult:
        title = Label(lambda palette, width: [clip([Segment(one_line(self._title), palette.strong)], width)])
        yield Vertical(title, self._input, self._list)

    def on_input_changed(self, message: Input.Changed) -> None:
        matches = self._search(message.value.strip())
        if matches != self._matches:
            self._matches = matches
            self._chosen = 0
        self._list.redraw()

    def _search(self, query: str) -> list[int]:
        """The rows whose label matches, the closest first, and then those whose detail does."""
        if not query:
            return list(range(len(self._rows)))
        positions: dict[str, list[int]] = {}
        for at, (label, _) in enumerate(self._rows):
            positions.setdefault(label, []).append(at)
        found = []
        for label in fuzzy(query, positions, len(positions)):
            found += positions[label]
        found += [at for at, (_, detail) in enumerate(self._rows) if query.lower() in detail.lower()]
        return list(dict.fromkeys(found))

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.dismiss(self._matches[self._chosen] if self._matches else message.value.strip())

    def action_move(self, rows: int) -> None:
        self._chosen = max(0, min(self._chosen + rows, len(self._matches) - 1))
        self._list.redraw()

    @property
    def _window(self) -> range:
        """The matches that are in view."""
        height = max(1, min(_MOST_ROWS, self.size.height - _ROWS_AROUND_LIST))
        start = max(0, self._chosen - height + 1)
        return range(start, min(start + height, len(self._matches)))

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._list and 0 < event.y <= len(self._window):
            self.dismiss(self._matches[self._window[event.y - 1]])

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        lines: list[Line] = [[]]
        column = min(self._widest_label + 2, max(width // 2, width - self._widest_detail - 3))
        for at in self._window:
            label, detail = self._rows[self._matches[at]]
            pointer = Segment("❯ " if at == self._chosen else "  ", palette.key)
            line = clip([pointer, Segment(label, palette.text)], column)
            if detail:
                gap = " " * (column - width_of(line) + 3)
                line = clip([*line, Segment(gap + detail, palette.muted)], width)
            lines.append(fill(line, width, palette.surface) if at == self._chosen else line)
        if not self._matches:
            lines.append([Segment("  Nothing matches.", palette.muted)])
        keys = key_hints([("↑↓", "move"), ("enter", "choose"), ("esc", "close")], palette, width)[0]
        tally = Segment(f"{len(self._matches):,} of {len(self._rows):,}", palette.muted)
        return [*lines, [], spread(keys, [tally], width)]
