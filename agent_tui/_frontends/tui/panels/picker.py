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


class Picker(ModalScreen[int | str | None]):
    """Its result is a row's position, the typed text where no row matches it, or None."""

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
        self._widest = [max((cell_len(row[side]) for row in self._rows), default=0) for side in (0, 1)]
        self._matches = list(range(len(rows)))
        self._chosen = chosen
        self._list, self._input = Label(self._draw), Field(placeholder="Type to search", compact=True)

    def compose(self) -> ComposeResult:
        title = Label(lambda palette, width: [clip([Segment(one_line(self._title), palette.strong)], width)])
        yield Vertical(title, self._input, self._list)

    def on_input_changed(self, message: Input.Changed) -> None:
        positions: dict[str, list[int]] = {}
        for at, (label, _) in enumerate(self._rows):
            positions.setdefault(label, []).append(at)
        query = message.value.strip()
        found = [at for label in fuzzy(query, positions, len(positions)) for at in positions[label]]
        found += [at for at, (_, detail) in enumerate(self._rows) if query.lower() in detail.lower()]
        if self._matches != (matches := list(dict.fromkeys(found)) if query else list(range(len(self._rows)))):
            self._matches, self._chosen = matches, 0
        self._list.redraw()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.dismiss(self._matches[self._chosen] if self._matches else message.value.strip())

    def action_move(self, rows: int) -> None:
        self._chosen = max(0, min(self._chosen + rows, len(self._matches) - 1))
        self._list.redraw()

    @property
    def _window(self) -> range:
        height = max(1, min(14, self.size.height - 9))
        start = max(0, self._chosen - height + 1)
        return range(start, min(start + height, len(self._matches)))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._list and 0 < event.y <= len(self._window):
            self.dismiss(self._matches[self._window[event.y - 1]])

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        lines: list[Line] = [[]]
        column = min(self._widest[0] + 2, max(width // 2, width - self._widest[1] - 3))
        for at in self._window:
            label, detail = self._rows[self._matches[at]]
            left = clip(
                [Segment("❯ " if at == self._chosen else "  ", palette.key), Segment(label, palette.text)], column
            )
            line = (
                clip([*left, Segment(" " * (column - width_of(left) + 3) + detail, palette.muted)], width)
                if detail
                else left
            )
            lines.append(fill(line, width, palette.surface) if at == self._chosen else line)
        lines += [[Segment("  Nothing matches.", palette.muted)]] * (not self._matches)
        keys = key_hints([("↑↓", "move"), ("enter", "choose"), ("esc", "close")], palette, width)[0]
        return [
            *lines,
            [],
            spread(keys, [Segment(f"{len(self._matches):,} of {len(self._rows):,}", palette.muted)], width),
        ]
