"""Reading lines, with completion and history, and keeping what is typed while the agent works."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.shortcuts import CompleteStyle

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.pastes import TerminalReader, pasted
from agent_tui._protocol.text import sanitise

_MOST_COMPLETIONS = 20
_ESCAPE_SECONDS = 0.05


class Interrupted(Exception):
    """Ctrl+C at a prompt."""


class Withdrawn(Exception):
    """The question that was being answered has gone."""


class _Completer(Completer):
    """The controller's completions, in the form that prompt_toolkit takes."""

    def __init__(self, controller: SessionController) -> None:
        self._controller = controller

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        found = self._controller.completer.at(before, _MOST_COMPLETIONS)
        # Tab completes a common start, as in a shell, so looser matches only count if there is no other.
        starting = [each for each in found if each.text.startswith(before[-each.replaces :])]
        return [Completion(each.text, -each.replaces) for each in starting or found]


def _key_bindings(next_mode: Callable[[], None]) -> KeyBindings:
    keys = KeyBindings()
    keys.add("s-tab")(lambda _: next_mode())

    @keys.add("c-j")
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add(Keys.BracketedPaste)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.insert_text(pasted(event.data, at_start=buffer.cursor_position == 0))

    return keys


def _terminal_input() -> Input:
    source = create_input()
    source.stdin_reader = TerminalReader(source.fileno())  # type: ignore[attr-defined]  # prompt_toolkit has no hook
    return source


async def _piped_line(prompt: str) -> str:
    print(prompt, end="", flush=True)
    text = await asyncio.to_thread(sys.stdin.readline)
    if not text:
        raise EOFError
    print()
    return text.rstrip("\r\n")


class Keyboard:
    """Plain mode's input. `draft` is what was typed ahead: it starts the next message, and never answers a card."""

    def __init__(self, controller: SessionController, next_mode: Callable[[], None]) -> None:
        self.draft = ""
        self.comments = ""
        """The comments of a review, which go before the next message from a pipe."""
        self._next_mode = next_mode
        self._controller = controller
        self._composing: PromptSession[str] | None = None
        self._reading: PromptSession[str] | None = None
        self._terminal = sys.stdin.isatty() and sys.stdout.isatty()

    async def line(self, prompt: str, *, message: bool = False, secret: bool = False) -> str:
        """Read a line. Raises `EOFError` at the end of input, and `Interrupted` for Ctrl+C.

        A `message` starts with the draft, and has history and completion.
        """
        if not self._terminal:
            text = await _piped_line(prompt)
            return self._after_comments(text) if message else text
        output = create_output()
        output.enable_cpr = False  # type: ignore[attr-defined]  # a slow link would make every prompt wait
        session: PromptSession[str] = PromptSession(
            history=InMemoryHistory(self._controller.recall.earlier if message else ()),
            key_bindings=_key_bindings(self._next_mode if message else lambda: None),
            input=_terminal_input(),
            output=output,
            completer=_Completer(self._controller) if message else None,
            complete_style=CompleteStyle.READLINE_LIKE,
            enable_open_in_editor=True,
            enable_suspend=True,
            is_password=secret,
            interrupt_exception=Interrupted,
        )
        default = ""
        if message:
            self._list_files()
            default = self.draft
            self.draft = ""
            self._composing = session
        self._reading = session
        try:
            with patch_stdout(raw=True):
                return await session.prompt_async(prompt, default=default, handle_sigint=False)
        finally:
            self._composing = None
            self._reading = None

    def withdraw(self) -> None:
        """Have the `line` that is being typed raise `Withdrawn`."""
        if self._reading and self._reading.app.is_running and not self._reading.app.is_done:
            self._reading.app.exit(exception=Withdrawn())

    def _after_comments(self, text: str) -> str:
        """A piped message, after the review's comments. Any other draft is dropped, as nobody has seen it."""
        if not self.comments or not self._controller.is_message(text):
            return text
        comments = self.comments
        self.comments = ""
        return f"{comments}\n\n{text}".strip()

    def _list_files(self) -> None:
        """Have the folder listed for completion, without holding up the prompt."""

        def listed(listing: asyncio.Task[list[str]]) -> None:
            self._controller.completer.set_files([] if listing.cancelled() else listing.result())

        if self._controller.session:
            asyncio.create_task(self._controller.session.files()).add_done_callback(listed)

    def give_way(self) -> None:
        """End the prompt for a message with an empty line, and keep what was typed, as a turn has begun by itself."""
        session = self._composing
        if session and session.app.future and not session.app.future.done():
            self.draft = session.default_buffer.text
            session.app.exit(result="")

    @contextmanager
    def watching(self, stop: Callable[[], None]) -> Iterator[None]:
        """Add what is typed to the draft, and call `stop` for Esc or Ctrl+C."""
        if not self._terminal:
            yield
            return
        source = _terminal_input()

        def take(presses: list[KeyPress]) -> None:
            for press in presses:
                if press.key in (Keys.Escape, Keys.ControlC):
                    stop()
                elif press.key == Keys.Backspace:
                    self.draft = self.draft[:-1]
                elif press.key == Keys.ControlB:
                    self._controller.opened.jobs.send_to_background()
                elif press.key == Keys.BackTab:
                    self._next_mode()
                elif press.key == Keys.ControlZ:
                    with source.cooked_mode():
                        os.kill(0, signal.SIGTSTP)
                elif press.key == Keys.BracketedPaste:
                    self.draft += pasted(press.data, at_start=not self.draft)
                else:
                    self.draft += sanitise(press.data)

        def read() -> None:
            take(source.read_keys())
            # Esc alone looks like the start of a longer key.
            asyncio.get_running_loop().call_later(_ESCAPE_SECONDS, lambda: take(source.flush_keys()))

        take(get_typeahead(source))
        with source.raw_mode(), source.attach(read):
            yield
