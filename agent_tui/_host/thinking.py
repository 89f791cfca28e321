"""The model's side of a session: its history, its meter and the loop."""

from agent_tui._config.settings import Config
from agent_tui._context.history import History
from agent_tui._context.instructions import Instructions
from agent_tui._context.prompt import system_prompt
from agent_tui._engine.bounds import Bounds
from agent_tui._engine.loop import Loop
from agent_tui._engine.meter import Meter
from agent_tui._engine.route import Route
from agent_tui._engine.step import Stepper
from agent_tui._host.archive import Archive
from agent_tui._host.models import Model
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Configured
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.text import scrub


class Thinking:
    """Made before the journal is read, so that its views see every record."""

    def __init__(self, config: Config, model: Model, archive: Archive, route: Route, bounds: Bounds) -> None:
        self.history = History()
        self.facts = model.facts
        self.meter = Meter(model.facts.window, model.facts.has_price)
        self.tools: list[Tool] = []
        """Further tools, which work on the conversation itself."""
        self._config = config
        self._archive = archive
        self._route = route
        self._instructions: Instructions = route.instructions
        stepper = Stepper(model.provider, model.facts.price, archive.journal, self.history, bounds)
        self.loop = Loop(archive.journal, self.history, stepper, route, bounds, self.meter, archive.redactor.text)
        for view in (self.history, self.meter, self.loop):
            archive.journal.watch(view.apply)

    async def use(self, model: Model, config: Config) -> None:
        """Talk to this model from here on. Called when the session opens, and at every switch."""
        self._config, self.facts = config, model.facts
        self.loop.stepper.provider, self.loop.stepper.price = model.provider, model.facts.price
        self.meter.window, self.meter.has_price = model.facts.window, model.facts.has_price
        standing = self._instructions.standing(config.home.config)
        system = system_prompt(config.folder, self._archive.entry.created, config.settings.read_only, standing)
        route = self._route
        offered = tuple(tool.spec for name, tool in route.tools.items() if not route.gate.refusal(name, tool.effect))
        if (configured := Configured(model.name, scrub(system), offered)) != self.history.configured:
            self._archive.journal.record(configured)

    def steer(self, text: str) -> bool:
        """Hand a message to the running turn. False where there is none."""
        if self.loop.steering is not None:
            self.loop.steering.append(text)
        return self.loop.steering is not None

    async def compact(self, focus: str) -> None:
        raise UsageError("This version cannot compact a conversation.")
