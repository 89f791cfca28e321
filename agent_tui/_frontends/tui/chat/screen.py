"""The main screen: it passes events to its areas, and input to the session."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Input

from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.blocks import Drawn
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.meter import draw_meter
from agent_tui._frontends.tui.chat.card import CardView
from agent_tui._frontends.tui.chat.composer import Composer
from agent_tui._frontends.tui.chat.intro import draw_greeting
from agent_tui._frontends.tui.chat.side import draw_side
from agent_tui._frontends.tui.chat.status import LONG_HINT_SECONDS, StatusLine
from agent_tui._frontends.tui.chat.transcript import Transcript
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label, Row, covered
from agent_tui._protocol import events
from agent_tui._protocol.commands import Cancel, Command, Steer
from agent_tui._protocol.errors import AgentError

if TYPE_CHECKING:
    from agent_tui._session.responses import Perform

_SECOND_PRESS_SECONDS = 2
_FIRST_FRAMES_SECONDS = 0.04
"""How long the session's loading waits, as it would slow the first frames."""
_FILE_LIST_SECONDS = 10
"""How long a listing of the folder is used for completion."""
_PRESENTER = "agent_tui._frontends.tui.presenter"
_PRIORITY_KEYS = {
    "ctrl+c": "interrupt",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "ctrl+home": "jump(False)",
    "ctrl+end": "jump(True)",
    "ctrl+o": "details",
    "ctrl+f": "find",
    "ctrl+s": "steer",
    "ctrl+g": "editor",
    "ctrl+v": "paste_image",
    "ctrl+p": "commands",
    "ctrl+r": "earlier_messages",
    "shift+tab": "approval",
    "f1": "submit('/help')",
}


