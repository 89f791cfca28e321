"""What the user and the model have written in a session. Hiding it from either of them would protect nothing."""

import re
from collections import deque
from collections.abc import Iterator

from agent_tui._protocol.events import Event, Steered, ToolCalled, TurnStarted, undelegated

_MOST_CHARACTERS = 2_000_000
_PART_OF_A_WORD = r"[\w+-]"


class Authored:
    """A view of the journal: the latest messages of the user, and arguments of calls."""

    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._characters = 0
        self._joined: str | None = ""

    def apply(self, event: Event) -> None:
        call = undelegated(event)
        if isinstance(call, ToolCalled):
            self._add("\n".join(_strings(call.arguments)))
        elif isinstance(event, TurnStarted | Steered):
            self._add(event.text)

    def holds(self, value: str) -> bool:
        """Whether this was written as a whole, and not as a part of a longer word."""
        if self._joined is None:
            # Calls redact in threads, so the deque is copied in one step before it is gone through.
            self._joined = "\n".join(self._texts.copy())
        written = self._joined or ""
        if value not in written:
            return False
        return bool(re.search(rf"(?:(?<!{_PART_OF_A_WORD})|(?<=-p)){re.escape(value)}(?!{_PART_OF_A_WORD})", written))

    def _add(self, text: str) -> None:
        self._texts.append(text)
        self._characters += len(text)
        while self._characters > _MOST_CHARACTERS and len(self._texts) > 1:
            self._characters -= len(self._texts.popleft())
        self._joined = None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
