"""Differences between two versions of a file, for people to read."""

import difflib
from collections.abc import Callable

from agent_tui._protocol.text import byte_size
from agent_tui._system.document import Document, unify

MAX_BYTES = 2_000_000
_CONTEXT = 3


def diff(before: bytes, after: bytes, mask: Callable[[str], str]) -> str:
    """The hunks of a unified diff. Lines are compared as they are, and shown as `mask` leaves them."""
    if before == after:
        return ""
    sizes = f"{byte_size(len(before))} → {byte_size(len(after))}"
    if max(len(before), len(after)) > MAX_BYTES:
        return f"\\ Too large to compare: {sizes}"
    documents = [Document.decode(data) for data in (before, after)]
    texts = [unify(document.text) for document in documents if document]
    if len(texts) < 2:
        return f"\\ Binary content: {sizes}"
    old, new = (_lines(text) for text in texts)
    old_shown, new_shown = (mask(text).split("\n") for text in texts)
    # Matching is quadratic at worst, so the ends that are plainly equal are left out of it.
    shortest = min(len(old), len(new))
    same_start = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    rest = shortest - same_start
    same_end = next((index for index in range(rest) if old[-1 - index] != new[-1 - index]), rest)
    skip, drop = max(0, same_start - _CONTEXT), max(0, same_end - _CONTEXT)
    matcher = difflib.SequenceMatcher(None, old[skip : len(old) - drop], new[skip : len(new) - drop])
    lines = []
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        lines.append(f"@@ -{a + skip + 1},{a_end - a} +{b + skip + 1},{b_end - b} @@")
        for tag, i, i_end, j, j_end in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old_shown[skip + i : skip + i_end]]
            if tag != "equal":
                lines += ["+" + line for line in new_shown[skip + j : skip + j_end]]
    if all(texts) and texts[0].endswith("\n") != texts[1].endswith("\n"):
        lines.append("\\ The final newline is " + ("added" if texts[1].endswith("\n") else "removed"))
    return "\n".join(lines) or "\\ Only line endings or the encoding differ"


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def tally(hunks: str) -> str:
    signs = [line[:1] for line in hunks.split("\n")]
    return " ".join(f"{shown}{signs.count(sign)}" for sign, shown in (("+", "+"), ("-", "−")) if sign in signs)
