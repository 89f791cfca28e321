"""The ledger as a view of the journal: each effect, and where each of its changes stands now."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Change, State, Step
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Event, Reverted, Reverting, TurnStarted

Status = Literal["applied", "undone", "partly undone", "permanent", "running"]


@dataclass
class Entry:
    """One path of an effect. Undo and redo both play `last`, the latest thing done to it, backwards."""

    original: Change
    last: Change
    undone_in: int = 0
    kept: bool = False
    """A folder that undo left standing, because it held other files."""
    turned_in: tuple[int, ...] = ()
    """The latest turn at each undo and redo."""
    passing: bool = False
    """A folder that an undo or redo had to make. It is part of the effect only until that is reversed."""

    @property
    def reversible(self) -> bool:
        return self.original.before.kind != "unsaved"


@dataclass
class Effect:
    id: str
    call: str
    turn: int
    tool: str
    subject: str
    permanent: str | None
    pending: tuple[tuple[str, State], ...] | None
    """The states saved beforehand, until the outcome is recorded."""
    watched: bool = False
    entries: dict[str, Entry] = field(default_factory=dict)
    uncertain: bool = False
    refs: tuple[str, ...] = ()
    interrupted: Reverting | None = None
    """An undo or redo of it that has no outcome."""
    passed: bool = False
    """An undo has said that this cannot be taken back, so the next one moves on to an earlier turn."""

    def todo(self, direction: str) -> list[Entry]:
        undo = direction == "undo"
        return [entry for entry in self.entries.values() if entry.reversible and bool(entry.undone_in) != undo]

    @property
    def lost(self) -> str | None:
        """A file that it changed or removed, and of which there is no copy."""
        return next((path for path, entry in self.entries.items() if not entry.reversible), None)

    @property
    def is_command(self) -> bool:
        return self.watched or self.tool in ("shell", "job")

    @property
    def may_relink(self) -> bool:
        """Whether it can have put another file, with hard links of its own, at a path."""
        return self.is_command or self.tool == "move"

    @property
    def status(self) -> Status:
        if self.pending is not None:
            return "running"
        if self.todo("redo"):
            return "partly undone" if self.todo("undo") else "undone"
        return "applied" if self.todo("undo") else "permanent"

    @property
    def open_to_undo(self) -> bool:
        return self.pending is None and bool(self.todo("undo") or (self.permanent and not self.passed))


class Book:
    def __init__(self) -> None:
        self.effects: dict[str, Effect] = {}
        self.last_effect = 0
        self.last_batch = 0
        self._turn = 0

    @property
    def next_effect(self) -> str:
        return f"c{self.last_effect + 1}"

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._turn = event.turn
            case EffectIntended():
                self.last_effect = max(self.last_effect, int(event.effect[1:]))
                self.effects[event.effect] = Effect(
                    event.effect,
                    event.call,
                    event.turn,
                    event.tool,
                    event.subject,
                    event.permanent,
                    event.before,
                    event.watched,
                )
            case EffectRecorded() if effect := self.effects.get(event.effect):
                effect.pending, effect.uncertain = None, event.uncertain
                effect.refs, effect.permanent = event.refs, effect.permanent or event.permanent
                effect.entries = {change.path: Entry(change, change) for change in event.changes}
                if not effect.permanent and effect.lost:
                    effect.permanent = "no copy could be saved of some of its files"
                if not effect.entries and not effect.permanent:
                    del self.effects[effect.id]
            case Reverting() if effect := self.effects.get(event.steps[0].effect):
                effect.interrupted, self.last_batch = event, max(self.last_batch, event.batch)
            case Reverted():
                self.last_batch = max(self.last_batch, event.batch)
                for step in event.steps:
                    self._apply_step(step, event)

    def _apply_step(self, step: Step, event: Reverted) -> None:
        if effect := self.effects.get(step.effect):
            effect.interrupted = None
        if effect and step.outcome == "permanent":
            effect.passed = True
        elif effect and step.change:
            entry = effect.entries.get(step.path)
            if entry and entry.passing:
                del effect.entries[step.path]
                return
            if not entry:
                made = step.change
                original = Change(made.path, made.after, made.before) if event.direction == "undo" else made
                entry = effect.entries[step.path] = Entry(original, made, passing=True)
            entry.last, entry.kept = step.change, step.outcome == "kept"
            entry.turned_in += (self._turn,) * (bool(entry.undone_in) != (event.direction == "undo"))
            entry.undone_in = event.batch if event.direction == "undo" else 0

    def standing(self) -> dict[str, str]:
        """A line for each effect that is still applied, by its call."""
        return {
            each.call: f"{each.id} {each.tool} {each.subject[:60]}"
            for each in self.effects.values()
            if each.todo("undo")
        }

    def way_back(self, turn: int) -> list[Revert]:
        """What puts the files as they were before a turn. Earlier effects may have been undone or redone since."""
        undo, redo = [], []
        for effect in self.effects.values():
            turned = [each for each in effect.entries.values() if sum(at >= turn for at in each.turned_in) % 2]
            if effect.open_to_undo if effect.turn >= turn else any(not each.undone_in for each in turned):
                undo.append(effect.id)
            elif effect.turn < turn and turned:
                redo.append(effect.id)
        return [each for each in (Revert("undo", tuple(undo)), Revert("redo", tuple(redo))) if each.targets]

    def left_by_later(self, effect: str, path: str, state: State) -> bool:
        """Whether a path is in a state because of a later effect, which still stands."""
        later = takewhile(lambda each: each.id != effect, reversed(self.effects.values()))
        entries = (each.entries.get(path) for each in later)
        return any(entry and not entry.undone_in and entry.last.after == state for entry in entries)

    def paths(self) -> set[str]:
        return {path for effect in self.effects.values() for path in effect.entries}

    def net_changes(self) -> list[Change]:
        """For each path, from before the first change that still stands to after the last."""
        net: dict[str, Change] = {}
        for entry in (entry for effect in list(self.effects.values()) for entry in list(effect.entries.values())):
            if not entry.undone_in:
                change = entry.original
                net[change.path] = Change(change.path, net.get(change.path, change).before, change.after)
        return [change for change in net.values() if change.before != change.after]

    def select(self, request: Revert) -> list[tuple[Effect, list[Entry]]]:
        """What a request means, in the order in which to do it."""
        effects = list(self.effects.values())
        if request.targets:
            named = {effect.id for target in request.targets for effect in self._named(target)}
            effects = [effect for effect in effects if effect.id in named]
        latest_only = not request.targets and not request.everything
        if request.direction == "undo":
            effects = [effect for effect in effects if effect.open_to_undo or (effect.permanent and not latest_only)]
            latest = max((effect.turn for effect in effects), default=0)
            effects = [effect for effect in effects if not latest_only or effect.turn == latest]
            return [(effect, effect.todo("undo")) for effect in reversed(effects) if effect.pending is None]
        # Redo goes back through the undos in the opposite order.
        batches = sorted({entry.undone_in for effect in effects for entry in effect.todo("redo")}, reverse=True)
        return [
            (effect, entries)
            for batch in (batches[:1] if latest_only else batches)
            for effect in effects
            if (entries := [entry for entry in effect.todo("redo") if entry.undone_in == batch])
        ]

    def _named(self, target: str) -> list[Effect]:
        name = f"c{target}" if target.isdecimal() else target.lower()
        found = [effect for effect in self.effects.values() if name in (effect.id, f"t{effect.turn}")]
        if not found:
            raise UsageError(f"The ledger has no {target!r}. Name a change (c1) or a turn that made one (t1).")
        return found
