"""Other people's JSON Schemas: whether they are sound, whether providers take them, and checking arguments."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry

from agent_tui._features.mcp.listed import Listed
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line, sanitise, scrub_json

_MAX_CHARACTERS = 100_000
_DESCRIPTION_CHARACTERS = 8000
_MAX_REFERENCE_DEPTH = 3
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NO_SCHEMAS = ("enum", "const", "default", "examples")
_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_ARGUMENT = re.compile(r"[\w.-]{1,64}", re.ASCII)


def read_listing(entries: list[Any], redact: Callable[[str], str]) -> tuple[list[Listed], list[str]]:
    """The tools that can be used, and why each other cannot."""
    tools: dict[str, Listed] = {}
    problems = []
    for entry in entries:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not name or not isinstance(name, str):
            problems.append("A tool is left out: it has no name.")
            continue
        try:
            tools.setdefault(name, _listed(name, entry, redact))
        except (ValueError, RecursionError) as error:
            problems.append(f"{one_line(name, 64)} is left out: {one_line(redact(str(error)))}.")
    return list(tools.values()), problems


def _listed(name: str, entry: dict[str, Any], redact: Callable[[str], str]) -> Listed:
    """Read one tool's entry. Raises `ValueError` with the reason why it cannot be used."""
    given = scrub_json(entry.get("inputSchema") or {})
    if not isinstance(given, dict) or given.get("type", "object") != "object":
        raise ValueError("its schema is not that of an object")
    if len(json.dumps(given, allow_nan=False)) > _MAX_CHARACTERS:
        raise ValueError(f"its schema has over {_MAX_CHARACTERS:,} characters")
    schema = {"type": "object", "properties": {}, **given}
    schema.pop("$schema", None)
    dialect = _dialect_of(schema)
    description = str(entry.get("description") or entry.get("title") or "")
    hints = entry.get("annotations")
    return Listed(
        name=name,
        description=redact(sanitise(description))[:_DESCRIPTION_CHARACTERS],
        schema=_with_enum_types(schema),
        read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        oddity="an older form" if dialect is Draft7Validator else _oddity(schema),
        checked=lambda arguments: _checked(dialect, schema, arguments),
    )


def _with_enum_types(schema: Any) -> Any:
    """A schema in which each enum has a type, since some providers refuse a whole request for one that has none."""
    if isinstance(schema, list):
        return list(map(_with_enum_types, schema))
    if not isinstance(schema, dict):
        return schema
    typed = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            typed[key] = {name: _with_enum_types(each) for name, each in value.items()}
        elif key not in _NO_SCHEMAS:
            typed[key] = _with_enum_types(value)
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list) and values and "type" not in schema:
        types = list(dict.fromkeys(_JSON_TYPES[type(value)] for value in values))
        typed["type"] = types[0] if len(types) == 1 else types
    return typed


def _dialect_of(schema: dict[str, Any]) -> Any:
    """The newest draft of JSON Schema under which it is valid."""
    if not _fault(Draft202012Validator, schema):
        return Draft202012Validator
    if fault := _fault(Draft7Validator, schema):
        raise ValueError(f"its schema is invalid: {fault}")
    return Draft7Validator


def _fault(dialect: Any, schema: dict[str, Any]) -> str:
    try:
        dialect.check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"{error.message} at {error.json_path}"
    return ""


def _oddity(schema: dict[str, Any]) -> str:
    """What some provider would refuse the whole request for."""
    for key in _NOT_AT_THE_TOP:
        if key in schema:
            return f"{key} at the top"
    if not all(_ARGUMENT.fullmatch(name) and isinstance(each, dict) for name, each in schema["properties"].items()):
        return "an argument of an unusual name or form"
    for node in _nodes(schema):
        kind = node.get("type")
        is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
        if is_array and "items" not in node:
            return "an array without items"
        reference = node.get("$ref")
        if isinstance(reference, str) and not _is_plain_reference(reference, schema):
            return "a reference that cannot be written out"
    return ""


def _is_plain_reference(reference: str, schema: dict[str, Any], above: tuple[str, ...] = ()) -> bool:
    """Whether a reference can be written out: it leads into `$defs`, and neither in a circle nor too deep."""
    name = reference.removeprefix("#/$defs/")
    if name == reference or name not in schema.get("$defs", {}):
        return False
    if name in above or len(above) > _MAX_REFERENCE_DEPTH:
        return False
    inner = {node["$ref"] for node in _nodes(schema["$defs"][name]) if isinstance(node.get("$ref"), str)}
    return all(_is_plain_reference(each, schema, (*above, name)) for each in inner)


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, the value itself included."""
    if isinstance(value, dict):
        yield value
        for each in value.values():
            yield from _nodes(each)
    elif isinstance(value, list):
        for each in value:
            yield from _nodes(each)


def _checked(dialect: Any, schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments to send. Raises `ToolError` where they break the schema."""
    # Patterns are the server's to check: they are in JavaScript's dialect, and a slow one would freeze the screen.
    lenient = validators.extend(dialect, {"pattern": lambda *_: None})  # type: ignore[no-untyped-call]
    validator = lenient(schema, registry=Registry())  # an empty registry fetches nothing
    # Many models send null for an optional argument that they mean to leave out.
    trimmed = {key: value for key, value in arguments.items() if value is not None or key in schema.get("required", ())}
    try:
        if validator.is_valid(arguments):
            return arguments
        error = best_match(validator.iter_errors(trimmed))
    except Exception:  # the fault is the schema's, such as a reference that leads nowhere
        return arguments
    if error:
        raise ToolError(
            f"Invalid arguments, so nothing ran: {one_line(error.message, 400)} at {error.json_path}. "
            f"The schema is {one_line(json.dumps(schema), 2000)}"
        )
    return trimmed
