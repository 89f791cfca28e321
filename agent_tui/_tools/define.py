"""Making a tool from a typed description of its arguments, and what the built-in tools share."""

import os
import re
import stat
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agent_tui._protocol.commands import Answer
from agent_tui._protocol.effects import EffectClass
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Card
from agent_tui._protocol.interfaces import Action, Tool
from agent_tui._protocol.messages import ToolSpec
from agent_tui._store.evidence import Evidence
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder
from agent_tui._tools.secrets import SecretFiles


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """The base of every tool's arguments. The schema that the model sees is made from the same class."""


A = TypeVar("A", bound=msgspec.Struct)


@dataclass(frozen=True)
class ToolContext:
    """What tools work with. `hides` says which files policy has closed; `seen` is what the model knows of each."""

    folder: Folder
    redactor: Redactor
    evidence: Evidence
    hides: Callable[[Path], bool]
    seen: Mapping[str, str]
    ask: Callable[[Card], Awaitable[Answer | None]]
    """Put a question to the user. None where there is nobody to ask."""

    @cached_property
    def secret_files(self) -> SecretFiles:
        return SecretFiles(self.folder.root, self.redactor)


@cache
def schema_of(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """Without references, titles and empty defaults, which some providers refuse and all bill."""
    whole = msgspec.json.schema(shape)

    def inlined(node: dict[str, Any]) -> dict[str, Any]:
        node = {**whole["$defs"][node["$ref"].rpartition("/")[2]], **node} if "$ref" in node else node
        kept = {key: value for key, value in node.items() if key not in ("$ref", "$defs", "title")}
        if not kept.get("default", True):
            del kept["default"]
        if not re.fullmatch(r"\^.*\$", kept.get("pattern", "^$")):
            del kept["pattern"]  # llama-server would refuse the whole request; the arguments are still held to it
        if "properties" in kept:
            kept["properties"] = {name: inlined(field) for name, field in kept["properties"].items()}
        for key in ("items", "additionalProperties", "anyOf", "prefixItems"):
            if isinstance(inner := kept.get(key), dict | list):
                kept[key] = inlined(inner) if isinstance(inner, dict) else list(map(inlined, inner))
        return kept

    return inlined(whole)


def define(
    name: str,
    description: str,
    effect: EffectClass,
    shape: type[A],
    prepare: Callable[[A], Action],
    on_demand: bool = False,
) -> Tool:
    schema = schema_of(shape)

    def validate(arguments: dict[str, Any]) -> Action:
        # Many models send null for an optional argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None or key in schema["required"]}
        try:
            valid = msgspec.convert(given, shape)
        except msgspec.ValidationError as error:
            takes = ", ".join(f"{key}{'' if key in schema['required'] else '?'}" for key in schema["properties"])
            raise ToolError(f"Invalid arguments, so nothing ran: {error}. The form is {name}({takes}).") from error
        return prepare(valid)

    return Tool(ToolSpec(name, description, schema), effect, validate, on_demand)


def require_file(path: Path, name: str) -> os.stat_result:
    try:
        info = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        missing = ToolError(f"{name} does not exist.")
        raise missing.suggesting("list_files", "Use list_files to find the right path.") from None
    if stat.S_ISDIR(info.st_mode):
        raise ToolError(f"{name} is a folder.").suggesting("list_files", "Use list_files to see what is in it.")
    if not stat.S_ISREG(info.st_mode):
        raise ToolError(f"{name} is a device, pipe or socket, not a file.")
    return info
