"""Claude Code's hooks at the start and end of a session, a turn and a child's work, and when a card is shown."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agent_tui._agent.context.units import Unit
from agent_tui._config.claude_hooks import ClaudeHook
from agent_tui._features.claude.running import Runner, Said
from agent_tui._features.delegate.roles import Roles
from agent_tui._features.hooks.changes import run_recorded
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Asked, Compacted, Event, Notice, Rewound, TurnStarted
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import stop_all

_MOST_BLOCKS = 8
"""How often in a turn Stop hooks can send an agent back to work."""
_LAST_SECONDS = 10
"""How long a SessionEnd hook may hold up the exit."""


class AroundTurns:
    """Runs the hooks that are about no call, for one session."""

    def __init__(self, context: FeatureContext, runner: Runner, hooks: list[ClaudeHook]) -> None:
        self._context = context
        self._runner = runner
        self._hooks = hooks
        start = context.config.start
        self._source = "resume" if start.latest or start.resume else "startup"
        """Why SessionStart is due. Empty when it is not."""
        self._has_started = False
        self._prompt = ""
        self._for_model: list[Said] = []
        """Answers whose context waits for a message that no hook blocks."""
        self._blocks: dict[str, int] = {}
        """How often each agent was sent back in this turn."""
        self._notifying: list[asyncio.Task[list[Said]]] = []

    def attach(self) -> None:
        context = self._context
        context.subscribe(self._watch, live=True)
        context.before_turn(self._before_turn)
        context.when_model_finishes(self._sends_back)
        context.before_child_works(self._before_child)
        context.resources.push_async_callback(self._close)
        if self._matching("SessionStart", "compact"):
            context.hooks.trim.append(self._after_compaction)

    def _matching(self, event: str, about: str | None = None) -> list[ClaudeHook]:
        return [hook for hook in self._hooks if hook.event == event and (about is None or hook.matches(about))]

    def _watch(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self._prompt = event.text
            self._blocks = {}
        elif isinstance(event, Compacted):
            self._source = self._source or "compact"
        elif isinstance(event, Asked):
            hooks = self._matching("Notification", "permission_prompt")
            facts = {"notification_type": "permission_prompt", "title": "agent-tui", "message": event.card.title}
            self._notifying = [task for task in self._notifying if not task.done()]
            self._notifying.append(asyncio.create_task(self._runner.run(hooks, facts)))

    async def _before_turn(self) -> None:
        """Run SessionStart if it is due, and UserPromptSubmit. A message that is blocked leaves the conversation."""
        await self._start()
        answers = await self._runner.run(self._matching("UserPromptSubmit"), {"prompt": self._prompt})
        if reasons := [said.reason for said in answers if said.verdict == "block"]:
            self._context.record(Rewound(self._context.turn, self._prompt))
            raise UsageError(f"A hook blocked this message: {reasons[0]}")
        self._for_model += answers
        self._tell_model()

    async def _start(self) -> None:
        if not self._source:
            return
        facts = {"source": self._source, "model": self._context.main_model.name}
        answers = await self._recorded(self._matching("SessionStart", self._source), facts)
        self._source = ""
        self._has_started = True
        self._for_model += answers
        self._show_objections(answers)

    async def _after_compaction(self, _: Sequence[Unit]) -> None:
        """Run SessionStart within a turn. It is added as a `trim` hook, since those run before each step."""
        if not self._context.agent_id:
            await self._start()
            self._tell_model()

    def _tell_model(self) -> None:
        self._runner.tell_model(self._for_model)
        self._for_model = []

    def _show_objections(self, answers: list[Said]) -> None:
        for said in answers:
            if said.verdict == "block":
                self._context.emit(Notice(f"A hook says: {said.reason}", "warning"))

    async def _before_child(self) -> None:
        context = self._context
        if context.agent_id in self._blocks:  # it has worked before
            return
        self._blocks[context.agent_id] = 0
        context.when_model_finishes(self._sends_back)
        role = self._role()
        answers = await self._runner.run(self._matching("SubagentStart", role), {"agent_type": role})
        self._show_objections(answers)
        self._runner.tell_model(answers)

    def _role(self) -> str:
        """The role of the acting child, with which its title starts."""
        context = self._context
        title = next((child.title for child in context.subagents.children if child.agent.id == context.agent_id), "")
        role = title.partition(": ")[0]
        return role if role in context.shared(Roles).files else "general-purpose"

    async def _sends_back(self) -> bool:
        """Run Stop or SubagentStop, and return whether a hook has more for the agent to do."""
        context = self._context
        blocks = self._blocks.get(context.agent_id, 0)
        facts = {"stop_hook_active": blocks > 0, "last_assistant_message": context.acting_agent().loop.said or ""}
        if context.agent_id:
            role = self._role()
            answers = await self._runner.run(self._matching("SubagentStop", role), {**facts, "agent_type": role})
        else:
            answers = await self._recorded(self._matching("Stop"), facts)
        if stopping := [said for said in answers if said.stops]:
            self._show_objections(stopping)
            return False
        texts = [said.reason if said.verdict == "block" else said.context for said in answers]
        if not any(texts):
            return False
        if blocks == _MOST_BLOCKS:
            context.emit(Notice(f"A hook has sent the model back {blocks} times, so the turn ends here.", "warning"))
            return False
        self._blocks[context.agent_id] = blocks + 1
        self._show_objections(answers)
        context.note("\n".join(["[A hook of the user's says that you are not done:]", *filter(None, texts)]))
        return True

    async def _recorded(self, hooks: list[ClaudeHook], facts: dict[str, Any]) -> list[Said]:
        """Run hooks, so that what they change is in the ledger and is told to the model."""
        if not hooks:
            return []
        context = self._context
        call_id = f"k{secrets.token_hex(6)}"
        run = partial(self._runner.run, hooks, facts)
        async with context.acting_agent().tool_runner.changing:
            answers, changed = await run_recorded(context, call_id, hooks[0].command, run)
        if changed:
            context.note(f"[{changed}]")
        return answers

    async def _close(self) -> None:
        await stop_all(self._notifying)
        if self._has_started:
            hooks = self._matching("SessionEnd", "other")
            brief = [replace(hook, timeout=min(hook.timeout, _LAST_SECONDS)) for hook in hooks]
            await self._runner.run(brief, {"reason": "other"})
