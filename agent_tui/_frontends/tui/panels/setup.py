"""The set-up screen: a key, an address, or the demo."""

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, OptionList

from agent_tui._frontends.shared.layout import Line, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label, palette_of
from agent_tui._frontends.tui.panels.local import LocalSetup
from agent_tui._frontends.tui.panels.panel import Panel, option_text
from agent_tui._protocol.errors import AgentError
from agent_tui._session.setup import KEYED_PROVIDERS, connect, local_advice, local_offer, provider_of

_WAYS = {
    "key": ("Enter an API key", "Anthropic, OpenAI, OpenRouter and others"),
    "address": ("Enter an address", "any Chat Completions server"),
    "demo": ("Open the demo", "recorded replies in a scratch folder"),
    "local": ("Run a local model", "with Ollama or llama-server, on this machine"),
}


class Setup(Panel):
    """The form for choosing a model. Its result is what to tell the user once connected, or None if they left."""

    KEYS = (("enter", "go on"), ("tab", "next field"))

    def __init__(self, problem: str) -> None:
        super().__init__()
        self._problem = problem
        self._ways = OptionList()
        self._providers = OptionList(*KEYED_PROVIDERS.values())
        self._providers.border_title = "Provider"
        self._address = Field(placeholder="http://127.0.0.1:8080/v1")
        self._address.border_title = "Address"
        self._key = Field(password=True)
        self._model = Field(placeholder="Leave empty for the default")
        self._model.border_title = "Model"

    def compose(self) -> ComposeResult:
        fields = (self._ways, self._address, self._key, self._providers, self._model)
        yield Vertical(Label(self._draw_welcome), *fields, self.foot, id="form")

    def on_mount(self) -> None:
        palette = palette_of(self)
        self._ways.set_options(
            option_text([Segment(f"{title:<19}", palette.strong), Segment(text, palette.muted)])
            for title, text in _WAYS.values()
        )
        self._ways.highlighted = self._providers.highlighted = 0
        self._show(self._ways)
        self.say(self._problem, went_well=False)

    def _show(self, *shown: Input | OptionList) -> None:
        """Show only these fields, with the focus on the first."""
        for field in (self._ways, self._address, self._key, self._providers, self._model):
            field.display = field in shown
        self.set_focus(shown[0])
        self.say("")

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        way = list(_WAYS)[message.option_index] if message.option_list is self._ways else ""
        self._key.border_title = "Key (optional)" if way == "address" else "Key"
        if way == "key":
            self._show(self._key, self._providers, self._model)
        elif way == "address":
            self._show(self._address, self._key, self._model)
        elif way == "local":
            self._offer_local()
        elif way == "demo":
            self.controller.demo = True
            self.dismiss("")
        else:
            self.on_input_submitted()

    def _offer_local(self) -> None:
        if offer := local_offer():
            self.app.push_screen(LocalSetup(*offer), self._local_is_ready)
        else:
            self.say(local_advice(), went_well=False)

    def _local_is_ready(self, said: str | None) -> None:
        if said:
            self.dismiss(said)

    def on_input_changed(self, message: Input.Changed) -> None:
        if message.input is not self._key:
            return
        if provider := provider_of(message.value):
            self._providers.highlighted = list(KEYED_PROVIDERS).index(provider)

    def on_input_submitted(self) -> None:
        self.say("Checking…")
        self._connect()

    @work(exclusive=True)
    async def _connect(self) -> None:
        by_address = self._address.display
        provider = "compatible" if by_address else list(KEYED_PROVIDERS)[self._providers.highlighted or 0]
        address = self._address.value if by_address else ""
        try:
            config, note = await connect(self.controller.config, provider, self._key.value, address, self._model.value)
        except AgentError as error:
            self.say(str(error), went_well=False)
        else:
            self.controller.use_model(config)
            self.dismiss(note)

    def action_close(self) -> None:
        if self._ways.display:
            self.dismiss(None)
        else:
            self.workers.cancel_node(self)
            self._show(self._ways)

    def _draw_welcome(self, palette: Palette, width: int) -> list[Line]:
        title = [Segment(" agent-tui", palette.key), Segment("  Choose a model to work with.", palette.text)]
        lines = wrap(title, width)
        if self.controller.session is None and not self.controller.config.settings.model:  # so it was looked for
            note = " No key is set, and no running Ollama, llama-server or LM Studio was found."
            lines += wrap([Segment(note, palette.muted)], width)
        return lines
