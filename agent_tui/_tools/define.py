"""Making a tool from a typed description of its arguments, and what the built-in tools share."""

import os
import re
import stat
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from agent_tui._protocol.commands import Answer
from agent_tui._protocol.effects import EffectClass
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Card
from agent_tui._protocol.interfaces import Action, Tool
from agent_tui._protocol.messages import Image, ToolSpec
from agent_tui._store.evidence import Evidence
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder
from agent_tui._tools.secrets import SecretFiles


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """The base of every tool's arguments.

    The schema that the model sees is made from the subclass, with its docstring. So notes on one go in comments.
    """


_NULL = {"type": "null"}
_EVIDENT: tuple[tuple[str, object], ...] = (
    ("additionalProperties", False),
    ("minimum", 0),
    ("exclusiveMinimum", 0),
    ("minLength", 1),
    ("required", []),
)
"""What no model needs to be told in every request. The arguments are still held to it."""
A = TypeVar("A", bound=msgspec.Struct)


class Viewer(Protocol):
    """An agent, as the one who is shown images."""

    @property
    def sees_images(self) -> bool: ...

    def fit(self, name: str, content: bytes) -> tuple[Image, str]: ...

    def show(self, text: str, images: tuple[Image, ...]) -> None: ...


@dataclass(frozen=True)
class ToolContext:
    """What the built-in tools work with."""

    folder: Folder
    redactor: Redactor
    evidence: Evidence
    hides: Callable[[Path], bool]
    """Whether policy has closed a file to reading."""
    seen: Mapping[str, str]
    """By file name, the digest of the content that the model last saw."""
    ask: Callable[[Card], Awaitable[Answer | None]]
    """Put a question to the user. The answer is None where there is nobody to ask."""
    viewer: Callable[[], Viewer]
    """The agent whose call is running."""

    @cached_property
    def secret_files(self) -> SecretFiles:
        return SecretFiles(self.folder.root, self.redactor)


@cache
def schema_of(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """Return a JSON schema without references, titles and empty defaults, which some providers refuse and all bill."""
    whole = msgspec.json.schema(shape)

    def inlined(node: dict[str, Any]) -> dict[str, Any]:
        if len(node.get("anyOf", ())) == 2 and _NULL in node["anyOf"] and node.get("default", "") is None:
            # Leaving it out says the same as null.
            [other] = (each for each in node["anyOf"] if each != _NULL)
            node = {**other, **{key: value for key, value in node.items() if key != "anyOf"}}
        if "$ref" in node:
            definition = whole["$defs"][node["$ref"].rpartition("/")[2]]
            node = {**definition, **node}
        kept = {key: value for key, value in node.items() if key not in ("$ref", "$defs", "title")}
        if "default" in kept and not kept["default"]:
            del kept["default"]
        kept = {key: value for key, value in kept.items() if (key, value) not in _EVIDENT}
        if "enum" in kept and all(isinstance(each, str) for each in kept["enum"]):
            kept = {"type": "string", **kept}  # some servers refuse an enum with no type
        if "pattern" in kept and not re.fullmatch(r"\^.*\$", kept["pattern"]):
            del kept["pattern"]  # llama-server would refuse the whole request; the arguments are still held to it
        if "properties" in kept:
            kept["properties"] = {name: inlined(field) for name, field in kept["properties"].items()}
        for key in ("items", "additionalProperties", "anyOf", "prefixItems"):
            inner = kept.get(key)
            if isinstance(inner, dict):
                kept[key] = inlined(inner)
            elif isinstance(inner, list):
                kept[key] = [inlined(each) for each in inner]
        return kept

    return inlined(whole)


def define(
    name: str,
    description: str,
    effect: EffectClass,
    shape: type[A],
    prepare: Callable[[A], Action],
    on_demand: bool = False,
    *,
    tidy: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Tool:
    """Make a tool whose arguments are checked against `shape` before `prepare` gets them.

    `effect` is the mildest that a call can have. A tool that is `on_demand` is left out of the request's tool list.
    `tidy` rewrites the arguments before the check, to forgive a model's habits.
    """
    schema = schema_of(shape)
    required = schema.get("required", ())

    def validate(arguments: dict[str, Any]) -> Action:
        # Many models send null for an optional argument that they mean to leave out.
        given = {key: value for key, value in tidy(arguments).items() if value is not None or key in required}
        try:
            valid = msgspec.convert(given, shape)
        except msgspec.ValidationError as error:
            takes = ", ".join(key if key in required else f"{key}?" for key in schema["properties"])
            raise ToolError(f"Invalid arguments, so nothing ran: {error}. The form is {name}({takes}).") from error
        return prepare(valid)

    return Tool(ToolSpec(name, description, schema), effect, validate, on_demand)


def missing_file(name: str) -> ToolError:
    return ToolError(f"{name} does not exist.").suggesting("list_files", "Use list_files to find the right path.")


def require_file(path: Path, name: str) -> os.stat_result:
    """Return the status of a regular file, or raise a `ToolError` that says what is there instead."""
    try:
        info = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise missing_file(name) from None
    if stat.S_ISDIR(info.st_mode):
        raise ToolError(f"{name} is a folder.").suggesting("list_files", "Use list_files to see what is in it.")
    if not stat.S_ISREG(info.st_mode):
        raise ToolError(f"{name} is a device, pipe or socket, not a file.")
    return info
