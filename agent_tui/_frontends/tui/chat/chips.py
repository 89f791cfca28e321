"""Long pastes, which stand in the draft as short labels."""

import re

from agent_tui._protocol.text import count

_MOST_LINES = 10
_MOST_CHARACTERS = 1000
_CHIP = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")


class Chips:
    """The text behind each label."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def shortened(self, text: str) -> str:
        """A label for a long text, or a short text itself."""
        lines = len(text.splitlines())
        if lines <= _MOST_LINES and len(text) <= _MOST_CHARACTERS:
            return text
        size = count(lines, "line") if lines > 1 else count(len(text), "character")
        chip = f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[chip] = text
        return chip

    def opened(self, draft: str) -> str:
        """The draft with each paste in place of its label."""
        return _CHIP.sub(lambda match: self._texts.get(match[0], match[0]), draft) if self._texts else draft

    def spans(self, line: str) -> list[tuple[int, int]]:
        """Where each label of a line starts and ends."""
        if not self._texts:
            return []
        return [match.span() for match in _CHIP.finditer(line) if match[0] in self._texts]
