"""The first screen."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui import __version__
from agent_tui._config.home import shortened
from agent_tui._frontends.shared.layout import Line, clip, key_hints, wrap
from agent_tui._frontends.shared.links import button, running
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.keys import Keymap
from agent_tui._protocol.text import one_line

if TYPE_CHECKING:
    from agent_tui._session.surroundings import Surroundings


@dataclass
class Greeting:
    """The program and the folder and, once the session is open, the branch, the mode and the recent sessions."""

    folder: Path
    keymap: Keymap
    surroundings: "Surroundings | None" = None

    def draw(self, palette: Palette, width: int) -> list[Line]:
        place = one_line(str(shortened(self.folder)))
        title = [Segment("agent-tui", palette.key), Segment(f" {__version__} · {place}", palette.muted)]
        known = self.surroundings
        if known and known.branch:
            branch = [Segment(" on ", palette.muted), Segment(one_line(known.branch, 40), palette.text)]
            title = clip(title, max(12, width - len(known.branch[:40]) - 4)) + branch
        label = self.keymap.label
        hints = [
            ("/undo", "takes changes back"),
            (label("chat.commands"), "commands"),
            (label("draft.new_line"), "new line"),
            ("/help", "keys"),
        ]
        lines = [clip(title, width), *key_hints(hints, palette, width)]
        if known:
            mode = [Segment(f"{known.mode}: ", palette.strong), Segment(known.mode_means, palette.muted)]
            lines += [[], *wrap(mode, width), *self._draw_recent(known, palette, width)]
        return lines

    def _draw_recent(self, known: "Surroundings", palette: Palette, width: int) -> list[Line]:
        if not known.recent:
            return []
        heading = [Segment("Recent sessions   ", palette.strong)]
        lines = [[], clip(heading + button("/sessions", "goes on with one", "submit('/sessions')", palette), width)]
        for entry in known.recent:
            when = time.strftime("%b %d %H:%M", time.localtime(entry.updated))
            opens = running(f"submit({f'/sessions {entry.id}'!r})")
            row = [Segment(f"{when}  ", palette.muted + opens), Segment(one_line(entry.title), palette.text + opens)]
            lines.append(clip(row, width))
        return lines
