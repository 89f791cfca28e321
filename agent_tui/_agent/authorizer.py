"""The tool runner's first half: a call is validated, judged by policy and, if need be, put to the user."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from msgspec import structs

from agent_tui._agent.approvals import Approvals, undo_note
from agent_tui._agent.deleting import preview_of_deleting, weighed
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.repeats import Repeats
from agent_tui._agent.shared_cards import MOST_CALLS, Asking, is_alike, merged, shared_card
from agent_tui._config.error_log import traced
from agent_tui._ledger.ledger import Ledger
from agent_tui._policy.dangers import reaches_out
from agent_tui._policy.policy import Decision, Policy, deleted_by_tool
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import CallStatus, Card, Decided, Preview, Previewed
from agent_tui._protocol.interfaces import Action, Log, Tool
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import in_thread, stop_all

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


@dataclass(frozen=True)
class Authorized:
    """A call that may run. `unasked` is as in `Decision`."""

    action: Action
    unasked: bool = False


@dataclass
class Authorizer:
    """Decides whether the calls of one reply may run, asking the user where policy says so."""

    tools: Mapping[str, Tool]
    journal: Log
    policy: Policy
    approvals: Approvals
    ledger: Ledger
    hooks: Hooks
    agent: str
    _answered: dict[str, Intent | Refusal] = field(default_factory=dict)
    """For the calls that shared an earlier one's card: what was approved, or the refusal."""

    async def check(self, call: Call) -> tuple[Intent, Decision]:
        """Judge a call without asking or running it. A denial raises `Refusal`."""
        action = await self._prepare(call)
        decision = await self.hooks.review(call, action.intent, await self._judge(action.intent))
        self._decide(call, action.intent, decision)
        return action.intent, decision

    async def authorize(
        self,
        call: Call,
        repeats: Repeats,
        origin: Origin,
        *,
        wait: Callable[[], Awaitable[None]],
        following: Sequence[Call],
    ) -> Authorized:
        """Return the call's action once it may run, or raise `Refusal` or `ToolError`.

        `wait` waits for the reads that are under way. It is called before any change or card.
        `following` are the reply's later calls, which may share this one's card.
        """
        action = await self._prepare(call)
        if objection := repeats.objection(call, action.intent):
            raise ToolError(objection)
        intent, judged = await self._assess(action.intent, origin)
        action = replace(action, intent=intent)
        decision = await self.hooks.review(call, intent, judged)
        self._decide(call, intent, decision)
        if intent.effect != "read" or decision.action == "ask":
            await wait()
        answered = self._answered.pop(call.id, None)
        if isinstance(answered, Refusal):
            raise answered
        if decision.action == "allow":
            return self._allowed(action, decision)
        if not self.approvals.attended:
            park = self.approvals.park
            message = park(call, intent, decision) if park else _UNATTENDED.format(decision.reason)
            raise Refusal("declined", message, f"needs approval: {decision.reason}")
        is_ordinary = decision is judged and origin == "model"
        if is_ordinary and answered == intent:
            return Authorized(action)
        # The answer to a card ahead of this one may grant a rule that covers this call too.
        may_be_covered = self.approvals.queue.locked() and is_ordinary
        async with self.approvals.queue:
            if may_be_covered:
                latest = await self._judge(intent)
                if latest.action == "allow":
                    self._decide(call, intent, latest)
                    return self._allowed(action, latest)
            group = [Asking(call, action, decision)]
            if is_ordinary and self.approvals.shares_cards:
                await self._add_like_calls(group, following)
            return Authorized(await self._approved(group))

    def _allowed(self, action: Action, decision: Decision) -> Authorized:
        if decision.unasked and action.guarded:
            action = replace(action, run=action.guarded(self.policy.guarded(action.intent)))
        return Authorized(action, decision.unasked)

    async def _judge(self, intent: Intent) -> Decision:
        decision = self.policy.judge(intent)
        if not decision.deletes:
            return decision
        earlier = self.ledger.origins.earlier_contents
        return await in_thread(
            partial(weighed, decision, self.policy.folder.root, earlier, attended=self.approvals.attended)
        )

    async def _assess(self, intent: Intent, origin: Origin) -> tuple[Intent, Decision]:
        """Return the intent, with what the ledger knows of its undo, and the decision on it."""
        if origin == "user" and intent.shell and intent.sandbox == "left":
            # The user's own command is judged as on a machine that has no sandbox.
            intent = structs.replace(intent, sandbox="none", permanent=reaches_out(intent.shell))
        decision = await self._judge(intent)
        # Assessing waits for the folder's copies. A card need not: it is shown at once, and updated later.
        card_comes_first = decision.action == "ask" and origin != "user" and not self.ledger.tracker.ready
        if decision.action != "deny" and not card_comes_first:
            assessed = await self.ledger.assessed(intent)
            if intent.is_command:  # the mode, too, may have changed during the wait
                decision = await self._judge(assessed)
            intent = assessed
        if origin == "user" and (decision.action == "ask" or decision.unasked):
            # A sandboxed line of the user's, such as a gate, runs the agent's code. It must not plant a hook either.
            decision = Decision("allow", "the user's own command", unasked=intent.is_sandboxed)
            intent = structs.replace(intent, uncovered=())
        elif origin == "returned" and decision.action == "allow":
            decision = Decision("ask", "it was waiting for your answer when the agent stopped")
        return intent, decision

    async def _add_like_calls(self, group: list[Asking], following: Sequence[Call]) -> None:
        """Add the calls that come next, for as long as they ask and are like the first."""
        first = group[0]
        if first.intent.is_command and not self.ledger.tracker.ready:
            return
        for call in following[: MOST_CALLS - 1]:
            if call.name != first.call.name or call.malformed is not None:
                return
            try:
                action = await asyncio.to_thread(self.tools[call.name].prepare, call.arguments)
            except Exception:  # it is reported when that call's turn comes
                return
            intent, decision = await self._assess(action.intent, "model")
            asking = Asking(call, replace(action, intent=intent), decision)
            if decision.action != "ask" or not is_alike(group, asking):
                return
            group.append(asking)

    async def _approved(self, group: list[Asking]) -> Action:
        """Ask until the user has approved the first call as it now is: again, if less can be undone than was said."""
        while True:
            first = group[0]
            shown = await self._ask(group)
            fresh = await self._prepare(first.call)
            if (fresh.intent.target_state, fresh.intent.paths) != (first.intent.target_state, first.intent.paths):
                raise ToolError(
                    "Its target changed while the user was being asked, so it did not run. Look again first."
                )
            intent = await self.ledger.assessed(fresh.intent)
            fresh = replace(fresh, intent=intent)
            latest = self.policy.judge(intent)
            if latest.action == "deny":  # the user switched to read-only while the card was open
                self._decide(first.call, intent, latest)
            if intent.gaps in ("", shown.gaps) and intent.permanent in (None, shown.permanent):
                return fresh
            group = [replace(first, action=fresh)]

    async def _ask(self, group: list[Asking]) -> Intent:
        """Show the card, and return the first call's intent as the card showed it when it was approved."""
        card = shared_card(group, self.agent)
        intent = shown = group[0].intent

        async def assess() -> None:
            """Update the card once the folder's copies are saved."""
            nonlocal shown
            shown = await self.ledger.assessed(intent)
            undo, consequence = undo_note(shown)
            undoable = consequence != "permanent"
            self.journal.emit(Previewed(card.id, undo=undo, undoable=undoable, consequence=consequence))

        tasks = []
        if finders := [each.action.preview for each in group if each.action.preview]:
            tasks.append(asyncio.create_task(self._preview(card, finders)))
        elif deleted := [path for each in group for path in deleted_by_tool(each.intent)]:
            earlier = self.ledger.origins.earlier_contents
            found = await in_thread(partial(preview_of_deleting, deleted, self.policy.folder, earlier))
            card = structs.replace(card, preview=found)
        if intent.is_command and not self.ledger.tracker.ready:
            card = structs.replace(card, undo=f"{card.undo} {_SAVING}" if intent.permanent else _SAVING, undoable=False)
            tasks.append(asyncio.create_task(assess()))
        try:
            answer = await self.approvals.ask(card)
        finally:
            await stop_all(tasks)
        if answer.choice != "decline":
            self._answered |= {each.call.id: each.intent for each in group[1:]}
            return shown
        note = f" Their note: {answer.note}" if answer.note else " Do not try it another way; ask them if unsure."
        refusal = Refusal("declined", f"The user declined this call, so it did not run.{note}", answer.note)
        self._answered |= {each.call.id: refusal for each in group[1:]}
        raise refusal

    async def _preview(self, card: Card, finders: list[Callable[[], Awaitable[Preview]]]) -> None:
        self.journal.emit(Previewed(card.id, Preview("running")))
        try:
            found = merged([await find_out() for find_out in finders])
        except Exception as error:
            found = Preview("failed", caveat=f"What it changes is not known: {traced(error)}.")
        self.journal.emit(Previewed(card.id, found))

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
