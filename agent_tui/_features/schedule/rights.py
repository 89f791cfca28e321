"""A deferred job may do only what was allowed when it was queued, and still is."""

import copy
from dataclasses import replace
from hashlib import sha256
from typing import Any

from msgspec import json, structs

from agent_tui._agent.agent import Agent
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._config.rules import Rule
from agent_tui._config.settings import Config, Settings
from agent_tui._features.schedule.jobs import Rights, ScheduledJob
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.messages import Call
from agent_tui._session.feature_context import FeatureContext

_MODES = ("ask", "undoable", "all")
_CAPS = ("max_steps", "max_time", "max_tokens", "max_cost")
_TIGHTEN = ("read_only", "ask_writes")
_LOOSEN = ("show_secret_files", "sandbox_network")
_PLACES = ("folders", "sandbox_writable")
NARROWING = ("approve", "sandbox", *_CAPS, *_TIGHTEN, *_LOOSEN, *_PLACES)
_THEN = "the session that queued this"


def rights_of(context: FeatureContext) -> Rights:
    """Those of the acting agent."""
    tool_runner, policy = context.agent.tool_runner, context.policy
    settings = {name: getattr(policy.settings, name) for name in NARROWING}
    settings["approve"] = min(policy.mode, context.main.tool_runner.policy.mode, key=_MODES.index)
    allow, deny = tuple(map(str, policy.allow)), tuple(map(str, policy.deny))
    return Rights(
        settings, allow, deny, tuple(tool_runner.tools), len(tool_runner.hooks.before), _guards(policy.settings)
    )


def _guards(settings: Settings) -> str:
    return sha256(json.encode([settings.hooks, settings.plugins, settings.web, settings.programs])).hexdigest()[:16]


def narrowed(settings: Settings, limits: dict[str, Any]) -> Settings:
    """For each setting that `limits` has, the stricter of the two."""

    def stricter(name: str, one: Any, other: Any) -> Any:
        if name == "approve":
            return min(one, other, key=_MODES.index)
        if name == "sandbox":
            return other if one == "off" else one
        if name in _CAPS:
            return min(filter(None, (one, other)), default=None)
        if name in _PLACES:
            return tuple(each for each in one if each in other)
        return (one or other) if name in _TIGHTEN else (one and other)

    names = (name for name in NARROWING if name in limits)
    return structs.replace(settings, **{name: stricter(name, getattr(settings, name), limits[name]) for name in names})


def confined(config: Config, rights: Rights) -> Config:
    deny = (*config.deny, *(Rule.parse(text, _THEN) for text in rights.deny))
    settings = structs.replace(narrowed(config.settings, rights.settings), harness=None)  # it has tools of its own
    return replace(config, settings=settings, deny=deny)


def confine(tool_runner: ToolRunner, job: ScheduledJob, rights: Rights) -> None:
    """The rest, for a session that was opened `confined`. It cannot defer, so no chain of jobs keeps itself going."""
    tool_runner.policy.allow[:] = [rule for rule in tool_runner.policy.allow if str(rule) in rights.allow]
    unguarded = len(tool_runner.hooks.before) < rights.hooks or _guards(tool_runner.policy.settings) != rights.guards

    def is_closed(tool: str) -> bool:
        return tool == "defer" or (tool in tool_runner.tools and tool not in rights.tools)

    async def review(call: Call, intent: Intent) -> Decision | None:
        if is_closed(call.name):
            return Decision("deny", f"{_THEN} did not have that tool")
        if unguarded:
            return Decision("ask", f"{_THEN} had other hooks, plug-ins, or settings for the web or programs")
        if (action := job.action) and (call.name, call.arguments) == (action.tool, action.arguments):
            if target_has_changed(job, intent):
                return Decision("ask", "its target has changed since it was queued")
            return Decision("ask", action.asks) if action.asks else None
        return None

    for name in [name for name in tool_runner.tools if is_closed(name)]:
        del tool_runner.tools[name]
    tool_runner.hooks.before.append(review)


def stand_in(agent: Agent, config: Config, job: ScheduledJob, rights: Rights) -> Agent:
    """An agent of a session that is already open, with a job's rights. Its sandbox cannot be made any tighter."""
    tool_runner, policy, config = agent.tool_runner, copy.copy(agent.tool_runner.policy), confined(config, rights)
    fixed = ("sandbox", *_LOOSEN, *_PLACES)
    if wider := [name for name in fixed if getattr(config.settings, name) != getattr(policy.settings, name)]:
        raise UsageError(
            f"{job.id} was queued with a stricter `{wider[0]}` than this session has. "
            f"`agent-tui schedule approve {job.id}` runs it with its own."
        )
    policy.settings, policy.deny, policy.allow = config.settings, config.deny, [*policy.allow]
    policy.mode = min(policy.mode, rights.settings["approve"], key=_MODES.index)
    tool_runner = replace(
        tool_runner,
        tools={**tool_runner.tools},
        policy=policy,
        hooks=replace(tool_runner.hooks, before=[*tool_runner.hooks.before]),
    )
    confine(tool_runner, job, rights)
    return replace(agent, tool_runner=tool_runner)


def target_has_changed(job: ScheduledJob, intent: Intent) -> bool:
    """One that repeats changes its own target."""
    return bool(job.action and not job.when.repeats and job.action.target_state != intent.target_state)
