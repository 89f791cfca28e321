"""Showing recorded changes as a diff, from their saved copies."""

from collections.abc import Callable, Iterable
from pathlib import Path

from agent_tui._ledger.effect_index import Entry
from agent_tui._protocol.changes import in_git, is_cache, verb
from agent_tui._protocol.effects import Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system import diffs

Mask = Callable[[str, Path], str]
"""Takes the secrets out of the text of a file."""


class EffectDiff:
    """Writes entries of the ledger as text. A file opens with a line of `=`, and a remark starts with a backslash."""

    def __init__(self, root: Path, copies: Copies, mask: Mask) -> None:
        self._root = root
        self._copies = copies
        self._mask = mask

    def text(self, entries: dict[str, Entry], refs: Iterable[str], most: int) -> str:
        """Git's moves, then at most `most` files, with caches last. Git's own files are only counted."""
        sections = [f"\\ git: {line}" for line in refs]
        shown = [entry for name, entry in entries.items() if not in_git(name)]
        shown.sort(key=lambda entry: is_cache(entry.original.path))
        for entry in shown[:most]:
            sections += [_heading(entry), self.of(entry.original)]
        if len(shown) > most:
            sections.append(f"= and {len(shown) - most:,} more")
        if inside_git := len(entries) - len(shown):
            sections.append(f"= and {inside_git:,} of git's own files")
        return "\n".join(filter(None, sections))

    def of(self, change: Change) -> str:
        """The remarks and hunks of one path."""
        return "\n".join(filter(None, [*_remarks(change), self._hunks(change)]))

    def _hunks(self, change: Change) -> str:
        if "unsaved" in (change.before.kind, change.after.kind):
            return "\\ No copy was saved"
        read = _value_text if change.is_value else self._content
        try:
            if not change.is_value and (self._is_too_large(change.before) or self._is_too_large(change.after)):
                return "\\ Too large to compare"
            before = read(change.before)
            after = read(change.after)
        except StoreError as error:
            return f"\\ Cannot be shown: {error}"
        return diffs.diff(before, after, lambda text: self._mask(text, self._root / change.path))

    def _is_too_large(self, state: State) -> bool:
        return state.kind == "file" and (self._copies.size(state.content) or 0) > diffs.MAX_BYTES

    def _content(self, state: State) -> bytes:
        return self._copies.read(state.content) if state.kind == "file" else b""


def _heading(entry: Entry) -> str:
    """The line that names a path."""
    change = entry.original
    name = change.path.replace("\n", "\\n")
    if "dir" in (change.before.kind, change.after.kind):
        name += "/"
    if entry.undone_in:
        name += " (undone)"
    return f"= {verb(change)} {name}"


def _remarks(change: Change) -> list[str]:
    """What no hunk can show."""
    before = change.before
    after = change.after
    lines = [f"\\ Link to {state.content!r}" for state in (before, after) if state.kind == "link"]
    if before.kind == after.kind and before.mode != after.mode:
        lines.append(f"\\ Mode {before.mode:o} → {after.mode:o}")
    return lines


def _value_text(state: State) -> bytes:
    return state.content.encode(errors="replace") + b"\n" if state.content else b""
