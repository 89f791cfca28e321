"""Sending a submitted line: at once, after the turn's end, or into the running turn."""

from functools import partial
from typing import TYPE_CHECKING

from agent_tui._frontends.shared.pastes import as_message
from agent_tui._protocol.commands import Command, Steer
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Notice

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat
    from agent_tui._session.responses import Perform


class Outbox:
    """Sends the user's lines to the session. The status line shows those that wait."""

    def __init__(self, chat: "Chat") -> None:
        self._chat = chat
        self._controller = chat.controller
        self._status = chat.status
        self.last_message = ""

    def submit(self, text: str) -> None:
        """Act on a line now or, if the session is not free, queue it."""
        if not self._try(text):
            self._status.waiting.append(text)
            self._status.redraw()

    def _try(self, text: str) -> bool:
        """Send a message, or run a slash command. False if it has to wait for the session."""
        if not self._chat.is_connected:
            return False
        if self._controller.completer.is_command(text):
            return self._chat.present(partial(self._controller.run_slash, text), text)
        try:
            return self.send(self._controller.message(text), text)
        except AgentError as error:
            self.refuse(error, text)
            return True

    def send(self, command: "Command | Perform", typed: str) -> bool:
        """Send the command that the line `typed` stands for. False if a turn is still running."""
        if self._controller.busy:
            return False
        card = self._chat.card.card
        if card and not card.is_top_up:
            self._chat.transcript.apply(Notice(f"“{card.title}” got no answer, so nothing has changed.", "warning"))
        self._chat.card.close()
        self._controller.send(command)
        self.last_message = typed
        return True

    def refuse(self, error: AgentError, typed: str) -> None:
        """Show why a line did not work, and put it back in the composer."""
        self._chat.transcript.apply(Notice(str(error), "error"))
        if typed:
            self._chat.composer.give_back(typed)

    def send_waiting(self) -> None:
        waiting = self._status.waiting
        while waiting and self._try(waiting[0]):
            del waiting[0]
        self._status.redraw()

    def give_back_waiting(self) -> None:
        """Move the queue to the composer: it was typed in the belief that the turn would go well."""
        if waiting := self._status.waiting:
            text = "\n".join(waiting)
            # What follows a command must not become part of it.
            self._chat.composer.give_back(as_message(text) if len(waiting) > 1 else text)
            waiting.clear()
            self._status.redraw()

    def steer(self) -> None:
        """Send the draft into the running turn or, without a draft, the messages that wait."""
        waiting = self._status.waiting
        if draft := self._chat.composer.take():
            texts = [draft]
        else:
            texts = [text for text in waiting if self._controller.is_message(text)]
        for text in texts:
            waiting[:] = [each for each in waiting if each is not text]
            if self._controller.can_steer(text):
                self._status.steering.append(text)
                self._controller.send(Steer(text))
            else:
                self.submit(text)
        self._status.redraw()
