"""The syntax errors that a change brings into a file. Nothing is run, and nothing is fetched."""

import ast
import importlib
import json
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePath
from typing import TYPE_CHECKING
from xml.parsers import expat

from agent_tui._protocol.text import one_line

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARACTERS = 2_000_000
_MAX_PYTHON_CHARACTERS = 300_000
"""Python's own parser lets no other thread run, so on more than this it would keep Ctrl+C waiting."""
_MOST_FAULTS = 200
_PIECE = 16_384
# Suffixes, and the tree-sitter grammar for them: its package and, if that has several, the function.
_GRAMMARS = {
    ".js .mjs .cjs .jsx": "javascript",
    ".ts .mts .cts": "typescript language_typescript",
    ".tsx": "typescript language_tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".c": "c",
    ".h .cc .cpp .cxx .hh .hpp": "cpp",
    ".cs": "c_sharp",
    ".rb .rake .gemspec": "ruby",
    ".php": "php language_php",
    ".css": "css",
    ".sh .bash": "bash",
}
_XML = ".xml .svg .xsd .xsl .xaml .csproj .props .plist .resx".split()
_JSON_WITH_COMMENTS = re.compile(r"\.jsonc$|\.json5$|[tj]sconfig[^/]*$|\.vscode/|devcontainer|\.eslintrc|/deno\.json$")
_NEWER_PYTHON = re.compile(r"""\b(?:type|lazy) \w|\b(?:def|class) \w+\[|\b[rR]?[ftFT][rR]?["']|\bexcept\b.*,""")
_WITH_MACROS = ".c .h .cc .cpp .cxx .hh .hpp".split()
_MACRO = re.compile(r"\b(?!NULL\b)[A-Z][A-Z0-9_]{2,}\b|\b__\w|\bva_arg\b|# *(?:if|el|endif|define)|\\$", re.MULTILINE)
_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")


@dataclass(frozen=True)
class Fault:
    """One syntax error."""

    line: int
    message: str
    is_certain: bool = True
    """False where the parser is not the language's own, and may not know a macro or the newest syntax."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


_Parser = Callable[[str], list[Fault]]


def new_faults(path: PurePath, before: str | None, after: str) -> list[Fault]:
    """Return the syntax errors of `after` that `before` did not have. Both have LF line endings."""
    parsers = _parsers(path, len(after)) if len(after) <= MAX_CHARACTERS else []
    for parse in parsers:
        faults = parse(after)
        if not faults:
            return []
        if not before:
            return _apart_from_macros(faults, after) if path.suffix.lower() in _WITH_MACROS else faults
        earlier = parse(before)
        if not earlier or parse is parsers[-1]:
            return _added(faults, after, earlier, before)
    return []


def _parsers(path: PurePath, length: int) -> list[_Parser]:
    """Return a file's parsers. An exact one stops at its first error, so a tolerant one follows for files with one."""
    suffix = path.suffix.lower()
    if suffix in (".py", ".pyi"):
        tolerant = partial(_tree_faults, "python")
        return [_python, tolerant] if length <= _MAX_PYTHON_CHARACTERS else [tolerant]
    if suffix in (".json", ".jsonc", ".json5", ".ipynb"):
        return [_loose_json] if _JSON_WITH_COMMENTS.search(str(path)) else [_json, _loose_json]
    if suffix in _XML:
        return [_xml]
    if parser := {".jsonl": _json_lines, ".toml": _toml, ".yaml": _yaml, ".yml": _yaml}.get(suffix):
        return [parser]
    return [partial(_tree_faults, grammar) for suffixes, grammar in _GRAMMARS.items() if suffix in suffixes.split()]


def _apart_from_macros(faults: list[Fault], text: str) -> list[Fault]:
    """Leave out the faults beside a macro, which a parser without the preprocessor cannot judge."""
    lines = text.split("\n")
    return [fault for fault in faults if not _MACRO.search("\n".join(lines[max(0, fault.line - 3) : fault.line + 1]))]


