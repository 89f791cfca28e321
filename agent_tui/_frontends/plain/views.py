"""The views of the slash commands, as text."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.shared import desktop, text_views
from agent_tui._frontends.shared.commands import by_topic
from agent_tui._frontends.shared.finding import search
from agent_tui._frontends.shared.review import Review, Scope
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Delegated, Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.responses import Item, Pick, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.slash import revoke

_LISTED_FILES = 6
_EVIDENCE_BYTES = 200_000
_KEYS = (
    "Enter sends, and Ctrl+J or Alt+Enter starts a new line. Tab completes / commands and @ paths. Up and Ctrl+R "
    "recall messages. Ctrl+X Ctrl+E opens your editor. !COMMAND runs a command. Shift+Tab goes round the approval "
    "modes. Esc stops a turn, and Ctrl+B sends a running command to the background. Ctrl+Z suspends, and Ctrl+D "
    "leaves. /ledger ID shows one change. /evidence ID takes FIRST:LAST or a pattern."
)


def _ledger(narrator: Narrator, session: Session, name: str) -> Notice | None:
    effects = text_views.effects_named(session.store, name)
    for turn, of_turn in groupby(sorted(effects, key=lambda effect: effect.turn), lambda effect: effect.turn):
        narrator.say(f"Turn {turn}: {one_line(session.store.prompts.get(turn, ''))}", "bold")
        for effect in of_turn:
            narrator.say(text_views.effect_line(effect))
            if name:
                narrator.diff(session.store.diff(effect))
            else:
                narrator.say(_files_of(session, effect.id))
    if not effects:
        return Notice(text_views.EMPTY_LEDGER)
    return None if name else Notice("/ledger ID shows one change, and /undo ID takes it back.")


def _files_of(session: Session, effect: str) -> str:
    review = Review.of(session.store, Scope(effect=effect))
    listed = review.parts[:_LISTED_FILES]
    review.read(listed)
    rows = [f"  {part.name}, {part.what} {part.figures}".rstrip() for part in listed]
    if len(review.parts) > len(listed):
        rows.append(f"  and {len(review.parts) - len(listed):,} more")
    return "\n".join(rows)


def _evidence(narrator: Narrator, session: Session, argument: str) -> Notice | None:
    if argument in session.store.tasks:
        child = Narrator(in_memory=True)
        for event in session.past():
            if isinstance(event, Delegated) and event.agent == argument:
                child.apply(event.record, past=True)
        return None
    if not argument:
        narrator.say(
            "\n".join(f"{name:<5} child agent: {one_line(task)}" for name, task in session.store.tasks.items())
        )
    return Notice(text_views.evidence_text(session.store, argument, most_bytes=_EVIDENCE_BYTES))


def _rules(narrator: Narrator, session: Session, _: str) -> Notice | Pick:
    for rule in session.deny_rules:
        narrator.say(f"Denied: {rule} ({rule.origin})")
    items = [Item(str(rule), partial(revoke, session, rule), rule.origin) for rule in session.allow_rules]
    return Pick("Allowed. Choose one to revoke it", items) if items else Notice("Nothing is allowed by a rule.")


def _find(narrator: Narrator, _: Session, text: str) -> Notice:
    if not text:
        raise UsageError("Write /find TEXT.")
    hits = search(narrator.transcript_model, text)
    found = [f"line {hit.number} of an output: {hit.text}" if hit.number else hit.text for hit in reversed(hits)]
    narrator.say("\n".join(found))
    return Notice("/evidence TEXT also searches what was cut from long outputs." if found else "It was not found.")


def _copy(narrator: Narrator, session: Session, _: str) -> Notice:
    return Notice(desktop.copy(text_views.answer_to_copy(narrator.transcript_model), partial(print, end="")))


def _export(narrator: Narrator, session: Session, argument: str) -> Notice:
    return text_views.export(session, narrator.transcript_model, argument)


def _help(narrator: Narrator, session: Session, _: str) -> None:
    for topic, names in by_topic(session.slashes).items():
        narrator.say(topic, "bold")
        for name in names:
            narrator.say(f"  {text_views.slash_line(session.slashes[name])}")
    narrator.say(_KEYS)


VIEWS: dict[str, Callable[[Narrator, Session, str], SlashResult]] = {
    "ledger": _ledger,
    "evidence": _evidence,
    "rules": _rules,
    "find": _find,
    "copy": _copy,
    "export": _export,
    "theme": lambda *_: Notice("Plain mode uses the terminal's own colours."),
    "help": _help,
}
