"""What the wire formats share when a request is built, or a reply is put together from its fragments."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import msgspec

from agent_tui._protocol import strict_json
from agent_tui._protocol.errors import ProviderError, ProviderFault, describe
from agent_tui._protocol.messages import Call, Completion, Part, ReplyStop, Request, ToolSpec, Usage, calls_of
from agent_tui._protocol.text import scrub

Item = TypeVar("Item")
CACHED = {"cache_control": {"type": "ephemeral"}}
"""Marks the end of what Claude is to cache."""
_MOST_TOKENS = 10**10


def parse_call(identifier: str, name: str, arguments: str, extra: dict[str, Any] | None = None) -> Call:
    """Make a call from its arguments as text. If they are not a JSON object, the call is marked `malformed`."""
    name = scrub(name) or "unnamed"
    with suppress(ValueError):
        value = strict_json.loads(arguments, raw_controls=True) if arguments.strip() else None
        if value is None or isinstance(value, dict):
            return Call(identifier, name, value or {}, extra=extra)
    return Call(identifier, name, {}, scrub(arguments), extra)


def validated(item: Item) -> Item:
    """Check the types and ranges in what a server sent, since a wrong one would make the journal unreadable."""
    if isinstance(item, Usage):
        counts = [max(0, int(number)) for number in msgspec.structs.astuple(item)]
        if sum(counts) > _MOST_TOKENS:
            raise ValueError(f"it reports {sum(counts)} tokens")
        return cast(Item, Usage(*counts))
    if isinstance(item, Completion):
        return cast(Item, msgspec.convert(msgspec.to_builtins(item), Completion))
    return item


def complete(parts: list[Part], stop: ReplyStop, cost: float | None = None) -> Completion:
    """Make a completion. A reply that was cut short loses its unfinished calls.

    Whether tools run is decided by the calls, since servers disagree on the stop reason that goes with them.
    """
    if stop in ("end", "tool_calls"):
        return Completion(tuple(parts), "tool_calls" if calls_of(tuple(parts)) else "end", cost)
    whole = (part for part in parts if not isinstance(part, Call) or part.malformed is None)
    return Completion(tuple(whole), stop, cost)


def dropped() -> ProviderError:
    """The error for a stream that ended before its reply did."""
    return ProviderError("The connection was closed before the reply was complete.", "broken")


def ended_badly(reason: str | None, fault: ProviderFault) -> ProviderError:
    """The error for a reply whose stop reason is a failure, or is not known to us."""
    return ProviderError(f"The reply ended with the reason {reason!r}.", fault)


@contextmanager
def expecting_shape() -> Iterator[None]:
    """Report a failure to read a server's JSON as that server's fault."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, OverflowError, RecursionError) as error:
        raise ProviderError(
            f"The server's reply is not in the expected format ({describe(error)}).", "rejected"
        ) from error


def thinking_budget(effort: str) -> int:
    """The tokens for a reasoning effort, for models that take a number in place of a level."""
    return {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}.get(effort, 24_576)


def cache_key(request: Request) -> str:
    """A name that requests with the same start share, by which a server finds their cache."""
    return hashlib.sha256(request.system.encode()).hexdigest()[:32]


def function_tools(tools: tuple[ToolSpec, ...]) -> list[dict[str, Any]]:
    functions = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
    return [{"type": "function", "function": function} for function in functions]
