"""Opening a session: the one place where the parts are put together."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from agent_tui._agent.agent import ACTING, Agent
from agent_tui._agent.approvals import Approvals
from agent_tui._agent.authors import Authors
from agent_tui._agent.context.instructions import Instructions
from agent_tui._agent.describe import describe_tool
from agent_tui._agent.limits import Limits
from agent_tui._agent.stash import stash_tool
from agent_tui._agent.subagents import Subagents
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._config.error_log import logging_errors
from agent_tui._config.settings import Config
from agent_tui._ledger.values import UndoHandler
from agent_tui._policy.policy import Policy
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import dollars, some_of
from agent_tui._providers.known_keys import key_variables, known_keys
from agent_tui._session.configuring import use_model
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.models import Model, ModelPool
from agent_tui._session.parts import SessionParts
from agent_tui._session.recovery import Unfinished
from agent_tui._session.session import Session
from agent_tui._session.slash import SLASHES
from agent_tui._session.store import SessionStore, moved_hint, session_to_resume
from agent_tui._store.catalog import SessionEntry, list_sessions
from agent_tui._store.evidence import sweep_evidence
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder, real
from agent_tui._system.process import command_environment
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.temp import SessionTemp
from agent_tui._tools.connections import Connections
from agent_tui._tools.define import ToolContext
from agent_tui._tools.hosts import Hosts
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.shell import Runner
from agent_tui._tools.table import built_in_tools

Extender = Callable[[Session], Awaitable[None]]


class SessionOpener(Protocol):
    """Opens a session with all the features. A feature that opens sessions of its own is handed one."""

    async def __call__(
        self, config: Config, model: Model | None = None, *, attended: bool, extensions: Sequence[Extender] = ()
    ) -> Session: ...


@dataclass(frozen=True)
class Features:
    """What the features bring to a session. It is passed in, so that this package imports none of them."""

    attach: Callable[[FeatureContext], Awaitable[None]]
    undo_handlers: Mapping[str, UndoHandler]
    choose_model: Callable[[Config], Awaitable[Model]]
    open_session: SessionOpener


async def open_session(
    config: Config, model: Model, features: Features, *, attended: bool, extensions: Sequence[Extender] = ()
) -> Session:
    """Open the session that `config` names, and bring it up to date with its journal."""
    resources = AsyncExitStack()
    async with AsyncExitStack() as on_failure:
        on_failure.push_async_callback(resources.aclose)
        resources.push_async_callback(model.close)
        parts = _assemble(config, model, features, resources, attended=attended)
        store = parts.store
        main = parts.main
        unfinished = Unfinished()
        store.journal.watch(unfinished.apply)

        # Features attach before the journal is read, so that they see every record.
        session = Session(parts)
        await features.attach(session.context)
        for extend in extensions:
            await extend(session)

        store.journal.read_new()
        await store.ledger.recover()
        session.returning = unfinished.close(main.loop, main.tool_runner, attended)
        configured = main.loop.history.configured
        await use_model(parts)
        if not config.settings.read_only:
            store.ledger.tracker.start()
        if store.entry.path:
            sweep = asyncio.create_task(asyncio.to_thread(_sweep, config, store.entry.path))
            resources.push_async_callback(asyncio.wait, [sweep])

        warnings = [
            *_warnings(config, model, attended),
            store.damage(),
            store.unfinished_undo(),
            *main.tool_runner.instructions.problems,
            *model.notices,
            parts.store.folder.uncovered,
        ]
        if ended := store.ledger.tracker.jobs_at_crash:
            warnings.append(f"Background jobs ended when the agent was closed: {some_of(ended, 3, '; ')}")
        if configured and configured.model != model.name:
            warnings.append(f"This session last used {configured.model}, and goes on with {model.name}.")
        parts.notices += [Notice(text, "warning") for text in warnings if text]
        on_failure.pop_all()
        return session


def _assemble(
    config: Config, model: Model, features: Features, resources: AsyncExitStack, *, attended: bool
) -> SessionParts:
    """Make the parts, and leave all that has to be closed in `resources`."""
    settings = config.settings
    folder = folder_of(config)
    if settings.sandbox != "off":
        folder = replace(folder, temp=resources.enter_context(closing(SessionTemp())))
    keys = [*filter(None, model.keys), *known_keys(config)]
    redactor = Redactor(keys, settings.show_secret_files)
    redactor.learn_environment(os.environ)
    resources.enter_context(logging_errors(config.home, redactor.output))
    store = _open_store(config, folder, redactor, resources)
    store.ledger.undo_handlers.update(features.undo_handlers)
    journal = store.journal

    sandbox = Sandbox(folder, settings)
    resources.callback(sandbox.close)
    journal.watch(sandbox.apply)
    protection = asyncio.create_task(asyncio.to_thread(lambda: sandbox.name))
    resources.push_async_callback(asyncio.wait, [protection])

    policy = Policy(config, folder)
    limits = Limits(settings)
    instructions = Instructions(folder, redactor, policy.hides)
    journal.watch(instructions.apply)
    approvals = Approvals(journal, policy, limits, attended)
    tool_runner = ToolRunner(
        tools={},
        journal=journal,
        policy=policy,
        approvals=approvals,
        ledger=store.ledger,
        evidence=store.evidence,
        redactor=store.result_redactor,
        instructions=instructions,
    )
    main = Agent.build(tool_runner, model.handle, settings=settings, limits=limits)

    tool_context = ToolContext(
        folder=folder,
        redactor=store.result_redactor,
        evidence=store.evidence,
        hides=policy.hides,
        seen=Authors(journal, main.loop.history),
        ask=approvals.question,
        viewer=lambda: ACTING.get() or main,
    )
    jobs = Jobs(tool_context)
    resources.push_async_callback(jobs.close)
    environment = command_environment(key_variables(config), keys)
    connections = Connections(Hosts(policy, approvals.question), journal.emit, attended=attended)
    resources.push_async_callback(connections.close)
    runner = Runner(
        sandbox=sandbox,
        environment=environment,
        unattended=lambda: policy.mode == "undoable",
        previews=settings.preview,
        deny=lambda: policy.deny,
        connections=connections,
        earlier=store.ledger.origins.earlier_contents,
        by_user=lambda: main.loop.runs_users_line,
    )
    tools = [
        *built_in_tools(tool_context, jobs, runner, store.ledger),
        stash_tool(tool_context, main.loop.history, main.loop.stepper.compactor, journal.record),
        describe_tool(main),
    ]
    tool_runner.tools.update((tool.spec.name, tool) for tool in tools)

    models = ModelPool(config, model, choose=features.choose_model, resources=resources, redactor=redactor)
    return SessionParts(
        store=store,
        policy=policy,
        limits=limits,
        approvals=approvals,
        main=main,
        subagents=Subagents(main, journal, settings, models.open),
        models=models,
        tool_context=tool_context,
        jobs=jobs,
        environment=environment,
        resources=resources,
        protection=protection,
        sandbox=sandbox,
        open_session=features.open_session,
        slashes={**SLASHES},
    )


def _open_store(config: Config, folder: Folder, redactor: Redactor, resources: AsyncExitStack) -> SessionStore:
    entry = _entry(config)
    resources.callback(_forget_if_unused, entry)
    store = SessionStore(config.home, entry, folder, redactor)
    resources.callback(store.close)
    claim = store.claim()
    if claim is None:
        raise UsageError(f"Session {entry.id} is open in another window. Close it there, or start a new one.")
    resources.enter_context(claim)
    resources.push_async_callback(store.ledger.tracker.close)
    store.copies.quota = config.settings.undo_quota_mb * 1_000_000
    return store


def folder_of(config: Config) -> Folder:
    """Return the working folder with those that are added and those that are closed."""
    further = tuple(real(config.folder / os.path.expanduser(name)) for name in config.settings.folders)
    for path in further:
        if not path.is_dir():
            raise UsageError(f"The added folder {path} does not exist. Create it, or take it out of `folders`.")
    data = real(config.home.data)
    if config.folder.is_relative_to(data):
        raise UsageError(f"This folder is inside the agent's own data ({data}). Start in another folder.")
    return Folder(config.folder, further, (data,), narrow=not config.settings.whole_repository)


def _entry(config: Config) -> SessionEntry:
    start = config.start
    if not start.latest and start.resume is None:
        return SessionEntry.new(None if start.ephemeral else config.home, config.folder)
    entry = session_to_resume(config)
    if entry is None:
        others = moved_hint(config.home, config.folder) or "`agent-tui sessions --all` lists those of others."
        raise UsageError(f"This folder has no session to continue. {others}")
    if entry.folder != config.folder:
        raise UsageError(f"Session {entry.id} belongs to {entry.folder}. Resume it from there.")
    if config.on_screen:  # Once a person goes on with a job's session, it is theirs.
        entry.job = ""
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
        how = "`agent-tui trust`, or /trust in the app," if attended else "`agent-tui trust`"
        warnings.append(
            f"This project's settings for {names} are ignored until you trust the folder: {how} shows and accepts them."
        )
    return warnings
