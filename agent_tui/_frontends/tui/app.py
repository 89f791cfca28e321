"""The Textual app: a theme and a first screen."""

import os
from collections.abc import Callable
from typing import ClassVar

from textual.app import App
from textual.binding import BindingType
from textual.worker import WorkerFailed

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.theme import Palette, load_palette
from agent_tui._frontends.tui.chat.screen import Chat
from agent_tui._frontends.tui.colours import textual_theme
from agent_tui._frontends.tui.driver import Driver
from agent_tui._frontends.tui.keys import Keymap, bindings


class AgentApp(App[str]):
    """The full-screen app. Its result, if it has one, says why it could not go on."""

    TITLE = "agent-tui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = bindings("app")

    def __init__(
        self,
        controller: SessionController,
        prompt: str = "",
        *,
        typed: str = "",
        light: bool = False,
        on_loaded: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(Driver, ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.keymap = Keymap(controller.config.settings.keys)
        self.chat = Chat(controller, prompt, typed, on_loaded)
        self.light = light
        """Whether the terminal's background is light."""
        self.crash: BaseException | None = None
        """The internal error that has ended the app."""
        self.use(load_palette(controller.config.home, controller.config.settings.theme, light))

    def get_default_screen(self) -> Chat:
        return self.chat

    def on_mount(self) -> None:
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))  # Textual leaves the screen blank
        if self.keymap.own:
            self.set_keymap(self.keymap.own)

    def action_suspend(self) -> None:
        self.action_suspend_process()

    def use(self, palette: Palette) -> None:
        """Switch to a theme."""
        self.palette = palette
        theme = textual_theme(palette)
        self.register_theme(theme)
        self.theme = theme.name

    # Textual has no public hook for a crash, so these two override its own methods.

    def _handle_exception(self, error: Exception) -> None:
        if self.crash is None:
            self.crash = error.error if isinstance(error, WorkerFailed) else error
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        """Stop without Textual's traceback, which prints local variables, and so could print a key."""
        self._close_messages_no_wait()
