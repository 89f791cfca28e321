"""A window on a story. Only blocks in view are ever drawn, so its length costs nothing."""

from collections.abc import Iterator
from itertools import islice

from rich.segment import Segment

from agent_tui._frontends.shared.blocks import Block, Said, Thought
from agent_tui._frontends.shared.calls import CallRow, draw_reads
from agent_tui._frontends.shared.layout import Line, text_of
from agent_tui._frontends.shared.progress import BoardView
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel

Place = tuple[int, int]
"""A block's position, and one of its lines."""

_OPENS = CallRow | Thought | Said | BoardView
_KEPT = 300
_BLANK: Line = [Segment("")]


class Scroll:
    """`top` is None while the view follows the end."""

    def __init__(self, transcript_model: TranscriptModel) -> None:
        self.transcript_model = transcript_model
        self.top: Place | None = None
        self.height = 0
        self._look: tuple[Palette, int] | None = None
        self._drawn: dict[int, list[Line]] = {}
        self._unfolded: set[int] = set()
        self._all_open = False
        self._all = range(0)
        """The blocks that were last opened or closed all at once, which each finds out when it is next drawn."""
        self._by_hand: set[int] = set()

    def fit(self, palette: Palette, width: int, height: int) -> None:
        self.height, changed, blocks = height, self.transcript_model.changed, self.transcript_model.blocks
        if self._look != (palette, width):
            self._look, self._drawn = (palette, width), {}
        for position in changed if self._drawn else ():
            self._drawn.pop(position, None)
            if position < len(blocks) and isinstance(blocks[position], CallRow):  # it may join a run
                for other in range(self._run(position - 1).start - 1, self._run(position + 1).stop + 1):
                    self._drawn.pop(other, None)
        changed.clear()

    def _block(self, position: int) -> Block:
        block = self.transcript_model.blocks[position]
        if position in self._all and position not in self._by_hand and isinstance(block, _OPENS):
            block.open = self._all_open and not (isinstance(block, CallRow) and block.shows)
        return block

    def _is_call(self, position: int) -> bool:
        blocks = self.transcript_model.blocks
        return 0 <= position < len(blocks) and isinstance(block := blocks[position], CallRow) and not block.shows

    def _is_read(self, position: int) -> bool:
        blocks = self.transcript_model.blocks
        return 0 <= position < len(blocks) and isinstance(block := blocks[position], CallRow) and block.only_read

    def _run(self, position: int) -> range:
        """The reads in a row that this block is one of."""
        start, stop = position, position + 1
        while self._is_read(position) and self._is_read(start - 1):
            start -= 1
        while self._is_read(position) and self._is_read(stop):
            stop += 1
        return range(start, stop)

    def _is_folded(self, run: range) -> bool:
        return len(run) > 1 and run.start not in self._unfolded and not self._all_open

    def lines(self, position: int) -> list[Line]:
        if (lines := self._drawn.pop(position, None)) is None:
            assert self._look
            blocks, run = self.transcript_model.blocks, self._run(position)
            gap = [_BLANK] * (not (self._is_call(position) and self._is_call(position - 1)))
            if not self._is_folded(run):
                lines = gap + self._block(position).draw(*self._look)
            elif position == run.start:
                lines = gap + draw_reads([row for at in run if isinstance(row := blocks[at], CallRow)], *self._look)
            if len(self._drawn) >= _KEPT:
                del self._drawn[next(iter(self._drawn))]
        self._drawn[position] = lines = lines or []
        return lines

    def forwards(self, place: Place) -> Iterator[tuple[Place, Line]]:
        for position in range(place[0], len(self.transcript_model.blocks)):
            lines = self.lines(position)
            yield from (((position, at), lines[at]) for at in range(place[1] * (position == place[0]), len(lines)))

    def _back(self, place: Place, rows: int) -> Place:
        position, at = place
        while at < rows and position > 0:
            position -= 1
            at += len(self.lines(position))
        return position, max(0, at - rows)

    @property
    def _last_page(self) -> Place:
        return self._back((len(self.transcript_model.blocks), 0), self.height)

    def rows(self) -> list[tuple[Place, Line]]:
        if self.top is not None:
            rows = list(islice(self.forwards(self.top), self.height + 1))
            if len(rows) > self.height:
                return rows[:-1]
            self.top = None
        return list(islice(self.forwards(self._last_page), self.height))

    def move(self, rows: int) -> None:
        if rows < 0:
            self.top = self._back(self.top or self._last_page, -rows)
        elif self.top is not None:
            self.top = next((place for place, _ in islice(self.forwards(self.top), rows, None)), None)

    def toggle(self, position: int) -> None:
        """Open or close a block, which stays where it is on the screen."""
        self.top, block, run = self.top or self._last_page, self._block(position), self._run(position)
        if self._is_folded(run):
            self._unfolded.add(run.start)
        elif isinstance(block, _OPENS):
            block.open, self.transcript_model.blocks[position] = not block.open, block
            self._by_hand.add(position)
        for at in run:
            self._drawn.pop(at, None)

    def toggle_all(self) -> None:
        self._all_open, self._all, self._drawn = not self._all_open, range(len(self.transcript_model.blocks)), {}
        self._unfolded.clear()
        self._by_hand.clear()

    def find(self, query: str, before: Place | None) -> Place | None:
        """The nearest line above `before` that holds the query, going round at the top. Its block is opened."""
        blocks, query = self.transcript_model.blocks, query.casefold()
        start = before if before and before[0] < len(blocks) else (len(blocks) - 1, 1 << 60)
        for turn, position in enumerate((*range(start[0], -1, -1), *range(len(blocks) - 1, start[0] - 1, -1))):
            block = self._block(position)
            inside = (
                f"{block.result.diff} {block.result.content}" if isinstance(block, CallRow) and block.result else ""
            )
            if query not in f"{block.plain()} {inside}".casefold():
                continue
            while not (found := self._matches(position, query)) and not getattr(block, "open", True):
                self.toggle(position)
            found = found or [min(1, len(self.lines(position)) - 1)]  # it is wrapped, or further in the evidence
            if found := [at for at in found if turn or at < start[1]]:
                self.top = self._back((position, found[-1]), self.height // 3)
                return position, found[-1]
        return None

    def _matches(self, position: int, query: str) -> list[int]:
        return [at for at, line in enumerate(self.lines(position)) if query in text_of(line).casefold()]
