"""Taking secrets out of a harness's own words, before they reach the model, the journal or the screen."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from agent_tui._features.harness.errors import checked
from agent_tui._features.harness.messages import Json, WireMessage
from agent_tui._protocol.messages import AssistantMessage, Message, Text, UserMessage

_TEXT_KEYS = {"text": "text", "tool_result": "content"}
"""Where each type of block has words that may be the harness's own."""


class Redaction:
    """Redacts what a harness sends. What the user and the model said passes unchanged, as in our own loop."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._spared: set[str] = set()
        self._clean: set[int] = set()
        """The hashes of texts with nothing to take out: each request repeats the whole conversation."""

    def spare(self, messages: Iterable[Message]) -> None:
        """Let the texts of these messages pass from now on, since they are not the harness's."""
        for each in messages:
            if isinstance(each, AssistantMessage):
                texts = [part.text for part in each.parts if isinstance(part, Text)]
            else:
                texts = [each.text if isinstance(each, UserMessage) else each.content]
            self._spared.update(text.strip() for text in texts if self.text(text) != text)

    def text(self, text: str) -> str:
        if hash(text) in self._clean:
            return text
        if spared := max((each for each in self._spared if each in text), key=len, default=""):
            return spared.join(map(self.text, text.split(spared)))
        redacted = self._redact(text)
        if redacted == text:
            self._clean.add(hash(text))
        return redacted

    def data(self, value: Any) -> Any:
        """Redact any JSON. It is also read as a whole, since a key can tell that its value is a secret."""
        value = self._strings(value)
        if isinstance(value, dict | list):
            with suppress(ValueError):
                return json.loads(self.text(json.dumps(value, ensure_ascii=False)))
        return value

    def _strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._strings(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._strings, value))
        return self.text(value) if isinstance(value, str) else value

    def messages(self, given: Any) -> list[Json]:
        """Redact a list of messages. Raises `CallError` for anything else."""
        checked(given, list[WireMessage])
        return [{**message, "content": list(map(self._block, message["content"]))} for message in given]

    def _block(self, block: Json) -> Json:
        if key := _TEXT_KEYS.get(block["type"]):
            return {**block, key: self.data(block[key])}
        return block
