"""The keys and the commands, on a screen of their own."""

from collections.abc import Mapping

from rich.segment import Segment
from textual.app import ComposeResult

from agent_tui._frontends.shared.commands import by_topic
from agent_tui._frontends.shared.completion import CommandHelp
from agent_tui._frontends.shared.layout import Line, indent, width_of, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.keys import KEYS, keymap_of
from agent_tui._frontends.tui.lines import Lines
from agent_tui._frontends.tui.panels.panel import Panel

_GROUPS = {("draft.", "chat.", "app."): "", ("cursor.",): "With the cursor in the conversation"}
_NAMED_WIDTH = 100
"""From this width on, there is room for each key's name in the settings."""
_NAME_WIDTH = 11


class HelpPanel(Panel):
    """The screen of `/help`."""

    HEADING = ("Help", "the keys, and below them the commands")
    KEYS = (("↑↓ pgup pgdn", "scroll"),)

    def __init__(self, commands: Mapping[str, CommandHelp]) -> None:
        super().__init__()
        self._commands = commands
        self._lines = Lines()

    def body(self) -> ComposeResult:
        yield self._lines

    def on_mount(self) -> None:
        self._lines.show(self._draw)

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        def row(name: str, usage: str, text: str) -> list[Line]:
            head = [Segment(f"{name} ".ljust(_NAME_WIDTH), palette.key)]
            room = width - width_of(head)
            spans = [Segment(text, palette.text)]
            if usage:
                gap = "  " if width_of(spans) + len(usage) + 2 <= room else "\n"
                spans += [Segment(gap), Segment(usage, palette.muted)]
            return indent(wrap(spans, room), head)

        lines: list[Line] = []
        for prefixes, title in _GROUPS.items():
            if title:
                lines += [[], [Segment(title, palette.strong)]]
            for name, key in KEYS.items():
                if name.startswith(prefixes):
                    lines += row(keymap_of(self).label(name), name if width >= _NAMED_WIDTH else "", key.help)
        lines += row("drag", "", "Select and copy; a click opens a call or follows a link")
        for topic, names in by_topic(self._commands).items():
            lines += [[], [Segment(topic, palette.strong)]]
            for name in names:
                command = self._commands[name]
                lines += row(f"/{name}", command.usage, command.help)
        return lines
