"""Reading the files of a loop folder, with errors that name the file and the field."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from agent_tui._protocol import strict_json
from agent_tui._protocol.errors import UsageError
from agent_tui._system.document import text_of_file

T = TypeVar("T")
_MAX_BYTES = 50_000_000
_KINDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}
"""Plain words for the names that msgspec gives to types."""


def read_text(path: Path) -> str:
    if not os.path.exists(path):
        raise UsageError(f"{path} is missing.")
    return text_of_file(path, _MAX_BYTES)


def read_json(path: Path) -> Any:
    try:
        return strict_json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {str(error).removesuffix('.')}.") from error


def read_yaml(path: Path, shape: type[T], warnings: list[str]) -> T:
    """Read a YAML file as `shape`. The format allows unknown and repeated fields, so each only adds to `warnings`."""
    text = read_text(path)
    try:
        raw = yaml.safe_load(text)
        tree = yaml.compose(text, yaml.SafeLoader)  # only this still shows a repeated field
    except yaml.MarkedYAMLError as error:
        where = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " It holds a no-break space, which YAML does not take for a space." if "\xa0" in text else ""
        raise UsageError(f"{path} is not valid YAML{where}: {error.problem}.{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from error
    value = shaped(path, {} if raw is None else raw, shape)
    warnings += [f"{path}: {warning}" for warning in _field_warnings(tree, value, "")]
    return value


def _field_warnings(node: yaml.Node | None, value: Any, prefix: str) -> Iterator[str]:
    """Yield a warning for each unknown or repeated field below `node`, which was read as `value`."""
    if isinstance(node, yaml.SequenceNode) and isinstance(value, tuple):
        for index, (child, item) in enumerate(zip(node.value, value, strict=False)):
            yield from _field_warnings(child, item, f"{prefix.removesuffix('.')}[{index}].")
    elif isinstance(node, yaml.MappingNode) and isinstance(value, msgspec.Struct):
        names = [key.value for key, _ in node.value]
        fields = {str(key.value): child for key, child in node.value if key.value != "<<"}
        for name, child in fields.items():
            if names.count(name) > 1:
                yield f"`{prefix}{name}` is given more than once, and the last one counts."
            if name in value.__struct_fields__:
                yield from _field_warnings(child, getattr(value, name), f"{prefix}{name}.")
            else:
                yield f"`{prefix}{name}` is not a field, and is ignored.{_suggestion(name, value.__struct_fields__)}"


def _suggestion(name: str, names: tuple[str, ...]) -> str:
    similar = difflib.get_close_matches(name.lower(), names, n=1)
    return f" Did you mean `{similar[0]}`?" if similar else ""


def shaped(path: Path, raw: Any, shape: type[T]) -> T:
    """Convert what was read from `path` to `shape`, or raise `UsageError`."""
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        raise _in_plain_words(path, error) from error


def _in_plain_words(path: Path, error: msgspec.ValidationError) -> UsageError:
    """Reword a message such as "Expected `str`, got `int` - at `$.gate.run`", which is all that msgspec gives."""
    problem, _, place = str(error).partition(" - at `")
    field = place.rpartition("$")[2].strip(".`")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return field_error(path, f"{field}.{missing[1]}".lstrip("."), "is missing")
    problem = re.sub(r"`([\w |]+)`", _plain_kind, problem)
    problem = problem.replace("Invalid enum value", "It cannot be")
    if re.match(r"Expected text, got (true|a whole|a number|date)", problem):
        problem += " (put it in quotes)"
    what = f"is wrong: {problem[0].lower()}{problem[1:]}"
    return field_error(path, field, what) if field else UsageError(f"{path} {what}.")


def _plain_kind(quoted: re.Match[str]) -> str:
    first_of_union = quoted[1].partition(" | ")[0]
    return _KINDS.get(first_of_union, quoted[1])


def field_error(path: Path, field: str, problem: str) -> UsageError:
    return UsageError(f"{path}: `{field}` {problem}.")
