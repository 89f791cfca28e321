"""Child agents. Each has a context of its own; policy, budget, ledger and evidence are the session's."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from agent_tui._agent.agent import ACTING, Agent, Branch, ModelHandle
from agent_tui._agent.context.instructions import Instructions
from agent_tui._agent.limits import Limits
from agent_tui._agent.meter import Tally
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._config.settings import Settings
from agent_tui._ledger.effect_index import Effect
from agent_tui._protocol import events
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Delegated, Event, Row, RowState, Stop
from agent_tui._protocol.interfaces import Log, Tool
from agent_tui._protocol.text import count, dollars, one_line, scrub

_CHILD = (
    "You are a child agent, and cannot talk to the user. Do the one task that you are given. Your last message is all "
    "that your parent gets, so put in it what you found, changed and could not do. Other agents may be at work in the "
    "folder."
)
_MAIN_ONLY = ("stash", "show", "undo")
_STARTS_CHILDREN = ("delegate", "recurse")


@dataclass(frozen=True)
class SubagentSpec:
    """What kind of child to start.

    `persona` goes into its system prompt. `tools` and `read_only` can only narrow the parent's rights.
    """

    title: str
    persona: str = ""
    model: str = ""
    tools: Collection[str] | None = None
    read_only: bool = False
    extra: Sequence[Tool] = ()
    """Tools that a feature has made for this child."""


@dataclass(frozen=True)
class Result:
    """How a child's turn ended. Only a `stop` of "end" is a clean finish."""

    stop: Stop
    text: str
    detail: str


class Child:
    """A child agent, with what the progress view shows of it."""

    def __init__(self, agent: Agent, title: str, prepare: Callable[[], Awaitable[None]]) -> None:
        self._prepare = prepare
        self.agent = agent
        self.title = title
        self.state: RowState = "pending"
        self.doing = ""
        self.result: Result | None = None
        self.refused: list[str] = []
        """Why, for each of its calls that was denied or declined."""
        self._calls: dict[str, str] = {}
        """The subject of each of its calls, or else the tool's name, by the call's id."""
        self._started_after = agent.tool_runner.ledger.effect_index.last_effect

    @property
    def spent(self) -> Tally:
        return self.agent.loop.meter.session

    @property
    def cost(self) -> str:
        return spending(self.spent, self.agent.loop.meter.has_price)

    @property
    def effects(self) -> list[Effect]:
        return [
            effect
            for effect in self.agent.tool_runner.ledger.effect_index.after(self._started_after)
            if effect.call in self._calls
        ]

    def row(self, depth: int = 0) -> Row:
        said = "\n".join(filter(None, [self.result.detail, self.result.text])) if self.result else ""
        text = f"{self.agent.id} {one_line(self.title, 100)}"
        if self.doing:
            text += f" · {self.doing}"
        return Row(self.state, text, self.cost, depth, said[:2000])

    def watch(self, watcher: Callable[[Event], None]) -> None:
        self.agent.tool_runner.journal.watch(watcher)

    async def run(self, task: str) -> Result:
        """Work until it answers. It can be run again, and then remembers."""
        loop = self.agent.loop
        acting = ACTING.set(self.agent)
        running = asyncio.current_task()
        assert running
        cancels = running.cancelling()
        try:
            turn_end = await loop.turn(scrub(task), resumed=self.result is not None, prepare=self._prepare)
        finally:
            ACTING.reset(acting)
        self.result = Result(turn_end.stop, loop.said or "", turn_end.detail)
        if running.cancelling() > cancels:  # the loop takes a cancel for the end of its own turn
            raise asyncio.CancelledError
        return self.result

    def apply(self, event: Event) -> None:
        match event:
            case events.ToolCalled():
                self._calls[event.id] = event.name
            case events.ToolResult(status="denied" | "declined"):
                self.refused.append(f"{self._calls.get(event.id, 'a call')} was {event.status}")
                self.state = "running"
                self.doing = ""
            case events.TurnStarted() | events.ToolResult():
                self.state = "running"
                self.doing = ""
            case events.Decided():
                self.doing = one_line(event.subject, 60) or self._calls.get(event.id, "")
                self._calls[event.id] = self.doing
                self.state = "waiting" if event.decision == "ask" else "running"
            case events.Answered() if self.state == "waiting" and event.card.removeprefix("card-") in self._calls:
                self.state = "running"
            case events.Done(stop="end" | "cancelled"):
                self.state = "done" if event.stop == "end" else "cancelled"
                self.doing = ""
            case events.Done():
                self.state = "failed"
                self.doing = one_line(event.detail, 80)


