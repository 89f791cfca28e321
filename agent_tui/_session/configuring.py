"""Setting the main agent up for a model: its system prompt, its tools, and the settings that go into the journal."""

import asyncio

from agent_tui._agent.context.project_summary import digest
from agent_tui._agent.context.prompt import system_prompt
from agent_tui._protocol.events import ProjectSummary, SettingsChanged
from agent_tui._protocol.text import scrub
from agent_tui._session.parts import SessionParts


async def use_model(parts: SessionParts) -> None:
    """Talk to the pool's current model from here on. Called when the session opens, and at every switch."""
    config = parts.config
    main = parts.main
    main.use(parts.models.current.handle, config.settings)
    record_settings(parts)
    if main.loop.history.digest is None:
        await _summarise_project(parts)

    briefing = None
    if main.tool_runner.offers("shell") and not config.settings.read_only:
        briefing = await asyncio.to_thread(parts.sandbox.briefing)
    paragraphs = [text for text in (briefing, main.loop.history.digest) if text]
    paragraphs += main.tool_runner.instructions.standing(config.home.config)
    paragraphs += parts.prompt
    created = parts.store.entry.created
    system = system_prompt(config.folder, created, config.settings.read_only, paragraphs, main.tool_runner.offers)
    main.configure(scrub(system))


def record_settings(parts: SessionParts) -> None:
    """Store the settings that a replay or an audit needs."""
    settings = parts.config.settings
    changed = SettingsChanged(
        detectors=settings.detectors,
        max_steps=settings.max_steps,
        context_window=parts.main.model_handle.facts.window,
        max_output_tokens=settings.max_output_tokens,
        approve=parts.policy.shown_mode,
    )
    parts.store.journal.record(changed)


async def _summarise_project(parts: SessionParts) -> None:
    summary = ""
    if not parts.store.folder.holds_home:
        summary = await asyncio.to_thread(digest, parts.config.folder, parts.policy.hides)
    parts.store.journal.record(ProjectSummary(parts.store.redactor.text(summary)))
