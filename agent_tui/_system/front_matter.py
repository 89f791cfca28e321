"""Markdown with YAML front matter, as people save it."""

import re
from pathlib import Path
from typing import Any

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import scrub, strip_controls
from agent_tui._system.document import text_of_file

_MAX_BYTES = 1_000_000
_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z][\w-]*):[ \t]+(\S.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_NEEDS_YAML = re.compile(r"""[-"'\[{|>#]|.*(?:\s#|\n)""")


def read_front_matter(path: Path) -> tuple[dict[str, Any], str]:
    """Return a file's fields and body. Every scalar is text, so `name: 2048` and `name: no` stay as written."""
    text = scrub(text_of_file(path, _MAX_BYTES))
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise UsageError(f"{path}: its front matter has no closing line. End it with ---.")
    head = text[opening.end() : closing.start()]
    body = text[closing.end() :].strip()
    head = strip_controls(head).replace("\xa0", " ")  # as pasted from a web page or a terminal
    fields = {name: value.strip() for name, value in _FIELD.findall(head)}
    if _FIELD.sub("", head).strip() or any(map(_NEEDS_YAML.match, fields.values())):  # else spare the slow import
        return _yaml(path, head, text.count("\n", 0, opening.end())), body
    return fields, body


def _yaml(path: Path, head: str, lines_above: int) -> dict[str, Any]:
    """Parse front matter as YAML, forgiving tabs and unquoted sentences."""
    import yaml

    def load(text: str) -> Any:
        return yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))

    def quoted(field: re.Match[str]) -> str:
        """Quote a value that is no YAML, such as a sentence with a colon: it is meant as it stands."""
        try:
            load(field[0])
        except yaml.YAMLError:
            return f"{field[1]}: '" + field[2].strip().replace("'", "''") + "'"
        return field[0]

    try:
        try:
            fields = load(head)
        except yaml.YAMLError:
            spaced = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), head)
            fields = load(_FIELD.sub(quoted, spaced))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        line = f", line {lines_above + mark.line + 1}" if mark else ""
        raise UsageError(f"{path}{line}: its front matter is not valid YAML ({problem}).") from error
    if not isinstance(fields, dict | None):
        raise UsageError(f"{path}: its front matter must be lines of the form `name: value`.")
    return fields or {}
