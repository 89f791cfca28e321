"""The greeting and the help."""

from collections.abc import Mapping
from pathlib import Path

from rich.segment import Segment

from agent_tui import __version__
from agent_tui._config.home import shortened
from agent_tui._protocol.text import one_line
from agent_tui._view.layout import Line, clip, indent, key_hints, wrap
from agent_tui._view.theme import Palette

_KEYS = {
    "enter": "Send; during a turn, queue the message",
    "ctrl+s": "Send the draft or the queue into the running turn, to steer its next step",
    "ctrl+j": "New line (shift+enter too, where the terminal tells them apart)",
    "esc": "Stop the reply or the running command",
    "tab": "Take a completion, or move between draft and card",
    "shift+tab": "Switch between asking and running what can be undone",
    "up ctrl+r": "Recall or search earlier messages; up also takes back a queued one",
    "ctrl+g": "Write the draft in your editor",
    "ctrl+v": "Attach the clipboard's image; @PATH attaches a file's",
    "ctrl+p": "Search the commands",
    "ctrl+o": "Open or close all calls and thoughts; a click does so for one",
    "ctrl+f": "Search the conversation",
    "pgup pgdn": "Scroll; ctrl+home and ctrl+end go to the ends",
    "drag": "Select and copy",
    "ctrl+c": "Stop, clear the draft, or (twice) leave",
}


def draw_greeting(folder: Path, palette: Palette, width: int) -> list[Line]:
    place = shortened(folder)
    title = [Segment("agent-tui", palette.key), Segment(f" {__version__} · {one_line(str(place))}", palette.muted)]
    hints = [("/undo", "takes changes back"), ("ctrl+p", "commands"), ("ctrl+j", "new line"), ("/help", "keys")]
    return [clip(title, width), *key_hints(hints, palette, width)]


def draw_help(commands: Mapping[str, tuple[str, str]], palette: Palette, width: int) -> list[Line]:
    def table(rows: Mapping[str, tuple[str, str]]) -> list[Line]:
        lines: list[Line] = []
        for name, (usage, text) in rows.items():
            spans = [Segment(text, palette.text), Segment(f"  {usage}", palette.muted)]
            lines += indent(wrap(spans, width - 11), [Segment(f"{name:<11}", palette.key)])
        return lines

    keys = {key: ("", text) for key, text in _KEYS.items()}
    return [*table({f"/{name}": entry for name, entry in commands.items()}), [], *table(keys)]
