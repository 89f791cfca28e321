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

from agent_tui._frontends.shared.cards import draw_body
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


class _Body(Lines, can_focus=False):
    def lines_changed(self) -> None:
        self.styles.height = (
            min(len(self.lines), max(3 if self.screen.size.height >= 20 else 1, self.screen.size.height - 18), 24) or 1
        )
        super().lines_changed()
        self.call_after_refresh(self.query_ancestor(CardView).refresh_footer)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.query_ancestor(CardView).refresh_footer()


class _Note(Field):
    """Letters typed just after `n` wait in the card's queue, so later ones go behind them there."""

    async def _on_key(self, event: events.Key) -> None:
        if event.is_printable or event.key == "backspace":
            event.stop()
            event.prevent_default()
            self.query_ancestor(CardView).post_message(events.Key(event.key, event.character))


class CardView(Vertical, can_focus=True):
    def __init__(self, composer: Composer) -> None:
        super().__init__()
        self.card: Card | None = None
        self._composer = composer
        self._respond: Callable[[Answer], None] = lambda _: None
        self._scope = 0
        self._preview: Preview | None = None
        self._heeds_from = self._note_is_word_until = 0.0
        self._pending: tuple[str, Timer] | None = None
        self._title, self._body, self._footer = Label(self._draw_title), _Body(), Label(self._draw_footer)
        self._note = _Note(placeholder="A note for the model (optional)", compact=True, select_on_focus=False)
        self.display = self._note.display = False

    def compose(self) -> ComposeResult:
        yield from (self._title, self._body, self._footer, self._note)

    def open(self, card: Card, respond: Callable[[Answer], None]) -> None:
        self.close()
        self.card, self._respond, self._scope, self._preview, self.display = card, respond, 0, None, True
        self._body.display = bool(card.command or card.diff or card.detail or card.options)
        self._body.show(lambda *look: draw_body(card, self._preview, *look))
        self._title.redraw()
        self.refresh_footer()
        self.pause()
        if not self._composer.text:
            self.screen.set_focus(self)

    def learn(self, news: Previewed) -> None:
        if self.card and self.card.id == news.card:
            self._preview = news.preview or self._preview
            self.card = replace(self.card, undo=news.undo, undoable=news.undoable) if news.undo else self.card
            self._body.redraw()
            self.refresh_footer()

    def on_click(self, event: events.Click) -> None:
        if self.card and self.card.searchable:
            self._search(self.card)
        elif (
            self.card
            and event.widget is self._body
            and (row := event.y + self._body.scroll_offset.y) < len(self.card.options)
        ):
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
        self._heeds_from = max(time.monotonic(), self._composer.last_key) + PAUSE_SECONDS

    def take_focus(self) -> None:
        """The user has come here on purpose."""
        self._heeds_from = 0
        self.screen.set_focus(self._note if self._note.display else self)

    def close(self) -> None:
        self._drop_pending()
        if self.screen.focused in (self, self._note):
            self.screen.set_focus(self._composer)
        self.card, self._note.value = None, ""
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
        """The note's letters all arrive here, whether it has the focus yet or not."""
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
        key = character.lower()
        offered = {*dict(self._keys(card)), *map(str, range(1, len(card.options) + 1))}
        if (
            self._pending
            or time.monotonic() < self._heeds_from
            or key not in offered
            or self.screen.focused is not self
        ):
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
            self._note.display, self._note_is_word_until = True, time.monotonic() + SETTLE_SECONDS
            self.take_focus()
        self.refresh_footer()

    def on_input_changed(self, message: Input.Changed) -> None:
        """A vowel hard on the heels of `n` is a word that began with it: "no, ..." or "now ..."."""
        if message.value[:1] in ("a", "e", "i", "o") and time.monotonic() < self._note_is_word_until:
            self._note.value, self._note.cursor_position = "n" + self._note.value, len(self._note.value) + 1
        self._note_is_word_until *= not message.value

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._composer.type(self._drop_pending() + sanitise(event.text))

    def _drop_pending(self) -> str:
        if self._pending is None:
            return ""
        (character, timer), self._pending = self._pending, None
        timer.stop()
        return character

    def _answer(self, choice: Choice, option: str = "") -> None:
        if self.card:
            answer = Answer(self.card.id, choice, self._scope, self._note.value if choice == "decline" else option)
            self.close()
            self._respond(answer)

    def _keys(self, card: Card) -> list[tuple[str, str]]:
        keys = [(f"1-{min(9, len(card.options))}", "choose")] if card.options else [("y", card.yes)]
        keys += [("enter", f"search all {len(card.options):,}")] * card.searchable
        if card.scopes:
            keys += [("a", "trust for session"), *[("p", "save for project")] * card.scopes[self._scope].savable]
        return [
            *keys,
            ("n", card.no),
            *[("s", "scope")] * (len(card.scopes) > 1),
            *[("d", "diff")] * bool(self._preview and self._preview.diff),
        ]

    def _draw_title(self, palette: Palette, width: int) -> list[Line]:
        return wrap([Segment(one_line(self.card.title, 400), palette.strong)], width) if self.card else []

    def _draw_footer(self, palette: Palette, width: int) -> list[Line]:
        if (card := self.card) is None:
            return []
        body, lines = self._body, list[Line]()
        if body.display and (hidden := len(body.lines) - body.scroll_offset.y - body.size.height) > 0:
            lines.append([Segment(f"↓ {count(hidden, 'more line')}", palette.warning)])
        elif body.display:
            lines.append([])

        def fact(label: str, spans: Line) -> list[Line]:
            rows = [clip(spans, width - 7)] if self.screen.has_class("-short") else wrap(spans, width - 7)
            return indent(rows, [Segment(f"{label:<7}", palette.muted)])

        lines += fact("Why", [Segment(reveal(card.why), palette.text)]) if card.why else []
        if card.undo:
            lines += fact("Undo", [Segment(reveal(card.undo), palette.success if card.undoable else palette.warning)])
        if card.where:
            lines += fact(
                "Runs", [Segment(card.where, palette.text if card.where.startswith("In ") else palette.warning)]
            )
        if self._note.display:
            return lines + key_hints([("enter", "decline"), ("esc", "back")], palette, width)
        if card.scopes:
            rules = one_line(", ".join(card.scopes[self._scope].rules), 999)
            lines.append(clip([Segment("Scope  ", palette.muted), Segment(rules, palette.text)], width))
        keys = self._keys(card) if self.screen.focused is self else [("tab", "to answer; your draft is kept")]
        if self._pending and self._pending[0].lower() == "p":
            keys = [("enter", "saves this rule for the project, and approves"), ("backspace", "back")]
        if self.screen.has_class("-short"):
            return [
                *[line for line in lines if line][: max(0, self.screen.size.height - 9)],
                *key_hints(keys, palette, width)[:2],
            ]
        return [*lines, *[[]] * bool(card.reason and self.screen.size.height > 26), *key_hints(keys, palette, width)]
