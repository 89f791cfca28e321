"""The ledger as a view of the journal: each effect, and where each of its changes stands now."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Literal

from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Change, GitContext, RevertStep, State
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Event, Reverted, Reverting, TurnStarted
from agent_tui._store.paged import PagedDict

_SLOW_TO_READ_BACK = 1000
"""An effect with more paths than this is never paged out."""

_NONE: frozenset[str] = frozenset()

HUNK_TOOL = "undo"
"""In place of a tool's name, marks an effect that took one hunk back."""

ALREADY = "it was so already"
"""The detail of a step that found its path as it should be, and touched nothing."""

NOT_DONE = ("conflict", "failed", "permanent")
"""The outcomes of a step that make an undo or redo incomplete."""

Status = Literal["applied", "undone", "partly undone", "permanent", "running"]


@dataclass
class Entry:
    """One path of an effect. Undo and redo both play `last`, the latest thing done to it, backwards."""

    original: Change
    last: Change
    undone_in: int = 0
    """The number of the undo (its batch) that took this back, or 0 while it is applied."""
    kept: bool = False
    """A folder that undo left standing, because it held other files."""
    turned_in: tuple[int, ...] = ()
    """For each undo and redo of it, the turn that was the latest then."""
    passing: bool = False
    """A folder that an undo or redo had to make. It is part of the effect only until that is reversed."""
    found_undone: bool = False
    """Undo found the path as it was before. The change may come back, as when a branch is checked out again."""
    gone: bool = False
    """The copy that reversing `last` would need does not exist."""

    @property
    def reversible(self) -> bool:
        return self.original.before.kind != "unsaved" and not self.gone

    def flipped_since(self, turn: int) -> bool:
        """Whether the undos and redos since the start of a turn have left it the other way round."""
        return sum(at >= turn for at in self.turned_in) % 2 == 1


@dataclass
class Effect:
    """What one call changed: one entry of the ledger, such as `c3`."""

    id: str
    call: str
    turn: int
    tool: str
    subject: str
    permanent: str | None
    """Why some or all of it cannot be undone."""
    pending: tuple[tuple[str, State], ...] | None
    """The states saved beforehand, until the outcome is recorded."""
    watched: bool = False
    entries: dict[str, Entry] = field(default_factory=dict)
    uncertain: bool = False
    """Some of its changes may be the user's own."""
    refs: tuple[str, ...] = ()
    """Its commits and branch moves, in words."""
    interrupted: Reverting | None = None
    """An undo or redo of it that has no outcome."""
    passed: bool = False
    """An undo has said that this cannot be taken back, so the next one moves on to an earlier turn."""
    hunk_in: int = 0
    """For an effect that took one hunk back, the number of that undo."""
    doubtful: frozenset[str] = _NONE
    """This and the following are as in `EffectRecorded`."""
    mixed: frozenset[str] = _NONE
    linked: frozenset[str] = _NONE
    moved_in: frozenset[str] = _NONE
    git_context: tuple[GitContext, ...] = ()

    @property
    def number(self) -> int:
        return int(self.id[1:])

    def todo(self, direction: str) -> list[Entry]:
        """The entries that an undo, or a redo, would work on."""
        undo = direction == "undo"
        return [entry for entry in self.entries.values() if entry.reversible and bool(entry.undone_in) != undo]

    @property
    def lost(self) -> str | None:
        """A file that it changed or removed, and of which there is no copy."""
        for path, entry in self.entries.items():
            if not entry.reversible and not entry.undone_in:
                return path
        return None

    @property
    def is_command(self) -> bool:
        return self.watched or self.tool in ("shell", "job")

    @property
    def is_running_command(self) -> bool:
        """Whether it is a command's own effect, and has no outcome yet. After a crash, the tracker works that out."""
        return self.pending is not None and (self.watched or self.tool == "shell")

    @property
    def may_relink(self) -> bool:
        """Whether it may have replaced a file with one that has other hard links, which an undo must not change."""
        return self.is_command or self.tool == "move"

    @property
    def status(self) -> Status:
        if self.pending is not None:
            return "running"
        if any(entry.undone_in for entry in self.entries.values()):
            return "partly undone" if self.todo("undo") else "undone"
        return "applied" if self.todo("undo") else "permanent"

    @property
    def open_to_undo(self) -> bool:
        """Whether an undo has anything to do or to say about it."""
        return self.pending is None and bool(self.todo("undo") or (self.permanent and not self.passed))


