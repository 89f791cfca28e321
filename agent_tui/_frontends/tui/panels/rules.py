"""The rules in force, and revoking those that a card added."""

from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType

from agent_tui._config.rules import Rule
from agent_tui._frontends.shared.layout import Line, hard_wrap, indent
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.browser import Browser
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import one_line
from agent_tui._session.session import Session
from agent_tui._session.slash import revoke


class RulesPanel(Browser):
    """The screen of `/rules`."""

    HEADING = ("Rules", "what runs without asking, and what never runs")
    KEYS = (("revoke", "revoke"),)
    BINDINGS: ClassVar[list[BindingType]] = bindings("revoke")

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._list = Rows(_draw_rule, id="list")
        self.panes = [self._list]

    def body(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._fill()
        if not self._list.items:
            self.say("There are no rules yet. On a card, `a` adds one for the session and `p` for the project.")

    def _fill(self) -> None:
        rows = [("allow", rule) for rule in self._session.allow_rules]
        rows += [("deny", rule) for rule in self._session.deny_rules]
        self._list.show(rows, self._list.cursor)

    def action_revoke(self) -> None:
        if self._list.current is None:
            return
        _, rule = self._list.current
        try:
            self.say(revoke(self._session, rule).text)
        except AgentError as error:
            self.say(str(error), went_well=False)
        self._fill()


def _draw_rule(row: tuple[str, Rule], palette: Palette, width: int) -> list[Line]:
    kind, rule = row
    head = Segment(f"{kind:<7}", palette.success if kind == "allow" else palette.error)
    text = [Segment(one_line(str(rule)), palette.text), Segment(f"  {rule.origin}", palette.muted)]
    return indent(hard_wrap(text, width - len(head.text)), [head])