class Chat(Screen[None]):
    """The conversation, with the status line, the card, the composer and the meter below it."""

    AUTO_FOCUS = "Composer"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012  (Textual declares it so)
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (160, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop"),
        Binding("tab", "switch"),
        *(Binding(key, action, priority=True) for key, action in _PRIORITY_KEYS.items()),
    ]

    def __init__(self, controller: SessionController, prompt: str, typed: str, on_loaded: Callable[[], None]) -> None:
        """Queue `prompt`, and the whole lines of `typed`, which came from the keyboard before the app was up."""
        super().__init__()
        self.controller = controller
        self.transcript = Transcript()
        self.status = StatusLine()
        self.composer = Composer(controller, self.status.waiting)
        self.card = CardView(self.composer)
        self.meter = Label(lambda palette, width: draw_meter(controller.session, palette, width), id="meter")
        self._side = Label(
            lambda palette, width: draw_side(controller.session, self.transcript.transcript_model, palette, width),
            id="side",
        )
        self._completions = Label(self.composer.draw_completions)
        self._loaded = on_loaded
        self._last_message = ""
        self._interrupted_at = 0.0
        self._listed_at = 0.0
        self._connecting = True
        self._completing = False
        *sent, self._typed = typed.split("\n")
        self.status.waiting.extend(text for text in (prompt, *sent) if text.strip())
        controller.watchers.append(self.apply)

    def compose(self) -> ComposeResult:
        yield Row(self.transcript, self._side, id="top")
        prompt = Label(lambda palette, _: [[Segment("❯", palette.key)]], id="prompt")
        entry = Horizontal(prompt, self.composer, id="entry")
        yield Vertical(self.status, self.card, self._completions, entry, self.meter, id="bottom")

    def render_lines(self, crop: Region) -> list[Strip]:
        return covered(crop)

    def on_mount(self) -> None:
        self.composer.insert(self._typed)
        self.set_focus(self.composer)
        self.transcript.add(Drawn(partial(draw_greeting, self.controller.config.folder)))
        if self.controller.config.start.latest or self.controller.config.start.resume:
            from agent_tui._session.resume_preview import last_records

            for record in last_records(self.controller.config):
                self.transcript.apply(record)
        self.call_after_refresh(self.connect)

    # Opening a session, and its events.

    def connect(self, notice: events.Notice | None = None, *, same: bool = True) -> None:
        """Open a session, or the same one again under a changed config. The user can type meanwhile."""
        self._connecting = True
        self.run_worker(self._connect(notice, same), group="connect")

    async def _connect(self, notice: events.Notice | None, same: bool) -> None:
        first = self.controller.session is None
        await asyncio.sleep(_FIRST_FRAMES_SECONDS if first else 0)
        problem = await self.controller.open(same)
        await asyncio.to_thread(import_module, _PRESENTER)  # in a thread, so that later imports of it cost nothing
        self.meter.redraw()
        session = self.controller.session
        if session is None:
            from agent_tui._frontends.tui.views import cannot_connect

            self._loaded()
            self._give_back_waiting()
            cannot_connect(self, problem, first)
            return
        self.transcript.clear(in_memory=session.config.start.ephemeral)
        self.transcript.add(Drawn(partial(draw_greeting, session.config.folder)))
        for event in self.controller.opening_events(notice):
            self.transcript.transcript_model.apply(event)
        self._loaded()
        self.composer.offer(self.controller.suggestion())
        session.protection.add_done_callback(lambda _: self.meter.redraw() if self.meter.is_attached else None)
        self._connecting = False
        self._side.redraw()
        self.on_text_area_selection_changed()
        session.start()
        self._send_waiting()

    def apply(self, event: events.Event) -> None:
        """Show an event of the session."""
        self.transcript.apply(event)
        session = self.controller.session
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                pass  # first, because nearly every event is one of these
            case events.Asked() if session:
                self.status.set_working(False)
                self.card.open(event.card, session.send)
                self._write(desktop.attention(session.config.settings.notify))
                if not self.is_current:
                    self.app.notify("A card is waiting for you. Esc goes back to it.", markup=False)
            case events.Previewed():
                self.card.show_preview(event)
            case events.Answered() if session:
                self.card.close()
                self.status.set_working(session.busy)
            case events.Activity():
                self.status.set_working(event.busy)
                self.call_later(self._send_waiting)
            case events.Capturing() | events.Waiting():
                self.status.show(event)
            case events.Steered():
                del self.status.steering[:1]
            case events.Rewound() | events.Drafted():
                self.composer.give_back(event.text)
            case (
                events.TurnStarted() | events.Replied() | events.Compacted() | events.Delegated(record=events.Replied())
            ):
                self.meter.redraw()
            case events.Done() if event.stop != "end":
                self._give_back_waiting()
                if event.unanswered:
                    self.composer.give_back(self._last_message)
        if isinstance(event, events.ToolResult | events.Activity | events.EffectRecorded) and self.has_class("-wide"):
            self._side.redraw()

    def on_resize(self) -> None:
        self._side.redraw()

    def _write(self, text: str) -> None:
        """Send an escape sequence to the terminal."""
        if driver := self.app._driver:  # noqa: SLF001  (Textual has no public way)
            driver.write(text)

    def copy(self, text: str) -> None:
        """Put text on the clipboard, and say how that went."""

        async def copying() -> None:
            self.status.hint(await asyncio.to_thread(desktop.copy, text, self._write))

        self.run_worker(copying())

    # The way of a submitted line: composer, screen, controller, session.

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        self.transcript.jump(to_end=True)
        if message.text == self.composer.offered:
            self.composer.offer(self.controller.suggestion(after=message.text))
        self.action_submit(message.text)

    def action_submit(self, text: str) -> None:
        """Act on a line now or, if the session is not free, queue it."""
        if not self._submit(text):
            self.status.waiting.append(text)
            self.status.redraw()

    def _submit(self, text: str) -> bool:
        """Send a message, or run a slash command. False if it has to wait for the session."""
        if self._connecting or self.controller.session is None:
            return False
        if self.controller.completer.is_command(text):
            from agent_tui._frontends.tui.presenter import present

            return present(self, partial(self.controller.run_slash, text), text)
        try:
            return self.send(self.controller.message(text), text)
        except AgentError as error:
            self.refuse(error, text)
            return True

    def send(self, command: "Command | Perform", typed: str) -> bool:
        """Send the command that the line `typed` stands for. False if a turn is still running."""
        if self.controller.busy:
            return False
        card = self.card.card
        if card and not card.is_top_up:
            self.transcript.apply(events.Notice(f"“{card.title}” got no answer, so nothing has changed.", "warning"))
        self.card.close()
        self.controller.send(command)
        self._last_message = typed
        return True

    def refuse(self, error: AgentError, typed: str) -> None:
        """Show why a line did not work, and put it back in the composer."""
        self.transcript.apply(events.Notice(str(error), "error"))
        if typed:
            self.composer.give_back(typed)

    def _send_waiting(self) -> None:
        while self.status.waiting and self._submit(self.status.waiting[0]):
            del self.status.waiting[0]
        self.status.redraw()

    def _give_back_waiting(self) -> None:
        """Move the queue to the composer: it was typed in the belief that the turn would go well."""
        if self.status.waiting:
            self.composer.give_back("\n".join(self.status.waiting))
            self.status.waiting.clear()
            self.status.redraw()

    # Completion.

    def on_text_area_changed(self) -> None:
        self.on_text_area_selection_changed()
        self.status.redraw()

    def on_text_area_selection_changed(self) -> None:
        session = self.controller.session
        stale = time.monotonic() - self._listed_at > _FILE_LIST_SECONDS
        if session and stale and self.controller.completer.wants_paths(self.composer.before_cursor):
            self._listed_at = time.monotonic()
            self.run_worker(self._list_files())
        self.composer.complete()
        if self._completing or self.composer.completions:
            self._completing = bool(self.composer.completions)
            self._completions.redraw()

    async def _list_files(self) -> None:
        if self.controller.session:
            self.controller.completer.set_files(await self.controller.session.files())
            self.on_text_area_selection_changed()

    # Keys and clicks.

    def on_transcript_evidence_chosen(self, message: Transcript.EvidenceChosen) -> None:
        self._submit(f"/evidence {message.evidence}")

    def on_transcript_selected(self, message: Transcript.Selected) -> None:
        self.copy(message.text)

    def on_screen_resume(self) -> None:
        self.card.pause()
        self.transcript.redraw()

    def action_stop(self) -> None:
        if finder := self.query("#find"):
            finder.remove()
            self.transcript.find("")
            self.set_focus(self.composer)
        elif self.controller.busy:
            self.controller.send(Cancel())

    def action_find(self, text: str = "") -> None:
        if not self.query("#find"):
            finder = Field(
                text,
                "Find · enter goes to the match above · esc closes",
                id="find",
                compact=True,
                select_on_focus=False,
            )
            self.query_one("#bottom").mount(finder, before=self.card)
        self.call_after_refresh(lambda: self.query("#find").focus())
        if text:
            self._find(text)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if message.input.id == "find":
            self._find(message.value)

    def _find(self, text: str) -> None:
        if not self.transcript.find(text) and text:
            self.status.hint(f"{text} was not found.")

    def action_switch(self) -> None:
        if self.card.card and self.focused is self.composer:
            self.card.take_focus()
        else:
            self.set_focus(self.composer)

    def action_page(self, direction: int) -> None:
        self.transcript.move(direction * max(1, self.transcript.size.height - 2))

    def action_jump(self, to_end: bool) -> None:
        self.transcript.jump(to_end)

    def action_details(self) -> None:
        self.transcript.toggle_all()

    def action_commands(self) -> None:
        if not self._connecting:
            from agent_tui._frontends.tui.presenter import command_palette, present

            present(self, partial(command_palette, self))

    def action_earlier_messages(self) -> None:
        if not self._connecting:
            from agent_tui._frontends.tui.presenter import earlier_messages, present

            present(self, partial(earlier_messages, self))

    def action_approval(self) -> None:
        if session := self.controller.session:
            self._submit("/approve undoable" if session.approval == "ask" else "/approve ask")

    def action_steer(self) -> None:
        self.composer.call_later(self._steer)  # behind the letters that came just before the key

    def _steer(self) -> None:
        """Send the draft into the running turn or, without a draft, the messages that wait."""
        waiting = self.status.waiting
        if draft := self.composer.take():
            texts = [draft]
        else:
            texts = [text for text in waiting if not self.controller.completer.is_command(text)]
        for text in texts:
            waiting[:] = [each for each in waiting if each is not text]
            if self.controller.can_steer(text):
                self.status.steering.append(text)
                self.controller.send(Steer(text))
            else:
                self.action_submit(text)
        self.status.redraw()

    def action_editor(self) -> None:
        problem = None
        with self.app.suspend():
            try:
                text = desktop.edit(self.composer.text)
            except AgentError as error:
                problem = str(error)
        if problem:
            self.status.hint(problem, LONG_HINT_SECONDS)
        else:
            self.composer.put(text)

    async def action_paste_image(self) -> None:
        try:
            image = await asyncio.to_thread(desktop.pasted_image)
            self.composer.type(f'@"{self.controller.keep_image(image)}" ')
        except AgentError as error:
            self.status.hint(str(error), LONG_HINT_SECONDS)

    def action_interrupt(self) -> None:
        if selected := self.get_selected_text() or self.composer.selected_text:
            self.copy(selected)
            self.clear_selection()
        elif self.controller.busy:
            self.controller.send(Cancel())
        elif self.composer.text:
            self.composer.take()  # Up brings it back
        elif time.monotonic() - self._interrupted_at < _SECOND_PRESS_SECONDS:
            self.app.exit()
        else:
            self._interrupted_at = time.monotonic()
            self.status.hint("Press ctrl+c again to leave", _SECOND_PRESS_SECONDS)
