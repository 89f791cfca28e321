"""An outside program as the loop."""

import asyncio
from functools import cache, partial
from typing import TYPE_CHECKING

from agent_tui._host.responses import Perform
from agent_tui._host.session import Session
from agent_tui._protocol.events import Activity, Event, Kept

if TYPE_CHECKING:
    from agent_tui._harness.diary import Diary


async def attach(session: Session) -> None:
    @cache
    def diary() -> "Diary":
        from agent_tui._harness.diary import Diary

        made = Diary(session.kit.journal, session.thinking.history)
        session.kit.main.route.hooks.before.append(made.guard)
        return made

    def follow(event: Event) -> None:
        """Without a harness too, since the conversation is the transcript that one left."""
        if isinstance(event, Kept) and event.feature == "harness":
            diary().apply(event.data)

    session.kit.journal.watch(follow)
    if session.config.settings.harness:
        _hand_over(session, diary())


def _hand_over(session: Session, diary: "Diary") -> None:
    from agent_tui._harness.driver import Driver

    def wake() -> None:
        if driver.is_due and not (session.busy or session.card) and session.kit.attended:
            text = "[A background command has ended.]"
            session.send(Perform(text, partial(driver.drive, text, background=True)))

    def watch(event: Event) -> None:
        if event == Activity(False):
            asyncio.get_running_loop().call_soon(wake)

    driver = Driver(session.kit, diary, session.jobs, session.archive.entry, wake)
    session.thinking.loop.driver = driver.drive
    session.watch(watch)
