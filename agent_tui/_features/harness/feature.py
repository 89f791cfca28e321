"""Attaches a harness to a session, and follows the records that one has left."""

import asyncio
from functools import cache, partial
from typing import TYPE_CHECKING

from agent_tui._protocol.events import Activity, Event, FeatureState
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform

if TYPE_CHECKING:
    from agent_tui._features.harness.state import HarnessState


async def attach(context: FeatureContext) -> None:
    @cache
    def harness_state() -> "HarnessState":
        from agent_tui._features.harness.state import HarnessState

        made = HarnessState(context)
        context.hooks.before.append(made.guard)
        return made

    def follow(event: Event) -> None:
        # Without a harness too, since the conversation is the transcript that one left.
        if isinstance(event, FeatureState) and event.feature == "harness":
            harness_state().apply(event.data)

    context.subscribe(follow)
    if context.config.settings.harness:
        _hand_over(context, harness_state())


def _hand_over(context: FeatureContext, state: "HarnessState") -> None:
    """Make the harness the session's loop, and wake it when a job of its own ends between turns."""
    from agent_tui._features.harness.driver import Driver

    def wake() -> None:
        if driver.is_due and not context.busy and context.attended:
            text = "[A background command has ended.]"
            context.send(Perform(text, partial(driver.drive, text, background=True)))

    def watch(event: Event) -> None:
        if event == Activity(False):
            asyncio.get_running_loop().call_soon(wake)

    driver = Driver(context, state, wake)
    context.subscribe(watch, live=True)
