"""What the wire formats share when a reply is put together from its fragments."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.messages import Call, Completion, Part, ReplyStop, ToolSpec, calls_of
from agent_tui._protocol.text import scrub, scrub_json


def parse_call(identifier: str, name: str, arguments: str, extra: dict[str, Any] | None = None) -> Call:
    name = scrub(name) or "unnamed"
    try:
        value = json.loads(arguments, parse_constant=_not_json, strict=False) if arguments.strip() else None
        if value is None or isinstance(value, dict):
            return Call(identifier, name, scrub_json(value or {}), extra=extra)
    except (ValueError, RecursionError):
        pass
    return Call(identifier, name, {}, scrub(arguments), extra)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def complete(parts: list[Part], stop: ReplyStop, cost: float | None = None) -> Completion:
    """Whether tools run is decided by the calls, since servers disagree on the stop reason that goes with them."""
    if stop in ("end", "tool_calls"):
        return Completion(tuple(parts), "tool_calls" if calls_of(tuple(parts)) else "end", cost)
    whole = (part for part in parts if not isinstance(part, Call) or part.malformed is None)
    return Completion(tuple(whole), stop, cost)


def dropped() -> ProviderError:
    return ProviderError("The connection was closed before the reply was complete. Send the message again.", "broken")


@contextmanager
def expecting_shape() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise ProviderError(
            f"The server's reply is not in the expected format ({describe(error)}).", "rejected"
        ) from error


def thinking_budget(effort: str) -> int:
    """For models that take a number of tokens in place of a level."""
    return {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}.get(effort, 24_576)


def function_tools(tools: tuple[ToolSpec, ...]) -> list[dict[str, Any]]:
    functions = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
    return [{"type": "function", "function": function} for function in functions]
