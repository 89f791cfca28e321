"""Adding a job, with all that its session will be opened with."""

import os
import time
from pathlib import Path
from typing import Any

from agent_tui._config.settings import Config
from agent_tui._features.plugins.plugins import own_provider
from agent_tui._features.schedule.jobs import ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.when import When, parse_when
from agent_tui._protocol.errors import NoModelError, UsageError
from agent_tui._providers.discovery import choose_endpoint
from agent_tui._providers.endpoints import START
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.store import session_to_resume


def _pinned(config: Config, **options: Any) -> dict[str, Any]:
    """The options to store with a job, in a form that means the same later and from any other folder."""
    files = [str(config.folder / os.path.expanduser(name)) for name in config.options.get("mcp_config", ())]
    given = {**config.options, "mcp_config": files or None, **options}
    return {name: value for name, value in given.items() if value is not None}


def options_of(context: FeatureContext) -> dict[str, Any]:
    """The options that give a job's session this one's model, and any mode that the user has switched to."""
    options: dict[str, Any] = {"model": context.main_model.name, **context.model_options}
    if context.approval != context.config.settings.approve:
        options["approve"] = context.approval
    if context.main_policy.shown_mode == "read-only":
        options["read_only"] = True
    return _pinned(context.config, **options)


def new_job(
    folder: Path,
    when: When,
    prompt: str,
    options: dict[str, Any],
    *,
    resume: str | None = None,
    ephemeral: bool = False,
) -> ScheduledJob:
    """Make a job of the user's own prompt."""
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return ScheduledJob(str(folder), when, options, prompt.strip(), resume=resume, ephemeral=ephemeral)


async def _model_of(config: Config) -> dict[str, str | None]:
    """The options that name today's model, since the settings may name another by the time a job runs."""
    if own_provider(config):
        return {"model": config.settings.model}
    endpoint = await choose_endpoint(config)
    address = f"{START}:{endpoint.window}" if endpoint.url == START and endpoint.window else endpoint.url
    return {"model": str(endpoint), "base_url": address, "api_key_env": config.settings.api_key_env}


async def add_job(config: Config, when: str, prompt: str, zone: str = "") -> tuple[ScheduledJob, str]:
    """Queue a prompt. Returns the job, and a warning if it could not run as things stand."""
    timing = parse_when(when, time.time(), zone)
    resume = _session_to_resume(config)
    warning = ""
    try:
        options = _pinned(config, **await _model_of(config))
    except NoModelError as error:
        options = _pinned(config, model=config.settings.model, base_url=config.settings.base_url)
        warning = f"As things stand, the job will fail. {error}"
    job = new_job(config.folder, timing, prompt, options, resume=resume, ephemeral=config.start.ephemeral)
    return Queue(config.home).add(job), warning


def _session_to_resume(config: Config) -> str | None:
    """The id of the session that --continue or --resume names now."""
    start = config.start
    if not start.latest and start.resume is None:
        return None
    entry = session_to_resume(config)
    if entry is None or entry.folder != config.folder:
        raise UsageError("This folder has no such session to go on with. `agent-tui sessions` lists them.")
    return entry.id
