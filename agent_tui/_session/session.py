"""A session as front ends see it: commands in, events out."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import STOPPED_BEFORE, Work
from agent_tui._agent.meter import Tally
from agent_tui._config.error_log import traced
from agent_tui._config.rules import Rule
from agent_tui._ledger.report import Report
from agent_tui._protocol.commands import (
    Answer,
    Cancel,
    Command,
    Compact,
    Mode,
    Revert,
    Rewind,
    RunCommand,
    Send,
    SetApproval,
    Steer,
)
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import Activity, Card, Done, Event, Notice, Revoked, TurnStarted
from agent_tui._protocol.messages import Call, Image, ResultMessage
from agent_tui._protocol.text import one_line, scrub
from agent_tui._session.configuring import record_settings, use_model
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.parts import SessionParts
from agent_tui._session.responses import Perform, Show, Slash
from agent_tui._session.reverting import Reverter
from agent_tui._session.view import SessionView
from agent_tui._system.project_files import file_names
from agent_tui._system.threads import finish

__all__ = ["Session", "Tally", "TurnEnd"]

_CANCEL_AGAIN_SECONDS = 10
_COMPLETED_FILES = 200_000
_GO_ON = "Continue from where you were stopped."


class Session(SessionView):
    """One open conversation: takes commands, runs turns and emits events. `async with` closes it."""

    def __init__(self, parts: SessionParts) -> None:
        super().__init__(parts)
        self._journal = parts.store.journal
        self._loop = parts.main.loop
        self._reverter = Reverter(parts, self._confirm)
        self._task: asyncio.Task[None] | None = None
        self._cancelled_at = 0.0
        self.context = FeatureContext(parts, self)
        """For a program that starts a feature's work itself."""
        self.on_screen = False
        """Set by the app and by plain mode."""
        self.busy = False
        self.offered: Show | None = None
        """A view that the last turn left for the front end to open."""
        self.returning: Call | None = None
        """The call whose card was open at a crash. `start` asks about it again."""

    def take_offered(self) -> Show | None:
        """Return the view that is to be opened, once."""
        show = self.offered
        self.offered = None
        return show

    # Queries.

    @property
    def id(self) -> str:
        return self._parts.store.entry.id

    @property
    def model(self) -> str:
        return self._parts.main.model_handle.name

    @property
    def mode(self) -> Mode:
        """What the footer shows: `read-only`, or else `approval`."""
        return self._parts.policy.shown_mode

    @property
    def card(self) -> Card | None:
        """The card that waits for an answer."""
        return self._parts.approvals.open

    @property
    def notices(self) -> list[Notice]:
        """What the user should be told when the session opens."""
        return self._parts.notices

    @property
    def protection(self) -> asyncio.Task[str]:
        """The name of the sandbox, once it is known."""
        return self._parts.protection

    @property
    def sandboxed(self) -> bool | None:
        """Whether commands have a sandbox, or None until that is known."""
        return bool(self._parts.sandbox.kind) if self.protection.done() else None

    @property
    def slashes(self) -> Mapping[str, Slash]:
        return self._parts.slashes

    @property
    def allow_rules(self) -> Sequence[Rule]:
        return self._parts.policy.allow

    @property
    def deny_rules(self) -> Sequence[Rule]:
        return self._parts.policy.deny

    @property
    def can_steer(self) -> bool:
        """Whether a turn is running that would hear a `Steer`."""
        return self._loop.steering is not None

    def hides(self, path: Path) -> bool:
        """Whether the model may not read this file."""
        return self._parts.policy.hides(path)

    def model_copy(self, evidence: str) -> str | None:
        """What the model's context has of a result by now, if it is still there."""
        for unit in self._loop.history.units:
            for message in unit.messages:
                if isinstance(message, ResultMessage) and unit.evidence.get(message.id) == evidence:
                    return message.content
        return None

    def messages(self) -> list[TurnStarted]:
        """The user's messages that are still part of the conversation, to rewind to."""
        return self._reverter.messages()

    def require_writable(self) -> None:
        """Raise `UsageError` if the session is read-only."""
        self._reverter.require_writable()

    async def files(self) -> list[str]:
        """The folder's files, for completion."""
        return await asyncio.to_thread(list, islice(file_names(self.config.folder), _COMPLETED_FILES))

    # Events out.

    def subscribe(self, watcher: Callable[[Event], None]) -> None:
        """Have `watcher` called with every event from now on."""
        self._journal.watch(watcher, live=True)

    def notify(self, notice: Notice) -> None:
        """Show a notice to all watchers."""
        self._journal.emit(notice)

    # Commands in.

    def start(self) -> None:
        """Begin, once the front end has shown the past and has subscribed."""
        if call := self.returning:
            self.returning = None
            self.notify(Notice("This call was waiting for your answer. Its target has been checked again."))
            self._begin(self._ask_again, call)
        for start in self._parts.on_start:
            start()

    def skip_returning(self) -> None:
        """Close the call whose card was open at a crash, for a program that does not `start` the session."""
        if call := self.returning:
            self.returning = None
            self._parts.main.tool_runner.skip([call], STOPPED_BEFORE)

    def send(self, command: Command | Perform, *, caller: str = "") -> None:
        """Act on a command, and return at once. `caller` says on whose behalf a program starts a turn.

        Turns and undos run one at a time. A new one withdraws an offer that is open, such as a top-up.
        """
        match command:
            case Send():
                if command.images and not self._parts.main.sees_images:
                    raise UsageError(f"{self.model} does not take images.")
                self._begin(self._turn, command.text, images=command.images, caller=caller)
            case Perform():
                self._begin(self._turn, command.text, work=command.work, caller=caller)
            case Steer() if self._loop.steering is not None:
                self._loop.steering.append(scrub(command.text))
            case Steer():
                self._begin(self._turn, command.text, caller=caller)
            case RunCommand():
                self._set_title(f"!{command.command}")
                self._begin(self._loop.command_turn, scrub(command.command))
            case Answer():
                self._parts.approvals.answer(command)
            case Cancel():
                self._cancel()
            case SetApproval():
                self._parts.policy.switch(command.mode)
                record_settings(self._parts)
            case Compact():
                self._begin(self._compact, command.focus)
            case Rewind():
                self._begin(self._reverter.rewind, command)
            case Revert():
                self._begin(self._reverter.revert, command)

    async def run(self, command: Command | Perform) -> Done | None:
        """Send a command and wait for its end. None if it started no turn."""
        last = None

        def watch(event: Event) -> None:
            nonlocal last
            if isinstance(event, Done):
                last = event

        self.subscribe(watch)
        try:
            self.send(command)
            await self.idle()
        finally:
            self._journal.unwatch(watch)
        return last

    async def revert(self, request: Revert) -> Report:
        """Undo or redo with no card, for a program that reads the report itself."""
        self.require_writable()
        return await self._parts.store.ledger.revert(request)

    def revoke(self, rule: Rule) -> None:
        """Withdraw a rule that a card added."""
        self._parts.policy.revoke(rule)
        self._journal.record(Revoked(str(rule)))

    def take_over_budget(self, earlier: "Session") -> None:
        """Count what an earlier session has spent against this one's caps."""
        self._parts.limits.take_over(earlier._parts.limits)  # noqa: SLF001 (one of its own class)

    async def switch_model(self, **options: str | None) -> None:
        """Go on with other model options. If that fails, the model stays as it was."""
        if self.busy:
            raise UsageError("Wait for the turn to end, or stop it with Esc.")
        model = await self._parts.models.switch(options)
        await use_model(self._parts)
        for text in model.notices:
            self.notify(Notice(text, "warning"))

    async def idle(self) -> None:
        """Wait until nothing is running."""
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def close(self) -> None:
        while self._task and not self._task.done():
            self._cancel()
            await asyncio.wait([self._task], timeout=0.5)
        await self._parts.resources.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await finish(self.close())

    # A turn.

    async def _turn(self, text: str, *, images: tuple[Image, ...] = (), work: Work | None = None, caller: str) -> None:
        """Run one turn, and go on for as long as the user tops up a cap that it reaches."""
        text = scrub(text)
        self._set_title(text)
        if images:
            images = await asyncio.to_thread(lambda: tuple(map(self._parts.main.fitted, images)))
        end = await self._loop.turn(text, images=images, work=work, prepare=self._prepare_turn, caller=caller)
        while end.top_up and await self._confirm(_top_up_card(end)):
            self._parts.limits.top_up()
            end = await self._loop.turn(_GO_ON, resumed=True, work=work, caller=caller)

    async def _prepare_turn(self) -> None:
        await self._prepare_features()
        self._parts.main.offer_tools()

    async def _prepare_features(self) -> None:
        for prepare in self._parts.before_turn:
            await prepare()

    async def _ask_again(self, call: Call) -> None:
        # A tool that is missing may belong to an MCP server that is still starting.
        is_missing = call.name not in self._parts.main.tool_runner.tools
        await self._loop.ask_again(call, self._prepare_features if is_missing else None)

    async def _compact(self, focus: str) -> None:
        if not await self._loop.stepper.make_room(focus):
            raise UsageError("There is nothing to compact yet.")

    def _set_title(self, title: str) -> None:
        store = self._parts.store
        with suppress(StoreError):  # The turn meets the same fault, and reports it.
            store.entry.touch(one_line(store.redactor.text(title.strip(), "output"), 80))

    # The session's one task.

    def _begin(self, work: Callable[..., Awaitable[object]], /, *arguments: object, **options: object) -> None:
        """Run `work` once the task before it has ended. `Cancel` stops it."""
        if self.card and self.card.call is None:
            self._parts.approvals.answer(Answer(self.card.id, "decline"))
        self._task = asyncio.create_task(self._run_after(self._task, partial(work, *arguments, **options)))
        self._set_busy(True)

    async def _run_after(self, previous: asyncio.Task[None] | None, work: Callable[[], Awaitable[object]]) -> None:
        try:
            if previous and not previous.done():
                await previous
            await work()
        except Exception as error:
            self.notify(Notice(traced(error), "error"))
        finally:
            if self._task is asyncio.current_task():
                self._set_busy(False)

    def _cancel(self) -> None:
        if self._task is None:
            return
        # One cancel at a time, so that clean-up is left alone. But a library may have swallowed the last one.
        if self._task.cancelling() and time.monotonic() < self._cancelled_at + _CANCEL_AGAIN_SECONDS:
            return
        self._cancelled_at = time.monotonic()
        # Deferred, so that a turn that was only just sent still starts, and ends with its `Done`.
        asyncio.get_running_loop().call_soon(self._task.cancel)

    def _set_busy(self, busy: bool) -> None:
        if self.busy != busy:
            self.busy = busy
            self._journal.emit(Activity(busy))

    async def _confirm(self, card: Card) -> Answer | None:
        """Ask without keeping the user from doing something else. Returns the answer if it is a yes."""
        if not self._parts.approvals.attended or self._task is not asyncio.current_task():
            return None
        asyncio.get_running_loop().call_soon(self._set_busy, False)
        answer = await self._parts.approvals.ask(card)
        if answer.choice != "approve":
            return None
        self._set_busy(True)
        return answer


def _top_up_card(end: TurnEnd) -> Card:
    return Card("top-up", f"Go on with {end.top_up} more?", end.detail, yes="top up", no="stop here")
