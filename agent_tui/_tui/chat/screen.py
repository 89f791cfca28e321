"""The main screen: it passes events to its areas, and input to the session."""

import time
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen

from agent_tui._protocol.commands import Cancel, Revert, Send
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Activity, Answered, Asked, Done, Event, Notice, Replied, TurnStarted
from agent_tui._tui.chat.blocks import Drawn
from agent_tui._tui.chat.card import CardView
from agent_tui._tui.chat.composer import Composer, is_slash_command
from agent_tui._tui.chat.intro import draw_greeting
from agent_tui._tui.chat.status import Doing, draw_meter
from agent_tui._tui.chat.transcript import Transcript
from agent_tui._tui.lines import Label
from agent_tui._tui.link import Link

_TWICE_SECONDS = 2


class Chat(Screen[None]):
    AUTO_FOCUS = "Composer"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012  (Textual declares it so)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop"),
        Binding("tab,shift+tab", "switch"),
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, link: Link, prompt: str) -> None:
        super().__init__()
        self.link = link
        self.transcript, self.doing, self.composer = Transcript(), Doing(), Composer()
        self.card = CardView(self.composer)
        self.meter = Label(lambda palette, width: draw_meter(link.session, palette, width), id="meter")
        self._completions = Label(self.composer.draw_completions)
        self._last_message = ""
        self._interrupted_at = 0.0
        self.doing.waiting += [prompt] if prompt.strip() else []
        link.watchers.append(self.apply)

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.doing, self.card, self._completions)
        with Horizontal(id="entry"):
            yield Label(lambda palette, _: [[Segment("❯", palette.key)]], id="prompt")
            yield self.composer
        yield self.meter

    def on_mount(self) -> None:
        self.transcript.add(Drawn(partial(draw_greeting, self.link.config.folder)))
        self.call_after_refresh(self.connect)

    def connect(self, *notices: Notice) -> None:
        """Open the session, or open it again under a changed config. The user can type meanwhile."""
        self.run_worker(self._connect(notices), group="connect")

    async def _connect(self, notices: tuple[Notice, ...]) -> None:
        problem = await self.link.open()
        from agent_tui._host.slash import SLASHES
        from agent_tui._tui.views import cannot_connect

        self.composer.commands = {name: (slash.usage, slash.help) for name, slash in SLASHES.items()}
        self.meter.redraw()
        if (session := self.link.session) is None:
            self._give_back_waiting()
            cannot_connect(self, problem)
            return
        self.transcript.clear()
        self.transcript.add(Drawn(partial(draw_greeting, session.config.folder)))
        for event in (*self.link.past(), *notices, *session.notices):
            self.transcript.apply(event)
        self.composer.offer(self.link.suggestion())
        session.start()
        self._send_waiting()

    def apply(self, event: Event) -> None:
        self.transcript.apply(event)
        session = self.link.session
        match event:
            case Asked() if session:
                self.doing.set_working(False)
                self.card.open(event.card, session.send)
                if not self.is_current:
                    self.app.notify("A card is waiting for you. Esc goes back to it.", markup=False)
            case Answered() if session:
                self.card.close()
                self.doing.set_working(session.busy)
            case Activity():
                self.doing.set_working(event.busy)
                self.call_later(self._send_waiting)
            case TurnStarted() | Replied():
                self.meter.redraw()
            case Done() if event.stop != "end":
                self._give_back_waiting()
                if event.unanswered:
                    self.composer.give_back(self._last_message)

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        self.transcript.anchor()
        if message.text == self.composer.offered:
            self.composer.offer(self.link.suggestion(after=message.text))
        if not self._submit(message.text):
            self.doing.waiting.append(message.text)
            self.doing.redraw()

    def _submit(self, text: str) -> bool:
        """False if it has to wait for the session."""
        if (session := self.link.session) is None:
            return False
        command: Send | Revert = Send(text)
        if is_slash_command(text, self.composer.commands):
            from agent_tui._tui.views import slash_command

            try:
                revert = slash_command(self, session, text)
            except AgentError as error:
                self.transcript.apply(Notice(str(error), "error"))
                self.composer.give_back(text)
                return True
            if revert is None:
                return True
            command = revert
        if session.busy:
            return False
        self._last_message = text
        self.card.close()
        session.send(command)
        return True

    def _send_waiting(self) -> None:
        while self.doing.waiting and self._submit(self.doing.waiting[0]):
            del self.doing.waiting[0]
        self.doing.redraw()

    def _give_back_waiting(self) -> None:
        """What was typed ahead took for granted that the turn would go well."""
        if self.doing.waiting:
            self.composer.give_back("\n".join(self.doing.waiting))
            self.doing.waiting.clear()
            self.doing.redraw()

    def on_text_area_changed(self) -> None:
        self._completions.redraw()

    def on_transcript_evidence_chosen(self, message: Transcript.EvidenceChosen) -> None:
        self._submit(f"/evidence {message.evidence}")

    def on_screen_resume(self) -> None:
        self.card.pause()

    def action_stop(self) -> None:
        if self.link.session and self.link.session.busy:
            self.link.session.send(Cancel())

    def action_switch(self) -> None:
        if self.card.card and self.focused is self.composer:
            self.card.take_focus()
        else:
            self.set_focus(self.composer)

    def action_page(self, direction: int) -> None:
        self.transcript.scroll_relative(y=direction * max(1, self.transcript.size.height - 2), animate=False)

    def action_interrupt(self) -> None:
        if selected := self.get_selected_text() or self.composer.selected_text:
            self.app.copy_to_clipboard(selected)
            self.clear_selection()
            self.doing.hint("Sent to the terminal's clipboard")
        elif self.link.session and self.link.session.busy:
            self.action_stop()
        elif self.composer.text:
            self.composer.clear()
        elif time.monotonic() - self._interrupted_at < _TWICE_SECONDS:
            self.app.exit()
        else:
            self._interrupted_at = time.monotonic()
            self.doing.hint("Press ctrl+c again to leave", _TWICE_SECONDS)
