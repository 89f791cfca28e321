"""Attaches the tools and hooks of each extension to a session."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from agent_tui._agent.context.units import Unit
from agent_tui._config.error_log import traced
from agent_tui._features.plugins.plugins import extensions_of
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Compacted, Notice
from agent_tui._protocol.extension import Attempt, Extension
from agent_tui._protocol.messages import Call, Request
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import eventually

T = TypeVar("T")


async def _policy(context: FeatureContext, hook: Callable[..., Any], call: Call, intent: Intent) -> Decision | None:
    """Ask an extension's policy hook about a call. Any answer but True or "ask" denies it."""
    attempt = Attempt(
        tool=call.name,
        arguments=call.arguments,
        effect=intent.effect,
        paths=tuple(map(str, intent.paths)),
        caller=context.meter.caller,
        agent=context.agent_id,
    )
    answer = await eventually(hook, attempt)
    if answer is True:
        return None
    if answer == "ask":
        return Decision("ask", "the program's policy asks")
    if answer and isinstance(answer, str):
        return Decision("deny", answer)
    return Decision("deny", "the program's policy does not allow it")


async def _or_else(context: FeatureContext, name: str, work: Awaitable[T], otherwise: T) -> T:
    """Await a hook's work. If it fails, warn the user and return `otherwise`."""
    try:
        return await work
    except Exception as error:
        context.record(Notice(f"The {name} hook failed, and was passed over. {traced(error)}", "warning"))
        return otherwise


def _extend(context: FeatureContext, extension: Extension) -> None:
    from agent_tui._features.plugins.functions import Function
    from agent_tui._features.plugins.requests import assembled, trimmed

    for given in extension.tools:
        function = Function(given, context.redacted, context.folder)
        # Its changes are named after it, so the name must not be that of an undo handler either.
        if function.name in (*context.tools, *context.undo_handlers, "invoke"):
            raise UsageError(f"There is a tool called {function.name} already. Give the function another name.")
        context.add_tool(function.tool)
        context.undo_handlers.update(function.undo_handlers)

    async def assemble(hook: Callable[..., Any], request: Request) -> Request:
        return await _or_else(context, "assemble", assembled(hook, context.model.name, request), request)

    async def trim(hook: Callable[..., Any], units: Sequence[Unit]) -> Compacted | None:
        return await _or_else(context, "trim", trimmed(hook, units), None)

    if extension.policy:
        context.hooks.before.append(partial(_policy, context, extension.policy))
    if extension.assemble:
        context.hooks.assemble.append(partial(assemble, extension.assemble))
    if extension.trim:
        context.hooks.trim.append(partial(trim, extension.trim))


async def attach(context: FeatureContext) -> None:
    for extension in extensions_of(context.config):
        _extend(context, extension)
