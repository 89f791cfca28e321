"""This agent as a runner: one unattended session in the scratch copy, and a turn for each lap."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from agent_tui._config.settings import Config, Start
from agent_tui._features.loops.programs import LapError
from agent_tui._features.loops.runner import Attempt, LapRunner, Runner, Workspace
from agent_tui._protocol.commands import Cancel, Send
from agent_tui._protocol.events import Event, Notice, ToolResult
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import finish

if TYPE_CHECKING:
    from agent_tui._session.session import Session


def agent_runner(config: Config) -> Runner:
    """Make the runner that `--runner agent` names, on the model of `config`."""
    settings = config.settings
    # Nobody can be asked, and the folder is a copy, so sandboxed commands run unless the command line says otherwise.
    if "approve" not in config.options and settings.approve != "all":
        settings = structs.replace(settings, approve="undoable")
    model = settings.model or "the default model"
    if settings.base_url:
        model += f" at {settings.base_url}"
    shown = f"agent-tui with {model}, --approve {settings.approve}"
    return Runner(shown, partial(_open, replace(config, settings=settings)))


@asynccontextmanager
async def _open(config: Config, workspace: Workspace) -> AsyncIterator[LapRunner]:
    async with await workspace.open_session(_confined(config, workspace), attended=False) as session:
        session.context.environment.update(workspace.site.tools.variables(workspace.site.root))

        def watch(event: Event) -> None:
            if isinstance(event, Notice):
                workspace.tell(event.text)
            elif isinstance(event, ToolResult):
                call = session.store.results[event.evidence]
                workspace.tell(f"{call.tool} {one_line(call.subject, 100)} [{event.status}]")

        for notice in session.notices:
            watch(notice)
        session.subscribe(watch)
        yield partial(_lap, session)


def _confined(config: Config, workspace: Workspace) -> Config:
    """Confine a session to the scratch copy, and to what is left of the run's budget."""
    given = config.settings
    token_caps = [cap for cap in (workspace.tokens_left, given.max_tokens) if cap]
    cost_cap = given.max_cost
    if cost_cap:
        cost_cap -= workspace.earlier_cost
    settings = structs.replace(given, folders=(), max_tokens=min(token_caps, default=None), max_cost=cost_cap)
    start = Start(ephemeral=config.start.ephemeral or not workspace.kept)
    return replace(config, folder=workspace.site.folder, settings=settings, start=start)


async def _lap(session: "Session", attempt: Attempt) -> None:
    try:
        done = await session.run(Send(attempt.prompt))
    finally:
        session.send(Cancel())
        await finish(session.idle())
        await finish(session.jobs.close())  # nothing may change the files while the gate reads them
        attempt.tokens = session.meter.turn.tokens
        attempt.cost = session.meter.turn_cost
    if done is None:
        raise LapError("the turn did not start")
    if done.stop == "error":
        raise LapError(done.detail)
    attempt.output = done.text or done.detail
    attempt.claim = done.stop == "end"
    if done.stop == "budget":
        attempt.halt = done.detail
