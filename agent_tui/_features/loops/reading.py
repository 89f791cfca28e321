"""Reading the files of a loop folder, with errors that name the file and the field."""

import difflib
import os
import re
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
    "str": "text", "int": "a whole number", "float": "a number", "bool": "true or false", "array": "a list",
    "object": "a mapping", "null": "nothing",
}  # fmt: skip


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
    """Fields that are unknown or repeated are allowed, as the format allows them, but each gets a warning."""
    text = read_text(path)
    try:
        raw, tree = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " It holds a no-break space, which YAML does not take for a space." * ("\xa0" in text)
        raise UsageError(f"{path} is not valid YAML{where}: {error.problem}.{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from error
    value = shaped(path, {} if raw is None else raw, shape)
    warnings += [f"{path}: {oddity}" for oddity in _oddities(tree, value, "")]
    return value


def _oddities(node: yaml.Node | None, value: Any, prefix: str) -> list[str]:
    found: list[str] = []
    if isinstance(node, yaml.SequenceNode) and isinstance(value, tuple):
        for index, pair in enumerate(zip(node.value, value, strict=False)):
            found += _oddities(*pair, f"{prefix[:-1]}[{index}].")
    elif isinstance(node, yaml.MappingNode) and isinstance(value, msgspec.Struct):
        fields = {str(key.value): inner for key, inner in node.value if key.value != "<<"}
        for name, inner in fields.items():
            if sum(key.value == name for key, _ in node.value) > 1:
                found.append(f"`{prefix}{name}` is given more than once, and the last one counts.")
            if name in value.__struct_fields__:
                found += _oddities(inner, getattr(value, name), f"{prefix}{name}.")
            else:
                found.append(f"`{prefix}{name}` is not a field, and is ignored.{close(name, value.__struct_fields__)}")
    return found


def close(name: str, names: tuple[str, ...]) -> str:
    return "".join(f" Did you mean `{each}`?" for each in difflib.get_close_matches(name.lower(), names, n=1))


def shaped(path: Path, raw: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        field = place.rpartition("$")[2].strip(".`")
        if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
            raise bad(path, f"{field}.{missing[1]}".lstrip("."), "is missing") from error
        problem = re.sub(r"`([\w |]+)`", lambda m: _KINDS.get(m[1].split(" | ")[0], m[1]), problem)
        problem = problem.replace("Invalid enum value", "It cannot be")
        hint = " (put it in quotes)" * bool(re.match(r"Expected text, got (true|a whole|a number|date)", problem))
        what = f"is wrong: {problem[0].lower()}{problem[1:]}{hint}"
        raise (bad(path, field, what) if field else UsageError(f"{path} {what}.")) from error


def bad(path: Path, field: str, problem: str) -> UsageError:
    return UsageError(f"{path}: `{field}` {problem}.")
