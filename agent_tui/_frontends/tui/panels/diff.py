"""A diff that is not in the ledger, such as a card's, on a screen of its own."""

from agent_tui._frontends.shared.code import draw_diff, shortened_diff
from agent_tui._frontends.shared.layout import Line, text_of
from agent_tui._frontends.tui.lines import palette_of
from agent_tui._frontends.tui.panels.listing import Listing
from agent_tui._frontends.tui.panels.rows import Rows

_MARGINS = 6
"""What the screen's padding, the border and the cursor take."""


class DiffPanel(Listing[Line]):
    """A diff to move through and search."""

    KEYS = (("down up", "move"), ("search", "search"), ("next_match previous_match", "match"))

    def __init__(self, heading: tuple[str, str], diff: str) -> None:
        super().__init__(Rows(lambda line, palette, _: [self.with_matches(line, palette)]))
        self.heading = heading
        self._diff = shortened_diff(diff)

    def text_of(self, item: Line) -> str:
        return text_of(item)

    def on_resize(self) -> None:
        self.rows.show(draw_diff(self._diff, "", palette_of(self), self.app.size.width - _MARGINS), self.rows.cursor)
