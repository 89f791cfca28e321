"""What the model gets of a result."""

import re

from agent_tui._protocol.text import byte_size, scrub
from agent_tui._store.evidence import Capture

MAX_CHARACTERS = 24_000
_FOOTER_CHARACTERS = 2000
_BINARY_EXCERPT = 2000
_GAP_NOTE_CHARACTERS = 300
_LINE_SLACK = 500
"""How many characters may be given up so that a cut falls between two lines."""


def model_view(capture: Capture, footer: str, can_retrieve: bool) -> tuple[str, bool]:
    """The output and its footer within the limit, and whether anything was left out."""
    footer = scrub(" ".join(filter(None, (footer, capture.loss))))[-_FOOTER_CHARACTERS:]
    footer = f"[{footer}]" if footer else ""
    head = capture.head.decode(errors="replace")
    if "\0" in head or head.count("\ufffd") > max(20, len(head) // 10):
        readable = "\n".join(re.findall(r"[ -~]{4,}", head))[:_BINARY_EXCERPT]
        note = f"[Binary output of {byte_size(capture.size)}, kept as evidence {capture.id}. Its first readable parts:]"
        return _join(note, readable, footer), True
    if capture.size == len(capture.head):
        whole = _join(head, footer)
        if len(whole) <= MAX_CHARACTERS:
            return whole or "[No output.]", False
    return _both_ends(capture, head, footer, can_retrieve), True


def _both_ends(capture: Capture, head: str, footer: str, can_retrieve: bool) -> str:
    """The start and the end of a long output, around a note that says what is missing."""
    room = (MAX_CHARACTERS - len(footer) - _GAP_NOTE_CHARACTERS) // 2
    start = head[:room]
    line_end = start.rfind("\n")
    if line_end > room - _LINE_SLACK:
        start = start[: line_end + 1]
    end = capture.tail.decode(errors="replace")[-room:]
    line_end = end.find("\n")
    if 0 <= line_end < _LINE_SLACK:
        end = end[line_end + 1 :]
    first = start.count("\n") + 1
    last = capture.lines - end.removeprefix("\n").count("\n")
    how = f': retrieve(id="{capture.id}") with grep or lines' if can_retrieve else ""
    gap = (
        f"[Cut: {len(start) + len(end):,} characters of {byte_size(capture.size)} are shown, and lines {first} to "
        f"{max(first, last)} are missing. All of it is evidence {capture.id}{how}.]"
    )
    return _join(start, gap, end, footer)


def _join(*pieces: str) -> str:
    """Join the pieces that are not empty, each starting on a new line."""
    *leading, last = [piece for piece in pieces if piece] or [""]
    return "".join(piece if piece.endswith("\n") else piece + "\n" for piece in leading) + last
