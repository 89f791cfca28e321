"""A conversation in a form that belongs to no provider."""

from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from agent_tui._protocol import strict_json

ReplyStop = Literal["end", "tool_calls", "max_tokens", "refusal", "pause", "context_exceeded", "cancelled", "error"]


class Usage(Struct, frozen=True):
    """Tokens in four classes that do not overlap. `cache_write_1h` is the part of `cache_write` kept for an hour."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Text(Struct, frozen=True, tag="text"):
    """What the model said."""

    text: str


class Thinking(Struct, frozen=True, tag="thinking", omit_defaults=True):
    """Reasoning, or any other block that only its own provider understands.

    `raw` is replayed unchanged, to the model named in `by` alone.
    """

    text: str
    raw: dict[str, Any]
    by: str = ""


class Call(Struct, frozen=True, tag="call", omit_defaults=True):
    """A tool call. `malformed` holds arguments that were not a JSON object; `extra` is for the model `by` alone."""

    id: str
    name: str
    arguments: dict[str, Any]
    malformed: str | None = None
    extra: dict[str, Any] | None = None
    by: str = ""


Part = Text | Thinking | Call


class Image(Struct, frozen=True):
    """An image for the model. `data` is in base64."""

    name: str
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class UserMessage(Struct, frozen=True):
    """What the user said, or what we say in their place."""

    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Struct, frozen=True):
    """One reply of the model."""

    parts: tuple[Part, ...]


class ResultMessage(Struct, frozen=True):
    """The result of the call with this `id`."""

    id: str
    content: str
    ok: bool


Message = UserMessage | AssistantMessage | ResultMessage


class ToolSpec(Struct, frozen=True, omit_defaults=True):
    """A tool as the model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]
    grammar: str = ""
    """For a tool whose one argument is the string `input`: its Lark grammar, for wires that have free-form tools."""


class Request(Struct, frozen=True):
    """All that a provider needs for one reply."""

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    max_output_tokens: int | None = None
    """Lowers the settings' limit for this request."""


class Completion(Struct, frozen=True):
    """The last item of a stream. `cost` is set where the provider itself reports one.

    `model` is set where a fallback answered in place of the session's model.
    """

    parts: tuple[Part, ...]
    stop: ReplyStop
    cost: float | None = None
    model: str = ""


def text_of(parts: tuple[Part, ...]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def calls_of(parts: tuple[Part, ...]) -> list[Call]:
    return [part for part in parts if isinstance(part, Call)]


def unwrapped(call: Call) -> Call:
    """The call that an `invoke` stands for. Everything but the model's own history sees only this one."""
    name = call.arguments.get("name")
    given = call.arguments.get("arguments")
    if call.name != "invoke" or not isinstance(name, str) or name == "invoke":
        return call
    if given is None:  # small models put the arguments beside the name
        given = {key: value for key, value in call.arguments.items() if key not in ("name", "arguments")}
    written = given
    if isinstance(written, str):
        with suppress(ValueError):
            given = strict_json.loads(written or "{}", raw_controls=True)
    if not isinstance(given, dict):
        return Call(call.id, name, {}, malformed=str(written))
    return Call(call.id, name, given)
