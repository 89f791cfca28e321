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
_SHOWN_COMPLETIONS = 8
_MOST_COMPLETIONS = 50


class Composer(TextArea):
    """The text area for the draft, with completion and the history of messages."""

    @dataclass
    class Submitted(Message):
        """The user has pressed Enter on this text."""

        text: str

    def __init__(self, controller: SessionController, waiting: list[str]) -> None:
        """Share the queue `waiting`, from which Up takes a message back."""
        super().__init__(compact=True, highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.last_key = 0.0
        self.offered = ""
        """What Enter sends when nothing is typed."""
        self.completions: list[Completion] = []
        self._chosen = 0
        self._controller = controller
        self._waiting = waiting
        self._left_alone: str | None = None
        """A draft that gets no completions: it was put here rather than typed, or Esc has closed them."""

    @property
    def before_cursor(self) -> str:
        """The text on the cursor's line, up to the cursor."""
        row, column = self.cursor_location
        before = self.document[row][:column]
        return f" {before}" if row else before  # the space keeps a later line from passing for a command

    def complete(self) -> None:
        """Bring the completions up to date."""
        found = []
        if self.text != self._left_alone:
            found = self._controller.completer.at(self.before_cursor, _MOST_COMPLETIONS)
        if found != self.completions:
            self.completions = found
            self._chosen = 0

    def draw_completions(self, palette: Palette, width: int) -> list[Line]:
        start = max(0, self._chosen - _SHOWN_COMPLETIONS + 1)
        shown = enumerate(self.completions[start : start + _SHOWN_COMPLETIONS], start)
        return [_draw_completion(each, position == self._chosen, palette, width) for position, each in shown]

    def offer(self, text: str) -> None:
        """Suggest a message, which Enter sends if nothing is typed."""
        self.offered = text
        self.placeholder = text or PLACEHOLDER

    def put(self, text: str) -> None:
        """Replace the draft."""
        text = sanitise(text)
        self._left_alone = text
        self.load_text(text)
        self.move_cursor(self.document.end)

    def give_back(self, text: str) -> None:
        """Put a message that was not sent in front of the draft."""
        self.put(f"{text}\n{self.text}" if self.text else text)

    def type(self, text: str) -> None:
        """Insert text as if it had been typed here, and take the focus."""
        self.last_key = time.monotonic()
        self.insert(text)
        self.screen.set_focus(self)

    def take(self) -> str:
        """Clear the draft, add it to the history, and return it."""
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
        """Act on a key for the list of completions, if it is one."""
        chosen = self.completions[self._chosen]
        row, column = self.cursor_location
        in_full = self.before_cursor.endswith(chosen.text.strip())
        if key in ("up", "down"):
            self._chosen = (self._chosen + (1 if key == "down" else -1)) % len(self.completions)
        elif key == "escape":
            self._left_alone = self.text
        elif key == "tab" or (key == "enter" and not in_full and (self._chosen or self._is_start_of(chosen))):
            self.replace(chosen.text, (row, column - chosen.replaces), (row, column), maintain_selection_offset=False)
        else:
            return False
        return True

    def _is_start_of(self, chosen: Completion) -> bool:
        """Whether Enter may take this completion: it must not turn an alias or a typo into some other command."""
        return chosen.text.startswith(("@", self.before_cursor))

    def _recall(self, step: int) -> bool:
        """Move through the earlier messages. False if the key should move the cursor instead."""
        earlier = self._controller.recall.earlier
        at_edge = self.cursor_at_last_line if step > 0 else self.cursor_at_first_line
        if not earlier or not at_edge or self.text not in ("", *earlier) or (step > 0 and not self.text):
            return False
        position = (earlier.index(self.text) if self.text else len(earlier)) + step
        self.put(earlier[max(0, position)] if position < len(earlier) else "")
        return True

    async def _on_paste(self, event: events.Paste) -> None:
        self.last_key = time.monotonic()
        event.text = sanitise(event.text)  # TextArea's own handler runs next, and inserts it
        event.stop()


def _draw_completion(completion: Completion, is_chosen: bool, palette: Palette, width: int) -> Line:
    name = completion.label
    usage = ""
    if completion.detail:  # a command, and not a path
        name, _, usage = completion.label.partition(" ")
    spans = [
        Segment("❯ " if is_chosen else "  ", palette.key),
        Segment(f"{name:<11}", palette.key if completion.detail else palette.text),
        Segment(completion.detail, palette.text),
        Segment(f"  {usage}", palette.muted),
    ]
    line = clip(spans, width)
    return fill(line, width, palette.surface) if is_chosen else line
