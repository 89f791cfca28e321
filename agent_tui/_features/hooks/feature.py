"""Attaches the `[[hooks]]` of the settings to a session."""

from functools import partial
from pathlib import Path

from agent_tui._features.hooks.changes import changes_told, run_after_call
from agent_tui._features.hooks.checker import Checker
from agent_tui._features.hooks.running import ShellHook
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, describe
from agent_tui._protocol.events import ToolResult
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._tools.shell_arguments import timeout_argument

_KEPT_CHARACTERS = 1200


async def _before(hook: ShellHook, call: Call, intent: Intent) -> Decision | None:
    """Deny the call if the hook exits with any status but 0."""
    for paths in hook.runs_for(call, intent):
        status, printed = await hook.run_for(call, intent, paths)
        if status != 0:
            reason = one_line(printed.strip()[-_KEPT_CHARACTERS:], 600) or f"exit {status}"
            return Decision("deny", f"a hook refused it ({reason})")
    return None


async def _after(hook: ShellHook, call: Call, intent: Intent, outcome: ToolOutcome) -> str:
    """Run the hook, and return what is to be added to the call's result: what it printed, and what it changed."""
    runs = hook.runs_for(call, intent)
    if intent.tool == "apply_patch":
        runs = [paths for paths in runs if paths[0].exists()]
    if not runs:
        return ""
    run = partial(_printed, hook, call, intent, runs, ok=outcome.ok)
    return await run_after_call(hook.context, call, intent, hook.settings.run, run)


async def _printed(hook: ShellHook, call: Call, intent: Intent, runs: list[list[Path]], *, ok: bool) -> str:
    said = []
    for paths in runs:
        try:
            status, printed = await hook.run_for(call, intent, paths, ok=ok)
        except (AgentError, OSError) as error:
            said.append(f"A hook failed: {describe(error)}.")
            continue
        printed = printed.strip()[-_KEPT_CHARACTERS:]
        if status != 0:
            said.append(f"A hook failed with exit {status}: {printed}")
        elif printed:
            said.append(f"A hook says: {printed}")
    return " ".join(dict.fromkeys(said))


class _EndOfTurn:
    """Runs a hook when a turn ends. With `retries`, a failure sends the model back to work that many times."""

    def __init__(self, hook: ShellHook) -> None:
        self._hook = hook
        self._context = hook.context
        self._sent_back = 0
        self._has_run = False
        """Whether it has run since the model last worked, and so need not run again after the turn."""

    def attach(self) -> None:
        self._context.before_turn(self._reset)
        self._context.after_turn(self._after_turn)
        if self._hook.settings.retries:
            self._context.when_model_finishes(self._sends_back)

    async def _reset(self) -> None:
        self._sent_back = 0
        self._has_run = False

    async def _sends_back(self) -> bool:
        result = await self._run()
        if result is None or result.status != "failed" or self._sent_back == self._hook.settings.retries:
            self._has_run = True
            return False
        self._has_run = False
        self._sent_back += 1
        self._context.note(f"[The user's end-of-turn hook {self._hook.label} failed. Fix the cause.]\n{result.content}")
        return True

    async def _after_turn(self) -> None:
        if not self._has_run:
            await self._run()
        self._has_run = False

    async def _run(self) -> ToolResult | None:
        """Run the hook as the user's own command, so that the ledger has what it changes."""
        context = self._context
        settings = self._hook.settings
        if settings.paths and not self._hook.matching(self._changed_this_turn()):
            return None
        arguments = {"command": settings.run, "timeout": timeout_argument(settings.timeout), "outside_sandbox": True}
        result = await context.call("shell", arguments, "user")
        latest = next(iter(context.changes.effects.scan(backwards=True)), None)
        told = await changes_told(context, settings.run, latest) if latest and latest.call == result.id else ""
        if told:
            context.note(f"[{told}]")
        return result

    def _changed_this_turn(self) -> list[Path]:
        context = self._context
        effects = (effect for effect in context.changes.effects.scan() if effect.turn == context.turn)
        return [context.folder.root / name for effect in effects for name in effect.entries]


async def attach(context: FeatureContext) -> None:
    hooks = [ShellHook(context, settings) for settings in context.config.settings.hooks]
    # Checkers come last, so that they see what a formatter left.
    for hook in sorted(hooks, key=lambda each: each.settings.on == "check"):
        if hook.settings.on == "before_call":
            context.hooks.before.append(partial(_before, hook))
        elif context.config.settings.read_only:
            continue  # the other kinds of hook may change files
        elif hook.settings.on == "after_call":
            context.hooks.later.append(partial(_after, hook))
        elif hook.settings.on == "check":
            Checker(hook).attach()
        else:
            _EndOfTurn(hook).attach()
