"""The approval card. Typing must never answer it by accident."""

import time
from collections.abc import Callable
from functools import partial

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.geometry import Region
from textual.widgets import Input

from agent_tui._frontends.shared.cards import (
    MOST_BUTTONS,
    draw_body,
    draw_consequence,
    draw_facts,
    draw_ticks,
    draw_title,
    option_in,
    with_preview,
)
from agent_tui._frontends.shared.layout import Line, key_hints
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.composer import Composer
from agent_tui._frontends.tui.chat.held_key import SETTLE_SECONDS, HeldKey
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label, Lines, palette_of
from agent_tui._protocol.commands import Answer, Choice
from agent_tui._protocol.events import Card, Previewed
from agent_tui._protocol.text import count

PAUSE_SECONDS = 0.35
"""Keys count only after the card has been up, and the keyboard quiet, for this long."""
_YES: dict[str, Choice] = {"y": "approve", "a": "trust", "p": "save"}
_MOST_BODY_ROWS = 24
_LEAST_BODY_ROWS = 2
_MOST_PINNED_ROWS = 10
_ROWS_AROUND_CARD = 9
"""For the status line, the card's border, the composer, the meter and the end of the conversation."""
_ROWS_AROUND_SHORT_CARD = 4
_ROWS_AROUND_FOOTER = 9
_ROOMY_SCREEN_ROWS = 26


