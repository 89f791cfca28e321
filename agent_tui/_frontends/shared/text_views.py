"""The ledger, the evidence and the diff as text, for plain mode, the servers and the command line."""

from collections.abc import Iterable, Iterator

from agent_tui._protocol.changes import tally
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.responses import Breakdown, Item, Slash
from agent_tui._session.store import Effect, StoreView, compile_pattern, parse_range

EMPTY_LEDGER = "Nothing has been changed yet."
EMPTY_DIFF = "Nothing is changed."
_MAY_BE_YOURS = "some of its changes may be your own"
_PAGE_LINES = 200
_PAGE_BYTES = 20_000
_NOTE_COLUMN = 25


# The ledger.


def effects_named(store: StoreView, name: str) -> list[Effect]:
    """The change with this id or, where it is empty, every change."""
    effects = [effect for effect in store.effects if name in ("", effect.id)]
    if name and not effects:
        raise UsageError(f"The ledger has no {one_line(name, 40)}.")
    return effects


def effect_line(effect: Effect) -> str:
    """One change in words, for a conversation, which may be read aloud."""
    facts = [effect.status if effect.permanent else _state(effect)]
    if effect.permanent:
        facts.append(f"cannot be undone: {effect.permanent}")
    if effect.uncertain:
        facts.append(_MAY_BE_YOURS)
    return f"{effect.id}, turn {effect.turn}, {effect.tool} {one_line(effect.subject)} ({'; '.join(facts)})"


def effect_rows(effect: Effect) -> list[str]:
    """One change in columns, with its notes below it, for the command line."""
    notes = []
    if effect.is_command:
        notes.append(tally(entry.original for entry in effect.entries.values()))
    notes += effect.refs
    if effect.permanent:
        notes.append(f"permanent: {effect.permanent}")
    if effect.uncertain and effect.entries:
        notes.append(_MAY_BE_YOURS)
    head = f"{effect.id:<4} t{effect.turn:<3} {_state(effect):<14} {effect.tool} {one_line(effect.subject, 120)}"
    return [head, *(" " * _NOTE_COLUMN + one_line(note, 400) for note in notes if note)]


def _state(effect: Effect) -> str:
    return "can be undone" if effect.status == "applied" else effect.status


def ledger_text(store: StoreView, argument: str) -> str:
    """What `/ledger [ID]` shows: every change, or one with its diff."""
    name = argument.strip()
    rows = []
    for effect in effects_named(store, name):
        rows.append(effect_line(effect))
        if name:
            rows.append(store.diff(effect))
    return "\n".join(rows) or EMPTY_LEDGER


def diff_text(store: StoreView) -> str:
    """What `/diff` shows."""
    return store.net_diff() or EMPTY_DIFF


# The evidence.


def evidence_rows(store: StoreView) -> Iterator[str]:
    """One row for each tool result."""
    for name, call in store.results.items():
        size = byte_size(call.result.size)
        yield f"{name:<5} {call.result.status:<11} {size:>8}  {one_line(call.tool)} {one_line(call.subject, 100)}"


def excerpt(store: StoreView, name: str, grep: str | None, lines: str | None, most: int) -> tuple[str, bool]:
    """Up to `most` bytes of a result, or of its matching lines, and whether there is more."""
    first, last = (1, None) if lines is None else parse_range(lines)
    with store.evidence.open(name) as reader:
        if grep is None:
            return clipped(reader.lines(first, last), most)
        matches = reader.grep(compile_pattern(grep), first, last)
        return clipped((f"{line}\n".encode() for line in matches), most)


def clipped(blocks: Iterable[bytes], most: int) -> tuple[str, bool]:
    """The first `most` bytes as text, and whether there are more."""
    found = bytearray()
    for block in blocks:
        found += block
        if len(found) > most:
            break
    return found[:most].decode(errors="replace"), len(found) > most


def evidence_text(store: StoreView, argument: str, *, most_bytes: int = _PAGE_BYTES) -> str:
    """What `/evidence [ID [FIRST:LAST|PATTERN]]` shows: the list of results, or a page of one."""
    name, _, wanted = argument.strip().partition(" ")
    if not name:
        return "\n".join(evidence_rows(store)) or "No tool has run yet."
    is_pattern = bool(wanted.strip("0123456789: "))
    if is_pattern:
        return _matching_lines(store, name, wanted, most_bytes)
    return _page(store, name, wanted or f"1:{_PAGE_LINES}", most_bytes)


def _matching_lines(store: StoreView, name: str, pattern: str, most_bytes: int) -> str:
    text, cut = excerpt(store, name, grep=pattern, lines=None, most=most_bytes)
    rows = text.removesuffix("\n").split("\n")
    if cut or len(rows) > _PAGE_LINES:
        rows[_PAGE_LINES:] = ["There are more matches. A narrower pattern shows them."]
    return "\n".join(rows) or "No matches."


def _page(store: StoreView, name: str, lines: str, most_bytes: int) -> str:
    first, last = parse_range(lines)
    with store.evidence.open(name) as reader:
        text, cut = clipped(reader.lines(first, last), most_bytes)
        total = reader.line_count()
    footer = f"{name} has {total:,} lines."
    if cut:
        footer += f" There is more. /evidence {name} takes FIRST:LAST or a pattern."
    elif last and last < total:
        footer += f" /evidence {name} {last + 1}:{last + _PAGE_LINES} shows the next ones."
    body = text.rstrip("\n") or "There is nothing there."
    return f"{body}\n{footer}"


# Other responses of slash commands.


def slash_line(slash: Slash) -> str:
    """A command's line in the help."""
    usage = f"/{slash.name} {slash.usage}".rstrip()
    return f"{usage}: {slash.help}"


def item_label(item: Item, most: int = 200) -> str:
    """An item of a list to pick from. `most` limits the length of its name."""
    label = one_line(item.label, most)
    if item.detail:
        label += f" ({item.detail})"
    if item.current:
        label += ", in use"
    return label


def breakdown_text(breakdown: Breakdown) -> str:
    """What `/context` and `/cost` show, without the bars."""
    rows = []
    for title, shares in breakdown.groups:
        rows.append(title)
        rows += [f"  {share.label}: {share.figure}" for share in shares]
    rows.append(breakdown.note)
    return "\n".join(rows).strip()
