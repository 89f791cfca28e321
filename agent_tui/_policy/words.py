"""What bash will make of one word of a command."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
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
    several: tuple["Word", ...] = ()
    """What braces make of it."""

    def expand(self, folders: Iterable[Path]) -> list[str | None]:
        if self.several:
            return [each for word in self.several for each in word.expand(folders)]
        if self.pattern is None:
            return [self.value]
        if any(part[:1] == "." and part != ".." and fnmatchcase("..", part) for part in self.pattern.split("/")):
            return [None]  # some versions of bash let it match ".."
        found = (name for folder in folders for name in glob.iglob(self.pattern or "", root_dir=folder))
        matches = list(islice(found, _MAX_MATCHES + 1))
        return [None] if len(matches) > _MAX_MATCHES else [*sorted(matches)] or [self.value]


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def read_word(node: Node, variables: Mapping[str, str] | None = None) -> Word:
    """`variables` are those whose value is known."""
    pieces = _pieces(node, variables or {})
    if pieces is None:
        return Word(None, source=text_of(node).removeprefix('"').removesuffix('"'))
    plain = "" if any(quoted for _, quoted in pieces) else "".join(text for text, _ in pieces)
    if braces := re.fullmatch(r"([^{}]*)\{([^{},]*(?:,[^{},]*)+)\}([^{}]*)", plain):
        choices = (braces[1] + choice + braces[3] for choice in braces[2].split(","))
        return Word(None, several=tuple(_word([(choice, False)]) for choice in choices if choice))
    return _word(pieces)


def _word(pieces: list[tuple[str, bool]]) -> Word:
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


def _pieces(node: Node, variables: Mapping[str, str]) -> list[tuple[str, bool]] | None:
    """The word's text in stretches, each with whether it is quoted."""
    text = text_of(node)
    match node.type:
        case "word" | "number" | "test_operator" | "==" | "=" if not node.named_children:
            return [(piece[-1], True) if piece[0] == "\\" else (piece, False) for piece in _ESCAPED.findall(text)]
        case "raw_string":
            return [(text[1:-1], True)]
        case "string" if not re.search(r"`|\$[^\"\s/|)\\]", re.sub(r"\\.", "x", text)) and text.startswith('"'):
            return [(re.sub(r'\\([$`"\\])', r"\1", text[1:-1].replace("\\\n", "")), True)]
        case "simple_expansion" | "expansion" if re.fullmatch(r"[\w./-]+", value := _value(text, variables) or ""):
            return [(value, True)]
        case "string" if match := re.fullmatch(
            r'"([\w ./:=-]*)(\$\w+|\$\{\w+\})([ ./:=-][\w ./:=-]*)?"', text, re.ASCII
        ):
            known = _value(match[2], variables)
            return None if known is None else [(match[1] + known + (match[3] or ""), True)]
        case "concatenation" | "command_name":
            parts = [_pieces(child, variables) for child in node.children]
            return None if None in parts else [piece for part in parts for piece in part or ()]
    return None


def _value(text: str, variables: Mapping[str, str]) -> str | None:
    match = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text)
    return variables.get(match[1] or match[2]) if match else None
