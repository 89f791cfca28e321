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
from agent_tui._session.store import pick_session


def _pinned(config: Config, **options: Any) -> dict[str, Any]:
    """The waker runs in another folder, and the settings may name another model by then."""
    files = [str(config.folder / os.path.expanduser(name)) for name in config.options.get("mcp_config", ())]
    given = {**config.options, "mcp_config": files or None, **options}
    return {name: value for name, value in given.items() if value is not None}


def options_of(context: FeatureContext) -> dict[str, Any]:
    mode = context.approval if context.approval != context.config.settings.approve else None
    reached_by = context.model_options
    return _pinned(context.config, model=context.main_model.name, **reached_by, **({"approve": mode} if mode else {}))


def new_job(folder: Path, when: When, prompt: str, options: dict[str, Any], **more: Any) -> ScheduledJob:
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return ScheduledJob(str(folder), when, options, prompt.strip(), **more)


async def _model_of(config: Config) -> dict[str, str | None]:
    if own_provider(config):
        return {"model": config.settings.model}
    endpoint = await choose_endpoint(config)
    address = f"{START}:{endpoint.window}" if endpoint.url == START and endpoint.window else endpoint.url
    return {"model": str(endpoint), "base_url": address, "api_key_env": config.settings.api_key_env}


async def add_job(config: Config, when: str, prompt: str, zone: str = "") -> tuple[ScheduledJob, str]:
    """Also returns a warning, where the job could not run as things stand."""
    timing, start, settings, warning = parse_when(when, time.time(), zone), config.start, config.settings, ""
    resume = None
    if start.latest or start.resume is not None:
        if (entry := pick_session(config.home, config.folder, start.resume)) is None or entry.folder != config.folder:
            raise UsageError("This folder has no such session to go on with. `agent-tui sessions` lists them.")
        resume = entry.id
    try:
        options = _pinned(config, **await _model_of(config))
    except NoModelError as error:
        options = _pinned(config, model=settings.model, base_url=settings.base_url)
        warning = f"As things stand, the job will fail. {error}"
    job = new_job(config.folder, timing, prompt, options, resume=resume, ephemeral=start.ephemeral)
    return Queue(config.home).add(job), warning
