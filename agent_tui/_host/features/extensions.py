"""What programs and plug-ins add."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from agent_tui._context.units import Unit
from agent_tui._extend.plugins import extensions_of
from agent_tui._host.session import Session
from agent_tui._kit.kit import Kit
from agent_tui._policy.gate import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Compacted, Notice
from agent_tui._protocol.extension import Attempt, Extension
from agent_tui._protocol.messages import Call, Request
from agent_tui._workspace.threads import eventually

T = TypeVar("T")


async def _policy(kit: Kit, hook: Callable[..., Any], call: Call, intent: Intent) -> Decision | None:
    paths, caller = tuple(map(str, intent.paths)), kit.main.loop.meter.caller
    said = await eventually(hook, Attempt(call.name, call.arguments, intent.effect, paths, caller, kit.agent.id))
    if said is True:
        return None
    if said == "ask":
        return Decision("ask", "the program's policy asks")
    return Decision("deny", said if said and isinstance(said, str) else "the program's policy does not allow it")


async def _or_else(kit: Kit, name: str, work: Awaitable[T], otherwise: T) -> T:
    try:
        return await work
    except Exception as error:
        kit.journal.record(Notice(f"The {name} hook failed, and was passed over. {describe(error)}", "warning"))
        return otherwise


def _extend(session: Session, extension: Extension) -> None:
    from agent_tui._extend.functions import Function
    from agent_tui._extend.requests import assembled, trimmed

    kit, route = session.kit, session.kit.main.route
    for function in (Function(each, kit.redacted) for each in extension.tools):
        if function.name in (*route.tools, *route.ledger.keepers, "invoke"):
            raise UsageError(f"There is a tool called {function.name} already. Give the function another name.")
        kit.add(function.tool)
        route.ledger.keepers.update(function.keepers)

    async def assemble(hook: Callable[..., Any], request: Request) -> Request:
        return await _or_else(kit, "assemble", assembled(hook, kit.agent.mind.name, request), request)

    async def trim(hook: Callable[..., Any], units: Sequence[Unit]) -> Compacted | None:
        return await _or_else(kit, "trim", trimmed(hook, units), None)

    route.hooks.before += [partial(_policy, kit, extension.policy)] if extension.policy else []
    route.hooks.assemble += [partial(assemble, extension.assemble)] if extension.assemble else []
    route.hooks.trim += [partial(trim, extension.trim)] if extension.trim else []


async def attach(session: Session) -> None:
    for extension in extensions_of(session.config):
        _extend(session, extension)
