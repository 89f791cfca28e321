"""The main screen: it passes events to its areas, and input to the session."""

import asyncio
import gc
import time
from functools import partial
from importlib import import_module
from typing import ClassVar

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
from agent_tui._frontends.tui.chat.status import Doing
from agent_tui._frontends.tui.chat.transcript import Transcript
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label, Row, covered
from agent_tui._protocol import events
from agent_tui._protocol.commands import Cancel, Steer
from agent_tui._protocol.errors import AgentError

_TWICE_SECONDS = 2
_FIRST_KEYS_SECONDS = 0.04
"""Loading the engine would slow the first frames."""
_FILES_SECONDS = 10


class Chat(Screen[None]):
    AUTO_FOCUS = "Composer"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012  (Textual declares it so)
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (160, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop"),
        Binding("tab", "switch"),
        *(
            Binding(key, action, priority=True)
            for key, action in {
                "ctrl+c": "interrupt", "pageup": "page(-1)", "pagedown": "page(1)", "ctrl+home": "jump(False)",
                "ctrl+end": "jump(True)", "ctrl+o": "details", "ctrl+f": "find", "ctrl+s": "steer", "ctrl+g": "editor",
                "ctrl+v": "paste_image", "ctrl+p": "pick('command_palette')", "ctrl+r": "pick('earlier_messages')",
                "shift+tab": "approval", "f1": "submit('/help')",
            }.items()
        ),
    ]  # fmt: skip

    def __init__(self, controller: SessionController, prompt: str, typed: str) -> None:
        """`typed` is what came from the keyboard before the app was up."""
        super().__init__()
        self.controller = controller
        self.last_message = ""
        self.transcript, self.doing = Transcript(), Doing()
        self.composer = Composer(controller, self.doing.waiting)
        self.card = CardView(self.composer)
        self.meter = Label(lambda palette, width: draw_meter(controller.session, palette, width), id="meter")
        self._side = Label(
            lambda *look: draw_side(controller.session, self.transcript.transcript_model, *look), id="side"
        )
        self._completions = Label(self.composer.draw_completions)
        self._interrupted_at = self._listed_at = 0.0
        self._connecting, self._completing = True, False
        *sent, self._typed = typed.split("\n")
        self.doing.waiting.extend(text for text in (prompt, *sent) if text.strip())
        controller.watchers.append(self.apply)

    def compose(self) -> ComposeResult:
        yield Row(self.transcript, self._side, id="top")
        entry = Horizontal(
            Label(lambda palette, _: [[Segment("❯", palette.key)]], id="prompt"), self.composer, id="entry"
        )
        yield Vertical(self.doing, self.card, self._completions, entry, self.meter, id="bottom")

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

    def connect(self, *notices: events.Notice, same: bool = True) -> None:
        """Open a session, or the same one again under a changed config. The user can type meanwhile."""
        self._connecting = True
        self.run_worker(self._connect(notices, same), group="connect")

    async def _connect(self, notices: tuple[events.Notice, ...], same: bool) -> None:
        first = self.controller.session is None
        await asyncio.sleep(_FIRST_KEYS_SECONDS * first)
        problem = await self.controller.open(same)
        views = await asyncio.to_thread(import_module, "agent_tui._frontends.tui.views")
        self.meter.redraw()
        if (session := self.controller.session) is None:
            gc.enable()
            self._give_back_waiting()
            views.cannot_connect(self, problem, first)
            return
        self.transcript.clear()
        self.transcript.add(Drawn(partial(draw_greeting, session.config.folder)))
        for event in (*self.controller.past(), *notices, *session.notices):
            self.transcript.transcript_model.apply(event)
        if not gc.isenabled():  # all that was made so far lives as long as the app, and need never be looked at again
            gc.freeze()
            gc.enable()
        self.composer.offer(self.controller.suggestion())
        session.protection.add_done_callback(lambda _: self.meter.redraw() if self.meter.is_attached else None)
        self._connecting = False
        self._side.redraw()
        self.on_text_area_selection_changed()
        session.start()
        self._send_waiting()

    def apply(self, event: events.Event) -> None:
        self.transcript.apply(event)
        session = self.controller.session
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                pass
            case events.Asked() if session:
                self.doing.set_working(False)
                self.card.open(event.card, session.send)
                self._write(desktop.attention(session.config.settings.notify))
                if not self.is_current:
                    self.app.notify("A card is waiting for you. Esc goes back to it.", markup=False)
            case events.Previewed():
                self.card.learn(event)
            case events.Answered() if session:
                self.card.close()
                self.doing.set_working(session.busy)
            case events.Activity():
                self.doing.set_working(event.busy)
                self.call_later(self._send_waiting)
            case events.Capturing() | events.Waiting():
                self.doing.show(event)
            case events.Steered():
                del self.doing.steering[:1]
            case events.Rewound() | events.Drafted():
                self.composer.give_back(event.text)
            case (
                events.TurnStarted() | events.Replied() | events.Compacted() | events.Delegated(record=events.Replied())
            ):
                self.meter.redraw()
            case events.Done() if event.stop != "end":
                self._give_back_waiting()
                if event.unanswered:
                    self.composer.give_back(self.last_message)
        if isinstance(event, events.ToolResult | events.Activity | events.EffectRecorded) and self.has_class("-wide"):
            self._side.redraw()

    def on_resize(self) -> None:
        self._side.redraw()

    def _write(self, text: str) -> None:
        if self.app._driver:
            self.app._driver.write(text)

    def copy(self, text: str) -> None:
        async def copying() -> None:
            self.doing.hint(await asyncio.to_thread(desktop.copy, text, self._write))

        self.run_worker(copying())

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        self.transcript.jump(to_end=True)
        if message.text == self.composer.offered:
            self.composer.offer(self.controller.suggestion(after=message.text))
        self.action_submit(message.text)

    def action_submit(self, text: str) -> None:
        if not self._submit(text):
            self.doing.waiting.append(text)
            self.doing.redraw()

    def _submit(self, text: str) -> bool:
        """False if it has to wait for the session."""
        if self._connecting or self.controller.session is None:
            return False
        from agent_tui._frontends.tui.views import take

        return take(self, partial(self.controller.interpret, text), text)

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
        self.on_text_area_selection_changed()
        self.doing.redraw()

    def on_text_area_selection_changed(self) -> None:
        session = self.controller.session
        stale = time.monotonic() - self._listed_at > _FILES_SECONDS
        if session and stale and self.controller.completer.wants_paths(self.composer.before_cursor):
            self._listed_at = time.monotonic()
            self.run_worker(self._list_files())
        self.composer.complete()
        if self._completing or self.composer.completions:
            self._completing = bool(self.composer.completions)
            self._completions.redraw()

    async def _list_files(self) -> None:
        if self.controller.session:
            self.controller.completer.know(await self.controller.session.files())
            self.on_text_area_selection_changed()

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
        elif self.controller.session and self.controller.session.busy:
            self.controller.session.send(Cancel())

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
            self.doing.hint(f"{text} was not found.")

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

    def action_pick(self, name: str) -> None:
        if not self._connecting:
            views = import_module("agent_tui._frontends.tui.views")
            views.take(self, partial(getattr(views, name), self))

    def action_approval(self) -> None:
        if session := self.controller.session:
            self._submit("/approve undoable" if session.approval == "ask" else "/approve ask")

    def action_steer(self) -> None:
        self.composer.call_later(self._steer)  # behind the letters that came just before the key

    def _steer(self) -> None:
        """The draft or, without one, the messages that wait."""
        session, waiting, is_command = self.controller.session, self.doing.waiting, self.controller.completer.is_command
        texts = [text] if (text := self.composer.take()) else [each for each in waiting if not is_command(each)]
        for text in texts:
            waiting[:] = [each for each in waiting if each is not text]
            if session and session.can_steer and self.controller.can_steer(text):
                self.doing.steering.append(text)
                session.send(Steer(text))
            else:
                self.action_submit(text)
        self.doing.redraw()

    def action_editor(self) -> None:
        problem = None
        with self.app.suspend():
            try:
                text = desktop.edit(self.composer.text)
            except AgentError as error:
                problem = str(error)
        if problem:
            self.doing.hint(problem, 8)
        else:
            self.composer.put(text)

    async def action_paste_image(self) -> None:
        try:
            self.composer.type(f'@"{self.controller.keep_image(await asyncio.to_thread(desktop.pasted_image))}" ')
        except AgentError as error:
            self.doing.hint(str(error), 8)

    def action_interrupt(self) -> None:
        if selected := self.get_selected_text() or self.composer.selected_text:
            self.copy(selected)
            self.clear_selection()
        elif self.controller.session and self.controller.session.busy:
            self.controller.session.send(Cancel())
        elif self.composer.text:
            self.composer.take()  # Up brings it back
        elif time.monotonic() - self._interrupted_at < _TWICE_SECONDS:
            self.app.exit()
        else:
            self._interrupted_at = time.monotonic()
            self.doing.hint("Press ctrl+c again to leave", _TWICE_SECONDS)
