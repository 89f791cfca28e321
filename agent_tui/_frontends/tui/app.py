"""The Textual app: a theme and a first screen."""

import os

from textual.app import App

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.shared.theme import Palette, load_palette
from agent_tui._frontends.tui.chat.screen import Chat
from agent_tui._frontends.tui.colours import textual_theme


class AgentApp(App[str]):
    """Its result, where it has one, is why it could not go on."""

    TITLE = "agent-tui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, controller: SessionController, prompt: str = "", typed: str = "", light: bool = False) -> None:
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.chat = Chat(controller, prompt, typed)
        self.light = light
        self.use(load_palette(controller.config.home, controller.config.settings.theme, light))

    def get_default_screen(self) -> Chat:
        return self.chat

    def use(self, palette: Palette) -> None:
        self.palette = palette
        self.register_theme(theme := textual_theme(palette))
        self.theme = theme.name
