"""Telling a letter that is a command from one that starts a word."""

from textual.timer import Timer

SETTLE_SECONDS = 0.25
"""A letter counts as a command only if no other follows this soon."""


class HeldKey:
    """A letter that has not counted yet. `character` is empty while there is none."""

    def __init__(self) -> None:
        self.character = ""
        self._timer: Timer | None = None

    def hold(self, character: str, timer: Timer | None = None) -> None:
        """Keep a letter, with the timer that will make it count."""
        self.character = character
        self._timer = timer

    def drop(self) -> str:
        """Stop the letter from counting, and return it."""
        character = self.character
        if self._timer:
            self._timer.stop()
        self.hold("")
        return character
