"""describe and invoke: the fixed pair through which the model reaches tools that are not in its request."""

import json
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.messages import ToolSpec
from agent_tui._protocol.text import one_line

_FAMILY = 4
_NAME = {"name": {"type": "string"}}
INVOKE = ToolSpec(
    "invoke",
    "Call a tool that describe has shown you.",
    {"type": "object", "properties": {**_NAME, "arguments": {"type": "object"}}, "required": ["name", "arguments"]},
)
DESCRIBE = ToolSpec(
    "describe",
    "Get the arguments of a further tool. With no name, or part of one, lists what they do. They are: ",
    {"type": "object", "properties": _NAME, "required": []},
)


def the_pair(tools: Sequence[Tool]) -> tuple[ToolSpec, ...]:
    """Many tools with one prefix, as a server's have, are named by the prefix alone."""
    names = [tool.spec.name for tool in tools if tool.on_demand and tool.spec.name != DESCRIBE.name]
    prefixes = Counter(name.partition("_")[0] for name in names)
    listed = dict.fromkeys(f"{p}_*" if prefixes[p := name.partition("_")[0]] >= _FAMILY else name for name in names)
    described = ToolSpec(DESCRIBE.name, f"{DESCRIBE.description}{', '.join(listed)}.", DESCRIBE.schema)
    return (described, INVOKE) if names else ()


def description(tools: Sequence[Tool], name: str) -> str:
    specs = {tool.spec.name: tool.spec for tool in tools if tool.spec.name != DESCRIBE.name}
    if spec := specs.get(name):
        return f"{spec.name}: {spec.description}\nCall it through invoke. Its arguments: {json.dumps(spec.schema)}"
    sought = name.strip("*").lower()
    further = [tool.spec for tool in tools if tool.on_demand and tool.spec.name in specs]
    found = [spec for spec in further if sought in f"{spec.name} {spec.description}".lower()]
    if not (found := found or [specs[close] for close in get_close_matches(name, specs)]):
        raise ToolError(f"No tool matches {name!r}. With no name, describe lists them all.")
    return "\n".join(f"{spec.name}: {one_line(spec.description, 160)}" for spec in found)
