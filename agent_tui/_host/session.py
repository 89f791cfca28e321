"""A session as front ends see it: commands in, events out."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import TypeVar

from agent_tui._config.settings import Config
from agent_tui._engine.approvals import Approvals
from agent_tui._engine.bounds import Bounds, Halt
from agent_tui._engine.loop import Work
from agent_tui._engine.meter import Meter, Tally
from agent_tui._host.archive import Archive, Report
from agent_tui._host.models import choose_model, switched
from agent_tui._host.responses import Perform, Slash
from agent_tui._host.thinking import Thinking
from agent_tui._kit.family import Family
from agent_tui._kit.kit import Kit
from agent_tui._policy.gate import Gate
from agent_tui._protocol.commands import (
    Answer,
    Cancel,
    Command,
    Compact,
    Revert,
    Rewind,
    RunCommand,
    Send,
    SetApproval,
    Steer,
)
from agent_tui._protocol.errors import StoreError, ToolError, UsageError, describe
from agent_tui._protocol.events import (
    Activity,
    Card,
    Event,
    Notice,
    Reverted,
    Reverting,
    RevertReported,
    Rewound,
    TurnStarted,
)
from agent_tui._protocol.messages import Call, Image
from agent_tui._protocol.text import count, one_line, scrub
from agent_tui._tools.jobs import Jobs
from agent_tui._workspace.ripgrep import ripgrep

__all__ = ["Halt", "Session", "Tally"]

T = TypeVar("T")
_FORCE_REASON = "It has changed since, and the two changes cannot be merged."
_AGAIN_SECONDS = 10
_COMPLETED_FILES = 200_000
_GO_ON = "Continue from where you were stopped."


def _reported(report: Report) -> RevertReported:
    return RevertReported(report.headline, tuple(report.lines()), report.complete)


@dataclass
class Session:
    """`notices` are what the user should know from the start."""

    config: Config
    model: str
    archive: Archive
    thinking: Thinking
    gate: Gate
    jobs: Jobs
    notices: list[Notice]
    bounds: Bounds
    _approvals: Approvals
    kit: Kit
    family: Family
    protection: asyncio.Task[str]
    """The name of the sandbox, once it is known."""
    slashes: dict[str, Slash]
    on_start: list[Callable[[], None]] = field(default_factory=list)
    """Called once a front end has shown the past and is watching."""
    parts: list[object] = field(default_factory=list)
    """What features keep for the session, one of each type."""
    on_screen: bool = False
    """It is the app or plain mode that holds it, and no program."""
    returning: Call | None = None
    busy: bool = False
    _stopped: float = 0
    _task: asyncio.Task[None] | None = None

    @property
    def id(self) -> str:
        return self.archive.entry.id

    @property
    def meter(self) -> Meter:
        return self.thinking.meter

    @property
    def approval(self) -> str:
        return self.gate.mode

    @property
    def card(self) -> Card | None:
        """The card that waits for an answer."""
        return self._approvals.open

    def start(self) -> None:
        """For a front end that has shown the past and is watching."""
        if call := self.returning:
            self.returning = None
            self.archive.journal.emit(
                Notice("This call was waiting for your answer. Its target has been checked again.")
            )
            self.perform(partial(self.thinking.loop.ask_again, call, partial(self._prepare, call.name)))
        for start in self.on_start:
            start()

    def part(self, kind: type[T]) -> T:
        return next(each for each in self.parts if isinstance(each, kind))

    def offer(self, *slashes: Slash) -> None:
        self.slashes.update((slash.name, slash) for slash in slashes)

    def watch(self, watcher: Callable[[Event], None]) -> None:
        self.archive.journal.watch(watcher, live=True)

    def past(self) -> Iterator[Event]:
        """What has happened so far, as a watcher would have seen it but for the deltas."""
        records = (record for _, _, record in self.archive.journal.read() if not isinstance(record, Reverting))
        for _, group in groupby(records, lambda record: record.batch if isinstance(record, Reverted) else None):
            undos = list[Reverted]()
            for event in group:
                undos += [event] if isinstance(event, Reverted) else []
                yield event
            if undos:
                yield _reported(Report(undos[0].direction, tuple(step for undo in undos for step in undo.steps)))

    def send(self, command: Command | Perform) -> None:
        """Returns at once. Turns and undos run one at a time, and a new one withdraws an open offer."""
        match command:
            case Answer():
                self._approvals.answer(command)
            case Cancel():
                # One stop at a time, so that clean-up is left alone; but a library may have swallowed the last.
                if self._task and (not self._task.cancelling() or time.monotonic() > self._stopped + _AGAIN_SECONDS):
                    self._stopped = time.monotonic()
                    # Deferred, so that a turn that was only just sent still starts and ends with its `Done`.
                    asyncio.get_running_loop().call_soon(self._task.cancel)
            case Send():
                if command.images and self.thinking.facts.images is False:
                    raise UsageError(f"{self.model} does not take images.")
                self.perform(partial(self.turn, command.text, command.images))
            case Perform():
                self.perform(partial(self.turn, command.text, work=command.work))
            case Steer():
                if not self.thinking.steer(scrub(command.text)):
                    self.perform(partial(self.turn, command.text))
            case RunCommand():
                self._list(f"!{command.command}")
                self.perform(partial(self.thinking.loop.command_turn, scrub(command.command)))
            case SetApproval():
                self.gate.mode = command.mode
            case Compact():
                self.perform(partial(self.thinking.compact, command.focus))
            case Rewind():
                self.perform(partial(self._rewind, command))
            case Revert():
                self.perform(partial(self._revert, command))

    async def switch_model(self, **options: str | None) -> None:
        """Go on with other model options. Where that fails, the model stays as it was."""
        if self.busy:
            raise UsageError("Wait for the turn to end, or stop it with Esc.")
        name = options["model"] if set(options) == {"model"} else None
        config = switched(self.config, name, self.thinking.used) if name else self.config.reloaded(**options)
        model = await choose_model(config)
        self.kit.resources.push_async_callback(model.close)
        self.archive.redactor.learn(model.keys)
        await self.thinking.use(model, config)
        self.config, self.model = config, model.name
        self.kit.config, self.kit.main.mind = config, model.mind
        for text in model.notices:
            self.archive.journal.emit(Notice(text, "warning"))

    async def files(self) -> list[str]:
        """The folder's files, for completion."""
        root, found = self.config.folder, []
        with suppress(ToolError):
            async with aclosing(ripgrep(["--files", "--null"], root, b"\0")) as records:
                async for record in records:
                    found.append(os.fsdecode(record))
                    if len(found) == _COMPLETED_FILES:
                        break
        return found

    async def idle(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def close(self) -> None:
        while self._task and not self._task.done():
            self.send(Cancel())
            await asyncio.wait([self._task], timeout=0.5)
        await self.kit.resources.aclose()

    def perform(self, work: Callable[[], Awaitable[object]]) -> None:
        """Run `work` as the session's one task, which `Cancel` stops."""
        previous = self._task
        if self._approvals.open and self._approvals.open.call is None:
            self.send(Answer(self._approvals.open.id, "decline"))

        async def run() -> None:
            try:
                if previous and not previous.done():
                    await previous
                await work()
            except Exception as error:
                self.archive.journal.emit(Notice(describe(error), "error"))
            finally:
                if self._task is asyncio.current_task():
                    self._set_busy(False)

        self._task = asyncio.create_task(run())
        self._set_busy(True)

    def _set_busy(self, busy: bool) -> None:
        if self.busy != busy:
            self.busy = busy
            self.archive.journal.emit(Activity(busy))

    async def _offer(self, card: Card) -> bool:
        """Ask a yes or no, without keeping the user from doing something else."""
        if not self._approvals.attended or self._task is not asyncio.current_task():
            return False
        asyncio.get_running_loop().call_soon(self._set_busy, False)
        if accepted := (await self._approvals.ask(card)).choice == "approve":
            self._set_busy(True)
        return accepted

    def _list(self, title: str) -> None:
        with suppress(StoreError):  # the turn meets the same fault, and reports it
            self.archive.entry.touch(one_line(self.archive.redactor.text(title.strip(), "output"), 80))

    async def _prepare(self, unless_there: str = "") -> None:
        """Nothing is waited for if the tool `unless_there` is at hand."""
        for prepare in () if unless_there in self.kit.main.route.tools else self.kit.before_turn:
            await prepare()

    async def turn(self, text: str, images: tuple[Image, ...] = (), work: Work | None = None) -> Halt:
        """One turn, with its top-ups. For work that is being performed."""
        self._list(text := scrub(text))
        loop = self.thinking.loop

        async def prepared() -> Halt:
            await self._prepare()
            self.thinking.offer_tools()
            return await (work() if work else loop.pursue(text))

        halt = await loop.turn(text, images=images, work=prepared)
        while halt.top_up and await self._offer(
            Card("top-up", f"Go on with {halt.top_up} more?", halt.detail, yes="top up", no="stop here")
        ):
            self.bounds.top_up()
            halt = await loop.turn(_GO_ON, resumed=True, work=work)
        return halt

    def messages(self) -> list[TurnStarted]:
        """The user's messages that are still part of the conversation, to rewind to."""
        found: list[TurnStarted] = []
        for _, _, record in self.archive.journal.read():
            if isinstance(record, TurnStarted) and not record.resumed:
                found.append(record)
            elif isinstance(record, Rewound):
                found = [message for message in found if message.turn < record.turn]
        return found

    async def _rewind(self, request: Rewind) -> None:
        message = next((each for each in self.messages() if each.turn == request.turn), None)
        if message is None:
            raise UsageError(f"The conversation has no turn {request.turn} to go back to.")
        await self.archive.ledger.tracker.catch_up()
        reverts = self.archive.ledger.book.way_back(request.turn) if request.what != "conversation" else []
        if reverts and not await self._is_meant(reverts[0]):
            return
        if request.what != "files":
            self.archive.journal.record(Rewound(message.turn, "!" * message.command + message.text))
        for revert in reverts:
            await self._carry_out(revert, forgotten=request.what == "both")
        if request.what != "conversation" and not reverts:
            self.archive.journal.emit(Notice("No file has been changed since that message."))

    def require_writable(self) -> None:
        if self.config.settings.read_only:
            raise UsageError("The session is read-only, so no file is changed. `agent-tui undo` and `redo` still work.")

    async def _revert(self, request: Revert) -> None:
        if await self._is_meant(request):
            await self._carry_out(request)

    async def _is_meant(self, request: Revert) -> bool:
        """Asks before an undo of changes that may be the user's own."""
        self.require_writable()
        if request.direction != "undo" or request.force or not self._approvals.attended:
            return True
        if not (doubtful := await self.archive.ledger.uncertain(request)):
            return True
        card = Card(
            "uncertain",
            f"Undo the changes to {count(len(doubtful), 'file')} that may be your own?",
            "They were seen during a long command or a background job, or found after a crash.",
            detail="\n".join(map(one_line, doubtful[:1000])),
            undo="/redo brings back all that undo removes. /undo --except PATH leaves out a single file.",
            undoable=True,
            yes="undo",
            no="leave them",
        )
        if not (meant := await self._offer(card)):
            self.archive.journal.emit(Notice("Nothing was undone."))
        return meant

    async def _carry_out(self, request: Revert, forgotten: bool = False) -> None:
        """`forgotten` is for changes of which the model no longer knows."""
        report = await self.archive.ledger.revert(request, by_model=forgotten)
        self.archive.journal.emit(_reported(report))
        if request.force or not report.conflicts:
            return
        paths = list(dict.fromkeys(one_line(step.path) for step in report.conflicts))
        opposite = "redo" if request.direction == "undo" else "undo"
        card = Card(
            "force",
            f"{request.direction.capitalize()} {count(len(paths), 'file')} anyway?",
            _FORCE_REASON if report.conflicts[0].detail.endswith("since") else one_line(report.conflicts[0].detail),
            detail="\n".join(paths),
            undo=f"Your version is saved first, and /{opposite} brings it back.",
            undoable=True,
            yes="overwrite",
            no="keep mine",
        )
        if await self._offer(card):
            effects = tuple(dict.fromkeys(step.effect for step in report.conflicts))
            await self._carry_out(Revert(request.direction, effects, excepted=request.excepted, force=True), forgotten)
