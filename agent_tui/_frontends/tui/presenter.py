"""What a slash command's response does on screen. Loaded after the first paint, together with the session."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING

from agent_tui._frontends.shared.blocks import Drawn
from agent_tui._frontends.shared.commands import by_topic, needs_argument
from agent_tui._frontends.shared.dispatch import dispatch_ready
from agent_tui._frontends.shared.rich_blocks import draw_breakdown
from agent_tui._frontends.tui.chat.status import LONG_HINT_SECONDS
from agent_tui._frontends.tui.views import VIEWS
from agent_tui._protocol.commands import Answer, Command
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Notice
from agent_tui._session.responses import (
    Breakdown,
    Confirm,
    Item,
    Perform,
    Pick,
    Reopen,
    Response,
    Show,
    SlashAction,
    SlashResult,
)

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat


def present(chat: "Chat", action: SlashAction, typed: str = "") -> bool:
    """Run an action and present its response. False if that has to wait for the turn's end.

    `typed` is the line that asked for it, which goes back to the composer after an error.
    """
    presenter = _ScreenPresenter(chat, typed)
    try:
        result = action()
        if chat.controller.session is None:
            return True
        if pending := dispatch_ready(presenter, result):
            chat.run_worker(_present_later(chat, pending, typed))
    except AgentError as error:
        chat.outbox.refuse(error, typed)
    return not presenter.must_wait


async def _present_later(chat: "Chat", pending: Awaitable[Response], typed: str) -> None:
    task = asyncio.ensure_future(pending)
    await asyncio.wait([task])
    # `result` raises the task's error where `present` shows it. A command for a busy session waits for its turn.
    while not present(chat, task.result, typed):
        await chat.controller.opened.idle()


class _ScreenPresenter:
    """The app's `Presenter`. It never waits for the user: a list or a card calls `present` again with the answer."""

    def __init__(self, chat: "Chat", typed: str) -> None:
        self._chat = chat
        self._typed = typed
        self.must_wait = False

    def show(self, show: Show) -> SlashResult:
        return VIEWS[show.view](self._chat, self._chat.controller.opened, show.argument)

    def notice(self, notice: Notice) -> None:
        self._chat.transcript.apply(notice)
        self._chat.meter.redraw()

    def breakdown(self, breakdown: Breakdown) -> None:
        self._chat.transcript.add(Drawn(partial(draw_breakdown, breakdown)))

    def pick(self, pick: Pick) -> None:
        from agent_tui._frontends.tui.panels.picker import Picker

        def picked(choice: int | str | None) -> None:
            if isinstance(choice, int):
                present(self._chat, pick.items[choice].then)
            elif choice and pick.other:
                present(self._chat, partial(pick.other, choice))

        rows = [(item.label, f"{item.detail}  (in use)" if item.current else item.detail) for item in pick.items]
        in_use = [position for position, item in enumerate(pick.items) if item.current]
        self._chat.app.push_screen(Picker(pick.title, rows, chosen=min(in_use, default=0)), picked)

    def confirm(self, confirm: Confirm) -> None:
        def answered(answer: Answer) -> None:
            if answer.choice == "approve":
                present(self._chat, confirm.then)

        self._chat.controller.require_idle()
        self._chat.card.open(confirm.card, answered)

    def reopen(self, reopen: Reopen) -> None:
        self._chat.controller.prepare(reopen)
        self._chat.connect(Notice(reopen.notice) if reopen.notice else None, same=reopen.same)

    def send(self, command: Command | Perform) -> None:
        if not self._typed:  # only a typed line can wait in the queue
            self._chat.controller.require_idle()
        self.must_wait = not self._chat.outbox.send(command, self._typed)


def command_palette(chat: "Chat") -> Pick:
    """The list that Ctrl+P opens."""
    commands = chat.controller.completer.commands

    def choose(name: str) -> SlashResult:
        usage = commands[name].usage
        if not needs_argument(usage):
            return chat.controller.run_slash(f"/{name}")
        chat.composer.put(f"/{name} {chat.composer.text}")
        chat.status.hint(f"/{name} {usage}", LONG_HINT_SECONDS)
        return None

    items = []
    for names in by_topic(commands).values():
        items += [Item(f"/{name}", partial(choose, name), commands[name].help) for name in names]
    return Pick("Commands", items)


def earlier_messages(chat: "Chat") -> Pick:
    """The list that Ctrl+R opens."""
    latest_first = reversed(chat.controller.recall.earlier)
    return Pick("Earlier messages", [Item(text, partial(chat.composer.put, text)) for text in latest_first])
