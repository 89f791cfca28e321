"""The first half of the route: a call is validated, judged and, where need be, put to the user."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from agent_tui._agent.approvals import Approvals, card_for, undo_note
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.repeats import Repeats
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.dangers import reaches_out
from agent_tui._policy.policy import Decision, Policy
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.events import CallStatus, Decided, Preview, Previewed
from agent_tui._protocol.interfaces import Action, Log, Tool
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import stop_all

Origin = Literal["model", "user", "returned"]
"""The user's own command needs no card. A call whose card a crash left open always gets it again."""

_UNATTENDED = (
    "Declined: this call needs the user's approval ({}), and there is no screen on which to ask. It did not run. "
    "Tell the user; they can allow it with a rule or with --approve."
)
_SAVING = "Copies are still being saved. It will wait for them, and ask again if a file cannot have one."


class Refusal(Exception):
    def __init__(self, status: CallStatus, message: str, summary: str) -> None:
        super().__init__(message)
        self.status = status
        self.summary = summary


def usable(tools: Mapping[str, Tool], policy: Policy) -> list[Tool]:
    return [tool for name, tool in list(tools.items()) if not policy.refusal(name, tool.effect)]


@dataclass
class Authorizer:
    tools: Mapping[str, Tool]
    journal: Log
    policy: Policy
    approvals: Approvals
    ledger: Ledger
    hooks: Hooks
    agent: str

    async def check(self, call: Call) -> tuple[Intent, Decision]:
        """What policy says of a call that is not to run yet. A denial raises."""
        intent = (await self._prepare(call)).intent
        return intent, self._decide(call, intent, await self.hooks.review(call, intent, self.policy.judge(intent)))

    async def authorize(
        self, call: Call, repeats: Repeats, origin: Origin, wait: Callable[[], Awaitable[None]]
    ) -> Action:
        """`wait` lets the reads that are under way end first."""
        action = await self._prepare(call)
        intent = action.intent
        if objection := repeats.objection(call, intent):
            raise ToolError(objection)
        if origin == "user" and intent.shell and intent.sandbox == "left":  # as where there is no sandbox
            intent = structs.replace(intent, sandbox="none", permanent=reaches_out(intent.shell))
        decision = self.policy.judge(intent)
        if decision.action != "deny" and (decision.action == "allow" or self.ledger.tracker.ready or origin == "user"):
            decision = self.policy.judge(intent := await self.ledger.assessed(intent))
        if origin == "user" and decision.action == "ask":
            decision = Decision("allow", "the user's own command")
        elif origin == "returned" and decision.action == "allow":
            decision = Decision("ask", "it was waiting for your answer when the agent stopped")
        judged, decision = decision, await self.hooks.review(call, intent, decision)
        self._decide(call, intent, decision)
        if intent.effect != "read" or decision.action == "ask":
            await wait()
        if decision.action == "allow":
            return replace(action, intent=intent)
        if not self.approvals.attended:
            park = self.approvals.park
            message = park(call, intent, decision) if park else _UNATTENDED.format(decision.reason)
            raise Refusal("declined", message, f"needs approval: {decision.reason}")
        queued = self.approvals.queue.locked() and decision is judged and origin == "model"
        async with self.approvals.queue:
            if queued and (now := self.policy.judge(intent)).action == "allow":  # a card before it was trusted
                self._decide(call, intent, now)
                return replace(action, intent=intent)
            return await self._approved(call, action, intent, decision)

    async def _approved(self, call: Call, action: Action, intent: Intent, decision: Decision) -> Action:
        while True:
            shown = await self._ask(call, action, intent, decision)
            fresh = await self._prepare(call)
            if (fresh.intent.target_state, fresh.intent.paths) != (intent.target_state, intent.paths):
                raise ToolError(
                    "Its target changed while the user was being asked, so it did not run. Look again first."
                )
            intent = await self.ledger.assessed(fresh.intent)
            if intent.gaps in ("", shown.gaps) and intent.permanent in (None, shown.permanent):
                return replace(fresh, intent=intent)

    async def _ask(self, call: Call, action: Action, intent: Intent, decision: Decision) -> Intent:
        """Returns the intent as the card showed it when it was approved."""
        card, shown = card_for(call.id, intent, decision, self.agent), intent

        async def assess() -> None:
            nonlocal shown
            shown = await self.ledger.assessed(intent)
            self.journal.emit(Previewed(card.id, None, *undo_note(shown)))

        async def preview(find_out: Callable[[], Awaitable[Preview]]) -> None:
            self.journal.emit(Previewed(card.id, Preview("running")))
            try:
                found = await find_out()
            except Exception as error:
                found = Preview("failed", caveat=f"What it changes is not known: {describe(error)}.")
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
            if error.intent and (decision := self.policy.judge(error.intent)).action == "deny":
                self._decide(call, error.intent, decision)
            raise

    def _decide(self, call: Call, intent: Intent, decision: Decision) -> Decision:
        """Record what the gate said, and raise if that is no."""
        self.journal.record(Decided(call.id, intent.effect, intent.subject, decision.action, decision.reason))
        if decision.action == "deny":
            raise Refusal("denied", f"Denied by policy: {decision.reason}. It did not run.", decision.reason)
        return decision
