"""The ledger as a view of the journal: each effect, and where each of its changes stands now."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Literal

from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Change, RevertStep, State
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Event, Reverted, Reverting, TurnStarted
from agent_tui._store.paged import PagedDict

_SLOW_TO_READ_BACK = 1000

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

    @property
    def number(self) -> int:
        return int(self.id[1:])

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

    @property
    def next_effect(self) -> str:
        return f"c{self.last_effect + 1}"

    def apply(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._turn = event.turn
            case EffectIntended():
                self.effects[event.effect] = self._unsettled[event.effect] = intended = Effect(
                    event.effect,
                    event.call,
                    event.turn,
                    event.tool,
                    event.subject,
                    event.permanent,
                    event.before,
                    event.watched,
                )
                self.last_effect = max(self.last_effect, intended.number)
            case EffectRecorded() if effect := self.effects.edit(event.effect):
                self._record(effect, event)
            case Reverting() if effect := self.effects.edit(event.steps[0].effect):
                effect.interrupted, self.last_batch = event, max(self.last_batch, event.batch)
                self._note(effect)
            case Reverted():
                self.last_batch, self._net = max(self.last_batch, event.batch), None
                for name, steps in groupby(event.steps, lambda step: step.effect):
                    if effect := self.effects.edit(name):
                        effect.interrupted = None
                        for step in steps:
                            self._apply_step(effect, step, event)
                        self._note(effect)

    def _record(self, effect: Effect, event: EffectRecorded) -> None:
        comes_last = effect.number == self.last_effect and effect.pending is not None
        effect.pending, effect.uncertain = None, event.uncertain
        effect.refs, effect.permanent = event.refs, effect.permanent or event.permanent
        effect.entries = {change.path: Entry(change, change) for change in event.changes}
        if not effect.permanent and effect.lost:
            effect.permanent = "no copy could be saved of some of its files"
        if not effect.entries and not effect.permanent:
            del self.effects[effect.id]
        self._note(effect)
        self._net = _net(self._net, [effect]) if comes_last and self._net is not None else None

    def _note(self, effect: Effect) -> None:
        if effect.pending is not None or effect.interrupted or any(entry.kept for entry in effect.entries.values()):
            self._unsettled[effect.id] = effect
        else:
            self._unsettled.pop(effect.id, None)

    def _apply_step(self, effect: Effect, step: RevertStep, event: Reverted) -> None:
        if step.outcome == "permanent":
            effect.passed = True
        elif step.change:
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

    def unsettled(self) -> list[Effect]:
        """Those that are still running, whose undo or redo has no outcome, or whose undo left a folder standing."""
        return sorted(self._unsettled.values(), key=lambda effect: effect.number)

    def after(self, number: int) -> list[Effect]:
        """Those that began after `last_effect` was this."""
        return [*takewhile(lambda effect: effect.number > number, self.effects.scan(backwards=True))][::-1]

    def of_turn(self, turn: int) -> list[Effect]:
        return [effect for effect in self.effects.scan() if effect.turn == turn]

    def standing(self) -> dict[str, str]:
        """A line for each effect that is still applied, by its call."""
        return {
            each.call: f"{each.id} {each.tool} {each.subject[:60]}" for each in self.effects.scan() if each.todo("undo")
        }

    def way_back(self, turn: int) -> list[Revert]:
        """What puts the files as they were before a turn. Earlier effects may have been undone or redone since."""
        undo, redo = [], []
        for effect in self.effects.scan():
            turned = [each for each in effect.entries.values() if sum(at >= turn for at in each.turned_in) % 2]
            if effect.open_to_undo if effect.turn >= turn else any(not each.undone_in for each in turned):
                undo.append(effect.id)
            elif effect.turn < turn and turned:
                redo.append(effect.id)
        return [each for each in (Revert("undo", tuple(undo)), Revert("redo", tuple(redo))) if each.targets]

    def left_by_later(self, effect: str, path: str, state: State) -> bool:
        """Whether a path is in a state because of a later effect, which still stands."""
        later = takewhile(lambda each: each.id != effect, self.effects.scan(backwards=True))
        entries = (each.entries.get(path) for each in later)
        return any(entry and not entry.undone_in and entry.last.after == state for entry in entries)

    def paths(self) -> set[str]:
        return {path for effect in self.effects.scan() for path in effect.entries}

    def net_changes(self) -> list[Change]:
        """For each path, from before the first change that still stands to after the last."""
        return _real(_net({}, self.effects.scan()))

    def net_changes_quickly(self) -> list[Change]:
        """The same, kept up to date from now on. Only for the thread that applies events."""
        self._net = _net({}, self.effects.scan()) if self._net is None else self._net
        return _real(self._net)

    def select(self, request: Revert) -> list[tuple[Effect, list[Entry]]]:
        """What a request means, in the order in which to do it."""
        named = {effect.number: effect for target in request.targets for effect in self._named(target)}
        among = [named[number] for number in sorted(named)] if named else self.effects.scan()
        latest_only = not request.targets and not request.everything
        if request.direction == "undo":
            effects: list[Effect] = []
            for effect in (each for each in among if each.open_to_undo or (each.permanent and not latest_only)):
                if not latest_only or (effects and effect.turn == effects[0].turn):
                    effects.append(effect)
                elif not effects or effect.turn > effects[0].turn:
                    effects = [effect]
            return [(effect, effect.todo("undo")) for effect in reversed(effects) if effect.pending is None]
        effects = [effect for effect in among if effect.todo("redo")]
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
        one = self.effects.get(name)
        found = [one] if one else [effect for effect in self.effects.scan() if name == f"t{effect.turn}"]
        if not found:
            raise UsageError(f"The ledger has no {target!r}. Name a change (c1) or a turn that made one (t1).")
        return found


def _net(net: dict[str, Change], effects: Iterable[Effect]) -> dict[str, Change]:
    entries = (entry for effect in effects for entry in list(effect.entries.values()))
    for change in (entry.original for entry in entries if not entry.undone_in):
        net[change.path] = Change(change.path, net.get(change.path, change).before, change.after)
    return net


def _real(net: dict[str, Change]) -> list[Change]:
    return [change for change in net.values() if change.before != change.after]
