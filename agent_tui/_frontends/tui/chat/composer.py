"""Where the user types. A paste is ordinary text, however large."""

import time
from dataclasses import dataclass

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.widgets import TextArea

from agent_tui._frontends.shared.completion import Completion
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.layout import Line, clip, fill
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.fields import edit_now
from agent_tui._protocol.text import sanitise

PLACEHOLDER = "Ask anything · / commands · @ files · ! shell"
_NEWLINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")
_LISTED = 8


class Composer(TextArea):
    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self, controller: SessionController, waiting: list[str]) -> None:
        """`waiting` is the queue, from which Up takes a message back."""
        super().__init__(compact=True, highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.last_key = 0.0
        self.offered = ""
        """What Enter sends when nothing is typed."""
        self.completions: list[Completion] = []
        self._chosen = 0
        self._controller = controller
        self._waiting = waiting
        self._recalled: str | None = None

    @property
    def before_cursor(self) -> str:
        """On its line. Only the first line can be a command."""
        row, column = self.cursor_location
        return " " * bool(row) + self.document[row][:column]

    def complete(self) -> None:
        found = [] if self.text == self._recalled else self._controller.completer.at(self.before_cursor, 50)
        if found != self.completions:
            self.completions, self._chosen = found, 0

    def draw_completions(self, palette: Palette, width: int) -> list[Line]:
        start = max(0, self._chosen - _LISTED + 1)
        shown, lines = self.completions[start : start + _LISTED], []
        for at, each in enumerate(shown, start):
            name, _, usage = each.label.partition(" ") if each.detail else (each.label, "", "")
            line = [Segment("❯ " if at == self._chosen else "  ", palette.key)]
            line += [
                Segment(f"{name:<11}", palette.key if each.detail else palette.text),
                Segment(each.detail, palette.text),
            ]
            line = clip([*line, Segment(f"  {usage}", palette.muted)], width)
            lines.append(fill(line, width, palette.surface) if at == self._chosen else line)
        return lines

    def offer(self, text: str) -> None:
        self.offered, self.placeholder = text, text or PLACEHOLDER

    def put(self, text: str) -> None:
        self._recalled = text = sanitise(text)
        self.load_text(text)
        self.move_cursor(self.document.end)

    def give_back(self, text: str) -> None:
        """Put a message that was not sent in front of the draft."""
        self.put(f"{text}\n{self.text}" if self.text else text)

    def type(self, text: str) -> None:
        self.last_key = time.monotonic()
        self.insert(text)
        self.screen.set_focus(self)

    def take(self) -> str:
        """The draft, which is now sent."""
        text = self.text if self.text.strip() else ""
        if text:
            self._controller.recall.add(text)
        self.clear()
        return text

    async def _on_key(self, event: events.Key) -> None:
        self.last_key = time.monotonic()
        if event.key in ("enter", "tab") and self.completions:  # keys may come faster than the list is made
            self.complete()
        if self.completions and self._completion_key(event.key):
            self.post_message(self.SelectionChanged(self.selection, self))
        elif event.key == "enter":
            if text := self.take() or self.offered:
                self.post_message(self.Submitted(text))
        elif event.key in _NEWLINE_KEYS:
            self.insert("\n")
        elif event.key == "up" and not self.text and self._waiting:
            self.put(self._waiting.pop())
        elif not (event.key in ("up", "down") and self._recall(1 if event.key == "down" else -1)):
            await edit_now(self, event)
            return
        event.stop()
        event.prevent_default()

    def _completion_key(self, key: str) -> bool:
        chosen, (row, column) = self.completions[self._chosen], self.cursor_location
        in_full = self.before_cursor.endswith(chosen.text.strip())
        if key in ("up", "down"):
            self._chosen = (self._chosen + (1 if key == "down" else -1)) % len(self.completions)
        elif key == "escape":
            self._recalled = self.text
        elif key == "tab" or (key == "enter" and not in_full and (self._chosen or self._is_start_of(chosen))):
            self.replace(chosen.text, (row, column - chosen.replaces), (row, column), maintain_selection_offset=False)
        else:
            return False
        return True

    def _is_start_of(self, chosen: Completion) -> bool:
        """Enter takes a path, but does not turn an alias or a slip into some other command."""
        return chosen.text.startswith(("@", self.before_cursor))

    def _recall(self, step: int) -> bool:
        earlier = self._controller.recall.earlier
        at_edge = self.cursor_at_last_line if step > 0 else self.cursor_at_first_line
        if not earlier or not at_edge or self.text not in ("", *earlier) or (step > 0 and not self.text):
            return False
        position = (earlier.index(self.text) if self.text else len(earlier)) + step
        self.put(earlier[max(0, position)] if position < len(earlier) else "")
        return True

    async def _on_paste(self, event: events.Paste) -> None:
        self.last_key = time.monotonic()
        event.text = sanitise(event.text)
        event.stop()
