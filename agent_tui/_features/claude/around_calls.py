"""Claude Code's hooks around a call: PreToolUse, PermissionRequest, PostToolUse and PostToolUseFailure."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agent_tui._config.claude_hooks import ClaudeHook
from agent_tui._config.rules import Rule
from agent_tui._features.claude.calls import TheirCall, their_calls
from agent_tui._features.claude.running import Runner, Said
from agent_tui._features.hooks.changes import run_after_call
from agent_tui._policy.policy import Decision
from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Notice
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext

_REASON_CHARACTERS = 2000


class _Run(NamedTuple):
    """A call as Claude Code would have made it, and the hooks that are for it."""

    call: TheirCall
    hooks: list[ClaudeHook]


class AroundCalls:
    """Lets the hooks refuse a call, make it ask, spare it a card, or comment on its result."""

    def __init__(self, context: FeatureContext, runner: Runner, hooks: list[ClaudeHook]) -> None:
        self._context = context
        self._runner = runner
        self._hooks = hooks
        self._approved: dict[str, str] = {}
        """The id of each agent's latest call that a PreToolUse hook allowed."""

    def attach(self) -> None:
        self._context.hooks.before.append(self._before)
        self._context.hooks.answering.append(self._answer)
        self._context.hooks.later.append(self._after)

    async def _before(self, call: Call, intent: Intent) -> Decision | None:
        self._approved.pop(self._context.agent_id, None)
        runs = self._runs("PreToolUse", call, intent)
        answers = [await self._run(call, run, {}) for run in runs]
        if self._approves(answers, call, intent):
            self._approved[self._context.agent_id] = call.id
        return _objection([said for each in answers for said in each])

    async def _answer(self, call: Call, intent: Intent, _: Decision) -> Decision | None:
        """Answer in the user's place. No hook can do so where an ask rule, a protected path or the sandbox asks."""
        is_approved = self._approved.get(self._context.agent_id) == call.id
        if not is_approved:
            answers = [await self._run(call, run, {}) for run in self._runs("PermissionRequest", call, intent)]
            if objection := _objection([said for each in answers for said in each]):
                return objection
            is_approved = self._approves(answers, call, intent)
        policy = self._context.policy
        if not is_approved or intent.sandbox == "left" or policy.protected(_written(intent)):
            return None
        return None if self._is_matched(policy.ask, intent) else Decision("allow", "a hook allowed it")

    def _approves(self, answers: list[list[Said]], call: Call, intent: Intent) -> bool:
        """Whether each of the calls that this one stands for was allowed by a hook."""
        allowed = [each for each in answers if any(said.verdict == "allow" for said in each)]
        return bool(allowed) and len(allowed) == len(their_calls(self._context, call, intent))

    async def _after(self, call: Call, intent: Intent, outcome: ToolOutcome) -> str:
        """Return what is to be added to the call's result: the hooks' objections, and what they changed."""
        runs = self._runs("PostToolUse" if outcome.ok else "PostToolUseFailure", call, intent)
        if not runs:
            return ""
        command = runs[0].hooks[0].command
        return await run_after_call(self._context, call, intent, command, partial(self._feedback, call, runs, outcome))

    async def _feedback(self, call: Call, runs: list[_Run], outcome: ToolOutcome) -> str:
        reasons = []
        for run in runs:
            failure = {"error": outcome.printed or outcome.summary, "is_interrupt": False}
            facts = {"tool_response": run.call.response(outcome)} if outcome.ok else failure
            reasons += [said.reason for said in await self._run(call, run, facts) if said.verdict == "block"]
        if not reasons:
            return ""
        # A result's footer is short, and a linter's findings are not.
        self._context.note("\n".join([f"[A hook objects, after {call.name}:]", *dict.fromkeys(reasons)]))
        return f"A hook objects: {one_line(reasons[0], 200)}"

    def _runs(self, event: str, call: Call, intent: Intent) -> list[_Run]:
        """The hooks of an event that are for this call. The user's own shell line is no call of the model's."""
        hooks = [hook for hook in self._hooks if hook.event == event]
        if not hooks or self._context.acting_agent().loop.runs_users_line:
            return []
        hooks = [hook for hook in hooks if not hook.condition or self._is_matched((hook.condition,), intent)]
        runs = [
            _Run(theirs, [hook for hook in hooks if any(map(hook.matches, theirs.names))])
            for theirs in their_calls(self._context, call, intent)
        ]
        return [run for run in runs if run.hooks]

    def _is_matched(self, rules: tuple[Rule, ...], intent: Intent) -> bool:
        """Whether one of the rules matches a call, which is found out by trying them as deny rules."""
        return self._context.policy.restricted(deny=rules).judge(intent).action == "deny"

    async def _run(self, call: Call, run: _Run, facts: Mapping[str, Any]) -> list[Said]:
        about = {"tool_name": run.call.name, "tool_input": run.call.input, "tool_use_id": call.id}
        answers = await self._runner.run(run.hooks, {**about, **facts})
        self._runner.tell_model(answers)
        for said in answers:
            if said.stops:
                self._context.emit(Notice(f"A hook stopped the turn: {said.reason}", "warning"))
                self._context.send(Cancel())
        return answers


def _written(intent: Intent) -> list[Path]:
    if not intent.shell:
        return list(intent.writes)
    return [*intent.shell.outputs, *(path for part in intent.shell.parts for path in part.touches)]


def _objection(answers: list[Said]) -> Decision | None:
    """The strictest of the hooks' answers, unless it lets the call be."""
    if reasons := [said.reason for said in answers if said.verdict == "block"]:
        return Decision(
            "deny", f"a hook refused it ({one_line('; '.join(dict.fromkeys(reasons)), _REASON_CHARACTERS)})"
        )
    if reasons := [said.reason for said in answers if said.verdict == "ask"]:
        return Decision("ask", f"a hook asks ({one_line(reasons[0], 300)})")
    return None
