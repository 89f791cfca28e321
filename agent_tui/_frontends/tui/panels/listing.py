"""A panel of one list, which can be searched."""

from typing import ClassVar, Generic

from textual.app import ComposeResult
from textual.binding import BindingType

from agent_tui._frontends.shared.layout import Line
from agent_tui._frontends.shared.searching import Pattern, next_item, with_matches
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.browser import Browser
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._frontends.tui.panels.rows import Item, Rows


class Listing(Browser, Generic[Item]):
    """Shows `rows`. A subclass says what an item's text is."""

    BINDINGS: ClassVar[list[BindingType]] = bindings("search next_match previous_match")

    def __init__(self, rows: Rows[Item]) -> None:
        super().__init__()
        self.rows = rows
        self.panes = [rows]
        self._sought = ""
        self._pattern: Pattern | None = None

    def body(self) -> ComposeResult:
        yield self.rows

    def text_of(self, item: Item) -> str:
        raise NotImplementedError

    def with_matches(self, line: Line, palette: Palette) -> Line:
        """The line with what the search has found marked."""
        return with_matches(line, self._pattern, palette)

    def action_search(self) -> None:
        self.ask("Search", "text, or a regular expression", self._search)

    def _search(self, query: str) -> None:
        self._sought = query or self._sought
        self._find(1)

    def action_next_match(self) -> None:
        self._find(1)

    def action_previous_match(self) -> None:
        self._find(-1)

    def _find(self, direction: int) -> None:
        found = next_item(list(map(self.text_of, self.rows.items)), self._sought, self.rows.cursor, direction)
        self._pattern = found.pattern
        self.rows.go(found.position)
        self.say(found.said, went_well=found.pattern is not None)
