"""A front end's hold on a session: opening it after the first paint, opening it again, and closing it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agent_tui._config.settings import Config, Start
from agent_tui._frontends.shared.completion import Completer
from agent_tui._frontends.shared.recall import Recall
from agent_tui._protocol.commands import RunCommand, Send
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.events import Event, Notice

if TYPE_CHECKING:
    from agent_tui._session.responses import SlashResult
    from agent_tui._session.session import Session


class SessionController:
    def __init__(self, config: Config, demo: bool) -> None:
        self.config = config
        self.demo = demo
        self.session: Session | None = None
        self.watchers: list[Callable[[Event], None]] = []
        self.previous: str | None = None
        """The saved session that was open before this one."""
        self.completer = Completer()
        self._scratch = ExitStack()
        self._last: Session | None = None

    async def open(self, same: bool = True) -> AgentError | None:
        """Returns what went wrong, if anything did. With `same`, a session that is open is opened again."""
        await asyncio.to_thread(import_module, "agent_tui._features.registry")  # slow to load, so not on the event loop
        from agent_tui._features import registry
        from agent_tui._frontends import demo

        if same and self.session and self.session.store.entry.updated and not self.config.start.ephemeral:
            self.config = replace(self.config, start=Start(resume=self.session.id))
        if self.session and self.session.approval != self.config.settings.approve and not same:
            self.config = self.config.reloaded(approve=self.session.approval)
        self.previous = self.session.id if self.session and self.session.store.entry.updated else self.previous
        await self._close_session()
        try:
            if self.demo:
                config = self._scratch.enter_context(demo.demo_config(self.config.settings.theme))
                self.session = await registry.open_session(config, demo.demo_model(), attended=True)
                self.session.notices.append(Notice(demo.WELCOME, "warning"))
            else:
                model = await registry.choose_model(self.config)
                self.session = await registry.open_session(self.config, model, attended=True)
        except (AgentError, OSError) as error:
            return error if isinstance(error, AgentError) else UsageError(describe(error))
        if self._last:
            self.session.take_over_budget(self._last)
        self._last = self.session
        self.session.subscribe(self._pass_on)
        self.session.on_screen = not self.demo
        self.completer.commands = {name: (each.usage, each.help) for name, each in self.session.slashes.items()}
        return None

    def _pass_on(self, event: Event) -> None:
        for watcher in tuple(self.watchers):
            watcher(event)

    def past(self) -> Iterator[Event]:
        return self.session.past() if self.session else iter(())

    def require_idle(self) -> None:
        if self.session and self.session.busy:
            raise UsageError("Wait for the turn to end, or stop it with Esc.")

    def require_reopenable(self) -> None:
        self.require_idle()
        if self.session and self.config.start.ephemeral and self.session.store.effects:
            raise UsageError("This would end the unsaved session, and its undo with it. Leave and start again.")

    @cached_property
    def recall(self) -> Recall:
        return Recall(self.config, saved=not self.demo and not self.config.start.ephemeral)

    def interpret(self, text: str) -> "SlashResult":
        """What a submitted line asks for."""
        from agent_tui._frontends.shared.images import images_in
        from agent_tui._session.slash import run_slash

        assert self.session
        if self.completer.is_command(text):
            return run_slash(self.session, text)
        if text.startswith("!") and text[1:].strip():
            return RunCommand(text[1:].strip())
        return Send(text, images_in(text, self.session.config.folder))

    def can_steer(self, text: str) -> bool:
        """Commands, and messages with images, wait for the turn's end."""
        from agent_tui._frontends.shared.images import image_files

        return not (self.completer.is_command(text) or text[0] == "!" or image_files(text, self.config.folder))

    def keep_image(self, data: bytes) -> Path:
        """Until the session closes."""
        path = Path(self._scratch.enter_context(TemporaryDirectory(prefix="agent-tui-"))) / "pasted.png"
        path.write_bytes(data)
        return path

    def suggestion(self, after: str | None = None) -> str:
        """The demo's next message."""
        if not self.demo:
            return ""
        from agent_tui._frontends.demo import TOUR

        return (*TOUR, "")[TOUR.index(after) + 1 if after else 0]

    async def _close_session(self) -> None:
        session, self.session = self.session, None
        if session:
            await session.close()
        self._scratch.close()

    async def close(self) -> None:
        self.watchers.clear()
        await self._close_session()

    def farewell(self) -> str:
        entry = self.session.store.entry if self.session and not self.demo else None
        return (
            f"To go on with this session: agent-tui --resume {entry.id}"
            if entry and entry.path and entry.updated
            else ""
        )
