"""Differences between two versions of a file, for people to read."""

import difflib
from collections.abc import Callable, Iterable, Iterator

from agent_tui._protocol.text import byte_size
from agent_tui._system.document import Document, unify

MAX_BYTES = 2_000_000
_CONTEXT = 3


def diff(before: bytes, after: bytes, mask: Callable[[str], str]) -> str:
    """Return the hunks of a unified diff. Lines are compared as they are, and shown as `mask` leaves them."""
    if before == after:
        return ""
    sizes = f"{byte_size(len(before))} → {byte_size(len(after))}"
    if max(len(before), len(after)) > MAX_BYTES:
        return f"\\ Too large to compare: {sizes}"
    old_document = Document.decode(before)
    new_document = Document.decode(after)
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
    # Matching is quadratic at worst, so the ends that are plainly equal are left out of it.
    same_start = _common_length(old, new)
    same_end = _common_length(reversed(old[same_start:]), reversed(new[same_start:]))
    skip = max(0, same_start - _CONTEXT)
    drop = max(0, same_end - _CONTEXT)
    matcher = difflib.SequenceMatcher(None, old[skip : len(old) - drop], new[skip : len(new) - drop])
    old_shown = mask(old_text).split("\n")[skip:]
    new_shown = mask(new_text).split("\n")[skip:]
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        _, old_first, _, new_first, _ = group[0]
        _, _, old_last, _, new_last = group[-1]
        yield f"@@ -{old_first + skip + 1},{old_last - old_first} +{new_first + skip + 1},{new_last - new_first} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                yield from (" " + line for line in old_shown[old_start:old_end])
            else:
                yield from ("-" + line for line in old_shown[old_start:old_end])
                yield from ("+" + line for line in new_shown[new_start:new_end])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _common_length(first: Iterable[str], second: Iterable[str]) -> int:
    """Count the lines with which both begin."""
    length = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        length += 1
    return length


def tally(hunks: str) -> str:
    """Count the added and removed lines of a diff, each with its sign."""
    signs = [line[:1] for line in hunks.split("\n")]
    counts = []
    if "+" in signs:
        counts.append(f"+{signs.count('+')}")
    if "-" in signs:
        counts.append(f"−{signs.count('-')}")
    return " ".join(counts)
