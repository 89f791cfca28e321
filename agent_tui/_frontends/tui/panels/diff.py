"""A diff on a screen of its own."""

from textual.app import ComposeResult

from agent_tui._frontends.shared.code import draw_diff, shortened_diff
from agent_tui._frontends.tui.lines import Lines
from agent_tui._frontends.tui.panels.panel import Panel


class DiffPanel(Panel):
    """A diff that scrolls."""

    KEYS = (("↑↓ pgup pgdn", "scroll"),)

    def __init__(self, heading: tuple[str, str], diff: str) -> None:
        super().__init__()
        self.heading = heading
        self._diff = shortened_diff(diff)
        self._lines = Lines()

    def body(self) -> ComposeResult:
        yield self._lines

    def on_mount(self) -> None:
        self._lines.show(lambda palette, width: draw_diff(self._diff, "", palette, width))
