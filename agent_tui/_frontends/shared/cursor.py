"""A cursor that moves through the transcript, from block to block and from link to link."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_tui._frontends.shared.blocks import Drawn
from agent_tui._frontends.shared.links import Span, spans
from agent_tui._frontends.shared.scroll import Scroll


class Stop(NamedTuple):
    """A block, or the link at `span` in one of its lines."""

    position: int
    line: int = 0
    span: Span | None = None

    @property
    def order(self) -> tuple[int, int, int]:
        return self.position, self.line, self.span.start if self.span else -1


def _stops(scroll: Scroll, position: int) -> Iterator[Stop]:
    lines = scroll.lines(position)
    if not lines or isinstance(scroll.transcript_model.blocks[position], Drawn):
        return
    yield Stop(position)
    for at, line in enumerate(lines):
        yield from (Stop(position, at, span) for span in spans(line))


def following(scroll: Scroll, stop: Stop) -> Stop | None:
    for position in range(stop.position, len(scroll.transcript_model.blocks)):
        for other in _stops(scroll, position):
            if other.order > stop.order:
                return other
    return None


def preceding(scroll: Scroll, stop: Stop) -> Stop | None:
    last = min(stop.position, len(scroll.transcript_model.blocks) - 1)
    for position in range(last, -1, -1):
        for other in reversed(list(_stops(scroll, position))):
            if other.order < stop.order:
                return other
    return None
