"""Following a session: each of its events goes to the areas of the main screen that show it."""

import time
from typing import TYPE_CHECKING

from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.pastes import as_message
from agent_tui._protocol import events

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat
    from agent_tui._session.session import Session


class Follower:
    """Keeps the main screen up to date with the session."""

    def __init__(self, chat: "Chat") -> None:
        self._chat = chat
        self._status = chat.status
        self._watched_jobs: set[str] = set()

    def start(self) -> None:
        """Forget the earlier session, whose jobs' names the new one will use again."""
        self._watched_jobs.clear()

    def apply(self, event: events.Event) -> None:
        """Show an event of the session."""
        chat = self._chat
        chat.transcript.apply(event)
        if isinstance(event, events.TextDelta | events.ReasoningDelta):
            return
        session = chat.controller.session
        if session is None:  # it is closing
            return
        self._status.doing = chat.transcript.transcript_model.task
        match event:
            case events.Asked():
                self._status.set_working(False)
                chat.card.open(event.card, session.send)
                chat.write(desktop.attention(session.config.settings.notify))
            case events.Previewed():
                chat.card.show_preview(event)
            case events.Answered():
                chat.card.close()
                self._status.set_working(session.busy)
            case events.Activity():
                self._status.set_working(event.busy)
                chat.call_later(chat.outbox.send_waiting)
                if session.offered and not event.busy:
                    chat.call_later(chat.present, session.take_offered)
                chat.show_state()
            case events.Capturing() | events.Waiting():
                self._status.show(event)
            case events.EffectIntended(tool="shell"):
                self._status.command_since = time.monotonic()
            case events.ToolResult():
                self._status.command_since = None
                self._watch_jobs(session)
                chat.show_state()
            case events.Steered():
                del self._status.steering[:1]
            case events.Rewound() | events.Drafted():
                chat.composer.give_back(as_message(event.text))
            case events.Done() if event.stop != "end":
                chat.outbox.give_back_waiting()
                if event.unanswered:
                    chat.composer.give_back(chat.outbox.last_message)
            case events.TurnStarted() | events.Compacted() | events.SettingsChanged() | events.Notice():
                chat.show_state()
            case events.Replied() | events.Delegated(record=events.Replied()):
                chat.meter.redraw()
            case events.Reverted():
                chat.cursor_bar.redraw()

    def _watch_jobs(self, session: "Session") -> None:
        """Have a job's end shown, of which there is no event."""
        for name, job in session.jobs.all.items():
            if name not in self._watched_jobs:
                self._watched_jobs.add(name)
                job.process.gone.add_done_callback(self._chat.show_state)