def _added(faults: list[Fault], text: str, earlier: list[Fault], earlier_text: str) -> list[Fault]:
    """Leave out the faults that were there before. One is known by its line's text, since the number may shift."""
    earlier_lines = dict(enumerate(earlier_text.split("\n"), 1))
    lines = dict(enumerate(text.split("\n"), 1))
    if Counter(fault.message for fault in faults) <= Counter(fault.message for fault in earlier):
        return []  # an edit to a line that the parser never understood
    known = Counter(earlier_lines.get(fault.line, "").strip() for fault in earlier)
    added = []
    for fault in faults:
        line = lines.get(fault.line, "").strip()
        known[line] -= 1
        if known[line] < 0:
            added.append(fault)
    return added


def _python(text: str) -> list[Fault]:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        # The project's Python may be newer than ours.
        may_be_newer = not isinstance(error, IndentationError) and _NEWER_PYTHON.search(error.text or "")
        if (may_be_newer or error.msg.startswith("f-string")) and not _tree_faults("python", text):
            return []
        return [Fault(error.lineno or 1, error.msg)]
    except (ValueError, RecursionError, MemoryError):
        return []
    return []


def _json(text: str) -> list[Fault]:
    try:
        json.loads(text or "0", parse_int=str)
    except json.JSONDecodeError as error:
        return [Fault(error.lineno, error.msg)]
    except RecursionError:
        return []
    return []


def _loose_json(text: str) -> list[Fault]:
    """Parse JSON that may have comments and trailing commas, which makes it an expression of JavaScript."""
    return _tree_faults("javascript", f"[{text}\n]")


def _json_lines(text: str) -> list[Fault]:
    return [Fault(at, fault.message) for at, line in enumerate(text.split("\n"), 1) for fault in _json(line.strip())]


def _toml(text: str) -> list[Fault]:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return [Fault(int(line[1]) if line else text.rstrip("\n").count("\n") + 1, message)]
    except (ValueError, RecursionError):
        return []
    return []


def _yaml(text: str) -> list[Fault]:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        if error.problem_mark and not _TEMPLATE.search(text):  # a template is YAML only once it is filled in
            return [Fault(error.problem_mark.line + 1, error.problem or "invalid YAML")]
    except (yaml.YAMLError, UnicodeError):
        return []
    return []


def _xml(text: str) -> list[Fault]:
    try:
        expat.ParserCreate("utf-8").Parse(text.encode(errors="replace"), True)
    except expat.ExpatError as error:
        return [Fault(error.lineno, expat.ErrorString(error.code))]
    return []


@cache
def _language(grammar: str) -> "Language":
    from tree_sitter import Language

    package, _, function = grammar.partition(" ")
    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function or "language")())


def _tree_faults(grammar: str, text: str) -> list[Fault]:
    from tree_sitter import Parser

    source = text.encode(errors="replace") + b"\n"
    # Handing the text over in pieces gives other threads their turn, so that Ctrl+C is heard.
    tree = Parser(_language(grammar)).parse(lambda start, _: source[start : start + _PIECE])
    faults = []
    for node in _broken_nodes(tree.root_node):
        start = source[node.start_byte : min(node.end_byte, node.start_byte + 200)].decode(errors="replace")
        excerpt = one_line(start.strip().partition("\n")[0], 60)
        message = f"missing {node.type}" if node.is_missing else f"cannot parse `{excerpt}`"
        faults.append(Fault(node.start_point[0] + 1, message, is_certain=False))
        if len(faults) == _MOST_FAULTS:
            break
    return faults


def _broken_nodes(root: "Node") -> Iterator["Node"]:
    """Yield the innermost nodes that hold an error, in the order of the text."""
    pending = [root] if root.has_error else []
    while pending:
        node = pending.pop()
        inner = [child for child in node.children if child.has_error or child.is_missing]
        if inner:
            pending += reversed(inner)
        else:
            yield node
