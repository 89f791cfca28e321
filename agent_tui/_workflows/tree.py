"""Keeping a board up to date, and the one that shows child agents."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from msgspec.structs import replace

from agent_tui._engine.meter import Tally
from agent_tui._kit.family import Child, Family, spending
from agent_tui._kit.kit import Kit
from agent_tui._protocol.events import Board, Row
from agent_tui._protocol.text import count

_FRAME_SECONDS = 0.15


@contextmanager
def showing(kit: Kit, draw: Callable[[], Board]) -> Iterator[None]:
    """Show a board as it changes, and store it as it is at the end, however that comes."""

    async def follow(shown: Board) -> None:
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            if shown != (shown := draw()):
                kit.show(shown)

    kit.show(first := draw())
    task = asyncio.create_task(follow(first))
    try:
        yield
    finally:
        task.cancel()
        kit.show(replace(draw(), finished=True))


def descendants(family: Family, roots: Sequence[Child], depth: int = 0) -> Iterator[tuple[Child, int]]:
    """Each root, followed by all below it."""
    for child in roots:
        yield child, depth
        yield from descendants(
            family, [each for each in family.children if each.agent.parent is child.agent], depth + 1
        )


def total(kit: Kit, children: Sequence[Child]) -> str:
    return spending(reduce(Tally.__add__, (child.spent for child in children), Tally()), kit.main.loop.meter.has_price)


@contextmanager
def tree(kit: Kit, family: Family, title: str, roots: Callable[[], Sequence[Child]]) -> Iterator[None]:
    """A child's own children are in the tree above it already, so it shows none."""
    name = secrets.token_hex(4)

    def draw() -> Board:
        found = list(descendants(family, roots()))
        rows: tuple[Row, ...] = tuple(child.row(depth) for child, depth in found)
        done = sum(row.state == "done" for row in rows)
        summary = f"{done} of {count(len(rows), 'agent')} done · {total(kit, [child for child, _ in found])}"
        return Board(name, title, rows, summary * bool(rows))

    if kit.agent is kit.main:
        with showing(kit, draw):
            yield
    else:
        yield
