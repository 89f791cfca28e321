"""The shell hooks of the settings."""

import json
import tempfile
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from agent_tui._config.settings import Hook
from agent_tui._host.session import Session
from agent_tui._kit.kit import Kit
from agent_tui._policy.gate import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, describe
from agent_tui._protocol.interfaces import Outcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._workspace.process import Collected, Process
from agent_tui._workspace.threads import finish

_OUTPUT_BYTES = 64_000
_SAID = 1200


async def _run(kit: Kit, hook: Hook, call: Call, intent: Intent, **more: Any) -> tuple[int, str]:
    paths = [str(path) for path in dict.fromkeys(intent.writes or intent.paths)]
    facts = {"tool": call.name, "arguments": call.arguments, "effect": intent.effect, "paths": paths}
    variables = {"AGENT_TUI_TOOL": call.name, "AGENT_TUI_PATH": next(iter(paths), "")}
    output = Collected(_OUTPUT_BYTES)
    with tempfile.TemporaryFile("w+") as given:
        json.dump({"on": hook.on, "agent": kit.agent.id, **facts, **more}, given)
        given.seek(0)
        process = Process(["bash", "-c", hook.run], kit.config.folder, kit.environment | variables, output, given)
        try:
            await process.wait(hook.timeout)
            if not process.exited.done():
                raise AgentError(f"`{one_line(hook.run, 60)}` took over {hook.timeout:g} s")
        finally:
            await finish(process.stop())
    said = kit.bench.redactor.output(sanitise(output.tail.decode(errors="replace")))
    return process.exited.result(), said.strip()[-_SAID:]


def _covers(hook: Hook, call: Call) -> bool:
    return any(fnmatchcase(call.name, pattern) for pattern in hook.tools)


async def _before(kit: Kit, hook: Hook, call: Call, intent: Intent) -> Decision | None:
    status, said = await _run(kit, hook, call, intent) if _covers(hook, call) else (0, "")
    return Decision("deny", f"a hook refused it ({one_line(said, 600) or f'exit {status}'})") if status else None


async def _after(kit: Kit, hook: Hook, call: Call, intent: Intent, outcome: Outcome) -> str:
    try:
        status, said = await _run(kit, hook, call, intent, ok=outcome.ok) if _covers(hook, call) else (0, "")
    except (AgentError, OSError) as error:
        return f"A hook failed: {describe(error)}."
    return f"A hook failed with exit {status}: {said}" if status else f"A hook says: {said}" * bool(said)


async def _at_end(kit: Kit, hook: Hook) -> None:
    """As the user's own command, so that the ledger has what it changes."""
    await kit.call("shell", {"command": hook.run, "timeout": hook.timeout, "outside_sandbox": True}, "user")


async def attach(session: Session) -> None:
    kit = session.kit
    for hook in session.config.settings.hooks:
        if hook.on == "before_call":
            kit.main.route.hooks.before.append(partial(_before, kit, hook))
        elif session.config.settings.read_only:
            continue
        elif hook.on == "after_call":
            kit.main.route.hooks.after.append(partial(_after, kit, hook))
        else:
            kit.main.loop.afterwards.append(partial(_at_end, kit, hook))
