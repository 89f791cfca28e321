"""Putting what follows a slash command into its text."""

import re
import shlex

_PLACE = re.compile(r"\$ARGUMENTS\b|\$([1-9])(?![.,]?\d)")


def filled(body: str, argument: str) -> str:
    """A number for which there is no word stays, as it may be a price. What has no place goes at the end."""
    lexer = shlex.shlex(argument, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        words = list(lexer)
    except ValueError:
        words = argument.split()
    placed: set[int] = set()

    def value(place: re.Match[str]) -> str:
        if not place[1]:
            placed.update(range(len(words)))
            return argument
        placed.add(at := int(place[1]) - 1)
        return words[at] if at < len(words) else place[0]

    text = _PLACE.sub(value, body)
    return text if placed.issuperset(range(len(words))) else f"{text}\n\n{argument}"
