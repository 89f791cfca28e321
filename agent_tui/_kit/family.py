"""Child agents. Each has a context of its own; policy, budget, ledger and evidence are the session's."""

import asyncio
import copy
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from agent_tui._context.history import History
from agent_tui._context.instructions import Instructions
from agent_tui._context.room import Room
from agent_tui._engine.bounds import Bounds
from agent_tui._engine.loop import Loop
from agent_tui._engine.meter import Meter, Tally
from agent_tui._engine.step import Stepper
from agent_tui._kit.agent import ACTING, Agent, Branch
from agent_tui._kit.kit import Kit
from agent_tui._ledger.book import Effect
from agent_tui._protocol import events
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Configured, Delegated, Event, Row, RowState, Stop
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.text import count, dollars, one_line, scrub

_CHILD = (
    "You are a child agent, and cannot talk to the user. Do the one task that you are given. Your last message is all "
    "that your parent gets, so put in it what you found, changed and could not do. Other agents may be at work in the "
    "folder."
)
_MAIN_ONLY = ("stash", "show", "undo")
_STARTS_CHILDREN = ("delegate", "recurse")


@dataclass(frozen=True)
class Brief:
    """`persona` goes into the system prompt. `tools` and `read_only` can only narrow the parent's rights."""

    title: str
    persona: str = ""
    model: str = ""
    tools: Collection[str] | None = None
    read_only: bool = False
    extra: Sequence[Tool] = ()
    """Tools that a workflow has made for this child."""


@dataclass(frozen=True)
class Result:
    """Only a `stop` of "end" is a clean finish."""

    stop: Stop
    text: str
    detail: str


class Child:
    def __init__(self, agent: Agent, title: str) -> None:
        self.agent, self.title = agent, title
        self.state: RowState = "pending"
        self.doing = ""
        self.result: Result | None = None
        self.refused: list[str] = []
        """Why, for each of its calls that was denied or declined."""
        self._calls: dict[str, str] = {}
        """What each is called, by its id."""
        self._born_after = agent.route.ledger.book.last_effect

    @property
    def spent(self) -> Tally:
        return self.agent.loop.meter.session

    @property
    def cost(self) -> str:
        return spending(self.spent, self.agent.loop.meter.has_price)

    @property
    def effects(self) -> list[Effect]:
        return [effect for effect in self.agent.route.ledger.book.after(self._born_after) if effect.call in self._calls]

    def row(self, depth: int = 0) -> Row:
        said = "\n".join(filter(None, [self.result.detail, self.result.text])) if self.result else ""
        text = f"{self.agent.id} {one_line(self.title, 100)}" + f" · {self.doing}" * bool(self.doing)
        return Row(self.state, text, self.cost, depth, said[:2000])

    def watch(self, watcher: Callable[[Event], None]) -> None:
        assert isinstance(self.agent.route.journal, Branch)
        self.agent.route.journal.watchers.append(watcher)

    async def run(self, task: str) -> Result:
        """Work until it answers. It can be run again, and then remembers."""
        loop, acting, running = self.agent.loop, ACTING.set(self.agent), asyncio.current_task()
        assert running
        cancels = running.cancelling()
        try:
            halt = await loop.turn(scrub(task), resumed=self.result is not None)
        finally:
            ACTING.reset(acting)
        self.result = Result(halt.stop, loop.said or "", halt.detail)
        if running.cancelling() > cancels:  # the loop takes a cancel for the end of its own turn
            raise asyncio.CancelledError
        return self.result

    def apply(self, event: Event) -> None:
        match event:
            case events.ToolCalled():
                self._calls[event.id] = event.name
            case events.ToolResult(status="denied" | "declined"):
                self.refused.append(f"{self._calls.get(event.id, 'a call')} was {event.status}")
                self.state, self.doing = "running", ""
            case events.TurnStarted() | events.ToolResult():
                self.state, self.doing = "running", ""
            case events.Decided():
                self.doing = self._calls[event.id] = one_line(event.subject, 60) or self._calls.get(event.id, "")
                self.state = "waiting" if event.decision == "ask" else "running"
            case events.Answered() if self.state == "waiting" and event.card.removeprefix("card-") in self._calls:
                self.state = "running"
            case events.Done():
                self.state = "done" if event.stop == "end" else "cancelled" if event.stop == "cancelled" else "failed"
                self.doing = "" if self.state != "failed" else one_line(event.detail, 80)


