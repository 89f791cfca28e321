"""What the app shows in panels, as notices."""

from collections.abc import Callable, Iterable, Iterator

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.responses import Breakdown, Slash
from agent_tui._session.session import Session
from agent_tui._session.store import StoreView, compile_pattern, parse_range

_SHOWN_BYTES = 20_000


def excerpt(store: StoreView, name: str, grep: str | None, lines: str | None, most: int) -> tuple[str, bool]:
    """Up to `most` bytes of a result, or of its matching lines, and whether there is more."""
    first, last = parse_range(lines) if lines is not None else (1, None)
    found = bytearray()
    with store.evidence.open(name) as reader:
        blocks: Iterator[bytes] = reader.lines(first, last)
        if grep is not None:
            blocks = (f"{line}\n".encode() for line in reader.grep(compile_pattern(grep), first, last))
        while len(found) <= most and (block := next(blocks, b"")):
            found += block
    return found[:most].decode(errors="replace"), len(found) > most


def _evidence(session: Session, argument: str) -> Notice:
    name, _, wanted = argument.strip().partition(" ")
    if not name:
        rows = (
            f"{each}  {call.result.status}, {byte_size(call.result.size)}: {call.tool} {one_line(call.subject)}"
            for each, call in session.store.results.items()
        )
        return Notice("\n".join(rows) or "No tool has run yet.")
    grep, lines = (wanted, None) if wanted.strip("0123456789: ") else (None, wanted or None)
    text, cut = excerpt(session.store, name, grep, lines, _SHOWN_BYTES)
    more = f"\nThere is more. /evidence {name} takes FIRST:LAST or a pattern." * cut
    return Notice((text or ("No matches." if grep else "There is nothing there.")) + more)


def _ledger(session: Session, name: str) -> Notice:
    rows = []
    for effect in (effect for effect in session.store.effects if name.strip() in ("", effect.id)):
        state = "can be undone" if effect.status == "applied" and not effect.permanent else effect.status
        why = f"; cannot be undone: {effect.permanent}" if effect.permanent else ""
        doubt = "; some of its changes may be your own" * effect.uncertain
        rows.append(f"{effect.id}  t{effect.turn}  {effect.tool} {one_line(effect.subject)} ({state}{why}{doubt})")
        rows += [session.store.diff(effect)] if name else []
    if name and not rows:
        raise UsageError(f"The ledger has no {one_line(name, 40)}.")
    return Notice("\n".join(rows) or "Nothing has been changed yet.")


def commands(slashes: Iterable[Slash]) -> Notice:
    return Notice("\n".join(f"/{each.name} {each.usage}".strip() + f": {each.help}" for each in slashes))


def breakdown(parts: Breakdown) -> Notice:
    groups = ([title, *(f"  {share.label}: {share.figure}" for share in shares)] for title, shares in parts.groups)
    return Notice("\n".join([*(line for group in groups for line in group), parts.note]).strip())


VIEWS: dict[str, Callable[[Session, str], Notice]] = {
    "ledger": _ledger,
    "diff": lambda session, _: Notice(session.store.net_diff() or "Nothing is changed."),
    "evidence": _evidence,
}
