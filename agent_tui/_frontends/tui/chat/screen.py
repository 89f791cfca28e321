"""The main screen: it opens the session, and passes input to it."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip

from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.blocks import Drawn
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.cursor import Stop
from agent_tui._frontends.shared.editor import edit_draft
from agent_tui._frontends.shared.layout import Line
from agent_tui._frontends.shared.meter import draw_meter
from agent_tui._frontends.shared.pastes import shell_line
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.card import CardView
from agent_tui._frontends.tui.chat.composer import Composer
from agent_tui._frontends.tui.chat.cursor import CursorBar
from agent_tui._frontends.tui.chat.finder import Finder
from agent_tui._frontends.tui.chat.follower import Follower
from agent_tui._frontends.tui.chat.intro import Greeting
from agent_tui._frontends.tui.chat.outbox import Outbox
from agent_tui._frontends.tui.chat.side import draw_side
from agent_tui._frontends.tui.chat.status import LONG_HINT_SECONDS, StatusLine
from agent_tui._frontends.tui.chat.transcript import Transcript
from agent_tui._frontends.tui.driver import driver_of
from agent_tui._frontends.tui.keys import bindings, keymap_of
from agent_tui._frontends.tui.lines import Label, Row, covered
from agent_tui._protocol import events
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import one_line

if TYPE_CHECKING:
    from agent_tui._session.responses import SlashAction
    from agent_tui._session.session import Session

_SECOND_PRESS_SECONDS = 2
_FIRST_FRAMES_SECONDS = 0.04
"""How long the session's loading waits, as it would slow the first frames."""
_PRESENTER = "agent_tui._frontends.tui.presenter"


