"""Cards: an event goes out, and a command answers it."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from agent_tui._agent.limits import Limits
from agent_tui._policy.policy import Decision, Policy
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Answered, Asked, Card
from agent_tui._protocol.messages import Call
from agent_tui._store.journal import Journal

_TITLES = {
    "shell": "Run this command?", "delete": "Delete {}?", "move": "Move {}?", "write_file": "Write {}?",
    "edit_file": "Edit {}?", "read_file": "Read {}?", "list_files": "List {}?", "grep": "Search for {}?",
    "undo": "Undo {}?",
}  # fmt: skip


def undo_note(intent: Intent) -> tuple[str, bool]:
    """What a card says of undo, and whether all of the call can be undone."""
    if intent.effect == "read" and not intent.permanent:
        return "Changes nothing, but the model will see what it reads.", True
    but = f" There is no copy of {intent.gaps}." if intent.gaps else ""
    if intent.permanent:
        return f"Cannot be undone{' in full' * intent.is_command}: {intent.permanent}.{but}", False
    if intent.gaps:
        return f"Can be undone, except for {intent.gaps}.", False
    if intent.shell:
        return "What it changes in the folder can be undone, ignored files too.", True
    return "Can be undone: a copy is saved first." if intent.writes else "Can be undone.", True


def card_for(call: str, intent: Intent, decision: Decision, agent: str = "") -> Card:
    undo, undoable = undo_note(intent)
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
        undoable=undoable,
        scopes=decision.scopes,
    )


class Approvals:
    """`attended` says whether there is anybody to ask."""

    def __init__(self, journal: Journal, policy: Policy, limits: Limits, attended: bool) -> None:
        self.attended = attended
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
        return await self.ask(card) if self.attended else None

    async def ask(self, card: Card) -> Answer:
        async with self._one_at_a_time:
            with self._limits.paused() if card.call else nullcontext():
                return await self._ask(card)

    async def _ask(self, card: Card) -> Answer:
        self.open, self._answer = card, asyncio.get_running_loop().create_future()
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
        """An answer to a card that is no longer open, or with a scope or option that it did not offer, is dropped."""
        if self.open is None or self._answer is None or self._answer.done() or answer.card != self.open.id:
            return
        if self.open.options and answer.choice != "decline" and answer.note not in self.open.options:
            return
        scope = self.open.scopes[answer.scope] if 0 <= answer.scope < len(self.open.scopes) else None
        if answer.choice in ("approve", "decline") or (scope and (scope.savable or answer.choice == "trust")):
            self._answer.set_result(answer)
