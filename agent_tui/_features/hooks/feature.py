"""Attaches the `[[hooks]]` of the settings to a session, and runs them."""

import json
import tempfile
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from agent_tui._config.settings import Hook
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, describe
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.process import Collected, Process
from agent_tui._system.threads import finish

_OUTPUT_BYTES = 64_000
_KEPT_CHARACTERS = 1200


async def _run(context: FeatureContext, hook: Hook, call: Call, intent: Intent, **more: Any) -> tuple[int, str]:
    """Run a hook, with the facts of the call as JSON on its input. Returns its exit status and its last output."""
    paths = [str(path) for path in dict.fromkeys(intent.writes or intent.paths)]
    facts = {"tool": call.name, "arguments": call.arguments, "effect": intent.effect, "paths": paths}
    variables = {"AGENT_TUI_TOOL": call.name, "AGENT_TUI_PATH": paths[0] if paths else ""}
    output = Collected(_OUTPUT_BYTES)
    with tempfile.TemporaryFile("w+") as given:
        json.dump({"on": hook.on, "agent": context.agent_id, **facts, **more}, given)
        given.seek(0)
        environment = context.environment | variables
        process = Process(["bash", "-c", hook.run], context.config.folder, environment, output, given)
        try:
            await process.wait(hook.timeout)
            if not process.exited.done():
                raise AgentError(f"`{one_line(hook.run, 60)}` took over {hook.timeout:g} s")
        finally:
            await finish(process.stop())
    printed = context.redactor.output(sanitise(output.tail.decode(errors="replace")))
    return process.exited.result(), printed.strip()[-_KEPT_CHARACTERS:]


def _covers(hook: Hook, call: Call) -> bool:
    return any(fnmatchcase(call.name, pattern) for pattern in hook.tools)


async def _before(context: FeatureContext, hook: Hook, call: Call, intent: Intent) -> Decision | None:
    """Deny the call if the hook exits with any status but 0."""
    if not _covers(hook, call):
        return None
    status, printed = await _run(context, hook, call, intent)
    if status == 0:
        return None
    reason = one_line(printed, 600) or f"exit {status}"
    return Decision("deny", f"a hook refused it ({reason})")


async def _after(context: FeatureContext, hook: Hook, call: Call, intent: Intent, outcome: ToolOutcome) -> str:
    """Run the hook, and return what is to be added to the call's result."""
    if not _covers(hook, call):
        return ""
    try:
        status, printed = await _run(context, hook, call, intent, ok=outcome.ok)
    except (AgentError, OSError) as error:
        return f"A hook failed: {describe(error)}."
    if status != 0:
        return f"A hook failed with exit {status}: {printed}"
    return f"A hook says: {printed}" if printed else ""


async def _at_end(context: FeatureContext, hook: Hook) -> None:
    """Run the hook as the user's own command, so that the ledger has what it changes."""
    await context.call("shell", {"command": hook.run, "timeout": hook.timeout, "outside_sandbox": True}, "user")


async def attach(context: FeatureContext) -> None:
    for hook in context.config.settings.hooks:
        if hook.on == "before_call":
            context.hooks.before.append(partial(_before, context, hook))
        elif context.config.settings.read_only:
            continue  # the other kinds of hook may change files
        elif hook.on == "after_call":
            context.hooks.after.append(partial(_after, context, hook))
        else:
            context.after_turn(partial(_at_end, context, hook))
