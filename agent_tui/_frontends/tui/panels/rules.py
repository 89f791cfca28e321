"""The rules in force, and revoking those that a card added."""

from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from agent_tui._frontends.tui.lines import palette_of
from agent_tui._frontends.tui.panels.panel import Panel, option_text
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import one_line
from agent_tui._session.session import Session
from agent_tui._session.slash import revoke


class RulesPanel(Panel):
    """The screen of `/rules`."""

    HEADING = ("Rules", "what runs without asking, and what never runs")
    KEYS = (("d", "revoke"),)
    BINDINGS: ClassVar[list[BindingType]] = [Binding("d,delete", "revoke")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._list = OptionList()

    def body(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._fill()
        if not self._list.option_count:
            self.say("There are no rules yet. On a card, `a` adds one for the session and `p` for the project.")

    def _fill(self) -> None:
        palette = palette_of(self)
        kinds = (
            (self._session.allow_rules, Segment("allow  ", palette.success)),
            (self._session.deny_rules, Segment("deny   ", palette.error)),
        )
        rows = []
        for rules, kind in kinds:
            for rule in rules:
                origin = Segment(f"  {rule.origin}", palette.muted)
                rows.append(option_text([kind, Segment(one_line(str(rule)), palette.text), origin]))
        self._list.set_options(rows)
        self._list.highlighted = 0

    def action_revoke(self) -> None:
        position = self._list.highlighted
        if position is None:
            return
        rules = [*self._session.allow_rules, *self._session.deny_rules]
        try:
            self.say(revoke(self._session, rules[position]).text)
        except AgentError as error:
            self.say(str(error), went_well=False)
        self._fill()
