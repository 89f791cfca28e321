"""The views of the slash commands, as text."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from agent_tui._frontends.plain.narrator import Narrator
from agent_tui._frontends.shared import desktop
from agent_tui._frontends.shared.commands import by_topic
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.responses import Item, Pick, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.slash import revoke, write_new
from agent_tui._session.store import compile_pattern, parse_range

_PAGE, _LINE_BYTES = 200, 200_000
_KEYS = (
    "Enter sends, and Ctrl+J starts a new line. Tab completes / commands and @ paths. Up and Ctrl+R recall messages. "
    "Ctrl+X Ctrl+E opens your editor. !COMMAND runs a command. Esc stops a turn, and Ctrl+D leaves. "
    "/ledger ID shows one change. /evidence ID takes FIRST:LAST or a pattern."
)


def _ledger(narrator: Narrator, session: Session, name: str) -> Notice | None:
    effects = [effect for effect in session.store.effects if name in ("", effect.id)]
    for effect in effects:
        why = f": {effect.permanent}" if effect.permanent else ", maybe with changes of yours" * effect.uncertain
        narrator.say(
            f"{effect.id}, turn {effect.turn}, {effect.tool} {one_line(effect.subject)} ({effect.status}{why})"
        )
        narrator.diff(session.store.diff(effect) if name else "")
    return None if effects else Notice(f"The ledger has no {name}." if name else "Nothing has been changed yet.")


def _evidence(narrator: Narrator, session: Session, argument: str) -> Notice | None:
    name, _, wanted = argument.partition(" ")
    if not name:
        for each, call in session.store.results.items():
            narrator.say(
                f"{each}, {call.result.status}, {byte_size(call.result.size)}: {call.tool} {one_line(call.subject)}"
            )
        return None if session.store.results else Notice("No tool has run yet.")
    with session.store.evidence.open(name) as reader:
        if wanted.strip("0123456789: "):
            narrator.say("\n".join(islice(reader.grep(compile_pattern(wanted)), _PAGE)) or "No matches.")
            return None
        first, last = parse_range(wanted) if wanted else (1, _PAGE)
        narrator.say(next(reader.lines(first, last), b"")[:_LINE_BYTES].decode(errors="replace").rstrip("\n"))
        total = reader.line_count()
    more = f" /evidence {name} {last + 1}:{last + _PAGE} goes on." if last and last < total else ""
    return Notice(f"{name} has {total:,} lines.{more}")


def _rules(narrator: Narrator, session: Session, _: str) -> Notice | Pick:
    for rule in session.deny_rules:
        narrator.say(f"Denied: {rule} ({rule.origin})")
    items = [Item(str(rule), partial(revoke, session, rule), rule.origin) for rule in session.allow_rules]
    return Pick("Allowed. Choose one to revoke it", items) if items else Notice("Nothing is allowed by a rule.")


def _find(narrator: Narrator, _: Session, text: str) -> Notice:
    if not text:
        raise UsageError("Write /find TEXT.")
    lines = (line for block in narrator.transcript_model.blocks for line in block.plain().split("\n"))
    narrator.say(found := "\n".join(line for line in lines if text.casefold() in line.casefold()))
    return Notice("That is every match." if found else "It was not found.")


def _export(narrator: Narrator, session: Session, argument: str) -> Notice:
    text = session.store.redactor.text(narrator.transcript_model.markdown())
    return write_new(session, argument, f"session-{session.id}.md", "conversation", [text])


def _help(narrator: Narrator, session: Session, _: str) -> None:
    for topic, names in by_topic(session.slashes).items():
        narrator.say(topic, "bold")
        for each in (session.slashes[name] for name in names):
            narrator.say(f"  /{each.name} {each.usage}".rstrip() + f": {each.help}")
    narrator.say(_KEYS)


VIEWS: dict[str, Callable[[Narrator, Session, str], SlashResult]] = {
    "ledger": _ledger,
    "diff": lambda narrator, session, _: narrator.diff(session.store.net_diff() or "\\ Nothing is changed."),
    "evidence": _evidence,
    "rules": _rules,
    "find": _find,
    "copy": lambda narrator, *_: Notice(desktop.copy(narrator.transcript_model.last_answer(), partial(print, end=""))),
    "export": _export,
    "theme": lambda *_: Notice("Plain mode uses the terminal's own colours."),
    "help": _help,
}
