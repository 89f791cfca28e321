"""A session as a feature sees it. Every way in here is metered, and every call takes the one route."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from agent_tui._config.settings import Config
from agent_tui._engine.admission import Origin, Refusal
from agent_tui._engine.repeats import Repeats
from agent_tui._engine.step import Runaway
from agent_tui._kit.agent import ACTING, Agent, Mind
from agent_tui._policy.gate import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import BudgetError, ProviderError, ToolError, UsageError
from agent_tui._protocol.events import Board, Noted, Replied, ToolCalled, ToolResult
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.messages import Call, Image, Request, UserMessage
from agent_tui._protocol.text import scrub
from agent_tui._store.journal import Journal
from agent_tui._tools.define import Bench


@dataclass
class Kit:
    """`minds` opens a model by its name. `environment` is that of commands, without the providers' keys."""

    config: Config
    journal: Journal
    bench: Bench
    main: Agent
    minds: Callable[[str], Awaitable[Mind]]
    environment: dict[str, str]
    resources: AsyncExitStack
    """Closed with the session."""
    prompt: list[str] = field(default_factory=list)
    """Further paragraphs of the system prompt. They are read when the session opens."""
    before_turn: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Tools that these add or remove are in the turn's first request."""

    @property
    def agent(self) -> Agent:
        """The one on whose behalf the running code acts."""
        return ACTING.get() or self.main

    @property
    def attended(self) -> bool:
        return self.main.route.approvals.attended

    def add(self, *tools: Tool) -> None:
        self.main.route.tools.update((tool.spec.name, tool) for tool in tools)

    async def call(self, tool: str | Tool, arguments: dict[str, Any], origin: Origin = "model") -> ToolResult:
        """A call that is in no reply, and so not in the model's history. A `Tool` is for this call alone.

        Not for use inside a call that changes something, which it would wait for.
        """
        agent, route = self.agent, self.agent.route
        if isinstance(tool, Tool):
            route, tool = replace(route, tools={**route.tools, tool.spec.name: tool}), tool.spec.name
        call = _call(tool, arguments)
        route.journal.record(ToolCalled(call.id, call.name, call.arguments))
        return (await route.run([call], agent.loop.history.turn, Repeats(), origin))[0][1]

    async def foresee(self, tool: str, arguments: dict[str, Any]) -> tuple[Intent, Decision]:
        """What policy says of a call, without running it. One that is invalid or denied raises `ToolError`."""
        try:
            return await self.agent.route.admission.foresee(_call(tool, arguments))
        except Refusal as refusal:
            raise ToolError(str(refusal)) from refusal

    async def mind(self, model: str) -> Mind:
        """With no name, the acting agent's. Raises `UsageError` for one whose cost the cap could not count."""
        mind = await self.minds(model) if model else self.agent.mind
        if self.config.settings.max_cost and self.main.mind.facts.has_price and not mind.facts.has_price:
            raise UsageError(
                f"The price of {mind.name} is unknown, so the cost cap could not hold. Give it in the setting prices."
            )
        return mind

    async def ask(self, system: str, text: str, model: str = "") -> Replied:
        """One request in a fresh context, with no tools. Raises `BudgetError` or `ProviderError`."""
        loop, mind = self.agent.loop, await self.mind(model)
        if halt := loop.bounds.overspent():
            raise BudgetError(halt.detail)
        stepper = replace(
            loop.stepper, provider=mind.provider, price=mind.facts.price, stands_in=mind.name * bool(model)
        )
        try:
            return await stepper.ask(Request(scrub(system), (), (UserMessage(self.redacted(text)),)), aside=True)
        except Runaway:
            raise ProviderError("The model repeated itself without end.", "broken") from None

    def redacted(self, text: str) -> str:
        return scrub(self.bench.redactor.text(text))

    def note(self, text: str, images: tuple[Image, ...] = ()) -> None:
        """Tell the acting agent's model something before its next step."""
        self.agent.route.journal.record(Noted(self.redacted(text), images=images))

    def report(self, text: str) -> None:
        """Give Markdown as the turn's answer. The model hears of it."""
        self.agent.route.journal.record(Noted(self.redacted(text), report=True))

    def show(self, board: Board) -> None:
        board = structs.replace(board, title=self.redacted(board.title))
        if board.finished:
            rows = tuple(
                structs.replace(row, text=self.redacted(row.text), detail=self.redacted(row.detail))
                for row in board.rows
            )
            self.journal.record(structs.replace(board, rows=rows, summary=self.redacted(board.summary)))
        else:
            self.journal.emit(board)


def _call(name: str, arguments: dict[str, Any]) -> Call:
    return Call("k" + secrets.token_hex(6), name, arguments)
