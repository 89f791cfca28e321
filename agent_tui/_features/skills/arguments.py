"""Putting what follows a slash command into its text."""

import re
import shlex
from collections.abc import Iterator, Sequence

_PLACE = re.compile(
    r"\\\$(?=\d|ARGUMENTS)|\$ARGUMENTS\[(?P<index>\d{1,3})\]|\$(?P<digit>\d)(?![.,]?\d)|\$(?P<name>[A-Za-z_]\w*)"
)
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*)(.*?)(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_LANGUAGES_WITH_OWN_NUMBERS = (
    "awk perl php ruby rb sql pgsql postgresql js javascript jsx ts typescript tsx go java kotlin swift rust nginx"
).split()
_SCRIPT = re.compile(r"^\s*(?:#!/|(?:function\s+[\w-]+(?:\s*\(\))?|[\w-]+\s*\(\))\s*\{)", re.MULTILINE)
_QUOTED_PROGRAM = re.compile(r"\b(?:[gmn]?awk|perl|(?:ba|z)?sh +-c)\b(?:[^'\n`|]|'[^'\n]{1,3}')*'[^']{4,}'")


def filled(body: str, argument: str, names: Sequence[str] = ()) -> str:
    """Put the argument in place of $ARGUMENTS, and its words in place of $1 to $9, $ARGUMENTS[N] and their `names`.

    A text that has $0 or $ARGUMENTS[N] counts from 0, as Claude Code now does. A number for which there is no word
    stays, as it may be a price. If a word has no place, the whole argument is added at the end.
    """
    words = _words(argument)
    unplaced = set(range(len(words)))
    programs = list(_programs(body))

    def is_own(place: re.Match[str]) -> bool:
        return bool(place["digit"]) and any(place.start() in program for program in programs)

    counts_from_zero = any(
        place["index"] or (place["digit"] == "0" and not is_own(place)) for place in _PLACE.finditer(body)
    )

    def value(place: re.Match[str]) -> str:
        if place[0] == "\\$":
            return "$"
        if place["name"] == "ARGUMENTS":
            unplaced.clear()
            return argument
        if is_own(place) or (place["name"] and place["name"] not in names):
            return place[0]
        if place["name"]:
            index = names.index(place["name"])
        elif counts_from_zero:
            index = int(place["index"] or place["digit"])
        else:
            index = int(place["digit"]) - 1
        unplaced.discard(index)
        return words[index] if index < len(words) else place[0]

    text = _PLACE.sub(value, body)
    return f"{text}\n\n{argument}" if unplaced else text


def _programs(body: str) -> Iterator[range]:
    """The stretches of code in which $1 has a meaning of its own, such as an awk program or a whole script."""
    for block in _FENCED.finditer(body):
        if block[2].lower() in _LANGUAGES_WITH_OWN_NUMBERS or _SCRIPT.search(block[3]):
            yield range(*block.span())
    for program in _QUOTED_PROGRAM.finditer(body):
        yield range(body.rindex("'", program.start(), program.end() - 1), program.end())


def _words(argument: str) -> list[str]:
    """Split at spaces outside double quotes. This is prose, so apostrophes, backslashes and # mean nothing."""
    lexer = shlex.shlex(argument, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""
    lexer.quotes = '"'
    try:
        return list(lexer)
    except ValueError:  # a quote is not closed
        return argument.split()
