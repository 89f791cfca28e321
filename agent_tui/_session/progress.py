"""Keeping a progress view up to date, and the view that shows child agents."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec.structs import replace

from agent_tui._agent.meter import Tally
from agent_tui._agent.subagents import Child, Subagents, spending
from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext

_FRAME_SECONDS = 0.15


@contextmanager
def showing(context: FeatureContext, draw: Callable[[], ProgressView]) -> Iterator[None]:
    """Show a view as it changes, and store it as it is at the end, however that comes."""

    async def follow(shown: ProgressView) -> None:
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            latest = draw()
            if latest != shown:
                context.show(latest)
                shown = latest

    first = draw()
    context.show(first)
    task = asyncio.create_task(follow(first))
    try:
        yield
    finally:
        task.cancel()
        context.show(replace(draw(), finished=True))


def descendants(subagents: Subagents, roots: Sequence[Child], depth: int = 0) -> Iterator[tuple[Child, int]]:
    """Each root, followed by all below it."""
    for child in roots:
        yield child, depth
        yield from descendants(
            subagents, [each for each in subagents.children if each.agent.parent is child.agent], depth + 1
        )


def total(context: FeatureContext, children: Sequence[Child]) -> str:
    """What these children have spent, in words."""
    return spending(sum((child.spent for child in children), Tally()), context.meter.has_price)


@contextmanager
def tree(
    context: FeatureContext, subagents: Subagents, title: str, roots: Callable[[], Sequence[Child]]
) -> Iterator[None]:
    """Show child agents as a tree. A child shows none, since its own are in the tree above it already."""
    name = secrets.token_hex(4)

    def draw() -> ProgressView:
        found = list(descendants(subagents, roots()))
        rows: tuple[Row, ...] = tuple(child.row(depth) for child, depth in found)
        done = sum(row.state == "done" for row in rows)
        summary = f"{done} of {count(len(rows), 'agent')} done · {total(context, [child for child, _ in found])}"
        return ProgressView(name, title, rows, summary if rows else "")

    with nullcontext() if context.agent_id else showing(context, draw):
        yield
