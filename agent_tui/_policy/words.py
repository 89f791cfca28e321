"""What bash will make of one word of a command."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from tree_sitter import Node

_MAX_MATCHES = 2000
_ESCAPED = re.compile(r"\\.|[^\\]+|\\", re.DOTALL)


@dataclass(frozen=True)
class Word:
    """`value` is None where it is only known at run time. `pattern` is set where bash will match it against files."""

    value: str | None
    pattern: str | None = None
    source: str = ""
    """For want of a value, the text without its outer quotes."""

    def expand(self, folders: Iterable[Path]) -> list[str | None]:
        if self.pattern is None:
            return [self.value]
        if any(part[:1] == "." and part != ".." and fnmatchcase("..", part) for part in self.pattern.split("/")):
            return [None]  # some versions of bash let it match ".."
        found = (name for folder in folders for name in glob.iglob(self.pattern or "", root_dir=folder))
        matches = list(islice(found, _MAX_MATCHES + 1))
        return [None] if len(matches) > _MAX_MATCHES else [*sorted(matches)] or [self.value]


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def read_word(node: Node) -> Word:
    pieces = _pieces(node)
    if pieces is None:
        return Word(None, source=text_of(node).removeprefix('"').removesuffix('"'))
    bare = "".join("x" * len(text) if quoted else text for text, quoted in pieces)
    if re.search(r"\{.*(,|\.\.).*\}|[$`]|[=:]~|\[[\^:]|\[.*\[[:.=]", bare, re.DOTALL):
        return Word(None)
    value = "".join(text for text, _ in pieces)
    pattern = "".join(glob.escape(text) if quoted else text for text, quoted in pieces)
    if bare.startswith("~"):
        if bare != "~" and not bare.startswith("~/"):
            return Word(None)
        home = os.path.expanduser("~")
        value, pattern = home + value[1:], glob.escape(home) + pattern[1:]
    return Word(value, pattern if glob.has_magic(bare) else None)


def _pieces(node: Node) -> list[tuple[str, bool]] | None:
    """The word's text in stretches, each with whether it is quoted."""
    text = text_of(node)
    match node.type:
        case "word" | "number" | "test_operator" | "==" | "=" if not node.named_children:
            return [(piece[-1], True) if piece[0] == "\\" else (piece, False) for piece in _ESCAPED.findall(text)]
        case "raw_string":
            return [(text[1:-1], True)]
        case "string" if not re.search(r"`|\$[^\"\s/|)\\]", re.sub(r"\\.", "x", text)) and text.startswith('"'):
            return [(re.sub(r'\\([$`"\\])', r"\1", text[1:-1].replace("\\\n", "")), True)]
        case "concatenation" | "command_name":
            parts = [_pieces(child) for child in node.children]
            return None if None in parts else [piece for part in parts for piece in part or ()]
    return None
