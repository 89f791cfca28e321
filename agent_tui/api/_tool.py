"""The decorator for tools."""

from collections.abc import Callable
from typing import Literal

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.extension import P, R, Tool


def tool(
    effect: Literal["read", "write", "destructive"],
    *,
    inverse: Callable[..., object] | None = None,
    on_demand: bool = False,
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Give a typed function an effect class. Undo calls `inverse(result, **arguments)`, and redo the function again."""
    if effect not in ("read", "write", "destructive"):
        raise UsageError('Write @tool("read"), @tool("write") or @tool("destructive").')
    if inverse and effect == "read":
        raise UsageError("A tool that only reads has no inverse.")
    return lambda function: Tool(function, effect, inverse, on_demand)
