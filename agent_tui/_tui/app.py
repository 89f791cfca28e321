"""The Textual app: a theme and a first screen."""

from textual.app import App

from agent_tui._tui.chat.screen import Chat
from agent_tui._tui.link import Link
from agent_tui._tui.theme import Palette, load_palette


class AgentApp(App[str]):
    """Its result, where it has one, is why it could not go on."""

    TITLE = "agent-tui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, link: Link, prompt: str = "") -> None:
        super().__init__()
        self.chat = Chat(link, prompt)
        self.use(load_palette(link.config.home, link.config.settings.theme))

    def get_default_screen(self) -> Chat:
        return self.chat

    def use(self, palette: Palette) -> None:
        self.palette = palette
        self.register_theme(palette.textual)
        self.theme = palette.textual.name
