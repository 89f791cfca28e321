"""The controller that stands between a screen and its session."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agent_tui._config.settings import Config, Start
from agent_tui._frontends.shared.commands import by_topic
from agent_tui._frontends.shared.completion import CommandHelp, Completer
from agent_tui._frontends.shared.pastes import shell_line
from agent_tui._frontends.shared.recall import Recall
from agent_tui._protocol.commands import Command, Mode, RunCommand, Send, SetApproval
from agent_tui._protocol.errors import AgentError, NoModelError, UsageError, describe
from agent_tui._protocol.events import Event, Notice

if TYPE_CHECKING:
    from agent_tui._session.responses import Perform, Reopen, SlashResult
    from agent_tui._session.session import Session

_SEARCHED_BYTES = 20_000_000


class SessionController:
    """Opens a session, sends it the user's input, and passes its events to `watchers`.

    The screen is up before the session, and may go on to another one. So imports of the session's code are lazy here.
    """

    def __init__(self, config: Config, demo: bool) -> None:
        self.config = config
        self.demo = demo
        self.session: Session | None = None
        self.watchers: list[Callable[[Event], None]] = []
        self.completer = Completer()
        self._scratch = ExitStack()
        self._last: Session | None = None
        """The latest session that was not the demo."""
        self._opening_mode: Mode | None = None
        self._chosen_mode: Mode | None = None
        """The mode that the user has switched to, which the next session keeps."""

    @property
    def opened(self) -> "Session":
        """The session, for code that only runs while one is open."""
        assert self.session
        return self.session

    @property
    def busy(self) -> bool:
        return self.session is not None and self.session.busy

    async def open(self, same: bool = True) -> AgentError | None:
        """Open a session, and return what went wrong, if anything. With `same`, the current one is opened again.

        If a saved session does not open, the current one comes back, with a notice of why.
        """
        await asyncio.to_thread(import_module, "agent_tui._features.registry")  # slow to load, so not on the event loop
        way_back = None
        if self.session and self.session is self._last:  # nothing of the demo is carried over
            way_back = self._carry_over(self.session, same)
        await self._close_session()
        problem = await self._open_session()
        if problem is None or isinstance(problem, NoModelError) or way_back is None or not self.config.start.resume:
            return problem
        self.config = replace(self.config, start=way_back)
        second_problem = await self._open_session()
        if second_problem is None:
            self.opened.notices.append(Notice(str(problem), "error"))
        return second_problem

    def _carry_over(self, session: "Session", same: bool) -> Start:
        """Keep what the next session needs of the one that is about to close, and return how to open that again."""
        if session.mode != self._opening_mode:
            self._chosen_mode = session.mode
        ephemeral = session.config.start.ephemeral
        if ephemeral or not session.store.entry.updated:
            return Start(ephemeral=ephemeral)
        again = Start(resume=session.id)
        if same:
            self.config = replace(self.config, start=again)
        return again

    async def _open_session(self) -> AgentError | None:
        from agent_tui._features import registry
        from agent_tui._frontends import demo

        try:
            if self.demo:
                config = self._scratch.enter_context(demo.demo_config(self.config.settings.theme))
                session = await registry.open_session(config, demo.demo_model(), attended=True)
                session.notices.append(Notice(demo.WELCOME, "warning"))
            else:
                model = await registry.choose_model(self.config)
                session = await registry.open_session(self.config, model, attended=True)
        except (AgentError, OSError) as error:
            return error if isinstance(error, AgentError) else UsageError(describe(error))
        self.session = session
        if not self.demo:
            self._take_over(session)
        session.subscribe(self._pass_on)
        slashes = session.slashes
        names = chain.from_iterable(by_topic(slashes).values())
        self.completer.commands = {name: CommandHelp(slashes[name].usage, slashes[name].help) for name in names}
        return None

    def _take_over(self, session: "Session") -> None:
        """Have a session go on from the last one: with what is left of the budget, and in the mode that was chosen."""
        if self._last:
            session.take_over_budget(self._last)
        if self._chosen_mode and not session.config.settings.read_only:
            session.send(SetApproval(self._chosen_mode))
        session.on_screen = True
        self._opening_mode = session.mode
        self._last = session

    def prepare(self, reopen: "Reopen") -> None:
        """Take the config of the session that a command wants opened. Raises `UsageError` if now is no time for it."""
        self.require_reopenable()
        if not self.demo:  # the demo's config names a scratch folder and home, which go with it
            self.config = reopen.config

    def use_model(self, config: Config) -> None:
        """Take the config of a model that has been set up, which ends the demo."""
        self.config = config
        self.demo = False

    def _pass_on(self, event: Event) -> None:
        for watcher in tuple(self.watchers):
            watcher(event)

    def opening_events(self, notice: Notice | None) -> Iterator[Event]:
        """What a session shows as it opens: its past, the front end's `notice`, and its own notices."""
        yield from self.opened.past()
        if notice:
            yield notice
        yield from self.opened.notices

    def require_idle(self) -> None:
        """Raise `UsageError` if a turn is running."""
        if self.busy:
            raise UsageError("Wait for the turn to end, or stop it with Esc.")

    def require_reopenable(self) -> None:
        """Raise `UsageError` if closing the session now would lose something."""
        self.require_idle()
        if self.session and self.config.start.ephemeral and self.session.store.effects:
            raise UsageError("This would end the unsaved session, and its undo with it. Leave and start again.")

    @cached_property
    def recall(self) -> Recall:
        return Recall(self.config)

    def remember(self, text: str) -> None:
        """Add a line to the folder's history of messages."""
        self.recall.add(text, save=not self.demo and not self.config.start.ephemeral)

    def message(self, text: str) -> Send | RunCommand:
        """What a line that is no slash command asks for: a message with its images or, after `!`, a shell command."""
        from agent_tui._frontends.shared.images import images_in

        if command := shell_line(text):
            return RunCommand(command)
        if text.startswith(" !"):  # the space only kept it from being a command
            text = text[1:]
        return Send(text, images_in(text, self.opened.config.folder))

    def send(self, command: "Command | Perform") -> None:
        self.opened.send(command)

    def run_slash(self, text: str) -> "SlashResult":
        from agent_tui._session.slash import run_slash

        return run_slash(self.opened, text)

    def next_mode(self) -> str:
        """Go on to the next approval mode, and return what to tell the user."""
        try:
            said = self.run_slash("/approve next")
        except UsageError as error:
            return str(error)
        return said.text if isinstance(said, Notice) else ""

    def can_steer(self, text: str) -> bool:
        """Whether a running turn would take this line. Commands, and messages with images, wait for its end."""
        from agent_tui._frontends.shared.images import image_files

        if self.session is None or not self.session.can_steer:
            return False
        return self.is_message(text) and not image_files(text, self.session.config.folder)

    def is_message(self, text: str) -> bool:
        """Whether a line is for the model, being neither a slash command nor a shell line."""
        return not (self.completer.is_command(text) or shell_line(text))

    def whole_result(self, evidence: str) -> str:
        """The text of a result, to search in, or nothing if it is gone."""
        with suppress(AgentError), self.opened.store.evidence.open(evidence) as reader:
            return reader.read(0, _SEARCHED_BYTES).decode(errors="replace")
        return ""

    def keep_image(self, data: bytes) -> Path:
        """Write a pasted image to a file that lasts until the session closes."""
        path = Path(self._scratch.enter_context(TemporaryDirectory(prefix="agent-tui-"))) / "pasted.png"
        path.write_bytes(data)
        return path

    def suggestion(self, after: str | None = None) -> str:
        """The demo's next message."""
        if not self.demo:
            return ""
        from agent_tui._frontends.demo import TOUR

        position = TOUR.index(after) + 1 if after else 0
        return TOUR[position] if position < len(TOUR) else ""

    async def _close_session(self) -> None:
        session = self.session
        self.session = None
        if session:
            await session.close()
        self._scratch.close()

    async def close(self) -> None:
        self.watchers.clear()
        await self._close_session()

    def farewell(self) -> str:
        """The line that says how to resume the session, if it was saved."""
        if self.session is None or self.demo:
            return ""
        entry = self.session.store.entry
        if not (entry.path and entry.updated):
            return ""
        return f"To go on with this session: agent-tui --resume {entry.id}"
