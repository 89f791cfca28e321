"""A function's parameters as a tool's arguments."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import msgspec

from agent_tui._protocol.errors import ToolError
from agent_tui._system.folder import Folder
from agent_tui._tools.define import Arguments

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_LEFT_OUT: Any = msgspec.UNSET
_COLLECTIONS = (list, tuple, set, frozenset)


class Parameters:
    """The `shape` of a function's arguments, and the way from the model's JSON to the values that it takes.

    A type that msgspec does not know, such as a `Path` or a pydantic model, is described and checked by pydantic.
    """

    def __init__(self, function: Callable[..., object], folder: Folder) -> None:
        self._folder = folder
        self._adapters: dict[str, TypeAdapter[Any]] = {}
        self._defaults: dict[str, object] = {}
        hints = get_type_hints(function, include_extras=True)
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or name not in hints:
                raise TypeError(f"its parameter {name} needs a type, and has to be one that can be given by name")
            hint = self._described(name, hints[name])
            if parameter.default is parameter.empty:
                fields.append((name, hint))
            elif name in self._adapters:  # Its default has no form in JSON that msgspec could put into the schema.
                self._defaults[name] = parameter.default
                fields.append((name, hint, _LEFT_OUT))
            else:
                fields.append((name, hint, parameter.default))
        self.shape = msgspec.defstruct("Given", fields, bases=(Arguments,), kw_only=True)

    def _described(self, name: str, hint: Any) -> Any:
        try:
            msgspec.json.schema(hint)
        except TypeError:
            from pydantic import PydanticUserError, TypeAdapter

            try:
                self._adapters[name] = TypeAdapter(hint)
                schema = self._adapters[name].json_schema()
            except PydanticUserError as error:
                raise TypeError(f"the type of its parameter {name} has no form in JSON") from error
            return Annotated[Any, msgspec.Meta(extra_json_schema=_inlined(schema, schema.pop("$defs", {})))]
        return hint

    def values(self, arguments: msgspec.Struct) -> dict[str, Any]:
        """What the function is called with. A relative `Path` is taken from the session's folder."""
        values = msgspec.structs.asdict(arguments)
        for name, adapter in self._adapters.items():
            try:
                value = self._defaults[name] if values[name] is _LEFT_OUT else adapter.validate_python(values[name])
            except ValueError as error:
                raise ToolError(f"Invalid arguments, so nothing ran. In {name}: {error}") from error
            values[name] = self._rooted(value)
        return values

    def _rooted(self, value: Any) -> Any:
        if type(value) is dict:
            return {key: self._rooted(item) for key, item in value.items()}
        if type(value) in _COLLECTIONS:
            return type(value)(map(self._rooted, value))
        return self._folder.resolve(str(value)) if isinstance(value, Path) else value


def paths_in(value: Any) -> Iterator[Path]:
    """The paths among a function's values, with those in its lists, tuples, sets and dictionaries."""
    if type(value) is dict:
        yield from paths_in(list(value.values()))
    elif type(value) in _COLLECTIONS:
        for item in value:
            yield from paths_in(item)
    elif isinstance(value, Path):
        yield value


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """A schema with each reference replaced by what it refers to."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        node = {**definitions[node["$ref"].rpartition("/")[2]], **node}
    # Some providers refuse a format that they do not know.
    kept = {key: value for key, value in node.items() if key != "$ref" and (key, value) != ("format", "path")}
    return {key: _inlined(value, definitions) for key, value in kept.items()}
