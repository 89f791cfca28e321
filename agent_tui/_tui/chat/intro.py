"""The greeting and the help."""

from collections.abc import Mapping
from pathlib import Path

from rich.segment import Segment

from agent_tui import __version__
from agent_tui._protocol.text import one_line
from agent_tui._tui.draw.layout import Line, clip, indent, key_hints, wrap
from agent_tui._tui.theme import Palette

_KEYS = {
    "enter": "Send", "ctrl+j": "New line (shift+enter too, where the terminal tells them apart)",
    "esc": "Stop the reply or the running command", "tab": "Complete a command, or move between draft and card",
    "up": "Recall an earlier message", "pgup pgdn": "Scroll", "click": "Open a call's evidence, or unfold a thought",
    "ctrl+c": "Copy the selection; else stop, clear the draft, or (twice) leave",
}  # fmt: skip


def draw_greeting(folder: Path, palette: Palette, width: int) -> list[Line]:
    place = Path("~") / folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder
    title = [Segment("agent-tui", palette.key), Segment(f" {__version__} · {one_line(str(place))}", palette.muted)]
    hints = [("/undo", "takes changes back"), ("/evidence", "shows results"), ("ctrl+j", "new line"), ("/help", "more")]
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
