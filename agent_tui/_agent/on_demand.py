"""describe and invoke: the fixed pair through which the model reaches tools that are not in its request."""

import json
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.messages import ToolSpec
from agent_tui._protocol.text import one_line

_FEWEST_TO_GROUP = 4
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


def describe_and_invoke(tools: Sequence[Tool]) -> tuple[ToolSpec, ...]:
    """The specs of `describe` and `invoke`, or nothing if no tool is on demand.

    Many tools with one prefix, as an MCP server's have, are listed by the prefix alone.
    """
    names = [tool.spec.name for tool in tools if tool.on_demand and tool.spec.name != DESCRIBE.name]
    if not names:
        return ()
    prefixes = Counter(name.partition("_")[0] for name in names)
    labels = []
    for name in names:
        prefix = name.partition("_")[0]
        labels.append(f"{prefix}_*" if prefixes[prefix] >= _FEWEST_TO_GROUP else name)
    listed = ", ".join(dict.fromkeys(labels))
    return ToolSpec(DESCRIBE.name, f"{DESCRIBE.description}{listed}.", DESCRIBE.schema), INVOKE


def description(tools: Sequence[Tool], name: str) -> str:
    """What `describe` answers: one tool in full, or a line for each tool that matches."""
    specs = {tool.spec.name: tool.spec for tool in tools if tool.spec.name != DESCRIBE.name}
    if spec := specs.get(name):
        return f"{spec.name}: {spec.description}\nCall it through invoke. Its arguments: {json.dumps(spec.schema)}"
    sought = name.strip("*").lower()
    further = [tool.spec for tool in tools if tool.on_demand and tool.spec.name in specs]
    found = [spec for spec in further if sought in f"{spec.name} {spec.description}".lower()]
    if not found:
        found = [specs[close] for close in get_close_matches(name, specs)]
    if not found:
        raise ToolError(f"No tool matches {name!r}. With no name, describe lists them all.")
    return "\n".join(f"{spec.name}: {one_line(spec.description, 160)}" for spec in found)
