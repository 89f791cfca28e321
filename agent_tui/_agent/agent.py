"""One agent of a session, the main one or a child, and how one is put together."""

import base64
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from agent_tui._agent.context.compactor import Compactor
from agent_tui._agent.context.history import History
from agent_tui._agent.context.token_estimator import TokenEstimator
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.limits import Limits
from agent_tui._agent.loop import Calls, Loop
from agent_tui._agent.meter import Meter
from agent_tui._agent.step import Stepper
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._config.settings import Settings
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Configured, Delegated, Event, Noted, Previewed, Record, Waiting
from agent_tui._protocol.interfaces import Log, Provider
from agent_tui._protocol.messages import Image
from agent_tui._providers.pricing import Facts
from agent_tui._system.images import fitted_image
from agent_tui._tools.patch import with_one_editor

ACTING: ContextVar["Agent | None"] = ContextVar("acting", default=None)
"""The child whose task is running. All agents share the tools, which learn from this who is calling."""


@dataclass(frozen=True)
class ModelHandle:
    """A model that is ready to be asked: its name, its provider, and its price and size."""

    name: str
    provider: Provider
    facts: Facts


def build_loop(
    journal: Log,
    model: ModelHandle,
    calls: Calls,
    *,
    settings: Settings,
    limits: Limits,
    changes: EffectIndex,
    hooks: Hooks,
    redact: Callable[[str], str],
) -> Loop:
    """Make a loop with a history and a meter of its own, both of which follow the journal from now on."""
    history = History(in_memory=journal.in_memory)
    meter = Meter(model.facts.window, model.facts.has_price)
    compactor = Compactor(history, changes.standing)
    compactor.window = model.facts.window
    compactor.most_output = settings.max_output_tokens
    stepper = Stepper(
        provider=model.provider,
        price=model.facts.price,
        journal=journal,
        history=history,
        compactor=compactor,
        limits=limits,
        guards=settings.detectors,
        hooks=hooks,
        redact=redact,
    )
    loop = Loop(
        journal=journal,
        history=history,
        stepper=stepper,
        tool_runner=calls,
        limits=limits,
        meter=meter,
        redact=redact,
        changed=changes.paths,
    )
    for view in (history, meter, loop):
        journal.watch(view.apply)
    return loop


@dataclass(eq=False)
class Agent:
    """A loop with its tools and its model. The main agent's `id` is empty."""

    id: str
    loop: Loop
    tool_runner: ToolRunner
    model_handle: ModelHandle
    depth: int = 0
    parent: "Agent | None" = None

    @classmethod
    def build(
        cls,
        runner: ToolRunner,
        model: ModelHandle,
        *,
        settings: Settings,
        limits: Limits,
        parent: "Agent | None" = None,
    ) -> "Agent":
        """Make the agent that works through `runner`, whose journal and name it takes."""
        loop = build_loop(
            runner.journal,
            model,
            runner,
            settings=settings,
            limits=limits,
            changes=runner.ledger.effect_index,
            hooks=runner.hooks,
            redact=runner.redactor.text,
        )
        depth = parent.depth + 1 if parent else 0
        return cls(runner.agent, loop, runner, model, depth=depth, parent=parent)

    def use(self, model: ModelHandle, settings: Settings) -> None:
        """Talk to this model from here on."""
        facts = model.facts
        self.model_handle = model
        self.loop.stepper.use(model.provider, facts.price, self.sees_images)

        meter = self.loop.meter
        meter.window = facts.window
        meter.has_price = facts.has_price
        meter.stand_in = ""

        compactor = self.loop.stepper.compactor
        compactor.window = facts.window
        compactor.most_output = settings.max_output_tokens
        compactor.estimator = TokenEstimator()

    @property
    def sees_images(self) -> bool:
        """Whether images are sent to its model. They are, unless it is known not to take them."""
        return self.model_handle.facts.images is not False

    def fit(self, name: str, content: bytes) -> tuple[Image, str]:
        """Scale an image to the limits of its model's provider. Also returns its measures, or raises `ToolError`."""
        limits = self.model_handle.facts.image_limits
        return fitted_image(name, content, side=limits.side, size=limits.size)

    def fitted(self, image: Image) -> Image:
        """Like `fit`, but an image that cannot be read here is left for the provider to judge."""
        with suppress(ToolError, ValueError):
            return self.fit(image.name, base64.b64decode(image.data))[0]
        return image

    def show(self, text: str, images: tuple[Image, ...]) -> None:
        """Put a note, with images that fit, before the model's next step."""
        self.tool_runner.journal.record(Noted(self.tool_runner.redactor.text(text), images=images))

    def configure(self, system: str) -> None:
        """Record the model, system prompt and tools of the requests to come, if any of them has changed."""
        model = self.model_handle.name
        configured = Configured(model, system, with_one_editor(self.tool_runner.offered, model))
        if configured != self.loop.history.configured:
            self.loop.journal.record(configured)

    def offer_tools(self) -> None:
        """Bring the tools of the next request up to date."""
        assert self.loop.history.configured
        self.configure(self.loop.history.configured.system)


@dataclass
class Branch:
    """A child's part of the journal."""

    agent: str
    trunk: Log
    watchers: list[Callable[[Event], None]] = field(default_factory=list)

    def watch(self, watcher: Callable[[Event], None]) -> None:
        self.watchers.append(watcher)

    @property
    def in_memory(self) -> bool:
        return self.trunk.in_memory

    def record(self, record: Record) -> None:
        self.trunk.record(Delegated(self.agent, record))
        for watcher in self.watchers:
            watcher(record)

    def emit(self, event: Event) -> None:
        if isinstance(event, Previewed | Waiting):
            self.trunk.emit(event)

    def read_new(self) -> None:
        self.trunk.read_new()
