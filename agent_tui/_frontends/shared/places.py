"""Moving by lines through a list of items, of which only those on the way are drawn."""

from collections.abc import Callable, Iterator

from agent_tui._frontends.shared.layout import Line

Place = tuple[int, int]
"""An item's position, and one of its lines."""
LinesOf = Callable[[int], list[Line]]
"""Draws the item at a position."""


def lines_from(place: Place, items: int, lines_of: LinesOf) -> Iterator[tuple[Place, Line]]:
    """Each line from a place to the end of that many items."""
    first, skipped = place
    for position in range(first, items):
        lines = lines_of(position)
        for at in range(skipped, len(lines)):
            yield (position, at), lines[at]
        skipped = 0


def place_above(place: Place, rows: int, lines_of: LinesOf) -> Place:
    """The place that many rows further up, or the very first."""
    position, at = place
    while at < rows and position > 0:
        position -= 1
        at += len(lines_of(position))
    return position, max(0, at - rows)
