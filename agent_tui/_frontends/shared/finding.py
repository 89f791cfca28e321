"""Searching the conversation, with all that its calls printed and changed."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from rich.segment import Segment

from agent_tui._frontends.shared.blocks import Block
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.layout import Line, clip
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol.text import sanitise

MOST_HITS = 5000
_CONTEXT_LINES = 3
_KEPT_CHARACTERS = 400
_LEAD_CHARACTERS = 20
_SHOWN_COMMAND = 40

WholeResult = Callable[[str], str]
"""Gives the text of a result by its evidence id, or nothing if that is gone."""


class Hit(NamedTuple):
    """A line that holds the query: the `nth` such of the block at `position`.

    In a call's output, `excerpt` is that line and those around it, each with its number, and `number` is its own.
    """

    position: int
    nth: int
    text: str
    number: int = 0
    excerpt: tuple[tuple[int, str], ...] = ()


def search(transcript_model: TranscriptModel, query: str, whole_result: WholeResult | None = None) -> list[Hit]:
    """The hits, from the last upwards. Case does not matter."""
    blocks = transcript_model.blocks
    hits: list[Hit] = []
    for position in reversed(range(len(blocks))):
        found = islice(_hits_in(blocks[position], position, query.lower(), whole_result), MOST_HITS - len(hits))
        hits += reversed(list(found))
        if len(hits) == MOST_HITS:
            break
    return hits


def _hits_in(block: Block, position: int, query: str, whole_result: WholeResult | None) -> Iterator[Hit]:
    call = block if isinstance(block, CallRow) and not block.shows else None
    command = str(call.call.arguments.get("command", "")) if call else ""
    if call and (len(command) > _SHOWN_COMMAND or "\n" in command):  # its own line would not show all of it
        yield from _excerpts(command, position, query)
    else:
        text = f"{call.verb} {call.subject}" if call else block.plain()
        matching = (line for line in text.split("\n") if query in line.lower())
        yield from (Hit(position, nth, _around(line, query)) for nth, line in enumerate(matching))
    if call:
        yield from _excerpts(_output(call, whole_result), position, query)


def _excerpts(output: str, position: int, query: str) -> Iterator[Hit]:
    if query not in output.lower():
        return
    rows = output.split("\n")
    for at, row in enumerate(rows):
        if query in row.lower():
            first = max(0, at - _CONTEXT_LINES)
            near = enumerate(rows[first : at + _CONTEXT_LINES + 1], first + 1)
            excerpt = tuple((number, _around(each, query)) for number, each in near)
            yield Hit(position, 0, _around(row, query), at + 1, excerpt)


def _output(call: CallRow, whole_result: WholeResult | None) -> str:
    result = call.result
    if result is None:
        return call.tail
    if result.cut and whole_result:
        return whole_result(result.evidence) or result.content
    return result.diff or result.content


def _around(row: str, query: str) -> str:
    """A row, or of a long one the part that starts just before the query."""
    at = row.lower().find(query)
    start = at - _LEAD_CHARACTERS if at > 2 * _LEAD_CHARACTERS and len(row) > 3 * _LEAD_CHARACTERS else 0
    kept = sanitise(row[start : start + _KEPT_CHARACTERS]).replace("\n", " ").expandtabs(4)
    return f"…{kept}" if start else kept


def draw_excerpt(hit: Hit, palette: Palette, width: int) -> list[Line]:
    digits = len(str(hit.excerpt[-1][0]))
    lines = []
    for number, text in hit.excerpt:
        style = palette.text if number == hit.number else palette.muted
        lines.append(clip([Segment(f"    {number:>{digits}}  ", palette.muted), Segment(text, style)], width))
    return lines
