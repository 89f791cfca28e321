"""Differences between two versions of a file, for people to read."""

from collections.abc import Callable, Iterator

from agent_tui._protocol.text import byte_size
from agent_tui._system.document import Document, unify
from agent_tui._system.line_matching import Gap, differences

MAX_BYTES = 2_000_000
_CONTEXT = 3


def diff(before: bytes, after: bytes, mask: Callable[[str], str], encoding: str = "") -> str:
    """Return the hunks of a unified diff. Lines are compared as they are, and shown as `mask` leaves them."""
    if before == after:
        return ""
    sizes = f"{byte_size(len(before))} → {byte_size(len(after))}"
    if max(len(before), len(after)) > MAX_BYTES:
        return f"\\ Too large to compare: {sizes}"
    old_document = Document.decode(before, encoding)
    new_document = Document.decode(after, encoding)
    if old_document is None or new_document is None:
        return f"\\ Binary content: {sizes}"
    old = unify(old_document.text)
    new = unify(new_document.text)
    lines = list(_hunks(old, new, mask))
    if old and new and old.endswith("\n") != new.endswith("\n"):
        lines.append("\\ The final newline is " + ("added" if new.endswith("\n") else "removed"))
    return "\n".join(lines) or "\\ Only line endings or the encoding differ"


def _hunks(old_text: str, new_text: str, mask: Callable[[str], str]) -> Iterator[str]:
    old = _lines(old_text)
    new = _lines(new_text)
    old_shown = mask(old_text).split("\n")
    new_shown = mask(new_text).split("\n")
    for gaps in _neighbours(differences(old, new)):
        above = min(_CONTEXT, gaps[0].old.start)
        below = min(_CONTEXT, len(old) - gaps[-1].old.stop)
        old_lines = range(gaps[0].old.start - above, gaps[-1].old.stop + below)
        new_lines = range(gaps[0].new.start - above, gaps[-1].new.stop + below)
        yield f"@@ -{old_lines.start + 1},{len(old_lines)} +{new_lines.start + 1},{len(new_lines)} @@"
        position = old_lines.start
        for gap in gaps:
            yield from (" " + line for line in old_shown[position : gap.old.start])
            yield from ("-" + line for line in old_shown[gap.old.start : gap.old.stop])
            yield from ("+" + line for line in new_shown[gap.new.start : gap.new.stop])
            position = gap.old.stop
        yield from (" " + line for line in old_shown[position : old_lines.stop])


def _neighbours(gaps: list[Gap]) -> list[list[Gap]]:
    """Group the differences whose lines of context would touch."""
    groups: list[list[Gap]] = []
    for gap in gaps:
        if groups and gap.old.start - groups[-1][-1].old.stop <= 2 * _CONTEXT:
            groups[-1].append(gap)
        else:
            groups.append([gap])
    return groups


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def tally(hunks: str) -> str:
    """Count the added and removed lines of a diff, each with its sign."""
    signs = [line[:1] for line in hunks.split("\n")]
    counts = []
    if "+" in signs:
        counts.append(f"+{signs.count('+')}")
    if "-" in signs:
        counts.append(f"−{signs.count('-')}")
    return " ".join(counts)
