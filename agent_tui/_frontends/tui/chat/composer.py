"""Where the user types. A long paste shows as a chip, which can be opened."""

import time
from dataclasses import dataclass

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.widgets import TextArea

from agent_tui._frontends.shared.completion import Completion
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.layout import Line, clip, fill
from agent_tui._frontends.shared.pastes import pasted
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.chips import Chips
from agent_tui._frontends.tui.chat.status import StatusLine
from agent_tui._frontends.tui.driver import paint
from agent_tui._frontends.tui.fields import edit_now
from agent_tui._frontends.tui.keys import keymap_of
from agent_tui._frontends.tui.lines import Label, palette_of
from agent_tui._protocol.text import sanitise

PLACEHOLDER = "Ask anything · / commands · @ files · ! shell"
_DELETES_LEFT = ("backspace", "ctrl+w", "ctrl+backspace", "alt+backspace")
_DELETES_RIGHT = ("delete", "ctrl+d", "alt+delete")
_FILE_LIST_SECONDS = 10
"""How long a listing of the folder is used for completion."""
_SHOWN_COMPLETIONS = 8
_MOST_COMPLETIONS = 50


class Composer(TextArea):
    """The text area for the draft, with completion and the history of messages."""

    @dataclass
    class Submitted(Message):
        """The user has pressed Enter on this text."""

        text: str

    def __init__(self, controller: SessionController, status: StatusLine) -> None:
        """Up takes a message back from the queue that `status` shows."""
        super().__init__(compact=True, highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.last_key = 0.0
        self.offered = ""
        """What Enter sends when nothing is typed."""
        self.completions: list[Completion] = []
        self.list = Label(self._draw_completions)
        """The completions, for the screen to place."""
        self._chosen = 0
        self._chips = Chips()
        self._listed_at = 0.0
        self._controller = controller
        self._status = status
        self._left_alone: str | None = None
        """A draft that gets no completions: it was put here rather than typed, or Esc has closed them."""

    @property
    def before_cursor(self) -> str:
        """The text on the cursor's line, up to the cursor."""
        row, column = self.cursor_location
        before = self.document[row][:column]
        return f" {before}" if row else before  # the space keeps a later line from passing for a command

    @property
    def draft(self) -> str:
        """The text, with the pastes that its chips stand for."""
        return self._chips.opened(self.text)

    @property
    def has_chips(self) -> bool:
        return bool(self._chips.spans(self.text))

    def complete(self) -> None:
        """Bring the completions up to date."""
        completer = self._controller.completer
        stale = time.monotonic() - self._listed_at > _FILE_LIST_SECONDS
        if self._controller.session and stale and completer.wants_paths(self.before_cursor):
            self._listed_at = time.monotonic()
            self.run_worker(self._list_files())
        found = [] if self.text == self._left_alone else completer.at(self.before_cursor, _MOST_COMPLETIONS)
        if found != self.completions:
            self.completions = found
            self._chosen = 0
            self.list.redraw()

    async def _list_files(self) -> None:
        if self._controller.session:
            self._controller.completer.set_files(await self._controller.session.files())
            self.complete()

    def on_text_area_changed(self) -> None:
        self.complete()

    def on_text_area_selection_changed(self, message: TextArea.SelectionChanged) -> None:
        message.stop()
        self.complete()

    def _draw_completions(self, palette: Palette, width: int) -> list[Line]:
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

    def add(self, text: str) -> None:
        """Add a paragraph to the end of the draft."""
        self.put(f"{self.text.rstrip()}\n\n{text}" if self.text.strip() else pasted(text, at_start=True))

    def paste(self, text: str) -> None:
        """Insert pasted text, and take the focus."""
        start, end = sorted(self.selection)
        self.delete(start, end, maintain_selection_offset=False)
        self.type(self._chips.shortened(pasted(text, at_start=start == (0, 0))))

    def open_chips(self) -> None:
        """Put each paste in place of its chip, to be read and edited."""
        self.put(self.draft)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self._chips.spans(line.plain):
            line.stylize(palette_of(self).key + palette_of(self).surface, start, end)
        return line

    def _is_inside_chip(self) -> bool:
        row, column = self.cursor_location
        return any(start < column < end for start, end in self._chips.spans(self.document[row]))

    def on_click(self) -> None:
        if self._is_inside_chip():
            self.open_chips()

    def _chip_key(self, key: str) -> bool:
        """Delete or step over a whole chip, if that is what the key does here."""
        row, column = self.cursor_location
        for start, end in self._chips.spans(self.document[row]) if self.selection.is_empty else ():
            if (key in _DELETES_LEFT and start < column <= end) or (key in _DELETES_RIGHT and start <= column < end):
                self.delete((row, start), (row, end), maintain_selection_offset=False)
                return True
            if key == "left" and start < column <= end:
                self.move_cursor((row, start))
                return True
            if key == "right" and start <= column < end:
                self.move_cursor((row, end))
                return True
            if start < column < end:  # a letter typed into the label would lose its text
                self.move_cursor((row, end))
        return False

    def type(self, text: str) -> None:
        """Insert text as if it had been typed here, and take the focus."""
        self.last_key = time.monotonic()
        self.insert(text)
        self.screen.set_focus(self)

    def take(self) -> str:
        """Clear the draft, add it to the history, and return it."""
        text = self.draft if self.text.strip() else ""
        if text:
            self._controller.remember(text)
        self.clear()
        return text

    async def _on_key(self, event: events.Key) -> None:
        self.last_key = time.monotonic()
        action = keymap_of(self).action("draft", event.key)
        if event.key in ("enter", "tab") and self.completions:  # keys may come faster than the list is made
            self.complete()
        if self.completions and self._completion_key(event.key):
            self.complete()
            self.list.redraw()
        elif self._chip_key(event.key):
            pass
        elif action == "send":
            if text := self.take() or self.offered:
                self.post_message(self.Submitted(text))
        elif action == "new_line":
            self.insert("\n")
        elif action == "undo":
            self.undo()
        elif event.key == "up" and not self.text and self._status.waiting:
            self.put(self._status.waiting.pop())
            self._status.redraw()
        elif event.is_printable and event.character:
            self.replace(event.character, *self.selection, maintain_selection_offset=False)
            self._echo()
        elif not (event.key in ("up", "down") and self._recall(1 if event.key == "down" else -1)):
            await edit_now(self, event)
            return
        event.stop()
        event.prevent_default()

    def _echo(self) -> None:
        """Show the cursor's row ahead of Textual's own refresh, unless more keys wait or the layout will change."""
        if not self.message_queue_size and self.wrapped_document.height == self.size.height:
            y = self.wrapped_document.location_to_offset(self.cursor_location).y
            paint(self, {y: self.render_lines(Region(0, y, self.size.width, 1))[0]})

    def take_completion(self) -> bool:
        """Put the chosen completion in the draft. False if there is none."""
        self.complete()
        return bool(self.completions) and self._completion_key("tab")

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
        event.stop()
        event.prevent_default()
        self.paste(event.text)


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
