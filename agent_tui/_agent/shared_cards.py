"""One card for several like calls of a reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agent_tui._agent.approvals import card_for, undo_note
from agent_tui._policy.policy import Decision
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Card, Preview, Scope
from agent_tui._protocol.interfaces import Action
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import listing, one_line

MOST_CALLS = 20
_MOST_IN_TITLE = 3
_LEAST_SURE_FIRST = ("failed", "estimate", "partial", "complete")


@dataclass(frozen=True)
class Asking:
    """A call that has to ask."""

    call: Call
    action: Action
    decision: Decision

    @property
    def intent(self) -> Intent:
        return self.action.intent


def is_alike(group: Sequence[Asking], other: Asking) -> bool:
    """Whether one card can speak for a further call too: it does the same kind of thing, at the same risk."""
    first = group[0].intent
    intent = other.intent
    if _kind(first) != _kind(intent) or first.question:
        return False
    # A second change to one file would be worked out from a state that the first replaces.
    return all(set(each.intent.writes).isdisjoint(intent.writes) for each in group)


def _kind(intent: Intent) -> tuple[object, ...]:
    parts = intent.shell.parts if intent.shell else ()
    programs = {part.words[: 2 if part.words[0] == "git" else 1] for part in parts if part.concern}
    return intent.tool, intent.effect, intent.sandbox, undo_note(intent), programs


def shared_card(group: Sequence[Asking], agent: str) -> Card:
    """Build the card for one call or more."""
    first = group[0]
    if len(group) == 1:
        return card_for(first.call.id, first.intent, first.decision, agent)
    subjects = [one_line(each.intent.subject, 100) for each in group]
    if len(subjects) > _MOST_IN_TITLE:
        subjects = [*subjects[: _MOST_IN_TITLE - 1], f"{len(subjects) - _MOST_IN_TITLE + 1} more"]
    question = f"Run these {len(group)} commands?" if first.intent.shell else ""
    card = card_for(
        first.call.id, replace(first.intent, subject=listing(subjects), question=question), first.decision, agent
    )
    intents = [each.intent for each in group]
    details = (f"{each.subject}: {each.summary}".removesuffix(": ") for each in intents if not each.shell)
    return replace(
        card,
        reason="; ".join(dict.fromkeys(each.decision.reason for each in group)),
        command="\n".join(each.shell.command for each in intents if each.shell),
        diff="\n".join(f"= {one_line(each.subject)}\n{each.diff}" for each in intents if each.diff),
        detail="\n".join(details),
        scopes=_scopes([each.decision.scopes for each in group]),
        also=tuple(each.call.id for each in group[1:]),
    )


def _scopes(offered: list[tuple[Scope, ...]]) -> tuple[Scope, ...]:
    """Join the calls' first scopes into one, and their last into another."""
    if not all(offered):
        return ()
    joined = []
    for position in (0, -1):
        scopes = [each[position] for each in offered]
        rules = tuple(dict.fromkeys(rule for scope in scopes for rule in scope.rules))
        joined.append(Scope(rules, all(scope.savable for scope in scopes), listing(scope.words for scope in scopes)))
    return tuple(dict.fromkeys(joined))


def merged(previews: Sequence[Preview]) -> Preview:
    """Join the previews of the calls on one card, with the losses first."""
    if len(previews) == 1:
        return previews[0]
    lines = dict.fromkeys(line for preview in previews for line in preview.lines)
    caveats = dict.fromkeys(["Each was looked at on its own.", *(preview.caveat for preview in previews)])
    return Preview(
        state=min((preview.state for preview in previews), key=_LEAST_SURE_FIRST.index),
        summary="; then ".join(preview.summary for preview in previews if preview.summary),
        lines=tuple(sorted(lines, key=lambda line: not line[0])),
        diff="\n".join(preview.diff for preview in previews if preview.diff),
        caveat=" ".join(filter(None, caveats)),
    )