def spending(tally: Tally, has_price: bool) -> str:
    price = f" · {dollars(tally.cost)}" if has_price and tally.cost is not None else ""
    return count(tally.tokens, "token") + price


class Family:
    """`children` are those of the running turn."""

    def __init__(self, kit: Kit) -> None:
        self.children: list[Child] = []
        self._kit = kit
        self._born = 0
        self._births: deque[float] = deque()
        kit.journal.watch(self._apply)

    def _apply(self, event: Event) -> None:
        if isinstance(event, events.TurnStarted):
            self.children = []
        elif isinstance(event, Delegated):
            self._born = max(self._born, int(event.agent[1:]))
            for child in (child for child in self.children if child.agent.id == event.agent):
                child.apply(event.record)
        elif isinstance(event, events.Answered):
            for child in self.children:
                child.apply(event)

    def require_room(self, more: int) -> None:
        """Raises `ToolError` where the acting agent may not start so many."""
        limits = self._kit.config.settings.children
        while self._births and self._births[0] < time.monotonic() - 60:
            self._births.popleft()
        for reached, what, setting in (
            (self._kit.agent.depth >= limits.depth, f"{limits.depth} levels deep", "depth"),
            (len(self.children) + more > limits.count, f"{limits.count} in a turn", "count"),
            (len(self._births) + more > limits.per_minute, f"{limits.per_minute} a minute", "per_minute"),
        ):
            if reached:
                raise ToolError(f"Child agents are limited to {what} (the setting children.{setting}).")

    async def spawn(self, brief: Brief) -> Child:
        """A child of the acting agent. It does nothing until it is run, which has to be within the turn."""
        kit, parent = self._kit, self._kit.agent
        mind = await kit.mind(brief.model)
        self.require_room(1)
        self._born += 1
        self._births.append(time.monotonic())
        name, limits, above = f"a{self._born}", kit.config.settings.children, parent.route
        branch, history, gate = Branch(name, kit.journal), History(), above.gate
        history.turn, history.call_ids = parent.loop.history.turn - 1, parent.loop.history.call_ids
        if brief.read_only:
            gate = copy.copy(gate)
            gate.settings = structs.replace(gate.settings, read_only=True)
        closed = _MAIN_ONLY + _STARTS_CHILDREN * (parent.depth + 1 >= limits.depth)
        allowed = {"describe", *(above.tools if brief.tools is None else brief.tools)}
        tools = {key: tool for key, tool in above.tools.items() if key in allowed and key not in closed}
        tools |= {tool.spec.name: tool for tool in brief.extra}
        instructions = Instructions(gate.folder, above.redactor, gate.hides)
        route = replace(above, tools=tools, journal=branch, gate=gate, instructions=instructions, agent=name)

        settings = structs.replace(kit.config.settings, max_time=None)
        bounds, meter = Bounds(settings, parent.loop.bounds), Meter(mind.facts.window, mind.facts.has_price)
        room = Room(history, above.ledger.book.standing)
        room.window, room.most_output = mind.facts.window, settings.max_output_tokens
        other = mind.name * (mind.name != kit.main.mind.name)
        stepper = Stepper(
            mind.provider,
            mind.facts.price,
            branch,
            history,
            room,
            bounds,
            settings.detectors,
            above.hooks,
            above.redactor.text,
            stands_in=other,
        )
        loop = Loop(branch, history, stepper, route, bounds, meter, above.redactor.text, above.ledger.book.paths)
        child = Child(Agent(name, loop, route, mind, parent.depth + 1, parent), brief.title)
        branch.watchers += [history.apply, meter.apply, loop.apply, instructions.apply]
        assert kit.main.loop.history.configured
        only_reads = "You can only read." * brief.read_only
        system = filter(None, [kit.main.loop.history.configured.system, _CHILD, only_reads, brief.persona])
        branch.record(Configured(mind.name, scrub("\n\n".join(system)), route.offered))
        self.children.append(child)
        return child
