"""What the review and the ledger share: a list beside a diff, searching that, and taking changes back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from agent_tui._frontends.shared.text_views import revert_line
from agent_tui._frontends.tui.panels.browser import Browser
from agent_tui._frontends.tui.panels.diff_view import DiffView
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.events import Activity, Asked, EffectRecorded, Event, Notice, RevertReported, TurnStarted
from agent_tui._session.store import Effect

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat

_HELD_SECONDS = 2
"""How long later keys wait for an undo, so that they act on what it leaves."""


class ChangesPanel(Browser):
    """A panel of changes, which `reload` brings up to date whenever the ledger has changed."""

    BINDINGS: ClassVar[list[BindingType]] = bindings(
        "next previous next_group previous_group search next_match previous_match undo undo_group redo origin columns"
    )

    def __init__(self, chat: "Chat", moved: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.chat = chat
        self.session = chat.controller.opened
        self.diff = DiffView(moved)
        self._is_stale = False
        self._is_reverting = False
        self._settled = asyncio.Event()

    async def reload(self) -> None:
        raise NotImplementedError

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case RevertReported():
                can_redo = event.complete and event.headline.startswith("Undid")
                hint = f" {self.keys_shown('redo')} redoes." if can_redo else ""
                self.say(self.session.store.folder.shortened(revert_line(event)) + hint, event.complete)
                self._refresh_soon()
            case EffectRecorded() if not self._is_reverting:
                self._refresh_soon()
            case Notice() if self._is_reverting:
                self.say(event.text, went_well=False)
            case TurnStarted():
                self._is_reverting = False
            case Asked() if self._is_reverting:  # the undo has a question, and its card is on the main screen
                self._settled.set()
                self.app.call_later(self.close_all)
            case Activity(busy=False) if not self._is_stale:
                self._settled.set()

    def _refresh_soon(self) -> None:
        self._is_stale = True
        self.run_worker(self._refresh, group="reload", exclusive=True)  # type: ignore[arg-type]

    async def _refresh(self) -> None:
        await self.reload()
        self._is_stale = False
        if not self.session.busy:
            self._settled.set()

    async def revert(self, request: Callable[[], Revert]) -> None:
        """Undo or redo, and wait a little for the outcome to be on the screen."""
        if self.session.busy and not self._is_reverting:
            self.say("Wait for the turn to end, or go back and stop it.", went_well=False)
            return
        if self.session.busy or self._is_stale:
            self.say("The screen is still catching up with the last change. Try again.", went_well=False)
            return
        try:
            self.session.send(request())
        except AgentError as error:
            self.say(str(error), went_well=False)
            return
        self._is_reverting = True
        self._settled.clear()
        self.say("Working…")
        with suppress(TimeoutError):
            async with asyncio.timeout(_HELD_SECONDS):
                await self._settled.wait()

    def go_to_call(self, effect: Effect | None) -> None:
        """Close the panel, and show the call that made an effect in the conversation."""
        if effect is None or not effect.call:
            self.say("No call made this.", went_well=False)
        elif self.chat.show_call(effect.call, effect.turn):
            self.close_all()
        else:
            self.say(f"{effect.id} made this, by a call that is not in the conversation.", went_well=False)

    def action_columns(self) -> None:
        self.diff.toggle_columns()

    def action_search(self) -> None:
        self.ask("Search", "text, or a regular expression", self.search)

    async def search(self, query: str) -> None:
        self._find(1, query)

    def action_next_match(self) -> None:
        self._find(1)

    def action_previous_match(self) -> None:
        self._find(-1)

    def _find(self, direction: int, query: str = "") -> None:
        found = self.diff.find(direction, query)
        self.say(found.said, went_well=found.pattern is not None)
