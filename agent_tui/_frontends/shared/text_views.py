"""The ledger, the evidence and the diff as text, for plain mode, the servers and the command line."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agent_tui._frontends.shared.review import Review, scope_of
from agent_tui._frontends.shared.searching import CHILD_ID, EVIDENCE_ID, failure_in, hits_summary, search_all
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol.changes import tally
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Delegated, Event, Notice, RevertReported
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.responses import Breakdown, Item, Slash
from agent_tui._session.store import Effect, StoreView, compile_pattern, parse_range

if TYPE_CHECKING:  # the command line uses this module without loading the engine
    from agent_tui._session.session import Session

EMPTY_LEDGER = "Nothing has been changed yet."
EMPTY_DIFF = "Nothing is changed."
_MAY_BE_YOURS = "some of its changes may be your own"
_DIFF_FILES = 1000
_PAGE_LINES = 200
_LINES_BEFORE_FAILURE = 20
_PAGE_BYTES = 20_000
_NOTE_COLUMN = 25
_REPORTED_LINES = 2


# The ledger.


def effects_named(store: StoreView, name: str) -> list[Effect]:
    """The change with this id or, where it is empty, every change."""
    effects = [effect for effect in store.effects if name in ("", effect.id)]
    if name and not effects:
        raise UsageError(f"The ledger has no {one_line(name, 40)}.")
    return effects


def effect_line(effect: Effect) -> str:
    """One change in words, for a conversation, which may be read aloud."""
    if not effect.permanent:
        facts = [_state(effect)]
    elif effect.status == "permanent":
        facts = [f"cannot be undone: {effect.permanent}"]
    else:
        facts = [_state(effect), f"a part is permanent: {effect.permanent}"]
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


def revert_line(report: RevertReported) -> str:
    """The outcome of an undo or redo, short enough for a panel's foot."""
    lines = [f"{text[:1].upper()}{text[1:]}." for _, text in report.lines[:_REPORTED_LINES]]
    if len(report.lines) > _REPORTED_LINES:
        lines.append("The conversation lists the rest.")
    return " ".join([report.headline, *lines])


def diff_text(store: StoreView, argument: str = "") -> str:
    """What `/diff` shows where nothing can be asked: all of it at once."""
    review = Review.of(store, scope_of(store, argument)[0])
    rows = [f"\\ git: {ref}" for ref in review.refs]
    for part in review.files[:_DIFF_FILES]:
        heading = f"= {part.what} to {part.name}" if part.moved_from else f"= {part.what} {part.name}"
        rows += [heading, store.file_diff(part.change)]
    if len(review.files) > _DIFF_FILES:
        rows.append(f"= and {len(review.files) - _DIFF_FILES:,} more")
    rows += [f"= {part.name} ({part.what}, {part.figures})" for part in review.parts if part.group]
    return "\n".join(filter(None, rows)) or EMPTY_DIFF


# The evidence.


def evidence_names(store: StoreView, also: Iterable[str] = ()) -> list[str]:
    """The ids of all results, in order. Those of `also` that no call returned, such as a job's, come first."""
    results = sorted(store.results, key=lambda name: int(name[1:]))
    return [*dict.fromkeys(name for name in also if name and name not in store.results), *results]


def child_transcript(events: Iterable[Event], name: str) -> TranscriptModel:
    """The conversation of one child agent, from all of a session's events."""
    transcript = TranscriptModel(in_memory=True)
    for event in events:
        if isinstance(event, Delegated) and event.agent == name:
            transcript.apply(event.record)
    return transcript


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


def evidence_request(store: StoreView, argument: str) -> tuple[str, str]:
    """Read the argument of `/evidence`: the id of a result or a child, if any, and what is wanted of it or of all.

    Raises for an id that the session does not have. In quotes, text that looks like an id is searched for.
    """
    argument = argument.strip()
    name, wanted = [*re.split(r"[:\s]\s*", argument, maxsplit=1), ""][:2]
    if EVIDENCE_ID.fullmatch(name):
        try:
            store.evidence.open(name).close()
        except UsageError:
            if not wanted[:1].isalpha():  # otherwise it is a phrase, such as "s3 bucket"
                raise
        else:
            return name, wanted
    if CHILD_ID.fullmatch(argument):
        if argument not in store.tasks:
            raise UsageError(f"There is no child agent {argument}.")
        return argument, ""
    quoted = re.fullmatch(r"""(["'])(.+)\1""", argument)
    return "", quoted[2] if quoted else argument


def evidence_text(store: StoreView, argument: str, *, most_bytes: int = _PAGE_BYTES) -> str:
    """What `/evidence [ID [FIRST:LAST|PATTERN] | TEXT]` shows: the results, a page of one, or the hits in all."""
    name, wanted = evidence_request(store, argument)
    if not name:
        return _hits(store, wanted) if wanted else "\n".join(evidence_rows(store)) or "No tool has run yet."
    if name in store.tasks:
        raise UsageError(f"{name} is a child agent, whose transcript the app and plain mode show.")
    is_pattern = bool(wanted.strip("0123456789: "))
    if is_pattern:
        return _matching_lines(store, name, wanted, most_bytes)
    return _page(store, name, wanted or _first_page(store, name), most_bytes)


def _first_page(store: StoreView, name: str) -> str:
    """The lines to show unasked: the first or, of a long result of a failed call, those around the failure."""
    first = 1
    call = store.results.get(name)
    if call and not call.result.ok:
        with store.evidence.open(name) as reader:
            if reader.line_count() > _PAGE_LINES:
                first = max(1, reader.line_at(failure_in(reader)) - _LINES_BEFORE_FAILURE)
    return f"{first}:{first + _PAGE_LINES - 1}"


def _hits(store: StoreView, query: str) -> str:
    hits, _ = search_all(store, evidence_names(store), query)
    rows = [f"{hit.evidence}:{hit.line}: {hit.text}" for hit in hits[:_PAGE_LINES]]
    if len(hits) > _PAGE_LINES:
        rows.append(f"and {len(hits) - _PAGE_LINES:,} more")
    return "\n".join([*rows, hits_summary(hits, query)])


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
    if first > 1:
        footer += f" These start at line {first:,}."
    if cut:
        footer += f" There is more. /evidence {name} takes FIRST:LAST or a pattern."
    elif last and last < total:
        footer += f" /evidence {name} {last + 1}:{last + _PAGE_LINES} shows the next ones."
    body = text.rstrip("\n") or "There is nothing there."
    return f"{body}\n{footer}"


# Other responses of slash commands.


def answer_to_copy(transcript_model: TranscriptModel) -> str:
    """What `/copy` copies. Raises `UsageError` if there is nothing, so that the clipboard keeps what it has."""
    answer = transcript_model.last_answer()
    if not answer:
        raise UsageError("There is no answer to copy yet.")
    return answer


def export(session: "Session", transcript_model: TranscriptModel, argument: str) -> Notice:
    """Write the conversation to a new file, for `/export [FILE]`."""
    from agent_tui._session.slash import write_new

    text = session.store.redactor.text(transcript_model.markdown())
    return write_new(session, argument, f"session-{session.id}.md", "conversation", [text])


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
