"""The loop of plain mode: read a line, act on it, and wait, asking the cards that come up."""

import asyncio
import signal
from contextlib import suppress

from agent_tui._config.settings import Config
from agent_tui._frontends.plain.keyboard import Interrupted, Keyboard, Withdrawn
from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.plain.questions import Questions
from agent_tui._frontends.plain.review import PlainReview
from agent_tui._frontends.plain.setup import set_up
from agent_tui._frontends.plain.views import VIEWS
from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.dispatch import dispatch, resolved
from agent_tui._frontends.shared.layout import text_of
from agent_tui._frontends.shared.meter import draw_meter
from agent_tui._frontends.shared.pastes import as_message
from agent_tui._frontends.shared.text_views import breakdown_text, item_label
from agent_tui._frontends.shared.theme import load_palette
from agent_tui._protocol import events
from agent_tui._protocol.commands import Cancel, Command
from agent_tui._protocol.errors import AgentError, NoModelError
from agent_tui._protocol.text import one_line
from agent_tui._session.responses import Breakdown, Confirm, Perform, Pick, Reopen, Response, Show, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.surroundings import Surroundings

_SETTLE_SECONDS = 0.35
"""A card is only asked once the keyboard has been quiet for this long."""
_SILENT_SECONDS = 3
"""A call that runs for longer gets a line that says so."""
_METER_WIDTH = 400


def talk(config: Config, prompt: str, demo: bool) -> int:
    """Run plain mode, and return the exit status."""

    async def run() -> None:
        controller = SessionController(config, demo)
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            with suppress(EOFError, Interrupted, asyncio.CancelledError):
                await _Conversation(controller).run(prompt)
        finally:
            farewell = controller.farewell()
            await controller.close()
        if farewell:
            print(farewell)

    asyncio.run(run())
    return 0


