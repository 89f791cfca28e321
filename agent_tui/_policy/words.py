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
# Braces with a list or a range, an expansion, a tilde after = or :, and the bracket forms that Python's glob lacks.
_NOT_FOLLOWED = re.compile(r"\{.*(,|\.\.).*\}|[$`]|[=:]~|\[[\^:]|\[.*\[[:.=]", re.DOTALL)
_NUMBER_RANGE = re.compile(r"([-+]?[0-9]+)\.\.([-+]?[0-9]+)(?:\.\.([-+]?[0-9]+))?\}")
_LETTER_RANGE = re.compile(r"([A-Za-z])\.\.([A-Za-z])")
_QUOTED_KINDS = ("string", "raw_string", "ansi_c_string", "command_substitution", "process_substitution", "expansion")
_ONE_BRACE_LIST = re.compile(r"([^{}]*)\{([^{},]*(?:,[^{},]*)+)\}([^{}]*)")
_ONE_VARIABLE_IN_QUOTES = re.compile(r'"([\w ./:=-]*)(\$\w+|\$\{\w+\})([ ./:=-][\w ./:=-]*)?"', re.ASCII)

_Piece = tuple[str, bool]
"""A stretch of a word's text, and whether it is quoted."""


@dataclass(frozen=True)
class Word:
    """One word of a command, as far as it can be known before it runs."""

    value: str | None
    """None where it is only known at run time."""
    pattern: str | None = None
    """Set where bash will match it against files."""
    source: str = ""
    """For want of a value, the text without its outer quotes."""
    several: tuple["Word", ...] = ()
    """What braces make of it."""

    def expand(self, folders: Iterable[Path]) -> list[str | None]:
        """Return the arguments that it becomes in any of these folders. None stands for those that are not known."""
        if self.several:
            return [each for word in self.several for each in word.expand(folders)]
        pattern = self.pattern
        if pattern is None:
            return [self.value]
        if any(part[:1] == "." and part != ".." and fnmatchcase("..", part) for part in pattern.split("/")):
            return [None]  # some versions of bash let it match ".."
        found = (name for folder in folders for name in glob.iglob(pattern, root_dir=folder))
        matches = sorted(islice(found, _MAX_MATCHES + 1))
        if len(matches) > _MAX_MATCHES:
            return [None]
        return [*matches] if matches else [self.value]


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def read_word(node: Node, variables: Mapping[str, str] | None = None) -> Word:
    """Read a word from its syntax node, given the variables whose values are known."""
    pieces = _pieces(node, variables or {})
    if pieces is None:
        return Word(None, source=text_of(node).removeprefix('"').removesuffix('"'))
    if any(quoted for _, quoted in pieces):
        return _word(pieces)
    if braces := _ONE_BRACE_LIST.fullmatch("".join(text for text, _ in pieces)):
        choices = [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
        return Word(None, several=tuple(_word([(choice, False)]) for choice in choices if choice))
    return _word(pieces)


def _word(pieces: list[_Piece]) -> Word:
    # Quoted characters mean nothing to bash, so they are blanked out before looking for those that do.
    bare = "".join("x" * len(text) if quoted else text for text, quoted in pieces)
    if _NOT_FOLLOWED.search(bare):
        return Word(None)
    value = "".join(text for text, _ in pieces)
    pattern = "".join(glob.escape(text) if quoted else text for text, quoted in pieces)
    if bare.startswith("~"):
        if bare != "~" and not bare.startswith("~/"):
            return Word(None)
        home = os.path.expanduser("~")
        value = home + value[1:]
        pattern = glob.escape(home) + pattern[1:]
    return Word(value, pattern if glob.has_magic(bare) else None)


def _pieces(node: Node, variables: Mapping[str, str]) -> list[_Piece] | None:
    """Split a word into quoted and unquoted stretches, or return None if its text is not known."""
    text = text_of(node)
    match node.type:
        case "word" | "number" | "test_operator" | "==" | "=" if not node.named_children:
            return [(piece[-1], True) if piece[0] == "\\" else (piece, False) for piece in _ESCAPED.findall(text)]
        case "raw_string":
            return [(text[1:-1], True)]
        case "string":
            content = _double_quoted(text, variables)
            return None if content is None else [(content, True)]
        case "simple_expansion" | "expansion":
            value = _value(text, variables) or ""
            if re.fullmatch(r"[\w./-]+", value):  # bash would split or glob any other
                return [(value, True)]
        case "concatenation" | "command_name":
            pieces = []
            for child in node.children:
                inner = _pieces(child, variables)
                if inner is None:
                    return None
                pieces += inner
            return pieces
    return None


def _double_quoted(text: str, variables: Mapping[str, str]) -> str | None:
    """Return what a string in double quotes stands for, if that is known."""
    expands = re.search(r"`|\$[^\"\s/|)\\]", re.sub(r"\\.", "x", text))
    if text.startswith('"') and not expands:
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1].replace("\\\n", ""))
    if match := _ONE_VARIABLE_IN_QUOTES.fullmatch(text):
        value = _value(match[2], variables)
        if value is not None:
            return match[1] + value + (match[3] or "")
    return None


def _value(text: str, variables: Mapping[str, str]) -> str | None:
    """Return the value of `$NAME` or `${NAME}`, if it is known."""
    match = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text)
    return variables.get(match[1] or match[2]) if match else None


def most_from_braces(node: Node) -> float:
    """Return a number that the count of words which a word's braces make does not pass."""
    pieces = node.children if node.type in ("concatenation", "command_name") else [node]
    bare = "".join("x" if piece.type in _QUOTED_KINDS else text_of(piece) for piece in pieces)
    most = 1.0  # a float, which grows to infinity where an integer would take ever longer
    for group in bare.split("{")[1:]:
        most *= group.count(",") + 1
        if numbers := _NUMBER_RANGE.match(group):
            first, last, step = (float(each[:30]) for each in numbers.groups("1"))
            most *= abs(last - first) // max(abs(step), 1) + 1
        elif letters := _LETTER_RANGE.match(group):
            most *= abs(ord(letters[2]) - ord(letters[1])) + 1
    return most