class EffectIndex:
    """All of a session's effects, kept up to date from its journal. With `in_memory`, none is paged to disk."""

    def __init__(self, *, in_memory: bool = False) -> None:
        self.effects = PagedDict[str, Effect](
            stays=lambda effect: len(effect.entries) > _SLOW_TO_READ_BACK, in_memory=in_memory
        )
        self.last_effect = 0
        self.last_batch = 0
        self._turn = 0
        self._unsettled: dict[str, Effect] = {}
        self._net: dict[str, Change] | None = None
        """The cache of `net_changes_quickly`."""

    @property
    def next_effect(self) -> str:
        return f"c{self.last_effect + 1}"

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._turn = event.turn
            case EffectIntended():
                self._intend(event)
            case EffectRecorded():
                if effect := self.effects.edit(event.effect):
                    self._record(effect, event)
            case Reverting():
                if effect := self.effects.edit(event.steps[0].effect):
                    effect.interrupted = event
                    self.last_batch = max(self.last_batch, event.batch)
                    self._note(effect)
            case Reverted():
                self._reverted(event)

    def _intend(self, event: EffectIntended) -> None:
        effect = Effect(
            id=event.effect,
            call=event.call,
            turn=event.turn,
            tool=event.tool,
            subject=event.subject,
            permanent=event.permanent,
            pending=event.before,
            watched=event.watched,
            hunk_in=self.last_batch + 1 if event.tool == HUNK_TOOL else 0,
        )
        self.last_batch = max(self.last_batch, effect.hunk_in)
        self.effects[effect.id] = effect
        self._unsettled[effect.id] = effect
        self.last_effect = max(self.last_effect, effect.number)

    def _reverted(self, event: Reverted) -> None:
        self.last_batch = max(self.last_batch, event.batch)
        self._net = None
        for name, steps in groupby(event.steps, lambda step: step.effect):
            if effect := self.effects.edit(name):
                effect.interrupted = None
                for step in steps:
                    self._apply_step(effect, step, event)
                self._note(effect)

    def _record(self, effect: Effect, event: EffectRecorded) -> None:
        comes_last = effect.number == self.last_effect and effect.pending is not None
        effect.pending = None
        effect.uncertain = event.uncertain
        effect.refs = event.refs
        effect.permanent = effect.permanent or event.permanent
        effect.entries = {change.path: Entry(change, change) for change in event.changes}
        effect.git_context = event.git_context
        if event.uncertain:
            effect.doubtful = frozenset(event.doubtful or effect.entries)
        effect.mixed = frozenset(event.mixed) or _NONE
        effect.linked = frozenset(event.linked) or _NONE
        effect.moved_in = frozenset(event.moved_in) or _NONE
        if not effect.permanent and effect.lost:
            effect.permanent = "no copy could be saved of some of its files"
        if not effect.entries and not effect.permanent:
            del self.effects[effect.id]
        self._note(effect)
        if comes_last and self._net is not None:
            _add_net(self._net, [effect])
        else:  # the order matters, so the cache has to be built again
            self._net = None

    def _note(self, effect: Effect) -> None:
        """Add an effect to the unsettled ones, or remove it, as its state requires."""
        if effect.pending is not None or effect.interrupted or any(entry.kept for entry in effect.entries.values()):
            self._unsettled[effect.id] = effect
        else:
            self._unsettled.pop(effect.id, None)

    def _apply_step(self, effect: Effect, step: RevertStep, event: Reverted) -> None:
        if step.outcome == "permanent":
            effect.passed = True
            if event.direction == "redo" and step.path in effect.entries:
                effect.entries[step.path].gone = True  # so that the next redo moves on
            return
        made = step.change
        if not made:
            return
        undoing = event.direction == "undo"
        entry = effect.entries.get(step.path)
        if entry and entry.passing:
            del effect.entries[step.path]
            return
        if not entry:
            original = Change(made.path, made.after, made.before) if undoing else made
            entry = Entry(original, made, passing=True)
            effect.entries[step.path] = entry
        entry.last = made
        entry.kept = step.outcome == "kept"
        entry.found_undone = undoing and step.detail == ALREADY
        if bool(entry.undone_in) != undoing:
            entry.turned_in += (self._turn,)
        entry.undone_in = event.batch if undoing else 0

    def apply_again(self, effect: str, path: str) -> None:
        """Count an entry that was only found undone as applied."""
        if edited := self.effects.edit(effect):
            edited.entries[path] = Entry(edited.entries[path].original, edited.entries[path].original)
            self._net = None

    def unsettled(self) -> list[Effect]:
        """The effects that are running, whose undo or redo has no outcome, or whose undo left a folder standing."""
        return sorted(self._unsettled.values(), key=lambda effect: effect.number)

    def after(self, number: int) -> list[Effect]:
        """The effects whose number is higher than this, oldest first."""
        newest_first = takewhile(lambda effect: effect.number > number, self.effects.scan(backwards=True))
        return list(newest_first)[::-1]

    def of_turn(self, turn: int) -> list[Effect]:
        return [effect for effect in self.effects.scan() if effect.turn == turn]

    def standing(self) -> dict[str, str]:
        """A line for each effect that is still applied, by its call."""
        return {
            each.call: f"{each.id} {each.tool} {each.subject[:60]}" for each in self.effects.scan() if each.todo("undo")
        }

    def way_back(self, turn: int) -> list[Revert]:
        """What puts the files as they were before a turn. Earlier effects may have been undone or redone since."""
        undo = []
        redo = []
        for effect in self.effects.scan():
            if effect.turn >= turn:
                if effect.open_to_undo:
                    undo.append(effect.id)
                continue
            flipped = [entry for entry in effect.entries.values() if entry.flipped_since(turn)]
            if any(not entry.undone_in for entry in flipped):
                undo.append(effect.id)
            elif flipped:
                redo.append(effect.id)
        requests = (Revert("undo", tuple(undo)), Revert("redo", tuple(redo)))
        return [request for request in requests if request.targets]

    def changes_back_to(self, turn: int) -> list[Change]:
        """A change for each path that `way_back` would touch."""
        changes: dict[str, Change] = {}
        for request in self.way_back(turn):
            for name in request.targets:
                changes |= {entry.last.path: entry.original for entry in self.effects[name].todo(request.direction)}
        return list(changes.values())

    def left_by_later(self, effect: str, path: str, state: State) -> bool:
        """Whether a path is in a state because of a later effect, which still stands."""
        later = takewhile(lambda each: each.id != effect, self.effects.scan(backwards=True))
        entries = (each.entries.get(path) for each in later)
        return any(entry and not entry.undone_in and entry.last.after == state for entry in entries)

    def paths(self) -> set[str]:
        return {path for effect in self.effects.scan() for path in effect.entries}

    def latest_turn_of(self, path: str) -> int:
        """The turn of the last change to a path that still stands, or 0."""
        for effect in self.effects.scan(backwards=True):
            if path in effect.entries and not effect.entries[path].undone_in:
                return effect.turn
        return 0

    def net_changes(self, turn: int | None = None) -> list[Change]:
        """Each path's change from before its first applied effect to after its last, in one `turn` or in all."""
        net: dict[str, Change] = {}
        _add_net(net, self.effects.scan() if turn is None else self.of_turn(turn))
        return _real(net)

    def net_changes_quickly(self) -> list[Change]:
        """As `net_changes`, from a cache. Only for the thread that applies events."""
        if self._net is None:
            net: dict[str, Change] = {}
            _add_net(net, self.effects.scan())
            self._net = net
        return _real(self._net)


def _add_net(net: dict[str, Change], effects: Iterable[Effect]) -> None:
    """Extend the net change of each path by what these effects still have applied."""
    for effect in effects:
        for entry in list(effect.entries.values()):  # a copy, since another thread may apply an undo meanwhile
            if not entry.undone_in:
                change = entry.original
                first = net.get(change.path)
                net[change.path] = Change(change.path, first.before, change.after) if first else change


def _real(net: dict[str, Change]) -> list[Change]:
    return [change for change in net.values() if change.before != change.after]
