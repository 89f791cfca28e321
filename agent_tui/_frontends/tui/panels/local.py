"""Setting up a model on this machine."""

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical

from agent_tui._frontends.shared.layout import Line, progress_bar, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import Label
from agent_tui._frontends.tui.panels.panel import Panel
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.setup import local_consent, set_up_local

_FIGURE_WIDTH = 24


class LocalSetup(Panel):
    """The form that downloads and starts a local model. Leaving it stops a download.

    Its result is what to tell the user once the model is ready.
    """

    KEYS = (("enter", "download and start"), ("tab", "next field"))

    def __init__(self, provider: str, model: str) -> None:
        super().__init__()
        self._provider = provider
        self._model = Field(model)
        self._model.border_title = "Model"
        self._context_size = Field(placeholder="32768")
        self._context_size.border_title = "Context size, in tokens"
        self._progress: tuple[int, int] | None = None
        self._about = Label(self._draw)

    def compose(self) -> ComposeResult:
        yield Vertical(self._model, self._context_size, self._about, self.foot, id="form")

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        consent = local_consent(self._provider, self._model.value.strip())
        lines = wrap([Segment(one_line(consent, 999), palette.text)], width)
        if self._progress:
            done, total = self._progress
            figure = f" {byte_size(done)} of {byte_size(total)}"
            room = width - _FIGURE_WIDTH
            bar = progress_bar(room * done // max(total, 1), room, palette)
            lines += [[], [*bar, Segment(figure, palette.text)]]
        return [*lines, []]

    def on_input_changed(self) -> None:
        self._about.redraw()

    def _advance(self, done: int, total: int) -> None:
        self._progress = done, total
        self._about.redraw()

    def on_input_submitted(self) -> None:
        if not self._model.disabled:
            self._set_up()

    @work
    async def _set_up(self) -> None:
        self._model.disabled = True
        self.say("Working…")
        try:
            model = self._model.value.strip()
            config, said = await set_up_local(
                self.controller.config, self._provider, model, self._context_size.value, self._advance
            )
        except AgentError as error:
            self._model.disabled = False
            self.say(str(error), went_well=False)
        else:
            self.controller.use_model(config)
            self.dismiss(said)
