"""Approval cards: an `Asked` event goes out, and an `Answer` command comes back."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from agent_tui._agent.limits import Limits
from agent_tui._policy.dangers import acts_through_sandbox
from agent_tui._policy.policy import Decision, Policy
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Answered, Asked, Card, Consequence
from agent_tui._protocol.messages import Call
from agent_tui._store.journal import Journal

_TITLES = {
    "shell": "Run this command?",
    "delete": "Delete {}?",
    "move": "Move {}?",
    "write_file": "Write {}?",
    "edit_file": "Edit {}?",
    "apply_patch": "Apply this patch to {}?",
    "read_file": "Read {}?",
    "list_files": "List {}?",
    "grep": "Search for {}?",
    "undo": "Undo {}?",
}


def undo_note(intent: Intent) -> tuple[str, Consequence]:
    """What a card says of undo, and the consequence in one word."""
    if intent.effect == "read" and not intent.permanent:
        return "Changes nothing, but the model will see what it reads.", "harmless"
    if permanent := intent.permanent or _acts_outside(intent):
        extent = " in full" if intent.is_command else ""
        gaps = f" There is no copy of {intent.gaps}." if intent.gaps else ""
        return f"Cannot be undone{extent}: {permanent}.{gaps}", "permanent"
    if intent.gaps:
        return f"Can be undone, except for {intent.gaps}.", "permanent"
    if intent.shell:
        return "What it changes in the folder can be undone, ignored files too.", "undoable"
    if intent.writes:
        return "Can be undone: a copy is saved first.", "undoable"
    return "Can be undone.", "undoable"


def _acts_outside(intent: Intent) -> str | None:
    """Say why a command is meant to do what no copy can take back, as a push is, even from the sandbox."""
    parts = intent.shell.parts if intent.shell else ()
    return next(filter(None, (acts_through_sandbox(part, is_opened=lambda _: True) for part in parts)), None)


def card_for(call: str, intent: Intent, decision: Decision, agent: str = "") -> Card:
    """Build the card that asks about a call. `agent` names the subagent that made it, if one did."""
    undo, consequence = undo_note(intent)
    title = intent.question or _TITLES.get(intent.tool, f"Run {intent.tool} on {{}}?").replace("{}", intent.subject)
    return Card(
        id=f"card-{call}",
        call=call,
        title=f"{agent} asks: {title}" if agent else title,
        reason=decision.reason,
        command=intent.shell.command if intent.shell else "",
        diff=intent.diff,
        detail="" if intent.shell else intent.summary,
        where=intent.summary if intent.shell else "",
        undo=undo,
        undoable=consequence != "permanent",
        scopes=decision.scopes,
        consequence=consequence,
        sandboxed=intent.is_sandboxed if intent.is_command else None,
    )


class Approvals:
    """Shows cards one at a time, and waits for their answers.

    `attended` says whether there is anybody to ask.
    """

    def __init__(self, journal: Journal, policy: Policy, limits: Limits, attended: bool) -> None:
        self.attended = attended
        self.shares_cards = policy.on_screen
        """Like calls of one reply share a card. A program that answers cards is promised one for each call."""
        self.open: Card | None = None
        self.park: Callable[[Call, Intent, Decision], str] | None = None
        """With nobody to ask, keeps a call for later, and says so to the model."""
        self.queue = asyncio.Lock()
        """Held by the call whose card is next, from its preview to its answer."""
        self._journal = journal
        self._policy = policy
        self._limits = limits
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[Answer] | None = None

    async def question(self, card: Card) -> Answer | None:
        """Ask if there is anybody to ask, and otherwise return None."""
        return await self.ask(card) if self.attended else None

    async def ask(self, card: Card) -> Answer:
        """Show a card and wait for its answer. The turn's clock stops while a card about a call is open."""
        async with self._one_at_a_time:
            with self._limits.paused() if card.call else nullcontext():
                return await self._ask(card)

    async def _ask(self, card: Card) -> Answer:
        self.open = card
        self._answer = asyncio.get_running_loop().create_future()
        try:
            self._journal.record(Asked(card))
            answer = await self._answer
            rules = card.scopes[answer.scope].rules if answer.choice in ("trust", "save") else ()
            self._policy.grant(rules, save=answer.choice == "save")
        except BaseException:
            self._journal.record(Answered(card.id, None))
            raise
        finally:
            self.open = None
        self._journal.record(Answered(card.id, answer.choice, answer.note, rules))
        return answer

    def answer(self, answer: Answer) -> None:
        """Deliver an answer. One to a card that is no longer open, or that the card did not offer, is dropped."""
        if self.open is None or self._answer is None or self._answer.done():
            return
        if answer.card == self.open.id and _offers(self.open, answer):
            self._answer.set_result(answer)


def _offers(card: Card, answer: Answer) -> bool:
    if answer.choice == "decline":
        return True
    if card.options and answer.note not in card.options:
        return False
    if answer.choice == "approve":
        return True
    if not 0 <= answer.scope < len(card.scopes):
        return False
    return answer.choice == "trust" or card.scopes[answer.scope].savable
