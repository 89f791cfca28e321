"""The line above the composer: what the session is doing, and the messages that wait."""

import math
import time

from rich.segment import Segment
from textual.timer import Timer

from agent_tui._frontends.shared.layout import Line, clip, spread
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.keys import keymap_of
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.events import Capturing, Waiting
from agent_tui._protocol.text import one_line

LONG_HINT_SECONDS = 8
_SPINNER = "⠋⠙⠸⠴⠦⠇"
_TICK_SECONDS = 0.16
_WIDTH_FOR_KEYS = 70
_LONG_COMMAND_SECONDS = 2


class StatusLine(Label):
    """The spinner, hints and queued messages. Its timer runs only during work, and never while a card waits."""

    def __init__(self) -> None:
        super().__init__(self._draw)
        self.waiting: list[str] = []
        """Messages that will be sent when the session is free."""
        self.steering: list[str] = []
        """Messages that the model will get before its next step."""
        self.doing = ""
        """What the model's to-do list says that it is doing."""
        self.command_since: float | None = None
        """When the command that is running began."""
        self._hint = ""
        self._capturing: Capturing | None = None
        self._retry_reason = ""
        self._retry_at = 0.0
        self._since = 0.0
        self._timer: Timer | None = None

    def set_working(self, working: bool) -> None:
        if working and self._timer is None:
            self._since = time.monotonic()
            self._timer = self.set_interval(_TICK_SECONDS, self.repaint)
        elif not working and self._timer:
            self._timer.stop()
            self._timer = None
            self._retry_at = 0.0
            self.command_since = None
        self.redraw()

    def show(self, event: Capturing | Waiting) -> None:
        if isinstance(event, Waiting):
            self._retry_reason = event.reason
            self._retry_at = time.monotonic() + event.seconds
        else:
            self._capturing = None if event.finished else event
        self.redraw()

    def hint(self, text: str, seconds: float = 3) -> None:
        """Show a text in place of the spinner, for a while."""
        self._hint = text
        self.redraw()
        if text:
            self.set_timer(seconds, lambda: self.hint("") if self._hint == text else None)

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        lines = [spread(self._activity(palette), [Segment(self._saving(), palette.muted)], width)]
        lines += [clip([Segment(f"  steering: {one_line(text)}", palette.muted)], width) for text in self.steering[-2:]]
        for position, text in enumerate(self.waiting[-3:]):
            keys = []
            if position == 0 and width >= _WIDTH_FOR_KEYS:
                keys.append(Segment(f"↑ edits · {keymap_of(self).label('chat.steer')} sends it in now", palette.muted))
            lines.append(spread([Segment(f"  next: {one_line(text)}", palette.text)], keys, width))
        return lines

    def _activity(self, palette: Palette) -> Line:
        if self._hint:
            return [Segment(f"  {one_line(self._hint)}", palette.warning)]
        if self._timer is None:
            return []
        now = time.monotonic()
        elapsed = now - self._since
        spinner = _SPINNER[int(elapsed / _TICK_SECONDS) % len(_SPINNER)]
        keymap = keymap_of(self)
        keys = f" · {keymap.label('chat.stop')} stops"
        if self._retry_at > now:
            return [
                Segment(f"{spinner} Trying again in {_duration(math.ceil(self._retry_at - now))}", palette.warning),
                Segment(f"{keys} · {one_line(self._retry_reason)}", palette.muted),
            ]
        if self.command_since and now - self.command_since > _LONG_COMMAND_SECONDS:
            keys += f" · {keymap.label('chat.background')} sends it to the background"
        line = [Segment(f"{spinner} Working", palette.accent), Segment(f" {_duration(elapsed)}{keys}", palette.muted)]
        if self.doing:
            line += [Segment(" · ", palette.muted), Segment(self.doing, palette.text)]
        return line

    def _saving(self) -> str:
        if self._capturing is None:
            return ""
        total = f"of {self._capturing.total:,}" if self._capturing.total else "found"
        return f"saving copies for undo: {self._capturing.done:,} {total}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
