"""Putting what follows a slash command into its text."""

import re
import shlex

_PLACE = re.compile(r"\$ARGUMENTS\b|\$([1-9])(?![.,]?\d)")


def filled(body: str, argument: str) -> str:
    """Put the argument in place of $ARGUMENTS, and its words in place of $1 to $9.

    A number for which there is no word stays, as it may be a price. If a word has no place, the whole argument is
    added at the end.
    """
    words = _words(argument)
    unplaced = set(range(len(words)))

    def value(place: re.Match[str]) -> str:
        if not place[1]:
            unplaced.clear()
            return argument
        index = int(place[1]) - 1
        unplaced.discard(index)
        return words[index] if index < len(words) else place[0]

    text = _PLACE.sub(value, body)
    return f"{text}\n\n{argument}" if unplaced else text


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
