"""A panel of panes to move through: the keys for moving, and a line to type an answer in."""

import asyncio
from collections.abc import Callable
from inspect import isawaitable
from typing import Any, ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from agent_tui._frontends.shared.layout import HINT_GAP
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label
from agent_tui._frontends.tui.panels.pager import Pager
from agent_tui._frontends.tui.panels.panel import Hint, Panel, bindings
from agent_tui._frontends.tui.panels.rows import Rows

Pane = Rows[Any] | Pager
_MOVING: tuple[Hint, ...] = (
    ("down up", "move"),
    ("page_down page_up", "page"),
    ("first last", "ends"),
)


class Browser(Panel):
    """A panel whose `panes` take the keys for moving. Its foot has the `KEYS` that fit one line, and `?` shows all."""

    BINDINGS: ClassVar[list[BindingType]] = bindings("down up page_down page_up first last pane open keys")

    def __init__(self) -> None:
        super().__init__()
        self.panes: list[Pane] = []
        self._all_keys = False
        self._field = Field(compact=True, select_on_focus=False)
        self._label = Label()
        self._question = Horizontal(self._label, self._field, id="question")
        self._question.display = False
        self._asked_from: Pane | None = None
        self._then: Callable[[str], object] | None = None

    def compose(self) -> ComposeResult:
        yield self.head
        yield from self.body()
        yield self._question
        yield self.foot

    @property
    def pane(self) -> Pane:
        """The pane that has the focus, or had it before a question."""
        return next((pane for pane in self.panes if pane is self.focused), self._asked_from or self.panes[0])

    # Moving.

    def action_down(self) -> None:
        self.say("")
        self.pane.step(1)

    def action_up(self) -> None:
        self.say("")
        self.pane.step(-1)

    def action_page_down(self) -> None:
        self.pane.page(1)

    def action_page_up(self) -> None:
        self.pane.page(-1)

    def action_first(self) -> None:
        self.pane.jump(to_end=False)

    def action_last(self) -> None:
        self.pane.jump(to_end=True)

    def action_pane(self) -> None:
        shown = [pane for pane in self.panes if pane.display or pane is self.pane]
        self.set_focus(shown[(shown.index(self.pane) + 1) % len(shown)])

    async def action_open(self) -> None:
        if self._then is None:
            self.open()
            return
        await self._letters_typed()
        then = self._then
        self._end_question()
        outcome = then(self._field.value.strip())
        if isawaitable(outcome):
            await outcome

    def open(self) -> None:
        """Open what the cursor is on."""

    # A question.

    def ask(self, label: str, placeholder: str, then: Callable[[str], object]) -> None:
        """Have the user type a line, which `then` gets unless they press Esc. `then` may be async."""
        self.say("")
        self._asked_from = self.pane
        self._then = then
        self._label.styles.width = min(cell_len(label) + 1, self.size.width // 2)
        self._label.redraw(lambda palette, _: [[Segment(label, palette.key)]])
        self._field.value = ""
        self._field.placeholder = placeholder
        self._question.display = True
        self.set_focus(self._field)
        self.foot.redraw()

    async def _letters_typed(self) -> None:
        """Wait until the field has the letters that came just before Enter."""
        reached = asyncio.Event()
        if self._field.call_later(reached.set):
            await reached.wait()

    def _end_question(self) -> None:
        self.set_focus(self._asked_from)
        self._then = None
        self._question.display = False
        self.foot.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._then is None or action in ("open", "close")

    def on_descendant_focus(self) -> None:
        if self._then and self.focused is not self._field:  # a click elsewhere must not lose what is typed
            self.set_focus(self._field)

    def action_close(self) -> None:
        if self._then:
            self._end_question()
        else:
            super().action_close()

    # The foot.

    def action_keys(self) -> None:
        self._all_keys = not self._all_keys
        self.foot.redraw()

    def hints(self, width: int) -> list[Hint]:
        if self._then:
            return [("open", "done"), ("close", "cancel")]
        close = ("close", "close")
        if self._all_keys:
            return [*self.KEYS, *_MOVING, ("keys", "fewer"), close]
        hints = [*self.KEYS, ("keys", "more"), close]
        while len(hints) > 2 and self._width_of(hints) > width:
            del hints[-3]
        return hints

    def _width_of(self, hints: list[Hint]) -> int:
        return cell_len(HINT_GAP.join(f"{self.keys_shown(names)} {label}" for names, label in hints))
