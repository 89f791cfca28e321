"""Showing the text that is nearest to one which was not found, so that the next try can succeed."""

import difflib

from agent_tui._protocol.text import reveal
from agent_tui._system.document import unify
from agent_tui._tools.read import GUTTER

_SEARCHED_LINES = 20_000
_COMPARED_LINES = 200
_COMPARED_CHARACTERS = 200
_SHOWN_LINES = 20
_SHOWN_CHARACTERS = 300


def nearest(text: str, sought: str) -> str:
    """Return a sentence with the nearest lines, whose white space is made visible."""
    lines = unify(text).split("\n")[:_SEARCHED_LINES]
    wanted = [line.strip() for line in unify(sought).strip("\n").split("\n")]
    anchor = max(wanted, key=len)  # the longest line is the most telling
    stripped = [line.strip()[:_COMPARED_CHARACTERS] for line in lines]
    # Comparing closely is slow, so it is kept for the lines that share the most words.
    words = set(anchor.split())
    likely = sorted(dict.fromkeys(filter(None, stripped)), key=lambda line: -len(words.intersection(line.split())))
    close = difflib.get_close_matches(anchor[:_COMPARED_CHARACTERS], likely[:_COMPARED_LINES], n=1, cutoff=0.5)
    if not close:
        return "Read the file again."
    start = max(0, stripped.index(close[0]) - wanted.index(anchor))
    end = start + min(len(wanted), _SHOWN_LINES)
    shown = [f"{number}{GUTTER}{_visible(line)}" for number, line in enumerate(lines[start:end], start + 1)]
    return "\n".join(["The nearest text is (→ is a tab, · a space):", *shown])


def _visible(line: str) -> str:
    return reveal(line[:_SHOWN_CHARACTERS]).replace("\t", "→").replace(" ", "·").replace("\xa0", "\\xa0")
