"""The greeting."""

from pathlib import Path

from rich.segment import Segment

from agent_tui import __version__
from agent_tui._config.home import shortened
from agent_tui._frontends.shared.layout import Line, clip, key_hints
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import one_line


def draw_greeting(folder: Path, palette: Palette, width: int) -> list[Line]:
    place = shortened(folder)
    title = [Segment("agent-tui", palette.key), Segment(f" {__version__} · {one_line(str(place))}", palette.muted)]
    hints = [("/undo", "takes changes back"), ("ctrl+p", "commands"), ("ctrl+j", "new line"), ("/help", "keys")]
    return [clip(title, width), *key_hints(hints, palette, width)]
