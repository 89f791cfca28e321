"""The rights of a deferred job: it may do only what was allowed when it was queued, and still is."""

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
"""The approval modes, strictest first."""
_CAPS = ("max_steps", "max_time", "max_tokens", "max_cost")
_STRICTER_IF_ON = ("read_only", "ask_writes")
_STRICTER_IF_OFF = ("show_secret_files", "sandbox_network")
_LISTS = ("folders", "sandbox_writable", "sandbox_hosts", "pass_env")
NARROWING = ("approve", "sandbox", *_CAPS, *_STRICTER_IF_ON, *_STRICTER_IF_OFF, *_LISTS)
"""The settings for which one of any two values is the stricter."""
_FIXED_ONCE_OPEN = ("sandbox", *_STRICTER_IF_OFF, *_LISTS)
_QUEUING_SESSION = "the session that queued this"


def rights_of(context: FeatureContext) -> Rights:
    """What the acting agent may do now."""
    policy = context.policy
    settings = {name: getattr(policy.settings, name) for name in NARROWING}
    settings["approve"] = _stricter("approve", policy.mode, context.approval)
    return Rights(
        settings=settings,
        allow=tuple(map(str, policy.allow)),
        deny=tuple(map(str, policy.deny)),
        ask=tuple(map(str, policy.ask)),
        tools=tuple(context.tools),
        hooks=len(context.hooks.before),
        guards=_guards(context.config),
    )


def _guards(config: Config) -> str:
    """A digest of the settings that guard calls but have no stricter value, so can only be compared."""
    settings = config.settings
    guards = [settings.hooks, settings.plugins, settings.web, settings.programs, *map(str, config.claude.hooks)]
    return sha256(json.encode(guards)).hexdigest()[:16]


def _stricter(name: str, one: Any, other: Any) -> Any:
    """The stricter of two values of a setting in `NARROWING`."""
    if name == "approve":
        return min(one, other, key=_MODES.index)
    if name == "sandbox":
        return other if one == "off" else one
    if name in _CAPS:
        return min((cap for cap in (one, other) if cap), default=None)
    if name in _LISTS:
        return tuple(path for path in one if path in other)
    if name in _STRICTER_IF_ON:
        return one or other
    return one and other


def narrowed(settings: Settings, limits: dict[str, Any]) -> Settings:
    """The settings, with the stricter of the two values for each one that `limits` has too."""
    changes = {name: _stricter(name, getattr(settings, name), limits[name]) for name in NARROWING if name in limits}
    return structs.replace(settings, **changes)


def confined(config: Config, rights: Rights) -> Config:
    """The configuration with a job's stricter settings and its deny and ask rules. `confine` applies the rest."""
    deny = (*config.deny, *(Rule.parse(text, _QUEUING_SESSION) for text in rights.deny))
    ask = (*config.ask, *(Rule.parse(text, _QUEUING_SESSION) for text in rights.ask))
    # A harness has tools of its own, which these rights would not bind.
    settings = structs.replace(narrowed(config.settings, rights.settings), harness=None)
    return replace(config, settings=settings, deny=deny, ask=ask)


def confine(tool_runner: ToolRunner, config: Config, job: ScheduledJob, rights: Rights) -> None:
    """Take away the allow rules and tools that a job did not have, and ask where its guards have changed.

    A job cannot defer, so no chain of jobs keeps itself going.
    """
    policy = tool_runner.policy
    policy.allow[:] = [rule for rule in policy.allow if str(rule) in rights.allow]
    guards_differ = len(tool_runner.hooks.before) < rights.hooks or _guards(config) != rights.guards

    def is_closed(tool: str) -> bool:
        return tool == "defer" or (tool in tool_runner.tools and tool not in rights.tools)

    async def review(call: Call, intent: Intent) -> Decision | None:
        # Tools that come later, such as an MCP server's, are still there to be called.
        if is_closed(call.name):
            return Decision("deny", f"{_QUEUING_SESSION} did not have that tool")
        if guards_differ:
            return Decision("ask", f"{_QUEUING_SESSION} had other hooks, plug-ins, or settings for the web or programs")
        if job.action and job.action.matches(call):
            if target_has_changed(job, intent):
                return Decision("ask", "its target has changed since it was queued")
            if job.action.asks:
                return Decision("ask", job.action.asks)
        return None

    for name in list(tool_runner.tools):
        if is_closed(name):
            del tool_runner.tools[name]
    tool_runner.hooks.before.append(review)


def confined_agent(context: FeatureContext, job: ScheduledJob, rights: Rights) -> Agent:
    """A copy of an open session's agent that has only a job's rights.

    Raises `UsageError` if the job needs a tighter sandbox, which an open session cannot give it.
    """
    config = confined(context.config, rights)
    for name in _FIXED_ONCE_OPEN:
        if getattr(config.settings, name) != getattr(context.policy.settings, name):
            raise UsageError(
                f"{job.id} was queued with a stricter `{name}` than this session has. "
                f"`agent-tui schedule approve {job.id}` runs it with its own."
            )
    policy = context.policy.restricted(settings=config.settings, deny=config.deny)
    policy.ask = config.ask
    policy.mode = _stricter("approve", policy.mode, rights.settings["approve"])
    # `confine` changes the allow rules, tools and hooks in place, so it gets copies.
    policy.allow = list(policy.allow)
    hooks = replace(context.hooks, before=list(context.hooks.before))
    agent = context.acting_agent()
    tool_runner = replace(agent.tool_runner, tools=dict(context.tools), policy=policy, hooks=hooks)
    confine(tool_runner, config, job, rights)
    return replace(agent, tool_runner=tool_runner)


def target_has_changed(job: ScheduledJob, intent: Intent) -> bool:
    """Whether a queued call's target is no longer as it was. Never for one that repeats: it changes its own."""
    if job.action is None or job.when.repeats:
        return False
    return job.action.target_state != intent.target_state