class Chat(Screen[None]):
    """The conversation, with the status line, the card, the composer and the meter below it."""

    AUTO_FOCUS = "Composer"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012  (Textual declares it so)
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (160, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = bindings("chat", after_focus=("chat.stop",))

    def __init__(self, controller: SessionController, prompt: str, typed: str, on_loaded: Callable[[], None]) -> None:
        """Queue `prompt`. `typed` came before the app was up: one whole line is queued too, and more are a paste."""
        super().__init__(classes="-tall -narrow")  # the usual size, or its first resize would style every widget again
        self.controller = controller
        self.transcript = Transcript()
        self.status = StatusLine()
        self.composer = Composer(controller, self.status)
        self.card = CardView(self.composer, self._show_title)
        self.outbox = Outbox(self)
        self.is_connected = False
        self.cursor_bar = CursorBar(self.transcript, self.composer)
        self._finder = Finder(self.transcript, controller)
        self._prompt = Label(self._draw_prompt, id="prompt")
        self.meter = Label(lambda palette, width: draw_meter(controller.session, palette, width), id="meter")
        self._side = Label(
            lambda palette, width: draw_side(controller.session, self.transcript.transcript_model, palette, width),
            id="side",
        )
        self._loaded = on_loaded
        self._pressed = ("", 0.0)
        """The last action that takes a second press, and when it was asked for."""
        self._is_shell_line = False
        entered = ""
        if typed.count("\n") == 1:
            entered, typed = typed.split("\n")
        self._typed = typed
        self.status.waiting.extend(text for text in (prompt, entered) if text.strip())
        self._follower = Follower(self)
        controller.watchers.append(self._follower.apply)

    def compose(self) -> ComposeResult:
        yield Row(self.transcript, self._side, id="top")
        entry = Horizontal(self._prompt, self.composer, id="entry")
        above = (self.status, self._finder, self.cursor_bar, self.card, self.composer.list)
        yield Vertical(*above, entry, self.meter, id="bottom")

    def _draw_prompt(self, palette: Palette, width: int) -> list[Line]:
        return [[Segment("$", palette.warning) if self._is_shell_line else Segment("❯", palette.key)]]

    def render_lines(self, crop: Region) -> list[Strip]:
        return covered(crop)

    def on_mount(self) -> None:
        if "\n" in self._typed:
            self.composer.paste(self._typed)
        else:
            self.composer.insert(self._typed)
        self.set_focus(self.composer)
        self.transcript.add(Drawn(Greeting(self.controller.config.folder, keymap_of(self)).draw))
        if self.controller.config.start.latest or self.controller.config.start.resume:
            from agent_tui._session.resume_preview import last_records

            for record in last_records(self.controller.config):
                self.transcript.apply(record)
        self.call_after_refresh(self.connect)

    # Opening a session, and showing its state.

    def connect(self, notice: events.Notice | None = None, *, same: bool = True) -> None:
        """Open a session, or the same one again under a changed config. The user can type meanwhile."""
        self.is_connected = False
        self.run_worker(self._connect(notice, same), group="connect")

    async def _connect(self, notice: events.Notice | None, same: bool) -> None:
        await asyncio.sleep(0 if self.controller.session else _FIRST_FRAMES_SECONDS)
        problem = await self.controller.open(same)
        await asyncio.to_thread(import_module, _PRESENTER)  # in a thread, so that later imports of it cost nothing
        self.meter.redraw()
        if problem:
            from agent_tui._frontends.tui.views import cannot_connect

            self._loaded()
            self.outbox.give_back_waiting()
            cannot_connect(self, problem)
            return
        session = self.controller.opened
        self.transcript.start(session)
        self._greet(session)
        for event in self.controller.opening_events(notice):
            self.transcript.transcript_model.apply(event)
        self._loaded()
        self.composer.offer(self.controller.suggestion())
        session.protection.add_done_callback(self.show_state)
        self.is_connected = True
        self._follower.start()
        self.show_state()
        self.composer.complete()
        session.start()
        self.outbox.send_waiting()

    def _greet(self, session: "Session") -> None:
        from agent_tui._session.surroundings import Surroundings

        surroundings = Surroundings(session)
        self.transcript.add(Drawn(Greeting(session.config.folder, keymap_of(self), surroundings).draw))

        async def look() -> None:
            await asyncio.to_thread(surroundings.look)
            self.transcript.touch(0)

        self.run_worker(look())

    def show_state(self, _: object = None) -> None:
        """Draw again what shows the session's state: the meter, the side pane and the greeting's mode."""
        if self.meter.is_attached:
            self.meter.redraw()
            self.transcript.touch(0)
            if self.has_class("-wide"):
                self._side.redraw()

    def _show_title(self) -> None:
        if driver := driver_of(self):
            card = self.card.card
            driver.show_title(f"Waiting for you: {one_line(card.title, 80)}" if card else "")

    def on_resize(self) -> None:
        self._side.redraw()
        # Not on the screen's own queue: Textual loops for ever on two resizes that have a message between them.
        self.card.call_later(self.card.redraw)

    def on_screen_resume(self) -> None:
        self.card.pause()
        self.transcript.redraw()

    def write(self, text: str) -> None:
        """Send an escape sequence to the terminal."""
        if driver := driver_of(self):
            driver.write(text)

    # For the panels and the slash commands.

    def present(self, action: "SlashAction", typed: str = "") -> bool:
        """Run an action and show its response, once the session is open. False if it has to wait."""
        if not self.is_connected:
            return False
        from agent_tui._frontends.tui.presenter import present

        return present(self, action, typed)

    def copy(self, text: str) -> None:
        """Put text on the clipboard, and say how that went."""

        async def copying() -> None:
            self.status.hint(await asyncio.to_thread(desktop.copy, text, self.write))

        self.run_worker(copying())

    def add_to_draft(self, text: str) -> None:
        """Add a paragraph to the draft, and go there."""
        self.composer.add(text)
        self.set_focus(self.composer)

    def show_call(self, call_id: str, turn: int) -> bool:
        """Put the cursor on a call, and open it. False if the conversation does not have it."""
        position = self.transcript.transcript_model.position_of(call_id, turn)
        if position is None:
            return False
        self.transcript.view.open(position)
        return self.cursor_bar.enter(Stop(position))

    # Messages from the areas.

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        self.transcript.jump(to_end=True)
        if message.text == self.composer.offered:
            self.composer.offer(self.controller.suggestion(after=message.text))
        self.outbox.submit(message.text)

    def on_text_area_changed(self) -> None:
        is_shell_line = bool(shell_line(self.composer.document[0]))
        if is_shell_line != self._is_shell_line:
            self._is_shell_line = is_shell_line
            self._prompt.redraw()

    def on_transcript_followed(self, message: Transcript.Followed) -> None:
        from agent_tui._frontends.tui.views import open_link

        self.present(partial(open_link, self, message.target))

    def on_transcript_selected(self, message: Transcript.Selected) -> None:
        self.copy(message.text)

    def on_cursor_bar_commanded(self, message: CursorBar.Commanded) -> None:
        self.action_submit(message.line)

    # Keys.

    def action_submit(self, line: str) -> None:
        """Run a slash command for a key or a click. Unlike a typed one, it never waits in the queue."""
        self.present(partial(self.controller.run_slash, line))

    def action_stop(self) -> None:
        if self._finder.display:
            self._finder.close()
            self.set_focus(self.composer)
        elif self.controller.busy:
            self.controller.send(Cancel())

    def action_background(self) -> None:
        if not (self.is_connected and self.controller.opened.jobs.send_to_background()):
            self.status.hint("No command is running.")

    def action_find(self, text: str = "") -> None:
        self._finder.open(text)

    def action_switch(self) -> None:
        if self.focused is not self.composer:
            self.set_focus(self.composer)
        elif self.composer.text or self.composer.message_queue_size:
            self.composer.call_later(self._leave_composer)  # behind the letters that came just before the key
        else:
            self._leave_composer()

    def _leave_composer(self) -> None:
        if self.composer.take_completion():
            return
        if self.card.card:
            self.card.take_focus()
        else:
            self.cursor_bar.enter()

    def action_page_up(self) -> None:
        self.transcript.move(-max(1, self.transcript.size.height - 2))

    def action_page_down(self) -> None:
        self.transcript.move(max(1, self.transcript.size.height - 2))

    def action_top(self) -> None:
        self.transcript.jump(to_end=False)

    def action_bottom(self) -> None:
        self.transcript.jump(to_end=True)

    def action_details(self) -> None:
        if self.composer.has_chips:
            self.composer.open_chips()
        else:
            self.transcript.toggle_all()

    def action_commands(self) -> None:
        self.present(lambda: import_module(_PRESENTER).command_palette(self))

    def action_earlier_messages(self) -> None:
        self.present(lambda: import_module(_PRESENTER).earlier_messages(self))

    def action_help(self) -> None:
        self.action_submit("/help")

    def action_review(self) -> None:
        self.action_submit("/diff --turn")

    def action_undo(self) -> None:
        transcript_model = self.transcript.transcript_model
        position = transcript_model.last_changes
        receipt = None if position is None else transcript_model.blocks[position]
        if self.composer.selected_text:
            self.composer.action_cut()
        elif not isinstance(receipt, Receipt) or receipt.undoing.is_whole:
            self.status.hint("The last changes are undone already." if receipt else "Nothing has changed yet.")
        elif self._is_second_press("chat.undo", "take back the last turn's changes"):
            self.action_submit(f"/undo t{receipt.turn}")

    def action_mode(self) -> None:
        if self.is_connected:  # as a hint, since going round would fill the conversation
            self.status.hint(self.controller.next_mode(), LONG_HINT_SECONDS)

    def action_steer(self) -> None:
        self.composer.call_later(self.outbox.steer)  # behind the letters that came just before the key

    def action_editor(self) -> None:
        problem = None
        with self.app.suspend():
            try:
                text = edit_draft(self.composer.draft)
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
        elif self._is_second_press("chat.interrupt", "leave"):
            self.app.exit()

    def _is_second_press(self, action: str, purpose: str) -> bool:
        """Whether the key was pressed a moment ago too. If not, the user is told to press it again."""
        earlier, moment = self._pressed
        if earlier == action and time.monotonic() - moment < _SECOND_PRESS_SECONDS:
            self._pressed = ("", 0.0)
            self.status.hint("")
            return True
        self._pressed = (action, time.monotonic())
        self.status.hint(f"Press {keymap_of(self).label(action)} again to {purpose}", _SECOND_PRESS_SECONDS)
        return False
