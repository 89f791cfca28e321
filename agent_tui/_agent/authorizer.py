"""The tool runner's first half: a call is validated, judged by policy and, if need be, put to the user."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from agent_tui._agent.approvals import Approvals, card_for, undo_note
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.repeats import Repeats
from agent_tui._config.error_log import traced
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.dangers import reaches_out
from agent_tui._policy.policy import Decision, Policy
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import CallStatus, Decided, Preview, Previewed
from agent_tui._protocol.interfaces import Action, Log, Tool
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import stop_all

Origin = Literal["model", "user", "returned"]
"""Where a call comes from. The user's own needs no card. One `returned` after a crash always gets its card again."""

_UNATTENDED = (
    "Declined: this call needs the user's approval ({}), and there is no screen on which to ask. It did not run. "
    "Tell the user; they can allow it with a rule or with --approve."
)
_SAVING = "Copies are still being saved. It will wait for them, and ask again if a file cannot have one."


class Refusal(Exception):
    """Raised when policy or the user says no to a call. The message is for the model, and `summary` for the user."""

    def __init__(self, status: CallStatus, message: str, summary: str) -> None:
        super().__init__(message)
        self.status = status
        self.summary = summary


def usable(tools: Mapping[str, Tool], policy: Policy) -> list[Tool]:
    """The tools that policy does not refuse outright."""
    return [tool for name, tool in list(tools.items()) if not policy.refusal(name, tool.effect)]


