"""Our own engine as a runner: one unattended session in the scratch copy, and a turn for each lap."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from msgspec import structs

from agent_tui._config.settings import Config, Start
from agent_tui._features.loops.programs import LapError
from agent_tui._features.loops.runners import LapRunner, Place, Runner, Work
from agent_tui._features.registry import open_session
from agent_tui._protocol.commands import Cancel, Send
from agent_tui._protocol.events import Done, Event, Notice, ToolResult
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import finish


def own_runner(config: Config) -> Runner:
    given = config.settings
    # Nobody can be asked, and the folder is a copy, so sandboxed commands run unless the command line says otherwise.
    approve = given.approve if "approve" in config.options or given.approve == "all" else "undoable"

    @asynccontextmanager
    async def opened(place: Place) -> AsyncIterator[LapRunner]:
        caps = [cap for cap in (place.tokens, given.max_tokens) if cap]
        settings = structs.replace(given, approve=approve, folders=(), max_tokens=min(caps, default=None))
        settings = structs.replace(settings, max_cost=given.max_cost and given.max_cost - place.spent)
        start = Start(ephemeral=config.start.ephemeral or not place.kept)
        inside = replace(config, folder=place.root, settings=settings, start=start)
        session, ends = await open_session(inside, attended=False), list[Done]()

        def watch(event: Event) -> None:
            if isinstance(event, Done):
                ends.append(event)
            elif isinstance(event, Notice):
                place.tell(event.text)
            elif isinstance(event, ToolResult):
                call = session.store.results[event.evidence]
                place.tell(f"{call.tool} {one_line(call.subject, 100)} [{event.status}]")

        for notice in session.notices:
            watch(notice)
        session.subscribe(watch)

        async def lap(work: Work) -> None:
            ends.clear()
            session.send(Send(work.prompt))
            try:
                await session.idle()
            finally:
                session.send(Cancel())
                await finish(session.idle())
                await finish(session.jobs.close())  # nothing may change the files while the gate reads them
                work.tokens, work.cost = session.meter.turn.tokens, session.meter.turn_cost
            if not ends or (done := ends[-1]).stop == "error":
                raise LapError(ends[-1].detail if ends else "the turn did not start")
            work.output, work.claim = done.text or done.detail, done.stop == "end"
            work.turn_end = done.detail if done.stop == "budget" else ""

        try:
            yield lap
        finally:
            await finish(session.close())

    where = f" at {given.base_url}" if given.base_url else ""
    return Runner(f"agent-tui with {given.model or 'the default model'}{where}, --approve {approve}", opened)