class _Conversation:
    """Plain mode's loop, and its `Presenter` for slash commands."""

    def __init__(self, controller: SessionController) -> None:
        self._controller = controller
        self._narrator = Narrator()
        self._keyboard = Keyboard(controller, self._next_mode)
        self._questions = Questions(self._narrator, self._keyboard)
        self._event_came = asyncio.Event()
        self._last_message = ""
        self._asking = ""
        """The id of the session's card whose answer is being read."""
        controller.watchers.append(self._apply)

    async def run(self, prompt: str) -> None:
        await self._open()
        self._narrator.say("/help lists the commands and keys.", "dim")
        offered = self._controller.suggestion()
        while True:
            await self._wait()
            if self._controller.opened.offered:
                with suppress(Interrupted):
                    await dispatch(self, self._controller.opened.take_offered())
                continue
            self._keyboard.draft = as_message(self._keyboard.draft.strip()) or offered
            try:
                text = prompt or await self._keyboard.line("> ", message=True)
            except Interrupted:
                self._narrator.say("Ctrl+D or /quit leaves.")
                continue
            prompt = ""
            if text.strip():
                if text == offered:
                    offered = self._controller.suggestion(after=text)
                await self._submit(text)

    async def _submit(self, text: str) -> None:
        """Send a message, or run a slash command."""
        controller = self._controller
        controller.remember(text)
        self._last_message = text
        try:
            if controller.completer.is_command(text):
                await dispatch(self, controller.run_slash(text))
            else:
                controller.send(controller.message(text))
        except (AgentError, Interrupted) as error:
            if controller.session is None:  # it has closed, and no other has opened
                raise
            if isinstance(error, AgentError):
                self._narrator.say(f"Error: {error}", "red")

    async def _open(self, notice: str = "", same: bool = True) -> None:
        """Open a session, after setting up a model if there is none, and print its past."""
        while problem := await self._controller.open(same):
            if not isinstance(problem, NoModelError):
                raise problem
            self._narrator.say(str(problem))
            await set_up(self._controller, self._narrator, self._keyboard)
        session = self._controller.opened
        self._narrator = Narrator(session, in_memory=session.config.start.ephemeral)
        self._questions = Questions(self._narrator, self._keyboard)
        for event in self._controller.opening_events(events.Notice(notice) if notice else None):
            self._narrator.apply(event, past=True)
        await asyncio.wait([session.protection])
        await self._greet(session)
        self._print_meter()
        session.start()

    async def _greet(self, session: Session) -> None:
        surroundings = Surroundings(session)
        await asyncio.to_thread(surroundings.look)
        if surroundings.branch:
            self._narrator.say(f"Branch: {one_line(surroundings.branch)}", "dim")
        self._narrator.say(f"Mode: {surroundings.mode}. {surroundings.mode_means}", "dim")
        for entry in surroundings.recent:
            self._narrator.say(f"Recent: {one_line(entry.title)} (/sessions {entry.id})", "dim")

    async def _wait(self) -> None:
        """Wait until the session is free, and ask each card that comes up meanwhile."""
        session = self._controller.session
        while session and (session.busy or session.card):
            self._event_came.clear()
            card = session.card
            with self._keyboard.watching(lambda: self._controller.send(Cancel())):
                if card:
                    await self._let_typing_end()
                else:
                    await self._event_came.wait()
            if card and card is session.card:
                await self._ask(session, card)
                while session.card is card:
                    await asyncio.sleep(0.01)

    async def _ask(self, session: Session, card: events.Card) -> None:
        self._asking = card.id
        try:
            session.send(await self._questions.ask(card))
        except Interrupted:
            session.send(Cancel())
        except Withdrawn:
            self._narrator.say("That question is withdrawn, and needs no answer.", "dim")
        finally:
            self._asking = ""

    async def _let_typing_end(self) -> None:
        """Wait for a quiet keyboard, so that what is being typed as a card appears goes to the draft."""
        draft = None
        while draft != self._keyboard.draft:
            draft = self._keyboard.draft
            await asyncio.sleep(_SETTLE_SECONDS)

    def _next_mode(self) -> None:
        self._narrator.say(self._controller.next_mode())

    # The session's events.

    def _apply(self, event: events.Event) -> None:
        self._narrator.apply(event)
        match event:
            case events.Asked():
                self._keyboard.give_way()
                self._narrator.card(event.card)
                print(desktop.attention(self._controller.config.settings.notify), end="", flush=True)
            case events.Answered() if event.card == self._asking:
                self._keyboard.withdraw()
            case events.EffectIntended():
                asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._still_running, event.call)
            case events.Activity(busy=True):
                self._keyboard.give_way()
            case events.Done():
                self._print_meter()
                if event.unanswered:
                    self._keyboard.draft = self._last_message + self._keyboard.draft
            case events.Rewound() | events.Drafted():
                self._keyboard.draft = event.text
        self._event_came.set()

    def _still_running(self, call: str) -> None:
        """Say that a call has not ended yet, in place of a spinner."""
        row = self._narrator.transcript_model.row(call)
        if row and not row.result and self._controller.busy and not self._controller.opened.card:
            self._narrator.say(f"{row.verb} {row.subject} (Esc stops, Ctrl+B sends it to the background)", "dim")

    def _print_meter(self) -> None:
        """Print the app's meter as one line, with commas between its figures."""
        palette = load_palette(self._controller.config.home, "terminal")
        figures = []
        for line in draw_meter(self._controller.session, palette, _METER_WIDTH):
            figures += [part.strip() for part in text_of(line).replace(" · ", "  ").split("  ")]
        self._narrator.say(", ".join(filter(None, figures)), "dim")

    # The responses of slash commands.

    def show(self, show: Show) -> SlashResult:
        if show.view == "quit":
            raise EOFError
        if show.view == "diff":
            return self._review(show.argument)
        if show.view == "setup":
            return self._set_up_again()
        return VIEWS[show.view](self._narrator, self._controller.opened, show.argument)

    async def _review(self, argument: str) -> None:
        review = PlainReview(self._controller.opened, self._narrator, self._keyboard, self._wait)
        earlier = self._keyboard.draft
        command = await review.run(argument)
        self._keyboard.comments += self._keyboard.draft.removeprefix(earlier)
        if command:
            await self._submit(command)

    async def _set_up_again(self) -> None:
        self._controller.require_reopenable()
        await set_up(self._controller, self._narrator, self._keyboard)
        await self._open()

    def notice(self, notice: events.Notice) -> None:
        self._narrator.say(notice.text)

    def breakdown(self, breakdown: Breakdown) -> None:
        self._narrator.say(breakdown_text(breakdown))

    async def pick(self, pick: Pick) -> Response:
        chosen = await self._questions.choose(pick.title, [item_label(item) for item in pick.items])
        if isinstance(chosen, int):
            return await resolved(pick.items[chosen].then())
        if chosen and pick.other:
            return await resolved(pick.other(chosen))
        return None

    async def confirm(self, confirm: Confirm) -> Response:
        self._narrator.card(confirm.card)
        answer = await self._questions.ask(confirm.card)
        if answer.choice != "approve":
            return None
        return await resolved(confirm.then())

    async def reopen(self, reopen: Reopen) -> None:
        self._controller.prepare(reopen)
        await self._open(reopen.notice, reopen.same)

    def send(self, command: Command | Perform) -> None:
        self._controller.send(command)
