"""The approval card. Typing must never answer it by accident."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.timer import Timer
from textual.widgets import Input

from agent_tui._frontends.shared.cards import MOST_BUTTONS, draw_body
from agent_tui._frontends.shared.layout import Line, clip, indent, key_hints, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.composer import Composer
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label, Lines
from agent_tui._protocol.commands import Answer, Choice
from agent_tui._protocol.events import Card, Preview, Previewed
from agent_tui._protocol.text import count, one_line, reveal, sanitise

PAUSE_SECONDS = 0.35
"""Keys count only after the card has been up, and the keyboard quiet, for this long."""
SETTLE_SECONDS = 0.25
"""A yes counts only if no other letter follows this soon: it may be the start of a word."""
_YES: dict[str, Choice] = {"y": "approve", "a": "trust", "p": "save"}
_MOST_BODY_ROWS = 24
_ROWS_AROUND_BODY = 18
_ROWS_AROUND_FOOTER = 9
_SHORT_SCREEN_ROWS = 20
_ROOMY_SCREEN_ROWS = 26
_LABEL_WIDTH = 7


class _Body(Lines, can_focus=False):
    """The part of the card that scrolls."""

    def lines_changed(self) -> None:
        screen_rows = self.screen.size.height
        least = 3 if screen_rows >= _SHORT_SCREEN_ROWS else 1
        room = max(least, screen_rows - _ROWS_AROUND_BODY)
        self.styles.height = min(len(self.lines), room, _MOST_BODY_ROWS) or 1
        super().lines_changed()
        self.call_after_refresh(self.query_ancestor(CardView).refresh_footer)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.query_ancestor(CardView).refresh_footer()


class _Note(Field):
    """The field for a note on declining.

    Letters typed just after `n` wait in the card's queue, so it sends later ones there too, to keep their order.
    """

    async def _on_key(self, event: events.Key) -> None:
        if event.is_printable or event.key == "backspace":
            event.stop()
            event.prevent_default()
            self.query_ancestor(CardView).post_message(events.Key(event.key, event.character))


class CardView(Vertical, can_focus=True):
    """Shows the open card and takes its answer. A key that may be part of a message goes to the composer."""

    def __init__(self, composer: Composer) -> None:
        super().__init__()
        self.card: Card | None = None
        self._composer = composer
        self._respond: Callable[[Answer], None] = lambda _: None
        self._scope = 0
        self._preview: Preview | None = None
        self._keys_count_from = 0.0
        self._note_is_word_until = 0.0
        self._pending: tuple[str, Timer] | None = None
        """A yes that has not counted yet, and the timer that will make it count."""
        self._title = Label(self._draw_title)
        self._body = _Body()
        self._footer = Label(self._draw_footer)
        self._note = _Note(placeholder="A note for the model (optional)", compact=True, select_on_focus=False)
        self.display = self._note.display = False

    def compose(self) -> ComposeResult:
        yield from (self._title, self._body, self._footer, self._note)

    def open(self, card: Card, respond: Callable[[Answer], None]) -> None:
        """Show a card. It takes the focus only if there is no draft."""
        self.close()
        self.card = card
        self._respond = respond
        self._scope = 0
        self._preview = None
        self.display = True
        self._body.display = bool(card.command or card.diff or card.detail or card.options)
        self._body.show(lambda palette, width: draw_body(card, self._preview, palette, width))
        self._title.redraw()
        self.refresh_footer()
        self.pause()
        if not self._composer.text:
            self.screen.set_focus(self)

    def show_preview(self, event: Previewed) -> None:
        """Add what a trial run of the card's command has found."""
        if self.card is None or self.card.id != event.card:
            return
        self._preview = event.preview or self._preview
        if event.undo:
            self.card = replace(self.card, undo=event.undo, undoable=event.undoable)
        self._body.redraw()
        self.refresh_footer()

    def on_click(self, event: events.Click) -> None:
        if self.card is None:
            return
        row = event.y + self._body.scroll_offset.y
        if self.card.searchable:
            self._search(self.card)
        elif event.widget is self._body and row < len(self.card.options):
            self._answer("approve", self.card.options[row])

    def _search(self, card: Card) -> None:
        from agent_tui._frontends.tui.panels.picker import Picker

        def picked(choice: int | str | None) -> None:
            if isinstance(choice, int) and self.card is card:
                self._answer("approve", card.options[choice])

        self.app.push_screen(Picker(card.title, [(option, "") for option in card.options]), picked)

    def _yes(self, key: str) -> None:
        if self.card and key.isdigit():
            self._answer("approve", self.card.options[int(key) - 1])
        else:
            self._answer(_YES[key.lower()])

    def pause(self) -> None:
        """Take no key as an answer for a moment."""
        self._keys_count_from = max(time.monotonic(), self._composer.last_key) + PAUSE_SECONDS

    def take_focus(self) -> None:
        """Take keys at once, as the user has come here on purpose."""
        self._keys_count_from = 0
        self.screen.set_focus(self._note if self._note.display else self)

    def close(self) -> None:
        self._drop_pending()
        if self.screen.focused in (self, self._note):
            self.screen.set_focus(self._composer)
        self.card = None
        self._note.value = ""
        self.display = self._note.display = False

    def refresh_footer(self) -> None:
        self._footer.redraw()

    def on_focus(self) -> None:
        self.refresh_footer()

    def on_blur(self) -> None:
        self.refresh_footer()

    def on_key(self, event: events.Key) -> None:
        if self.card is None:
            return
        if self._note.display:
            if not self._note_key(event):
                return
        elif event.key == "escape" and self.card.call is None:
            self._answer("decline")
        elif event.key in ("up", "down"):
            self._body.scroll_relative(y=3 if event.key == "down" else -3, animate=False)
        elif event.key == "enter" and self._pending:
            self._yes(self._pending[0])
        elif event.key == "enter" and self.card.searchable:
            self._search(self.card)
        elif event.is_printable and event.character:
            self._letter(event.character, self.card)
        else:
            self._drop_pending()
            self.refresh_footer()
            return
        event.stop()
        event.prevent_default()

    def _note_key(self, event: events.Key) -> bool:
        """Act on a key for the note, if it is one. Its letters all arrive here, whether it has the focus yet or not."""
        if event.key == "escape":
            self._note.display = False
            self.take_focus()
            self.refresh_footer()
        elif event.key == "enter":
            self._answer("decline")
        elif event.key == "backspace":
            self._note.action_delete_left()
        elif event.is_printable and event.character:
            self._note.replace(event.character, *self._note.selection)
        else:
            return False
        return True

    def _letter(self, character: str, card: Card) -> None:
        """Take a letter as an answer or, if it may be part of a word, type it into the composer."""
        key = character.lower()
        offered = {name for name, _ in self._keys(card)}
        offered.update(str(number) for number in range(1, len(card.options) + 1))
        is_typing = self._pending is not None or time.monotonic() < self._keys_count_from
        if is_typing or key not in offered or self.screen.focused is not self:
            self._composer.type(self._drop_pending() + character)
        elif key in _YES or key.isdigit():
            self._pending = character, self.set_timer(SETTLE_SECONDS, partial(self._yes, key))
            if key == "p":  # it outlasts the session, so it takes Enter too
                self._pending[1].stop()
        elif key == "d" and self._preview:
            from agent_tui._frontends.tui.panels.diff import DiffPanel

            self.app.push_screen(DiffPanel(("Preview", "what the command did in a throwaway view"), self._preview.diff))
        elif key == "s":
            self._scope = (self._scope + 1) % len(card.scopes)
        elif card.call is None:
            self._answer("decline")
        else:
            self._note.display = True
            self._note_is_word_until = time.monotonic() + SETTLE_SECONDS
            self.take_focus()
        self.refresh_footer()

    def on_input_changed(self, message: Input.Changed) -> None:
        """Put the `n` back if a vowel follows it at once: it began a word, as in "no, ..." or "now ..."."""
        if message.value.startswith(("a", "e", "i", "o")) and time.monotonic() < self._note_is_word_until:
            self._note.value = "n" + self._note.value
            self._note.cursor_position = len(self._note.value)
        if message.value:
            self._note_is_word_until = 0.0

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._composer.type(self._drop_pending() + sanitise(event.text))

    def _drop_pending(self) -> str:
        """Cancel a yes that has not counted yet, and return its letter."""
        if self._pending is None:
            return ""
        character, timer = self._pending
        self._pending = None
        timer.stop()
        return character

    def _answer(self, choice: Choice, option: str = "") -> None:
        if self.card:
            answer = Answer(self.card.id, choice, self._scope, self._note.value if choice == "decline" else option)
            self.close()
            self._respond(answer)

    def _keys(self, card: Card) -> list[tuple[str, str]]:
        """The keys that answer this card, each with its label."""
        keys = [(f"1-{min(MOST_BUTTONS, len(card.options))}", "choose")] if card.options else [("y", card.yes)]
        if card.searchable:
            keys.append(("enter", f"search all {len(card.options):,}"))
        if card.scopes:
            keys.append(("a", "trust for session"))
            if card.scopes[self._scope].savable:
                keys.append(("p", "save for project"))
        keys.append(("n", card.no))
        if len(card.scopes) > 1:
            keys.append(("s", "scope"))
        if self._preview and self._preview.diff:
            keys.append(("d", "diff"))
        return keys

    def _draw_title(self, palette: Palette, width: int) -> list[Line]:
        return wrap([Segment(one_line(self.card.title, 400), palette.strong)], width) if self.card else []

    def _draw_footer(self, palette: Palette, width: int) -> list[Line]:
        card = self.card
        if card is None:
            return []
        lines = self._draw_overflow(palette) + self._draw_facts(card, palette, width)
        if self._note.display:
            return lines + key_hints([("enter", "decline"), ("esc", "back")], palette, width)
        if card.scopes:
            rules = one_line(", ".join(card.scopes[self._scope].rules), 999)
            lines.append(clip([Segment("Scope  ", palette.muted), Segment(rules, palette.text)], width))
        hints = key_hints(self._hinted_keys(card), palette, width)
        if self.screen.has_class("-short"):
            room = max(0, self.screen.size.height - _ROWS_AROUND_FOOTER)
            return [line for line in lines if line][:room] + hints[:2]
        if card.reason and self.screen.size.height > _ROOMY_SCREEN_ROWS:
            lines.append([])
        return lines + hints

    def _draw_overflow(self, palette: Palette) -> list[Line]:
        """The line below the body, which says if more of it is out of view."""
        body = self._body
        if not body.display:
            return []
        hidden = len(body.lines) - body.scroll_offset.y - body.size.height
        if hidden <= 0:
            return [[]]
        return [[Segment(f"↓ {count(hidden, 'more line')}", palette.warning)]]

    def _draw_facts(self, card: Card, palette: Palette, width: int) -> list[Line]:
        facts = (
            ("Why", reveal(card.why), palette.text),
            ("Undo", reveal(card.undo), palette.success if card.undoable else palette.warning),
            ("Runs", card.where, palette.text if card.where.startswith("In ") else palette.warning),
        )
        room = width - _LABEL_WIDTH
        lines: list[Line] = []
        for label, text, style in facts:
            if text:
                spans = [Segment(text, style)]
                rows = [clip(spans, room)] if self.screen.has_class("-short") else wrap(spans, room)
                lines += indent(rows, [Segment(label.ljust(_LABEL_WIDTH), palette.muted)])
        return lines

    def _hinted_keys(self, card: Card) -> list[tuple[str, str]]:
        if self._pending and self._pending[0].lower() == "p":
            return [("enter", "saves this rule for the project, and approves"), ("backspace", "back")]
        if self.screen.focused is not self:
            return [("tab", "to answer; your draft is kept")]
        return self._keys(card)
