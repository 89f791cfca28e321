"""A deferred job may do only what was allowed when it was queued, and still is."""

import copy
from dataclasses import replace
from hashlib import sha256
from typing import Any

from msgspec import json, structs

from agent_tui._config.rules import Rule
from agent_tui._config.settings import Config, Settings
from agent_tui._engine.route import Route
from agent_tui._kit.agent import Agent
from agent_tui._kit.kit import Kit
from agent_tui._policy.gate import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.messages import Call
from agent_tui._schedule.jobs import Job, Rights

_MODES = ("ask", "undoable", "all")
_CAPS = ("max_steps", "max_time", "max_tokens", "max_cost")
_TIGHTEN = ("read_only", "ask_writes")
_LOOSEN = ("show_secret_files", "sandbox_network")
_PLACES = ("folders", "sandbox_writable")
NARROWING = ("approve", "sandbox", *_CAPS, *_TIGHTEN, *_LOOSEN, *_PLACES)
_THEN = "the session that queued this"


def rights_of(kit: Kit) -> Rights:
    """Those of the acting agent."""
    route, gate = kit.agent.route, kit.agent.route.gate
    settings = {name: getattr(gate.settings, name) for name in NARROWING}
    settings["approve"] = min(gate.mode, kit.main.route.gate.mode, key=_MODES.index)
    allow, deny = tuple(map(str, gate.allow)), tuple(map(str, gate.deny))
    return Rights(settings, allow, deny, tuple(route.tools), len(route.hooks.before), _guards(gate.settings))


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


def confine(route: Route, job: Job, rights: Rights) -> None:
    """The rest, for a session that was opened `confined`. It cannot defer, so no chain of jobs keeps itself going."""
    route.gate.allow[:] = [rule for rule in route.gate.allow if str(rule) in rights.allow]
    unguarded = len(route.hooks.before) < rights.hooks or _guards(route.gate.settings) != rights.guards

    def is_closed(tool: str) -> bool:
        return tool == "defer" or (tool in route.tools and tool not in rights.tools)

    async def review(call: Call, intent: Intent) -> Decision | None:
        if is_closed(call.name):
            return Decision("deny", f"{_THEN} did not have that tool")
        if unguarded:
            return Decision("ask", f"{_THEN} had other hooks, plug-ins, or settings for the web or programs")
        if (action := job.action) and (call.name, call.arguments) == (action.tool, action.arguments):
            if has_moved_on(job, intent):
                return Decision("ask", "its target has changed since it was queued")
            return Decision("ask", action.asks) if action.asks else None
        return None

    for name in [name for name in route.tools if is_closed(name)]:
        del route.tools[name]
    route.hooks.before.append(review)


def stand_in(agent: Agent, config: Config, job: Job, rights: Rights) -> Agent:
    """An agent of a session that is already open, with a job's rights. Its sandbox cannot be made any tighter."""
    route, gate, config = agent.route, copy.copy(agent.route.gate), confined(config, rights)
    fixed = ("sandbox", *_LOOSEN, *_PLACES)
    if wider := [name for name in fixed if getattr(config.settings, name) != getattr(gate.settings, name)]:
        raise UsageError(
            f"{job.id} was queued with a stricter `{wider[0]}` than this session has. "
            f"`agent-tui schedule approve {job.id}` runs it with its own."
        )
    gate.settings, gate.deny, gate.allow = config.settings, config.deny, [*gate.allow]
    gate.mode = min(gate.mode, rights.settings["approve"], key=_MODES.index)
    route = replace(route, tools={**route.tools}, gate=gate, hooks=replace(route.hooks, before=[*route.hooks.before]))
    confine(route, job, rights)
    return replace(agent, route=route)


def has_moved_on(job: Job, intent: Intent) -> bool:
    """One that repeats changes its own target."""
    return bool(job.action and not job.when.repeats and job.action.target_state != intent.target_state)
