"""The model's side of a session: its history, its meter and the loop."""

import asyncio

from agent_tui._config.settings import Config
from agent_tui._context.digest import digest
from agent_tui._context.gauge import Gauge
from agent_tui._context.history import History
from agent_tui._context.prompt import system_prompt
from agent_tui._context.room import Room
from agent_tui._engine.bounds import Bounds
from agent_tui._engine.loop import Loop
from agent_tui._engine.meter import Meter
from agent_tui._engine.route import Route
from agent_tui._engine.step import Stepper
from agent_tui._host.archive import Archive
from agent_tui._host.models import Model
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Configured, Grounded, Tuned
from agent_tui._protocol.messages import ResultMessage
from agent_tui._protocol.text import scrub


class Thinking:
    """Made before the journal is read, so that its views see every record."""

    def __init__(self, config: Config, model: Model, archive: Archive, route: Route, bounds: Bounds) -> None:
        self.history, self.facts, book = History(), model.facts, archive.ledger.book
        self.meter = Meter(model.facts.window, model.facts.has_price)
        self.room = Room(self.history, book.standing)
        self.used: list[Model] = []
        self.prompt: list[str] = []
        self._archive = archive
        self._route = route
        stepper = Stepper(
            model.provider,
            model.facts.price,
            archive.journal,
            self.history,
            self.room,
            bounds,
            config.settings.detectors,
            route.hooks,
            archive.redactor.text,
        )
        self.loop = Loop(
            archive.journal, self.history, stepper, route, bounds, self.meter, archive.redactor.text, book.paths
        )
        for view in (self.history, self.meter, self.loop):
            archive.journal.watch(view.apply)

    async def use(self, model: Model, config: Config) -> None:
        """Talk to this model from here on. Called when the session opens, and at every switch."""
        route, journal, self.facts = self._route, self._archive.journal, model.facts
        self.used.append(model)
        self.loop.stepper.use(model.provider, model.facts.price, model.facts.images is not False)
        self.meter.window, self.meter.has_price, self.meter.stand_in = model.facts.window, model.facts.has_price, ""
        self.room.window, self.room.most_output, self.room.gauge = (
            model.facts.window,
            config.settings.max_output_tokens,
            Gauge(),
        )
        settings = config.settings
        journal.record(Tuned(settings.detectors, settings.max_steps, model.facts.window, settings.max_output_tokens))
        if self.history.digest is None:
            sketch = (
                ""
                if self._archive.folder.holds_home
                else await asyncio.to_thread(digest, config.folder, route.gate.hides)
            )
            journal.record(Grounded(self._archive.redactor.text(sketch)))
        standing = [
            *filter(None, [self.history.digest]),
            *route.instructions.standing(config.home.config),
            *self.prompt,
        ]
        system = system_prompt(config.folder, self._archive.entry.created, settings.read_only, standing, route.offers)
        self._configure(model.name, scrub(system))

    def offer_tools(self) -> None:
        """Bring the request's tools up to date."""
        assert self.history.configured
        self._configure(self.history.configured.model, self.history.configured.system)

    def _configure(self, model: str, system: str) -> None:
        if (configured := Configured(model, system, self._route.offered)) != self.history.configured:
            self._archive.journal.record(configured)

    def held(self, evidence: str) -> str | None:
        """What the model's context has of a result by now, if it is there."""
        results = (
            message.content for unit in self.history.units for message in unit.messages
            if isinstance(message, ResultMessage) and unit.evidence.get(message.id) == evidence
        )  # fmt: skip
        return next(results, None)

    def steer(self, text: str) -> bool:
        """Hand a message to the running turn. False where there is none."""
        if self.loop.steering is not None:
            self.loop.steering.append(text)
        return self.loop.steering is not None

    async def compact(self, focus: str) -> None:
        if not await self.loop.stepper.make_room(focus):
            raise UsageError("There is nothing to fold yet.")
