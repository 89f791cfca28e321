"""The line above the composer: what the session is doing, and the messages that wait."""

import math
import time

from rich.segment import Segment
from textual.timer import Timer

from agent_tui._frontends.shared.layout import Line, clip, spread
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.events import Capturing, Waiting
from agent_tui._protocol.text import one_line

_SPINNER = "⠋⠙⠸⠴⠦⠇"
_TICK_SECONDS = 0.16


class Doing(Label):
    """Its timer runs only while there is work, and never while a card waits."""

    def __init__(self) -> None:
        super().__init__(self._draw)
        self.waiting: list[str] = []
        """Messages that will be sent when the session is free."""
        self.steering: list[str] = []
        """Messages that the model will get before its next step."""
        self._hint = ""
        self._capturing: Capturing | None = None
        self._retry = ("", 0.0)
        self._since = 0.0
        self._timer: Timer | None = None

    def set_working(self, working: bool) -> None:
        if working and self._timer is None:
            self._since, self._timer = time.monotonic(), self.set_interval(_TICK_SECONDS, self.redraw)
        elif not working and self._timer:
            self._timer.stop()
            self._timer, self._retry = None, ("", 0)
        self.redraw()

    def show(self, event: Capturing | Waiting) -> None:
        if isinstance(event, Waiting):
            self._retry = event.reason, time.monotonic() + event.seconds
        else:
            self._capturing = None if event.finished else event
        self.redraw()

    def hint(self, text: str, seconds: float = 3) -> None:
        self._hint = text
        self.redraw()
        if text:
            self.set_timer(seconds, lambda: self.hint("") if self._hint == text else None)

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        line: Line = []
        if self._hint:
            line = [Segment(f"  {one_line(self._hint)}", palette.warning)]
        elif self._timer:
            elapsed, left = time.monotonic() - self._since, math.ceil(self._retry[1] - time.monotonic())
            spinner = _SPINNER[int(elapsed / _TICK_SECONDS) % len(_SPINNER)]
            line = [
                Segment(f"{spinner} Working", palette.accent),
                Segment(f" {elapsed:.0f} s · esc stops", palette.muted),
            ]
            if left > 0:
                line = [Segment(f"{spinner} Trying again in {left} s", palette.warning)]
                line.append(Segment(f" · esc stops · {one_line(self._retry[0])}", palette.muted))
        saving = ""
        if capturing := self._capturing:
            saving = f"saving copies for undo: {capturing.done:,}" + (
                f" of {capturing.total:,}" if capturing.total else " found"
            )
        lines = [spread(line, [Segment(saving, palette.muted)], width)]
        lines += [clip([Segment(f"  steering: {one_line(text)}", palette.muted)], width) for text in self.steering[-2:]]
        for at, text in enumerate(self.waiting[-3:]):
            keys = [Segment("↑ edits · ctrl+s sends it in now", palette.muted)] * (at == 0 and width >= 70)
            lines.append(spread([Segment(f"  next: {one_line(text)}", palette.text)], keys, width))
        return lines
