"""The interface between a feature and its session."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from agent_tui._agent.agent import ACTING, Agent, ModelHandle
from agent_tui._agent.authorizer import Origin, Refusal
from agent_tui._agent.context.history import History
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.step import Runaway
from agent_tui._agent.subagents import Subagents
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._ledger.values import UndoHandler
from agent_tui._policy.policy import Decision, Policy
from agent_tui._protocol.commands import Answer, Command
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import BudgetError, ProviderError, ToolError
from agent_tui._protocol.events import (
    Card,
    Event,
    Noted,
    Notice,
    ProgressView,
    Record,
    Replied,
    ToolCalled,
    ToolResult,
    undelegated,
)
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.messages import Call, Image, Request, UserMessage
from agent_tui._protocol.text import scrub
from agent_tui._session.parts import SessionParts
from agent_tui._session.responses import Perform, Show, Slash, SlashResult
from agent_tui._session.view import SessionView
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._tools.define import ToolContext

if TYPE_CHECKING:
    from agent_tui._session.opening import SessionOpener
    from agent_tui._session.session import Session

T = TypeVar("T")


class FeatureContext(SessionView):
    """All that a feature may use of a session. Every request made here is metered, and every call is checked.

    Tools are shared by the main agent and its children. "The acting agent" is the one whose call is running.
    """

    def __init__(self, parts: SessionParts, session: "Session") -> None:
        super().__init__(parts)
        self._session = session
        self._shared: dict[type, Any] = {}

    # Facts about the session.

    @property
    def session_id(self) -> str:
        return self._session.id

    @property
    def folder(self) -> Folder:
        return self._parts.tool_context.folder

    @property
    def redactor(self) -> Redactor:
        return self._parts.store.redactor

    @property
    def tool_context(self) -> ToolContext:
        """What a tool is built with."""
        return self._parts.tool_context

    @property
    def environment(self) -> dict[str, str]:
        """The variables that commands get. The providers' keys are not among them."""
        return self._parts.environment

    @property
    def resources(self) -> AsyncExitStack:
        """What is pushed here is closed with the session."""
        return self._parts.resources

    @property
    def sandbox(self) -> Sandbox:
        return self._parts.sandbox

    @property
    def attended(self) -> bool:
        """Whether there is somebody to answer cards."""
        return self._parts.approvals.attended

    @property
    def on_screen(self) -> bool:
        """Whether the app or plain mode holds the session, rather than a program."""
        return self._session.on_screen

    @property
    def busy(self) -> bool:
        """Whether a turn or an undo is running, or a card is waiting."""
        return self._session.busy or self._session.card is not None

    @property
    def in_turn(self) -> bool:
        return self._session.can_steer

    @property
    def turn(self) -> int:
        """The number of the running turn, or of the last one."""
        return self._parts.main.loop.history.turn

    @property
    def answer(self) -> str:
        """The main agent's latest text in this turn."""
        return self._parts.main.loop.said or ""

    def set_answer(self, text: str) -> None:
        """Replace the turn's answer so far, without adding to the history."""
        self._parts.main.loop.said = text

    @property
    def model_options(self) -> Mapping[str, str | None]:
        """The options with which another session would reach this one's model."""
        return self._parts.models.current.reached_by

    @property
    def main_model(self) -> ModelHandle:
        return self._parts.main.model_handle

    @property
    def main_tools(self) -> dict[str, Tool]:
        """The main agent's tools, for a feature whose tools come and go whichever agent is acting."""
        return self._parts.main.tool_runner.tools

    @property
    def main_policy(self) -> Policy:
        """The main agent's policy, for judging what outlives the call that started it."""
        return self._parts.main.tool_runner.policy

    def journal_position(self) -> int:
        """Where the next record will be stored. It only grows."""
        return self._parts.store.journal.length()

    def records_from(self, position: int) -> Iterator[Record]:
        """Read the journal's records, from such a position on."""
        return (record for _, _, record in self._parts.store.journal.read(position))

    # The acting agent.

    @property
    def _agent(self) -> Agent:
        return ACTING.get() or self._parts.main

    @property
    def agent_id(self) -> str:
        """A child's name, such as a1. The main agent's is empty."""
        return self._agent.id

    @property
    def depth(self) -> int:
        """How many agents are above the acting one."""
        return self._agent.depth

    @property
    def model(self) -> ModelHandle:
        return self._agent.model_handle

    @property
    def history(self) -> History:
        """The conversation, for reading."""
        return self._agent.loop.history

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self._agent.tool_runner.tools

    @property
    def policy(self) -> Policy:
        """For asking what would be allowed. A feature does not change it."""
        return self._agent.tool_runner.policy

    # Adding to the session.

    def add_tool(self, *tools: Tool) -> None:
        """Give the acting agent these tools. Each takes the place of one with its name."""
        self._agent.tool_runner.tools.update((tool.spec.name, tool) for tool in tools)

    def remove_tool(self, *names: str) -> None:
        for name in names:
            self._agent.tool_runner.tools.pop(name, None)

    def add_command(self, name: str, usage: str, help: str, run: Callable[[str], SlashResult]) -> None:
        """Add the slash command /name. `run` gets what follows the name, as it was typed."""
        self._parts.slashes[name] = Slash(name, usage, help, lambda _, argument: run(argument))

    @property
    def command_names(self) -> set[str]:
        """The names and aliases that slash commands have taken."""
        return {name for slash in self._parts.slashes.values() for name in (slash.name, *slash.aliases)}

    @property
    def prompt(self) -> list[str]:
        """Further paragraphs of the system prompt. Append while the session opens: later ones are not read."""
        return self._parts.prompt

    @property
    def hooks(self) -> Hooks:
        """The functions that run around the acting agent's calls and requests. Append to add one."""
        return self._agent.tool_runner.hooks

    @property
    def undo_handlers(self) -> dict[str, UndoHandler]:
        """What takes back a change that is not to a file, by the prefix of the change's name."""
        return self._parts.store.ledger.undo_handlers

    def share(self, state: object) -> None:
        """Keep an object for the session, so that `shared` finds it by its type."""
        self._shared[type(state)] = state

    def shared(self, kind: type[T], make: Callable[[], T] | None = None) -> T:
        """The object of this type that was shared. If there is none yet, `make` makes it."""
        if make and kind not in self._shared:
            self._shared[kind] = make()
        found: T = self._shared[kind]
        return found

    # Being called.

    def subscribe(self, watcher: Callable[[Event], None], *, live: bool = False) -> None:
        """See every record, those of a resumed session too. With `live`, see new events only, deltas included."""
        self._parts.store.journal.watch(watcher, live=live)

    def on_start(self, callback: Callable[[], None]) -> None:
        """Once a front end has shown the past and is watching."""
        self._parts.on_start.append(callback)

    def before_turn(self, callback: Callable[[], Awaitable[None]]) -> None:
        """Before each turn's first request. Tools that it adds or removes count for that request."""
        self._parts.before_turn.append(callback)

    def before_child_works(self, callback: Callable[[], Awaitable[None]]) -> None:
        """Before a child's first request for a task. The child is then the acting agent."""
        self._parts.subagents.before_work.append(callback)

    def between_steps(self, callback: Callable[[], None]) -> None:
        """Before each step of the acting agent. Only then can a note from elsewhere join its history."""
        self._agent.loop.between.append(callback)

    def when_model_finishes(self, callback: Callable[[], Awaitable[bool]]) -> None:
        """When the acting agent would end its turn. To send it back to work, leave a note and return True."""
        self._agent.loop.at_end.append(callback)

    def when_turn_closes(self, callback: Callable[[], Awaitable[None]]) -> None:
        """At the end of each of the acting agent's turns, however it ends. A cancel waits for it."""
        self._agent.loop.closing.append(callback)

    def after_turn(self, callback: Callable[[], Awaitable[object]]) -> None:
        """After each turn that was not stopped and did not fail."""
        self._parts.main.loop.afterwards.append(callback)

    def set_driver(self, drive: Callable[[str], Awaitable[TurnEnd]] | None) -> Agent:
        """Have `drive` work on each message in place of our loop. It does the loop's job, so it gets the agent."""
        self._parts.main.loop.driver = drive
        return self._parts.main

    def set_standing_work(self, find: Callable[[], Callable[[], Awaitable[TurnEnd]] | None]) -> None:
        """Have `find` asked at each plain message. Work that it returns is done in place of the model's steps."""
        self._parts.main.loop.standing_work = find

    # Working.

    def send(self, command: Command | Perform) -> None:
        """Start a turn, as a front end would."""
        self._session.send(command)

    async def pursue(self, text: str) -> TurnEnd:
        """Within a turn, let the main agent work on what its history ends with, which is `text`."""
        return await self._parts.main.loop.pursue(text)

    async def call(self, tool: str | Tool, arguments: dict[str, Any], origin: Origin = "model") -> ToolResult:
        """Make a call that is in no reply, and so not in the model's history. A `Tool` is for this call alone.

        Do not use it inside a call that changes something: it would wait for that call to end.
        """
        agent = self._agent
        runner = agent.tool_runner
        if isinstance(tool, Tool):
            runner = replace(runner, tools={**runner.tools, tool.spec.name: tool})
            tool = tool.spec.name
        call = _new_call(tool, arguments)
        runner.journal.record(ToolCalled(call.id, call.name, call.arguments))
        [(_, result)] = await runner.run([call], agent.loop.history.turn, Repeats(), origin)
        return result

    async def check(self, tool: str, arguments: dict[str, Any]) -> tuple[Intent, Decision]:
        """Find out what policy says of a call, without running it. An invalid or denied one raises `ToolError`."""
        try:
            return await self._agent.tool_runner.authorizer.check(_new_call(tool, arguments))
        except Refusal as refusal:
            raise ToolError(str(refusal)) from refusal

    async def ask(self, system: str, text: str, model: str = "") -> Replied:
        """Send one request in a fresh context, with no tools. Raises `BudgetError` or `ProviderError`.

        With no `model` named, it goes to the acting agent's.
        """
        handle = await self._parts.models.open(model) if model else self.model
        if spent := self.overspent():
            raise BudgetError(spent.detail)
        own = self._agent.loop.stepper
        stepper = replace(
            own,
            provider=handle.provider,
            price=handle.facts.price,
            stands_in=handle.name if model else own.stands_in,
        )
        request = Request(scrub(system), (), (UserMessage(self.redacted(text)),))
        try:
            return await stepper.ask(request, aside=True)
        except Runaway:
            raise ProviderError("The model repeated itself without end.", "broken") from None

    async def ask_user(self, card: Card) -> Answer | None:
        """Show a card that is about no call. None where there is nobody to answer."""
        return await self._parts.approvals.question(card)

    @property
    def subagents(self) -> Subagents:
        """Starts child agents, and lists those of this turn."""
        return self._parts.subagents

    @property
    def open_session(self) -> "SessionOpener":
        """Opens another session, with the same features."""
        return self._parts.open_session

    def acting_agent(self) -> Agent:
        """The agent itself, for a feature that runs calls under narrower rights than it has."""
        return self._agent

    # The budget.

    def overspent(self) -> TurnEnd | None:
        """How the turn has to end, if the cap on tokens or dollars is reached."""
        return self._parts.limits.overspent()

    def pay_for(self, other: "FeatureContext") -> None:
        """Count what another session spends in this one's meter, and stop it at this one's caps."""

        def count(event: Event) -> None:
            reply = undelegated(event)
            if isinstance(reply, Replied):
                aside = structs.replace(reply, parts=(), aside=True)
                self._parts.limits.spend(aside)
                self.record(aside)

        def stop_at_the_cap() -> None:
            if spent := self.overspent():
                raise BudgetError(spent.detail)

        other.subscribe(count, live=True)
        other.between_steps(stop_at_the_cap)

    def clock_paused(self) -> AbstractContextManager[None]:
        """Time spent in here, such as waiting for the user, does not count against the turn's cap."""
        return self._parts.limits.paused()

    # Changes.

    @property
    def changes(self) -> EffectIndex:
        """What the session has changed, for reading."""
        return self._parts.store.ledger.effect_index

    def saved_copy(self, digest: str) -> bytes:
        """A file's earlier content, unredacted, by the digest that a change has of it."""
        return self._parts.store.copies.read(digest)

    @property
    def sees_changes(self) -> bool:
        """False where the folder is not tracked, so that what a command changed is unknown."""
        return not self._parts.store.ledger.tracker.off

    @asynccontextmanager
    async def recording(self, call: str, intent: Intent) -> AsyncIterator[str]:
        """Record what the processes started in here change, as an effect of that call. Yields the effect's id."""
        ledger = self._parts.store.ledger
        async with ledger.recording(call, self.history.turn, await ledger.assessed(intent)) as recording:
            yield recording.effect

    async def sync_changes(self) -> None:
        """Bring `changes` up to date with what background jobs have done."""
        await self._parts.store.ledger.tracker.sync()

    # Telling the model, the user and the journal.

    def redacted(self, text: str) -> str:
        return scrub(self.redactor.text(text))

    def note(self, text: str, images: tuple[Image, ...] = ()) -> None:
        """Tell the acting agent's model something before its next step."""
        self._agent.show(scrub(text), tuple(map(self._agent.fitted, images)))

    def report(self, text: str) -> None:
        """Give Markdown as the turn's answer. The model hears of it."""
        self._agent.tool_runner.journal.record(Noted(self.redacted(text), report=True))

    def emit(self, event: Event) -> None:
        """Show an event, such as a notice, without storing it."""
        self._parts.store.journal.emit(event)

    def record(self, record: Record) -> None:
        """Store a record in the journal, and show it. Not while the session opens."""
        self._parts.store.journal.record(record)

    def show_afterwards(self, show: Show) -> None:
        """Have the app or plain mode open a view when this turn has ended."""
        self._session.offered = show

    def warn_at_start(self, notices: Sequence[Notice]) -> None:
        """Add to what a front end shows once the session is open."""
        self._parts.notices.extend(notices)

    def show(self, view: ProgressView) -> None:
        """Show how far longer work has got. The finished view is stored."""
        view = structs.replace(view, title=self.redacted(view.title))
        if not view.finished:
            self.emit(view)
            return
        rows = tuple(
            structs.replace(row, text=self.redacted(row.text), detail=self.redacted(row.detail)) for row in view.rows
        )
        self.record(structs.replace(view, rows=rows, summary=self.redacted(view.summary)))


def _new_call(name: str, arguments: dict[str, Any]) -> Call:
    return Call("k" + secrets.token_hex(6), name, arguments)
