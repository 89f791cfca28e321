"""The keys and the commands, on a screen of their own."""

from collections.abc import Mapping

from rich.segment import Segment
from textual.app import ComposeResult

from agent_tui._frontends.shared.commands import by_topic
from agent_tui._frontends.shared.completion import CommandHelp
from agent_tui._frontends.shared.layout import Line, indent, width_of, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.lines import Lines
from agent_tui._frontends.tui.panels.panel import Panel

_KEYS = {
    "enter": "Send; during a turn, queue the message",
    "ctrl+s": "Send the draft or the queue into the running turn",
    "ctrl+j": "New line (shift+enter too, in some terminals)",
    "esc": "Stop the reply or the running command",
    "tab": "Take a completion, or move between draft and card",
    "shift+tab": "Switch between asking and running what can be undone",
    "up ctrl+r": "Recall or search messages; up takes back a queued one",
    "ctrl+g": "Write the draft in your editor",
    "ctrl+v": "Attach the clipboard's image; @PATH attaches a file's",
    "ctrl+p": "Search the commands",
    "ctrl+o": "Open or close all calls and thoughts; a click does one",
    "ctrl+f": "Search the conversation",
    "pgup pgdn": "Scroll; ctrl+home and ctrl+end go to the ends",
    "drag": "Select and copy",
    "ctrl+c": "Stop, clear the draft, or (twice) leave",
}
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
        for key, text in _KEYS.items():
            lines += row(key, "", text)
        for topic, names in by_topic(self._commands).items():
            lines += [[], [Segment(topic, palette.strong)]]
            for name in names:
                command = self._commands[name]
                lines += row(f"/{name}", command.usage, command.help)
        return lines
