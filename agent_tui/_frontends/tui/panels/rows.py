"""A list with a cursor, of any length. Only the items in view are drawn."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from rich.segment import Segment
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.layout import Line, fill, indent
from agent_tui._frontends.shared.places import Place, lines_from, place_above
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.lines import WHEEL_ROWS, palette_of, to_strip

Item = TypeVar("Item")
_MARGIN_ROWS = 2
"""How much stays in view above and below the cursor."""
_NARROWEST = 8


class Rows(Widget, Generic[Item], can_focus=True):
    """Items that `draw` turns into lines. `moved` is called when the user has moved the cursor."""

    ALLOW_SELECT = False

    def __init__(
        self,
        draw: Callable[[Item, Palette, int], list[Line]],
        moved: Callable[[], None] = lambda: None,
        *,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.items: list[Item] = []
        self.cursor = 0
        self._draw = draw
        self._moved = moved
        self._top: Place = (0, 0)
        self._wanted_top: int | None = None
        self._shown: list[tuple[Place, Line]] | None = None

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: list[Item], cursor: int = 0) -> None:
        """Replace the items. The cursor stays at about the same height."""
        cursor = max(0, min(cursor, len(items) - 1))
        self._top = max(0, min(cursor, self._top[0] + cursor - self.cursor)), 0
        self.items = items
        self.put(cursor)

    def put(self, position: int, *, top: int | None = None) -> None:
        """Put the cursor on an item, and scroll `top` to the top or, without one, as little as it takes."""
        self.cursor = max(0, min(position, len(self.items) - 1))
        height = self.size.height
        self._wanted_top = top
        if top is not None:
            self._top = top, 0
        if self.items and height:
            margin = min(_MARGIN_ROWS, (height - 1) // 3)
            start = (self.cursor, 0)
            highest = min(start, self._back((self.cursor + 1, 0), height - margin))
            lowest = self._back(start, margin) if top is None else start
            self._top = min(max(self._top, highest), lowest, self._last_page)
        self.redraw()

    def go(self, position: int, *, top: int | None = None) -> None:
        """As `put`, for a move of the user's."""
        self.put(position, top=top)
        self._moved()

    def go_to_next(self, is_wanted: Callable[[Item], bool], direction: int) -> None:
        """Go to the nearest item of some kind in one direction, if there is one."""
        end = len(self.items) if direction > 0 else -1
        for position in range(self.cursor + direction, end, direction):
            if is_wanted(self.items[position]):
                self.go(position)
                return

    def redraw(self) -> None:
        self._shown = None
        self.refresh()

    def on_resize(self) -> None:
        self._top = self._top[0], 0
        self.put(self.cursor, top=self._wanted_top)

    def on_focus(self) -> None:
        self.redraw()

    def on_blur(self) -> None:
        self.redraw()

    # Lines.

    def lines(self, position: int, palette: Palette, width: int) -> list[Line]:
        """The lines of an item, with the cursor if it is there."""
        lines = self._draw(self.items[position], palette, width - 2)
        if position != self.cursor:
            return indent(lines, [Segment("  ")])
        lines = indent(lines, [Segment("❯ ", palette.key if self.has_focus else palette.muted)])
        return [fill(line, width, palette.surface) for line in lines]

    def _lines(self, position: int) -> list[Line]:
        return self.lines(position, palette_of(self), max(_NARROWEST, self.size.width))

    def _forwards(self, place: Place) -> Iterator[tuple[Place, Line]]:
        return lines_from(place, len(self.items), self._lines)

    def _back(self, place: Place, rows: int) -> Place:
        return place_above(place, rows, self._lines)

    @property
    def _last_page(self) -> Place:
        if len(self.items) - self.cursor > 3 * self.size.height:  # too far away to be worth drawing
            return len(self.items), 0
        return self._back((len(self.items), 0), self.size.height)

    @property
    def in_view(self) -> list[tuple[Place, Line]]:
        if self._shown is None:
            self._shown = list(islice(self._forwards(self._top), self.size.height))
        return self._shown

    def render_line(self, y: int) -> Strip:
        shown = self.in_view
        return to_strip(shown[y][1] if y < len(shown) else [], self.rich_style, self.size.width)

    # Moving.

    def step(self, direction: int) -> None:
        """Move by one item or, within one that is taller than the view, by one line."""
        if not self.in_view:
            return
        last, at = self.in_view[-1][0]
        goes_on_below = last == self.cursor and at + 1 < len(self._lines(last))
        goes_on_above = self._top[0] == self.cursor and self._top[1] > 0
        if goes_on_below if direction > 0 else goes_on_above:
            self.slide(direction)
        else:
            self.go(self.cursor + direction)

    def page(self, direction: int) -> None:
        before = self._top
        self.slide(direction * max(1, self.size.height - 1))
        if self._top == before:
            self.jump(to_end=direction > 0)

    def jump(self, *, to_end: bool) -> None:
        self.go(len(self.items) - 1 if to_end else 0)

    def slide(self, rows: int) -> None:
        """Move the view by some lines, and the cursor only as far as keeps it in view."""
        if not self.in_view:
            return
        if rows > 0:
            ahead = [place for place, _ in islice(self._forwards(self._top), rows + self.size.height)]
            self._top = ahead[max(0, len(ahead) - self.size.height)]
        else:
            self._top = self._back(self._top, -rows)
        self._shown = None
        self._wanted_top = None
        cursor = max(self._top[0], min(self.cursor, self.in_view[-1][0][0]))
        if cursor != self.cursor:
            self.cursor = cursor
            self._moved()
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self.slide(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.slide(-WHEEL_ROWS)

    async def on_click(self, event: events.Click) -> None:
        """A click moves the cursor, and a double click opens."""
        offset = event.get_content_offset(self)
        if event.chain > 1:
            await self.screen.run_action("open")
        elif offset is not None and offset.y < len(self.in_view):
            self._wanted_top = None
            (self.cursor, _), _ = self.in_view[offset.y]
            self.redraw()
            self._moved()
