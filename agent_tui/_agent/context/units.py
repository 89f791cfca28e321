"""The pieces of a conversation that are kept, shrunk or removed as one, so that no call is parted from its result."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from msgspec import structs

from agent_tui._agent.context.token_estimator import Measure, measure
from agent_tui._protocol.messages import (
    AssistantMessage,
    Call,
    Message,
    Part,
    ResultMessage,
    Text,
    Thinking,
    UserMessage,
    calls_of,
    unwrapped,
)

FOLLOW_SKILL = "[The user asks you to follow the skill "
"""How the note starts that gives the model a skill which the user has opened."""
_IMAGE_TOKENS = 1500
_ARGUMENT_CHARACTERS = 300
_RULE = re.compile(
    r"(?i)\b(always|never|don'?t|do not|must|only|prefer|avoid|from now on|remember|no longer|instead)\b"
)


@dataclass(frozen=True)
class Unit:
    """Messages that are kept, shrunk or removed together.

    The kinds are `user` for a message of the user's, `rules` for an instruction file, `note` for what the program
    tells the model, `round` for a reply with its results, and `memory` for what stands for all that was removed.
    """

    number: int
    turn: int
    kind: Literal["user", "rules", "note", "round", "memory"]
    messages: tuple[Message, ...]
    evidence: dict[str, str] = field(default_factory=dict)
    """The evidence id of each result, by call id."""

    @cached_property
    def measure(self) -> Measure:
        size, pieces, messages = measure([text for message in self.messages for text in _texts(message)])
        return size + 4 * _IMAGE_TOKENS * self.images, pieces + _IMAGE_TOKENS * self.images, messages

    @property
    def images(self) -> int:
        return sum(len(message.images) for message in self.messages if isinstance(message, UserMessage))

    @property
    def size(self) -> int:
        return self.measure[0]

    @property
    def text(self) -> str:
        return "".join(message.text for message in self.messages if isinstance(message, UserMessage))

    @property
    def calls(self) -> list[Call]:
        said = (message for message in self.messages if isinstance(message, AssistantMessage))
        return [call for message in said for call in calls_of(message.parts)]

    @property
    def skills(self) -> set[str]:
        """The names of the skills whose instructions it holds."""
        if self.kind == "note" and self.text.startswith(FOLLOW_SKILL):
            return {self.text.removeprefix(FOLLOW_SKILL).partition(":]")[0]}
        worked = {message.id for message in self.messages if isinstance(message, ResultMessage) and message.ok}
        opening = (call.arguments for call in map(unwrapped, self.calls) if call.name == "skill" and call.id in worked)
        return {str(each["name"]) for each in opening if each.get("name") and not each.get("file")}

    def without_thinking(self) -> "Unit":
        messages = tuple(map(without_thinking, self.messages))
        return self if messages == self.messages else replace(self, messages=messages)

    def shrunk(self, keep: int) -> "Unit":
        """A copy with `keep` characters of each result or message. At 0, a result is just its evidence id."""

        def smaller(message: Message) -> Message:
            if isinstance(message, UserMessage):
                ends = clipped(message.text, max(keep, 2000))
                rules = clipped(" ".join(rule for rule in rules_in(message.text) if rule not in ends), 1000)
                mark = f"[... cut to save room, but for: {rules} ...]" if rules else "[... cut to save room ...]"
                return UserMessage(clipped(message.text, max(keep, 2000), mark))
            if isinstance(message, AssistantMessage):
                return AssistantMessage(tuple(_smaller_part(part, keep) for part in message.parts))
            name = self.evidence.get(message.id)
            where = f' retrieve(id="{name}") has it.' if name else ""
            return structs.replace(message, content=clipped(message.content, keep, f"[Cut to save room.{where}]"))

        return replace(self, messages=tuple(map(smaller, self.messages)))

    def transcript(self, most: int) -> str:
        """The unit as plain lines, with at most so many characters of each text."""
        lines = []
        for message in self.messages:
            if isinstance(message, UserMessage):
                lines.append(f"{'User' if self.kind == 'user' else 'Note'}: {clipped(message.text, most)}")
            elif isinstance(message, ResultMessage):
                lines.append(
                    f"{'Result' if message.ok else 'Failure'} {self.evidence.get(message.id, '')}: "
                    f"{clipped(message.content, most)}"
                )
            else:
                lines += [f"Agent: {clipped(part.text, most)}" for part in message.parts if isinstance(part, Text)]
                lines += [
                    f"Call: {call.name} {clipped(json.dumps(call.arguments, ensure_ascii=False), most)}"
                    for call in self.calls
                ]
        return "\n".join(lines)


def memory_in(units: list[Unit]) -> str:
    """The text that stands for what earlier compactions removed, or ""."""
    for unit in units:
        if unit.kind == "memory":
            return unit.text
    return ""


def rules_in(text: str) -> list[str]:
    """The sentences that sound like a standing instruction."""
    return [each[:400] for each in re.split(r"(?<=[.!?])\s+|\n", text) if _RULE.search(each)]


def clipped(text: str, keep: int, mark: str = "[...]") -> str:
    """The two ends of a text, `keep` characters in all, around a mark. A text that would hardly shrink is kept."""
    if len(text) <= keep + len(mark) + 40:
        return text
    return "\n".join(filter(None, (text[: keep // 2], mark, text[len(text) - keep // 2 :])))


def _smaller_part(part: Part, keep: int) -> Part:
    def smaller(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value)
        cut = clipped(text, max(keep, _ARGUMENT_CHARACTERS), "[... cut to save room; the call was made in full ...]")
        return value if cut == text else cut

    if isinstance(part, Call):
        return structs.replace(part, arguments={name: smaller(value) for name, value in part.arguments.items()})
    return Text(clipped(part.text, max(keep, 4000))) if isinstance(part, Text) else part


def without_thinking(message: Message) -> Message:
    """A message without its thinking, whose signature does not outlive a change of model or of earlier messages."""
    if not isinstance(message, AssistantMessage):
        return message
    parts = (part for part in message.parts if not isinstance(part, Thinking))
    return AssistantMessage(
        tuple(structs.replace(part, extra=None) if isinstance(part, Call) else part for part in parts)
    )


def _texts(message: Message) -> list[str]:
    """A message's texts, roughly as a provider would be sent them."""
    if isinstance(message, AssistantMessage):
        return [
            f"{part.id} {part.name} {json.dumps(part.arguments, ensure_ascii=False)}"
            if isinstance(part, Call)
            else part.text
            for part in message.parts
        ]
    return [message.text if isinstance(message, UserMessage) else f"{message.id} {message.content}"]
