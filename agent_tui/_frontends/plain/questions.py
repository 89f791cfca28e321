"""Asking in plain mode: a card or a list is printed with numbered answers, and one line answers it."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_tui._frontends.plain.keyboard import Keyboard
from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.shared.cards import trust_words
from agent_tui._frontends.shared.completion import fuzzy
from agent_tui._protocol.commands import Answer, Choice
from agent_tui._protocol.events import Card
from agent_tui._protocol.text import one_line

_MOST_LISTED = 30
_LONGEST_UNSEARCHED = 9
_MOST_DIGITS = 9


class _Option(NamedTuple):
    """One way to answer a card. `letter` is empty if only its number chooses it."""

    letter: str
    label: str
    choice: Choice
    scope: int = 0


class Questions:
    """Prints a question's answers, and reads the user's."""

    def __init__(self, narrator: Narrator, keyboard: Keyboard) -> None:
        self._narrator = narrator
        self._keyboard = keyboard

    @property
    def _preview_diff(self) -> str:
        """What `d` shows for the open card."""
        card = self._narrator.open_card
        return card.preview.diff if card and card.preview else ""

    async def ask(self, card: Card) -> Answer:
        """Read the answer to a card that has been printed."""
        if card.options:
            other = f"Or write n, or a reason, to {card.no}" if card.command else "Or write an answer of your own"
            chosen = await self.choose(other, card.options)
            if isinstance(chosen, int):
                return Answer(card.id, "approve", note=card.options[chosen])
            is_bare_no = card.command and chosen.lower() in ("n", "no")
            return Answer(card.id, "decline", note="" if is_bare_no else chosen)
        options = _options(card)
        for number, option in enumerate(options, 1):
            keys = f"{number} or {option.letter}" if option.letter else str(number)
            self._narrator.say(f"{keys}: {option.label}")
        if card.ticks:
            self._narrator.say("x and the numbers of lines: leave those out, or put them back")
        unticked: set[int] = set()
        while True:
            line = await self._keyboard.line("Answer (n may be followed by a note): " if card.call else "Answer: ")
            word, _, note = line.strip().partition(" ")
            word = {"yes": "y", "no": "n"}.get(word.lower(), word.lower())
            for number, option in enumerate(options, 1):
                # A yes with more words after it may be the start of a message, so it does not count.
                if word and word in (option.letter, str(number)) and (option.choice == "decline" or not note):
                    return Answer(card.id, option.choice, option.scope, note, unticked=tuple(sorted(unticked)))
            if word == "x" and card.ticks:
                named = note.replace(",", " ").split()
                unticked ^= {at for at in range(len(card.ticks)) if str(at + 1) in named}
                self._narrator.ticks(card, unticked)
                continue
            if word == "d":
                self._narrator.diff(self._preview_diff)
            hint = " d shows the preview's diff." if self._preview_diff else ""
            self._narrator.say(f"Answer with one of the numbers or letters.{hint}")

    async def choose(self, title: str, labels: Sequence[str]) -> int | str:
        """Read a choice from a list: its position, or the text that matched nothing. Text narrows a long list."""
        shown = list(range(len(labels)))
        while True:
            self._narrator.say("\n".join(f"{at + 1}: {one_line(labels[at])}" for at in shown[:_MOST_LISTED]))
            if len(shown) > _MOST_LISTED:
                self._narrator.say(f"and {len(shown) - _MOST_LISTED:,} more; type some text to search")
            text = (await self._keyboard.line(f"{one_line(title)}. Number: ")).strip()
            if text.isascii() and text.isdecimal() and len(text) <= _MOST_DIGITS and 0 < int(text) <= len(labels):
                return int(text) - 1
            if text in labels:
                return labels.index(text)
            if len(labels) <= _LONGEST_UNSEARCHED or not text:
                return text
            shown = [labels.index(label) for label in fuzzy(text, labels, len(labels))]
            if not shown:
                return text


def _options(card: Card) -> list[_Option]:
    options = [_Option("y", card.yes, "approve"), _Option("n", card.no, "decline")]
    for position, scope in enumerate(card.scopes):
        rules = trust_words(scope)
        is_first = position == 0
        options.append(_Option("a" if is_first else "", f"trust {rules} for this session", "trust", position))
        if scope.savable:
            options.append(_Option("p" if is_first else "", f"save {rules} for this project", "save", position))
    return options
