"""Opening a session: the one place where the parts are put together."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from agent_tui._config.keys import filed_keys
from agent_tui._config.settings import Config
from agent_tui._context.instructions import Instructions
from agent_tui._engine.approvals import Approvals
from agent_tui._engine.bounds import Bounds
from agent_tui._engine.route import Route
from agent_tui._host import features
from agent_tui._host.archive import Archive, moved_hint, pick_session
from agent_tui._host.models import Minds, Model, choose_model
from agent_tui._host.recovery import Unfinished
from agent_tui._host.session import Session
from agent_tui._host.slash import SLASHES
from agent_tui._host.thinking import Thinking
from agent_tui._kit.agent import Agent
from agent_tui._kit.authors import Authors
from agent_tui._kit.describe import describe_tool
from agent_tui._kit.family import Family
from agent_tui._kit.kit import Kit
from agent_tui._policy.gate import Gate
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import dollars
from agent_tui._providers.endpoints import KEY_VARIABLES
from agent_tui._sandbox.sandbox import Sandbox
from agent_tui._store.catalog import SessionEntry, list_sessions
from agent_tui._store.evidence import sweep_evidence
from agent_tui._store.redact import Redactor
from agent_tui._tools.define import Bench
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.shell import Runner
from agent_tui._tools.stash import stash_tool
from agent_tui._tools.table import built_in_tools
from agent_tui._workspace.folder import Folder, real
from agent_tui._workspace.process import command_environment

__all__ = ["Model", "choose_model", "open_session"]


features.load()


async def open_session(
    config: Config, model: Model, attended: bool, extensions: Sequence[Callable[[Session], Awaitable[None]]] = ()
) -> Session:
    """`attended` says whether there is somebody to answer cards. `extensions` are attached like features."""
    settings, folder, entry = config.settings, _folder(config), _entry(config)
    key_variables = [*KEY_VARIABLES, *filter(None, [settings.api_key_env])]
    keys = [key for key in (*model.keys, *map(os.environ.get, key_variables), *filed_keys(config.home)) if key]
    redactor = Redactor(keys, settings.show_secret_files)
    redactor.learn_environment(os.environ)

    resources = AsyncExitStack()
    async with AsyncExitStack() as on_failure:
        on_failure.push_async_callback(resources.aclose)
        resources.push_async_callback(model.close)
        resources.callback(_forget_if_unused, entry)
        archive = Archive(config.home, entry, folder, redactor)
        resources.callback(archive.close)
        if (claim := archive.claim()) is None:
            raise UsageError(f"Session {entry.id} is open in another window. Close it there, or start a new one.")
        resources.enter_context(claim)
        resources.push_async_callback(archive.ledger.tracker.close)
        sandbox, unfinished = Sandbox(folder, settings), Unfinished()
        resources.callback(sandbox.close)
        probe = asyncio.create_task(asyncio.to_thread(lambda: sandbox.name))
        resources.push_async_callback(asyncio.wait, [probe])
        archive.journal.watch(unfinished.apply)
        archive.copies.quota = settings.undo_quota_mb * 1_000_000

        journal, gate, bounds = archive.journal, Gate(config, folder), Bounds(settings)
        instructions = Instructions(folder, redactor, gate.hides)
        journal.watch(instructions.apply)
        approvals = Approvals(journal, gate, bounds, attended)
        route = Route({}, journal, gate, approvals, archive.ledger, archive.evidence, redactor, instructions)
        thinking = Thinking(config, model, archive, route, bounds)
        bench = Bench(
            folder, redactor, archive.evidence, gate.hides, Authors(journal, thinking.history), approvals.question
        )
        jobs = Jobs(bench)
        resources.push_async_callback(jobs.close)
        environment = command_environment(key_variables, keys)
        runner = Runner(sandbox, environment, lambda: gate.mode == "undoable", settings.preview)
        tools = [
            *built_in_tools(bench, jobs, runner, archive.ledger),
            stash_tool(bench, thinking.history, thinking.room, journal.record),
        ]
        main, minds = Agent("", thinking.loop, route, model.mind), Minds(resources, redactor, thinking.used)
        kit = Kit(config, journal, bench, main, lambda name: minds.open(kit.config, name), environment, resources)
        kit.prompt = thinking.prompt
        kit.add(*tools, describe_tool(kit))
        session = Session(
            config, model.name, archive, thinking, gate, jobs, [], bounds, approvals, kit, Family(kit), probe,
            {**SLASHES},
        )  # fmt: skip
        await features.attach(session)
        for extend in extensions:
            await extend(session)

        journal.catch_up()
        await archive.ledger.recover()
        session.returning = unfinished.close(thinking.loop, route, attended)
        earlier = thinking.history.configured.model if thinking.history.configured else model.name
        await thinking.use(model, config)
        if not settings.read_only:
            archive.ledger.tracker.start()
        if entry.path:
            sweep = asyncio.create_task(asyncio.to_thread(_sweep, config, entry.path))
            resources.push_async_callback(asyncio.wait, [sweep])

        warnings = [
            *_warnings(config, model, attended),
            archive.damage(),
            archive.unfinished_undo(),
            *instructions.problems,
            *model.notices,
            f"This session last used {earlier}, and goes on with {model.name}." * (earlier != model.name),
        ]
        session.notices += [Notice(text, "warning") for text in warnings if text]
        on_failure.pop_all()
        return session


def _folder(config: Config) -> Folder:
    further = tuple(real(config.folder / os.path.expanduser(name)) for name in config.settings.folders)
    if missing := next((path for path in further if not path.is_dir()), None):
        raise UsageError(f"The added folder {missing} does not exist. Create it, or take it out of `folders`.")
    if config.folder.is_relative_to(data := real(config.home.data)):
        raise UsageError(f"This folder is inside the agent's own data ({data}). Start in another folder.")
    return Folder(config.folder, further, (data,))


def _entry(config: Config) -> SessionEntry:
    start = config.start
    if not start.latest and start.resume is None:
        return SessionEntry.new(None if start.ephemeral else config.home, config.folder)
    entry = pick_session(config.home, config.folder, start.resume)
    if entry is None:
        others = moved_hint(config.home, config.folder) or "`agent-tui sessions --all` lists those of others."
        raise UsageError(f"This folder has no session to continue. {others}")
    if entry.folder != config.folder:
        raise UsageError(f"Session {entry.id} belongs to {entry.folder}. Resume it from there.")
    return entry


def _forget_if_unused(entry: SessionEntry) -> None:
    if entry.path and not entry.updated:
        shutil.rmtree(entry.path, ignore_errors=True)


def _sweep(config: Config, current: Path) -> None:
    sweep_evidence([current, *(each.path for each in list_sessions(config.home) if each.path and each.path != current)])


def _warnings(config: Config, model: Model, attended: bool) -> list[str]:
    warnings = []
    if config.settings.max_cost and not model.facts.has_price:
        warnings.append(
            f"The cost cap of {dollars(config.settings.max_cost)} cannot hold: the price of {model.name} is unknown. "
            "Give one under [prices] in the settings, or use --max-tokens."
        )
    if config.withheld:
        names = ", ".join(line.partition(" = ")[0] for line in config.withheld.split("\n"))
        warnings.append(
            f"This project's settings for {names} are ignored until you trust the folder: "
            f"`agent-tui trust`{', or /trust in the app,' * attended} shows and accepts them."
        )
    return warnings