class _Body(Lines, can_focus=False):
    """The part of the card that scrolls."""

    def lines_changed(self) -> None:
        self.styles.height = min(len(self.lines), self.query_ancestor(CardView).body_rows()) or 1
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

    def __init__(self, composer: Composer, on_change: Callable[[], None]) -> None:
        """Call `on_change` whenever a card has opened or closed."""
        super().__init__()
        self._on_change = on_change
        self.card: Card | None = None
        self._composer = composer
        self._respond: Callable[[Answer], None] = lambda _: None
        self._scope = 0
        self._unticked: set[int] = set()
        self._tick = 0
        """The line of the card's ticks that the pointer is on."""
        self._keys_count_from = 0.0
        self._note_is_word_until = 0.0
        self._held = HeldKey()
        self._title = Label(self._draw_head)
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
        self._unticked = set()
        self._tick = 0
        self.display = True
        self._body.show(self._draw_body)
        self.redraw()
        self.pause()
        if not self._composer.text:
            self.screen.set_focus(self)
        self._on_change()

    def show_preview(self, event: Previewed) -> None:
        """Add what a trial run of the card's command has found."""
        if self.card is None or self.card.id != event.card:
            return
        self.card = with_preview(self.card, event)
        self.redraw()

    def redraw(self) -> None:
        if card := self.card:
            self.set_class(card.consequence == "permanent", "-permanent")
            self.set_class(card.consequence == "harmless", "-harmless")
            self._body.display = bool(card.command or card.diff or card.detail or card.options or card.preview)
            self._title.redraw()
            self._body.redraw()
            self.refresh_footer()

    @property
    def _preview_diff(self) -> str:
        return self.card.preview.diff if self.card and self.card.preview else ""

    def _move(self, card: Card, step: int) -> None:
        """Move the pointer among the ticks or, past their ends, scroll."""
        if 0 <= self._tick + step < len(card.ticks):
            self._tick += step
            self._body.redraw()
            self._body.scroll_to_region(Region(0, self._tick, 1, 1), animate=False)
        else:
            self._body.scroll_relative(y=3 * step, animate=False)

    def _toggle(self, tick: int) -> None:
        self._tick = tick
        self._unticked ^= {tick}
        self._body.redraw()

    def on_click(self, event: events.Click) -> None:
        if self.card is None:
            return
        body = self._body
        row = event.screen_y - body.region.y + body.scroll_offset.y
        if self.card.searchable:
            self._search(self.card)
        elif not body.region.contains(event.screen_x, event.screen_y) or row >= len(body.lines):
            return
        elif row < len(self.card.ticks):
            self._toggle(row)
        elif option := option_in(body.lines[row], self.card):
            self._answer("approve", option)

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
        self._held.drop()
        if self.screen.focused in (self, self._note):
            self.screen.set_focus(self._composer)
        self.card = None
        self._note.value = ""
        self.display = self._note.display = False
        self._on_change()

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
            self._move(self.card, 1 if event.key == "down" else -1)
        elif event.key == "space" and self.card.ticks and not self._held.character and self.screen.focused is self:
            self._toggle(self._tick)
        elif event.key == "enter" and self._held.character:
            self._yes(self._held.character)
        elif event.key == "enter" and self.card.searchable:
            self._search(self.card)
        elif event.is_printable and event.character:
            self._letter(event.character, self.card)
        else:
            self._held.drop()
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
        is_typing = self._held.character or time.monotonic() < self._keys_count_from
        if is_typing or key not in offered or self.screen.focused is not self:
            self._composer.type(self._held.drop() + character)
        elif key == "p":  # it outlasts the session, so it waits for Enter
            self._held.hold(character)
        elif key in _YES or key.isdigit():
            self._held.hold(character, self.set_timer(SETTLE_SECONDS, partial(self._yes, key)))
        elif key == "d":
            from agent_tui._frontends.tui.panels.diff import DiffPanel

            self.app.push_screen(DiffPanel(("Preview", "what the command did in a throwaway view"), self._preview_diff))
        elif key == "t":
            self._unticked = set() if self._unticked else set(range(len(card.ticks)))
            self._body.redraw()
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
        self._composer.type(self._held.drop())
        self._composer.paste(event.text)

    def _answer(self, choice: Choice, option: str = "") -> None:
        if self.card:
            note = self._note.value if choice == "decline" else option
            answer = Answer(self.card.id, choice, self._scope, note, unticked=tuple(sorted(self._unticked)))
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
            keys.append(("s", "other trust"))
        if self._preview_diff:
            keys.append(("d", "diff"))
        if card.ticks:
            keys += [("↑↓", "move"), ("space", "tick or untick"), ("t", "all or none")]
        return keys

    # Drawing. The title and the footer take what they need, and the consequence comes before the body.

    def _free_rows(self, card: Card) -> int:
        palette = palette_of(self)
        is_short = self.screen.has_class("-short")
        width = self.screen.size.width - (2 if is_short else 6)
        around = _ROWS_AROUND_SHORT_CARD if is_short else _ROWS_AROUND_CARD
        footer = len(self._draw_below(card, palette, width)) + 1  # with the line that says what is out of view
        return self.screen.size.height - around - len(draw_title(card, palette, width)) - footer

    def _pinned_rows(self, card: Card) -> int:
        body = min(_LEAST_BODY_ROWS, card.command.count("\n") + 1)
        return max(2, min(_MOST_PINNED_ROWS, self._free_rows(card) - body))

    def body_rows(self) -> int:
        card = self.card
        if card is None:
            return 1
        pinned = draw_consequence(card, palette_of(self), self.screen.size.width, self._pinned_rows(card))
        return max(1, min(_MOST_BODY_ROWS, self._free_rows(card) - len(pinned)))

    def _draw_head(self, palette: Palette, width: int) -> list[Line]:
        card = self.card
        if card is None:
            return []
        return draw_title(card, palette, width) + draw_consequence(card, palette, width, self._pinned_rows(card))

    def _draw_body(self, palette: Palette, width: int) -> list[Line]:
        card = self.card
        if card is None:
            return []
        ticks = draw_ticks(card, self._unticked, self._tick, palette, width)
        return ticks + draw_body(card, palette, width, self._pinned_rows(card))

    def _draw_footer(self, palette: Palette, width: int) -> list[Line]:
        if self.card is None:
            return []
        overflow = self._draw_overflow(palette)
        if self.screen.has_class("-short"):
            overflow = [line for line in overflow if line]
        return overflow + self._draw_below(self.card, palette, width)

    def _draw_below(self, card: Card, palette: Palette, width: int) -> list[Line]:
        """The facts and the keys."""
        is_short = self.screen.has_class("-short")
        facts = draw_facts(card, self._scope, palette, width, one_line_each=is_short)
        hints = key_hints(self._hinted_keys(card), palette, width)
        if is_short:
            room = self.screen.size.height - _ROWS_AROUND_FOOTER - (2 if card.preview else 0)
            return facts[: max(0, room)] + hints[:2]
        if card.reason and self.screen.size.height > _ROOMY_SCREEN_ROWS:
            facts.append([])
        return facts + hints

    def _draw_overflow(self, palette: Palette) -> list[Line]:
        """The line below the body, which says if more of it is out of view."""
        body = self._body
        if not body.display:
            return []
        hidden = len(body.lines) - body.scroll_offset.y - body.size.height
        if hidden <= 0:
            return [[]]
        return [[Segment(f"↓ {count(hidden, 'more line')}", palette.warning)]]

    def _hinted_keys(self, card: Card) -> list[tuple[str, str]]:
        if self._note.display:
            return [("enter", card.no), ("esc", "back")]
        if self._held.character.lower() == "p":
            return [("enter", "saves this rule for the project, and approves"), ("backspace", "back")]
        if self.screen.focused is not self:
            return [("tab", "to answer; your draft is kept")]
        return self._keys(card)
