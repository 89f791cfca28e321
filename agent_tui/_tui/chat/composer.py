"""Where the user types."""

import os
import re
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.widgets import TextArea

from agent_tui._protocol.text import sanitise
from agent_tui._tui.draw.layout import Line, clip
from agent_tui._tui.theme import Palette

PLACEHOLDER = "Ask anything, or type / for commands"
_NEWLINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")


def is_slash_command(text: str, commands: Container[str]) -> bool:
    """A message may well start with a path, such as /etc/hosts or /tmp."""
    match = re.match(r"/([A-Za-z]*)(\s|$)", text.strip())
    return bool(match and (match[1].lower() in commands or not match[1] or not os.path.exists(f"/{match[1]}")))


class Composer(TextArea):
    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.commands: Mapping[str, tuple[str, str]] = {}
        """The usage and help of each slash command."""
        self.last_key = 0.0
        self.offered = ""
        """What Enter sends when nothing is typed."""
        self._sent: list[str] = []

    @property
    def completions(self) -> list[str]:
        typed = re.fullmatch(r"/([a-z]*)", self.text)
        return [name for name in self.commands if name.startswith(typed[1])] if typed else []

    def draw_completions(self, palette: Palette, width: int) -> list[Line]:
        rows = [(f"/{name}", *self.commands[name]) for name in self.completions]
        return [
            clip(
                [
                    Segment(f"  {name:<11}", palette.key),
                    Segment(text, palette.text),
                    Segment(f"  {usage}", palette.muted),
                ],
                width,
            )
            for name, usage, text in rows
        ]

    def offer(self, text: str) -> None:
        self.offered, self.placeholder = text, text or PLACEHOLDER

    def give_back(self, text: str) -> None:
        """Put a message that was not sent in front of the draft."""
        self.load_text(f"{text}\n{self.text}" if self.text else text)
        self.move_cursor(self.document.end)

    def type(self, text: str) -> None:
        self.last_key = time.monotonic()
        self.insert(text)
        self.screen.set_focus(self)

    async def _on_key(self, event: events.Key) -> None:
        self.last_key = time.monotonic()
        if event.key == "enter":
            text = self.text if self.text.strip() else self.offered
            if text:
                self._sent.append(text)
                self.clear()
                self.post_message(self.Submitted(text))
        elif event.key in _NEWLINE_KEYS:
            self.insert("\n")
        elif event.key == "tab" and self.completions:
            self.load_text(f"/{self.completions[0]} ")
            self.move_cursor(self.document.end)
        elif event.key == "up" and self._sent and self.cursor_at_first_line and self.text in ("", *self._sent):
            earlier = list(dict.fromkeys(reversed(self._sent)))
            self.load_text(earlier[min(earlier.index(self.text) + 1 if self.text else 0, len(earlier) - 1)])
            self.move_cursor(self.document.end)
        else:
            return
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        self.last_key = time.monotonic()
        event.text = sanitise(event.text)
        event.stop()
