"""Scrolling through a transcript. Only blocks in view are ever drawn, so its length costs nothing."""

from collections.abc import Iterator
from itertools import islice

from rich.segment import Segment

from agent_tui._frontends.shared.blocks import Block, Prose, Thought, UserMessage
from agent_tui._frontends.shared.calls import CallRow, draw_reads
from agent_tui._frontends.shared.finding import Hit, draw_excerpt
from agent_tui._frontends.shared.layout import Drawing, Line, text_of
from agent_tui._frontends.shared.places import Place, lines_from, place_above
from agent_tui._frontends.shared.progress import ProgressBlock
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel

Openable = CallRow | Thought | UserMessage | ProgressBlock
"""The blocks that can be opened and closed."""

_CACHED_BLOCKS = 300
_BLANK: Line = [Segment("")]


class Scroll:
    """The part of a transcript that is in view. `top` is None while the view follows the end."""

    def __init__(self, transcript_model: TranscriptModel, receipt_keys: Drawing = lambda *_: []) -> None:
        """Put what `receipt_keys` draws below the latest receipt that has changes."""
        self.transcript_model = transcript_model
        self.uncounted: set[int] = set()
        """The positions of receipts that were drawn without their counts of lines."""
        self._receipt_keys = receipt_keys
        self._hit: Hit | None = None
        self.top: Place | None = None
        self.height = 0
        self._look: tuple[Palette, int] | None = None
        self._drawn: dict[int, list[Line]] = {}
        """The lines of recent blocks, by position, the least recently used first."""
        self._expanded: set[int] = set()
        """The first position of each run of reads that was opened."""
        self._all_open = False
        self._all = range(0)
        """The blocks that were last opened or closed all at once, which each finds out when it is next drawn."""
        self._by_hand: set[int] = set()

    def fit(self, palette: Palette, width: int, height: int) -> None:
        """Take the view's size and palette, and forget the lines that are out of date."""
        self.height = height
        changed = self.transcript_model.changed
        blocks = self.transcript_model.blocks
        if self._look != (palette, width):
            self._look = (palette, width)
            self._drawn = {}
        if len(changed) > _CACHED_BLOCKS:
            self._drawn = {}
        for position in changed if self._drawn else ():
            self._drawn.pop(position, None)
            if position < len(blocks) and isinstance(blocks[position], CallRow):  # it may join a run
                for other in range(self._run(position - 1).start - 1, self._run(position + 1).stop + 1):
                    self._drawn.pop(other, None)
        changed.clear()

    def _block(self, position: int) -> Block:
        block = self.transcript_model.blocks[position]
        if position in self._all and position not in self._by_hand and isinstance(block, Openable):
            block.open = self._all_open and not (isinstance(block, CallRow) and block.shows)
        return block

    def _call_at(self, position: int) -> CallRow | None:
        blocks = self.transcript_model.blocks
        block = blocks[position] if 0 <= position < len(blocks) else None
        return block if isinstance(block, CallRow) else None

    def _is_call(self, position: int) -> bool:
        row = self._call_at(position)
        return row is not None and not row.shows

    def _is_read(self, position: int) -> bool:
        row = self._call_at(position)
        return row is not None and row.only_read

    def _run(self, position: int) -> range:
        """The reads in a row that this block is one of, or else the block alone."""
        start = position
        stop = position + 1
        while self._is_read(position) and self._is_read(start - 1):
            start -= 1
        while self._is_read(position) and self._is_read(stop):
            stop += 1
        return range(start, stop)

    def _is_collapsed(self, run: range) -> bool:
        return len(run) > 1 and run.start not in self._expanded and not self._all_open

    def lines(self, position: int) -> list[Line]:
        """The lines of one block, with the gap above it."""
        lines = self._drawn.pop(position, None)
        if lines is None:
            lines = self._draw(position)
            if len(self._drawn) >= _CACHED_BLOCKS:
                del self._drawn[next(iter(self._drawn))]
        self._drawn[position] = lines
        return lines

    def _draw(self, position: int) -> list[Line]:
        assert self._look
        run = self._run(position)
        if not self._is_collapsed(run):
            lines = self._draw_block(position, *self._look)
        elif position == run.start:
            lines = draw_reads(list(filter(None, map(self._call_at, run))), *self._look)
        else:
            return []
        block = self.transcript_model.blocks[position]
        is_mid_block = isinstance(block, Prose) and block.reopening is not None
        return lines if not lines or is_mid_block or self._follows_call(position) else [_BLANK, *lines]

    def _follows_call(self, position: int) -> bool:
        """Whether this block and the one that shows above it are both calls, which stand without a gap."""
        if not self._is_call(position):
            return False
        for above in reversed(range(position)):
            row = self._call_at(above)
            if row is None or not row.updates_list:
                return self._is_call(above)
        return False

    def _draw_block(self, position: int, palette: Palette, width: int) -> list[Line]:
        block = self._block(position)
        transcript_model = self.transcript_model
        match block:
            case Prose():
                return block.draw(palette, width, transcript_model.links)
            case CallRow() if self._hit and self._hit.position == position and self._hit.excerpt:
                return [block.headline(palette, width), *draw_excerpt(self._hit, palette, width)]
            case CallRow():
                return block.draw(palette, width, brief=position < transcript_model.finished)
            case Receipt():
                if block.uncounted:
                    self.uncounted.add(position)
                if position == transcript_model.last_changes and not block.undoing.is_whole:
                    return block.draw(palette, width) + self._receipt_keys(palette, width)
        return block.draw(palette, width)

    def forwards(self, place: Place) -> Iterator[tuple[Place, Line]]:
        """Each line from a place to the end."""
        return lines_from(place, len(self.transcript_model.blocks), self.lines)

    def _back(self, place: Place, rows: int) -> Place:
        return place_above(place, rows, self.lines)

    @property
    def _last_page(self) -> Place:
        return self._back((len(self.transcript_model.blocks), 0), self.height)

    def rows(self) -> list[tuple[Place, Line]]:
        """The lines in view. A view that has reached the end follows it from then on."""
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
            below = next(islice(self.forwards(self.top), rows, None), None)
            self.top = below[0] if below else None

    def toggle(self, position: int) -> None:
        """Open or close a block, which stays where it is on the screen."""
        self.top = self.top or self._last_page
        block = self._block(position)
        run = self._run(position)
        if self._is_collapsed(run):
            self._expanded.add(run.start)
        elif isinstance(block, Openable):
            block.open = not block.open
            self.transcript_model.blocks[position] = block  # it may be a copy of one that is paged out
            self._by_hand.add(position)
        for at in run:
            self._drawn.pop(at, None)

    def toggle_all(self) -> None:
        self._all_open = not self._all_open
        self._all = range(len(self.transcript_model.blocks))
        self._drawn = {}
        self._expanded.clear()
        self._by_hand.clear()

    def open(self, position: int) -> None:
        """Open a block, and the run of reads that it is in."""
        if self._is_collapsed(self._run(position)):
            self.toggle(position)
        block = self._block(position)
        if isinstance(block, Openable) and not block.open:
            self.toggle(position)

    def reveal(self, place: Place, rows: int = 1) -> None:
        """Scroll no further than it takes to show some rows from a place on."""
        position, at = place
        room = self.height - 1  # the last row may say that there is more below
        top = self.top or self._last_page
        if place < top:
            self.top = self._back(place, 1)
        elif self.top is not None:
            self.top = max(top, self._back((position, at + min(rows, room)), room))

    def show_hit(self, hit: Hit | None, query: str) -> Place | None:
        """Scroll to a hit, after opening its block as far as it takes. None ends the search."""
        for each in (self._hit, hit):
            if each:
                self._drawn.pop(each.position, None)
        self._hit = hit
        if hit is None or hit.position >= len(self.transcript_model.blocks):
            return None
        if self._is_collapsed(self._run(hit.position)):
            self.toggle(hit.position)
        if hit.excerpt:
            at = len(self.lines(hit.position)) - 1 - (hit.excerpt[-1][0] - hit.number)
        else:
            if len(self._matches(hit.position, query)) <= hit.nth:
                self.open(hit.position)
            found = self._matches(hit.position, query) or [0]  # it may be wrapped over two lines
            at = found[min(hit.nth, len(found) - 1)]
        self.top = self._back((hit.position, at), self.height // 3)
        return hit.position, at

    def _matches(self, position: int, query: str) -> list[int]:
        return [at for at, line in enumerate(self.lines(position)) if query.lower() in text_of(line).lower()]
