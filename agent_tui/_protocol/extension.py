"""What a program or a plug-in adds to a session. `agent_tui.api` makes all of this public."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeAlias, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Eventually: TypeAlias = R | Awaitable[R]


@dataclass(frozen=True)
class Call:
    """A call of a tool."""

    name: str
    arguments: Mapping[str, Any]
    id: str = ""


@dataclass(frozen=True)
class Message:
    """One message of the conversation. One with the role "tool" is the result of the call `call_id`."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str = ""


@dataclass(frozen=True)
class Request:
    """What a model is sent. Each of `tools` has a `name`, a `description` and a JSON `schema`."""

    model: str
    system: str
    messages: tuple[Message, ...]
    tools: tuple[Mapping[str, Any], ...]


@dataclass(frozen=True)
class Reply:
    """What a model answers. Missing tokens are estimated, and a missing cost comes from the settings' prices."""

    text: str = ""
    calls: Sequence[Call] = ()
    input_tokens: int | None = None
    output_tokens: int = 0
    cost_usd: float | None = None
    stop: Literal["end", "max_tokens", "refusal"] = "end"


@dataclass(frozen=True)
class Attempt:
    """A call that policy is judging. `agent` is a child's id, and empty for the main agent."""

    tool: str
    arguments: Mapping[str, Any]
    effect: Literal["read", "write", "destructive"]
    paths: tuple[str, ...]
    caller: str
    agent: str


@dataclass(frozen=True)
class Tool(Generic[P, R]):
    """A function that the model can call, as `tool` makes it. A program can still call it like the function."""

    function: Callable[P, R]
    effect: Literal["read", "write", "destructive"] = "destructive"
    inverse: Callable[..., object] | None = None
    on_demand: bool = False

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


@dataclass(frozen=True)
class Memory:
    """One saved note. `folder` is empty for one that holds everywhere. `created` is in seconds since 1970."""

    id: str
    text: str
    folder: str
    created: int


class MemoryStore(Protocol):
    """Where memories are kept. Their text is already redacted. It must come back unchanged, as undo compares it."""

    async def put(self, memory: Memory) -> None:
        """Add it, or replace the one with its id."""

    async def get(self, id: str) -> Memory | None: ...

    async def delete(self, id: str) -> None: ...

    async def search(self, query: str, folder: str | None, limit: int) -> Sequence[Memory]:
        """Among those of `folder` (None: of any) and of everywhere: the best first, or with no query the latest."""


Provider: TypeAlias = Callable[[Request], Eventually[Reply] | AsyncIterator[str | Reply]]


@dataclass(frozen=True, kw_only=True)
class Extension:
    """What a program adds to a session. Each function may be plain or async."""

    tools: Sequence[Callable[..., object]] = ()
    providers: Mapping[str, Provider] = field(default_factory=dict)
    policy: Callable[[Attempt], Eventually[bool | str]] | None = None
    assemble: Callable[[Request], Eventually[Request]] | None = None
    trim: Callable[[Sequence[Message]], Eventually[Iterable[Message]]] | None = None
    memory: MemoryStore | None = None
