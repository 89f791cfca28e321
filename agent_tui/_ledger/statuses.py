"""Keeping what the ledger says of its entries in step with the saved copies and with the disk."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent_tui._ledger.effect_index import ALREADY, EffectIndex
from agent_tui._ledger.states import read_own_state
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Event, Reverting
from agent_tui._store.copies import Copies
from agent_tui._system.threads import in_thread

_COPY_IS_GONE = "the saved copy of some of its files is gone"


def hold_copies(copies: Copies, event: Event) -> None:
    """Tell the store which copies a record names. The way back needs `before`; `after` serves diffs and merges."""
    changes: list[Change] = []
    match event:
        case EffectIntended():
            copies.hold(digests_of(state for _, state in event.before), needed=True)
        case EffectRecorded():
            changes = list(event.changes)
        case Reverting():
            changes = [step.change for step in event.steps if step.change and step.detail != ALREADY]
    if changes:
        copies.hold(digests_of(change.before for change in changes), needed=True)
        copies.hold(digests_of(change.after for change in changes), needed=False)


def digests_of(states: Iterable[State]) -> set[str]:
    return {state.content for state in states if state.kind == "file"}


async def check_copies(effect_index: EffectIndex, copies: Copies) -> None:
    """Mark the entries whose copy is gone, or is there again."""
    applied = (entry for effect in effect_index.effects.scan() for entry in effect.entries.values())
    wanted = digests_of(entry.last.before for entry in applied if not entry.undone_in)
    try:
        missing = await in_thread(lambda: {digest for digest in wanted if copies.size(digest) is None})
    except StoreError:  # nothing is known, and an undo will say why
        return
    changed = []
    for effect in effect_index.effects.scan():
        for name, entry in effect.entries.items():
            if not entry.undone_in and entry.gone != (entry.last.before.content in missing):
                changed.append((effect.id, name))
    for effect_id, name in changed:
        if edited := effect_index.effects.edit(effect_id):
            edited.entries[name].gone = not edited.entries[name].gone
            if edited.permanent in (None, _COPY_IS_GONE):
                edited.permanent = _COPY_IS_GONE if edited.lost else None


async def check_found_undone(effect_index: EffectIndex, root: Path) -> None:
    """Count a change as applied again if undo never touched it, and it is back, as after a switch of branch."""
    found = [
        (effect.id, entry.original)
        for effect in effect_index.effects.scan()
        for entry in effect.entries.values()
        if entry.found_undone and not in_git(entry.original.path)
    ]
    if not found:
        return
    for effect, change in await in_thread(lambda: [each for each in found if _is_applied(root, each[1])]):
        if not effect_index.left_by_later(effect, change.path, change.after):
            effect_index.apply_again(effect, change.path)


def _is_applied(root: Path, change: Change) -> bool:
    with suppress(OSError):
        return read_own_state(root / change.path, None) == change.after
    return False
