"""What the model gets of a result."""

import re

from agent_tui._protocol.text import byte_size, scrub
from agent_tui._store.evidence import Capture

MAX_CHARACTERS = 24_000
_FOOTER_CHARACTERS = 2000
_BINARY_EXCERPT = 2000


def model_view(capture: Capture, footer: str, can_retrieve: bool) -> tuple[str, bool]:
    """The output and its footer within the limit, and whether anything was left out."""
    footer = scrub(" ".join(filter(None, (footer, capture.loss))))[-_FOOTER_CHARACTERS:]
    footer = f"[{footer}]" if footer else ""
    head = capture.head.decode(errors="replace")
    if "\0" in head or head.count("\ufffd") > max(20, len(head) // 10):
        readable = "\n".join(re.findall(r"[ -~]{4,}", head))[:_BINARY_EXCERPT]
        note = f"[Binary output of {byte_size(capture.size)}, kept as evidence {capture.id}. Its first readable parts:]"
        return _join(note, readable, footer), True
    if capture.size == len(capture.head) and len(whole := _join(head, footer)) <= MAX_CHARACTERS:
        return whole or "[No output.]", False
    room = (MAX_CHARACTERS - len(footer) - 300) // 2
    start, end = head[:room], capture.tail.decode(errors="replace")[-room:]
    if (line_end := start.rfind("\n")) > room - 500:
        start = start[: line_end + 1]
    if 0 <= (line_end := end.find("\n")) < 500:
        end = end[line_end + 1 :]
    first, last = start.count("\n") + 1, capture.lines - end.count("\n") + end.startswith("\n")
    how = f': retrieve(id="{capture.id}") with grep or lines' * can_retrieve
    gap = (
        f"[Cut: {len(start) + len(end):,} characters of {byte_size(capture.size)} are shown, and lines {first} to "
        f"{max(first, last)} are missing. All of it is evidence {capture.id}{how}.]"
    )
    return _join(start, gap, end, footer), True


def _join(*pieces: str) -> str:
    *leading, last = [piece for piece in pieces if piece] or [""]
    return "".join(piece if piece.endswith("\n") else piece + "\n" for piece in leading) + last