def spending(tally: Tally, has_price: bool) -> str:
    """Tokens, and dollars where the price is known."""
    price = f" · {dollars(tally.cost)}" if has_price and tally.cost is not None else ""
    return count(tally.tokens, "token") + price


class Subagents:
    """Starts child agents, within the caps on their number. `children` are those of the running turn."""

    def __init__(
        self, main: Agent, journal: Log, settings: Settings, open_model: Callable[[str], Awaitable[ModelHandle]]
    ) -> None:
        self.children: list[Child] = []
        self.before_work: list[Callable[[], Awaitable[None]]] = []
        self._main = main
        self._journal = journal
        self._settings = settings
        self._open_model = open_model
        self._last_number = 0
        self._start_times: deque[float] = deque()
        journal.watch(self._apply)

    @property
    def _acting(self) -> Agent:
        return ACTING.get() or self._main

    def _apply(self, event: Event) -> None:
        if isinstance(event, events.TurnStarted):
            self.children = []
        elif isinstance(event, Delegated):
            self._last_number = max(self._last_number, int(event.agent[1:]))
            for child in self.children:
                if child.agent.id == event.agent:
                    child.apply(event.record)
        elif isinstance(event, events.Answered):
            for child in self.children:
                child.apply(event)

    def require_room(self, more: int) -> None:
        """Raise `ToolError` if the acting agent may not start so many."""
        caps = self._settings.children
        while self._start_times and self._start_times[0] < time.monotonic() - 60:
            self._start_times.popleft()
        for reached, what, setting in (
            (self._acting.depth >= caps.depth, f"{caps.depth} levels deep", "depth"),
            (len(self.children) + more > caps.count, f"{caps.count} in a turn", "count"),
            (len(self._start_times) + more > caps.per_minute, f"{caps.per_minute} a minute", "per_minute"),
        ):
            if reached:
                raise ToolError(f"Child agents are limited to {what} (the setting children.{setting}).")

    async def spawn(self, spec: SubagentSpec) -> Child:
        """Make a child of the acting agent. It does nothing until it is run, which has to be within the turn."""
        parent = self._acting
        model = await self._open_model(spec.model) if spec.model else parent.model_handle
        self.require_room(1)
        self._last_number += 1
        self._start_times.append(time.monotonic())

        runner = self._tool_runner(parent, spec, f"a{self._last_number}")
        # The turn's clock is the main agent's.
        settings = structs.replace(self._settings, max_time=None)
        limits = Limits(settings, parent.loop.limits)
        agent = Agent.build(runner, model, settings=settings, limits=limits, parent=parent)
        runner.journal.watch(runner.instructions.apply)
        if model.name != self._main.model_handle.name:
            agent.loop.stepper.stands_in = model.name
        # Its first turn gets the number of the parent's, and no call of it gets an id that is taken.
        agent.loop.history.turn = parent.loop.history.turn - 1
        agent.loop.history.call_ids = parent.loop.history.call_ids

        child = Child(agent, spec.title, self._prepare)
        agent.configure(self._system_prompt(spec))
        self.children.append(child)
        return child

    async def _prepare(self) -> None:
        for prepare in self.before_work:
            await prepare()

    def _tool_runner(self, parent: Agent, spec: SubagentSpec, name: str) -> ToolRunner:
        above = parent.tool_runner
        policy = above.policy
        if spec.read_only:
            policy = policy.restricted(settings=structs.replace(policy.settings, read_only=True))

        allowed = {"describe", *(above.tools if spec.tools is None else spec.tools)} - set(_MAIN_ONLY)
        if parent.depth + 1 >= self._settings.children.depth:
            allowed -= set(_STARTS_CHILDREN)
        tools = {key: tool for key, tool in above.tools.items() if key in allowed}
        tools.update((tool.spec.name, tool) for tool in spec.extra)
        return replace(
            above,
            tools=tools,
            journal=Branch(name, self._journal),
            policy=policy,
            instructions=Instructions(policy.folder, above.redactor, policy.hides),
            agent=name,
        )

    def _system_prompt(self, spec: SubagentSpec) -> str:
        assert self._main.loop.history.configured
        paragraphs = [self._main.loop.history.configured.system, _CHILD]
        if spec.read_only:
            paragraphs.append("You can only read.")
        if spec.persona:
            paragraphs.append(spec.persona)
        return scrub("\n\n".join(paragraphs))
