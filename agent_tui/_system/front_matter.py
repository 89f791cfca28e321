"""Markdown with YAML front matter, as people save it."""

import os
import re
from pathlib import Path
from typing import Any

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import scrub, strip_controls
from agent_tui._system.document import text_of_file

_MAX_BYTES = 1_000_000
_OPENING = re.compile(r"\s*^---[ \t\xa0]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t\xa0]*$", re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z][\w-]*):[ \t]+(\S.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_NEEDS_YAML = re.compile(r"""[-"'\[{|>#]|.*(?:\s#|\n)""")
_KEY = re.compile(r"[A-Za-z][\w-]*:(?:\s|$)")
_DEPTH = 4


def markdown_files(folder: Path, depth: int = _DEPTH) -> list[Path]:
    """Return the Markdown files in a folder and a few levels below it, in the order of their names."""
    try:
        entries = [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []
    files = [entry for entry in entries if entry.suffix.lower() == ".md" and os.path.isfile(entry)]
    for entry in entries if depth else ():
        files += markdown_files(entry, depth - 1)
    return files


def read_front_matter(path: Path) -> tuple[dict[str, Any], str]:
    """Return a file's fields and body. Every scalar is text, so `name: 2048` and `name: no` stay as written."""
    return split_front_matter(scrub(text_of_file(path, _MAX_BYTES)), path)


def split_front_matter(text: str, path: Path) -> tuple[dict[str, Any], str]:
    """Like `read_front_matter`, for the text of a file that has been read."""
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
    """Parse front matter as YAML, forgiving tabs, unquoted sentences and patterns, and unindented examples."""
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
            spaced = re.sub(r"(?m)^([ \t]*- +)([*!][^'\n]*)$", r"\1'\2'", spaced)
            fields = load(_FIELD.sub(quoted, _with_examples_indented(spaced)))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        line = f", line {lines_above + mark.line + 1}" if mark else ""
        raise UsageError(f"{path}{line}: its front matter is not valid YAML ({problem}).") from error
    if not isinstance(fields, dict | None):
        raise UsageError(f"{path}: its front matter must be lines of the form `name: value`.")
    return fields or {}


def _with_examples_indented(head: str) -> str:
    """Make a block of a description that goes on over unindented lines, with `<example>` dialogues among them."""
    lines = head.split("\n")
    start = next((at for at, line in enumerate(lines) if line.startswith("description:")), len(lines))
    ends = [at for at, line in enumerate(lines) if at > start and "</example>" in line]
    if not ends:
        return head
    end = next((at for at in range(ends[-1] + 1, len(lines)) if _KEY.match(lines[at])), len(lines))
    described = [lines[start].removeprefix("description:").strip().lstrip("|>-")]
    fields: list[str] = []
    is_in_example = "<example>" in described[0].rpartition("</example>")[2]
    for line in lines[start + 1 : end]:
        is_field = not is_in_example and _KEY.match(line) and line[0].islower()
        (fields if is_field else described).append(line.strip())
        if "example>" in line:
            is_in_example = "<example>" in line.rpartition("</example>")[2]
    block = ["description: |-", *(f"  {line}" for line in described if line)]
    return "\n".join([*lines[:start], *block, *fields, *lines[end:]])
