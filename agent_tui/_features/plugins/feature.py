"""What programs and plug-ins add."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from agent_tui._agent.context.units import Unit
from agent_tui._features.plugins.plugins import extensions_of
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Compacted, Notice
from agent_tui._protocol.extension import Attempt, Extension
from agent_tui._protocol.messages import Call, Request
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import eventually

T = TypeVar("T")


async def _policy(context: FeatureContext, hook: Callable[..., Any], call: Call, intent: Intent) -> Decision | None:
    paths, caller = tuple(map(str, intent.paths)), context.meter.caller
    said = await eventually(hook, Attempt(call.name, call.arguments, intent.effect, paths, caller, context.agent_id))
    if said is True:
        return None
    if said == "ask":
        return Decision("ask", "the program's policy asks")
    return Decision("deny", said if said and isinstance(said, str) else "the program's policy does not allow it")


async def _or_else(context: FeatureContext, name: str, work: Awaitable[T], otherwise: T) -> T:
    try:
        return await work
    except Exception as error:
        context.record(Notice(f"The {name} hook failed, and was passed over. {describe(error)}", "warning"))
        return otherwise


def _extend(context: FeatureContext, extension: Extension) -> None:
    from agent_tui._features.plugins.functions import Function
    from agent_tui._features.plugins.requests import assembled, trimmed

    context, tool_runner = context, context.main.tool_runner
    for function in (Function(each, context.redacted) for each in extension.tools):
        if function.name in (*tool_runner.tools, *tool_runner.ledger.undo_handlers, "invoke"):
            raise UsageError(f"There is a tool called {function.name} already. Give the function another name.")
        context.add_tool(function.tool)
        tool_runner.ledger.undo_handlers.update(function.undo_handlers)

    async def assemble(hook: Callable[..., Any], request: Request) -> Request:
        return await _or_else(context, "assemble", assembled(hook, context.model.name, request), request)

    async def trim(hook: Callable[..., Any], units: Sequence[Unit]) -> Compacted | None:
        return await _or_else(context, "trim", trimmed(hook, units), None)

    tool_runner.hooks.before += [partial(_policy, context, extension.policy)] if extension.policy else []
    tool_runner.hooks.assemble += [partial(assemble, extension.assemble)] if extension.assemble else []
    tool_runner.hooks.trim += [partial(trim, extension.trim)] if extension.trim else []


async def attach(context: FeatureContext) -> None:
    for extension in extensions_of(context.config):
        _extend(context, extension)