@dataclass
class Authorizer:
    """Decides whether a call may run, asking the user where policy says so."""

    tools: Mapping[str, Tool]
    journal: Log
    policy: Policy
    approvals: Approvals
    ledger: Ledger
    hooks: Hooks
    agent: str

    async def check(self, call: Call) -> tuple[Intent, Decision]:
        """Judge a call without asking or running it. A denial raises `Refusal`."""
        action = await self._prepare(call)
        decision = await self.hooks.review(call, action.intent, self.policy.judge(action.intent))
        self._decide(call, action.intent, decision)
        return action.intent, decision

    async def authorize(
        self, call: Call, repeats: Repeats, origin: Origin, wait: Callable[[], Awaitable[None]]
    ) -> Action:
        """Return the call's action once it may run, or raise `Refusal` or `ToolError`.

        `wait` waits for the reads that are under way. It is called before any change or card.
        """
        action = await self._prepare(call)
        intent = action.intent
        if objection := repeats.objection(call, intent):
            raise ToolError(objection)
        intent, judged = await self._judge(intent, origin)
        decision = await self.hooks.review(call, intent, judged)
        self._decide(call, intent, decision)
        if intent.effect != "read" or decision.action == "ask":
            await wait()
        if decision.action == "allow":
            return replace(action, intent=intent)
        if not self.approvals.attended:
            park = self.approvals.park
            message = park(call, intent, decision) if park else _UNATTENDED.format(decision.reason)
            raise Refusal("declined", message, f"needs approval: {decision.reason}")
        # The answer to a card ahead of this one may grant a rule that covers this call too.
        may_be_covered = self.approvals.queue.locked() and decision is judged and origin == "model"
        async with self.approvals.queue:
            if may_be_covered:
                latest = self.policy.judge(intent)
                if latest.action == "allow":
                    self._decide(call, intent, latest)
                    return replace(action, intent=intent)
            return await self._approved(call, action, intent, decision)

    async def _judge(self, intent: Intent, origin: Origin) -> tuple[Intent, Decision]:
        """Return the intent, with what the ledger knows of its undo, and policy's decision on it."""
        if origin == "user" and intent.shell and intent.sandbox == "left":
            # The user's own command is judged as on a machine that has no sandbox.
            intent = structs.replace(intent, sandbox="none", permanent=reaches_out(intent.shell))
        decision = self.policy.judge(intent)
        # Assessing waits for the folder's copies. A card need not: it is shown at once, and updated later.
        card_comes_first = decision.action == "ask" and origin != "user" and not self.ledger.tracker.ready
        if decision.action != "deny" and not card_comes_first:
            intent = await self.ledger.assessed(intent)
            decision = self.policy.judge(intent)
        if origin == "user" and decision.action == "ask":
            decision = Decision("allow", "the user's own command")
        elif origin == "returned" and decision.action == "allow":
            decision = Decision("ask", "it was waiting for your answer when the agent stopped")
        return intent, decision

    async def _approved(self, call: Call, action: Action, intent: Intent, decision: Decision) -> Action:
        """Ask until the user has approved the call as it now is: again, if less can be undone than the card said."""
        while True:
            shown = await self._ask(call, action, intent, decision)
            fresh = await self._prepare(call)
            if (fresh.intent.target_state, fresh.intent.paths) != (intent.target_state, intent.paths):
                raise ToolError(
                    "Its target changed while the user was being asked, so it did not run. Look again first."
                )
            intent = await self.ledger.assessed(fresh.intent)
            latest = self.policy.judge(intent)
            if latest.action == "deny":  # the user switched to read-only while the card was open
                self._decide(call, intent, latest)
            if intent.gaps in ("", shown.gaps) and intent.permanent in (None, shown.permanent):
                return replace(fresh, intent=intent)

    async def _ask(self, call: Call, action: Action, intent: Intent, decision: Decision) -> Intent:
        """Show the card, and return the intent as the card showed it when it was approved."""
        card = card_for(call.id, intent, decision, self.agent)
        shown = intent

        async def assess() -> None:
            nonlocal shown
            shown = await self.ledger.assessed(intent)
            undo, consequence = undo_note(shown)
            self.journal.emit(
                Previewed(card.id, undo=undo, undoable=consequence != "permanent", consequence=consequence)
            )

        async def preview(find_out: Callable[[], Awaitable[Preview]]) -> None:
            self.journal.emit(Previewed(card.id, Preview("running")))
            try:
                found = await find_out()
            except Exception as error:
                found = Preview("failed", caveat=f"What it changes is not known: {traced(error)}.")
            self.journal.emit(Previewed(card.id, found))

        tasks = [asyncio.create_task(preview(action.preview))] if action.preview else []
        if intent.is_command and not self.ledger.tracker.ready:
            card = structs.replace(card, undo=f"{card.undo} {_SAVING}" if intent.permanent else _SAVING, undoable=False)
            tasks.append(asyncio.create_task(assess()))
        try:
            answer = await self.approvals.ask(card)
        finally:
            await stop_all(tasks)
        if answer.choice == "decline":
            note = f" Their note: {answer.note}" if answer.note else " Do not try it another way; ask them if unsure."
            raise Refusal("declined", f"The user declined this call, so it did not run.{note}", answer.note)
        return shown

    async def _prepare(self, call: Call) -> Action:
        """Validate the call and have its tool work out what it would do."""
        tool = self.tools.get(call.name)
        if tool is None:
            offered = [each.spec.name for each in usable(self.tools, self.policy) if not each.on_demand]
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {', '.join(offered)}.")
        if refusal := self.policy.refusal(call.name, tool.effect):
            self._decide(call, Intent(call.name, tool.effect, ""), Decision("deny", refusal))
        if call.malformed is not None:
            raise ToolError(
                f"The arguments were not a complete JSON object, so nothing ran: {one_line(call.malformed)}"
            )
        try:
            return await asyncio.to_thread(tool.prepare, call.arguments)
        except ToolError as error:
            # The tool's own error could give away something about a target that is denied.
            if error.intent:
                decision = self.policy.judge(error.intent)
                if decision.action == "deny":
                    self._decide(call, error.intent, decision)
            raise

    def _decide(self, call: Call, intent: Intent, decision: Decision) -> None:
        """Record the decision, and raise `Refusal` if it is a denial."""
        self.journal.record(Decided(call.id, intent.effect, intent.subject, decision.action, decision.reason))
        if decision.action == "deny":
            raise Refusal("denied", f"Denied by policy: {decision.reason}. It did not run.", decision.reason)
