"""Tracks which agent last changed each file, so that none overwrites another's work unawares."""

from collections.abc import Iterator, Mapping

from agent_tui._agent.agent import ACTING
from agent_tui._agent.context.history import History
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.events import (
    Decided,
    Delegated,
    EffectIntended,
    EffectRecorded,
    Event,
    Notice,
    TurnStarted,
)
from agent_tui._protocol.text import one_line
from agent_tui._store.journal import Journal

_NEVER_READ = "another agent's"


class Authors(Mapping[str, str]):
    """The digest of each file as the acting agent knows it. One that another has changed this turn counts as stale."""

    def __init__(self, journal: Journal, main: History) -> None:
        self._journal = journal
        self._main = main
        # Each holds an agent's id, by call, effect or path. The main agent's id is "".
        self._callers: dict[str, str] = {}
        self._effects: dict[str, str] = {}
        self._authors: dict[str, str] = {}
        journal.watch(self._apply)

    @property
    def _seen(self) -> Mapping[str, str]:
        acting = ACTING.get()
        return acting.loop.history.seen if acting else self._main.seen

    def __getitem__(self, name: str) -> str:
        acting = ACTING.get()
        own = acting.id if acting else ""
        if name not in self._seen and self._authors.get(name, own) != own:
            return _NEVER_READ
        return self._seen[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._seen)

    def __len__(self) -> int:
        return len(self._seen)

    def _apply(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._callers.clear()
                self._effects.clear()
                self._authors.clear()
            case Delegated(record=Decided() as decided):
                self._callers[decided.id] = event.agent
            case EffectIntended():
                self._effects[event.effect] = self._callers.pop(event.call, "")
            case EffectRecorded() if event.effect in self._effects:
                self._changed(event, self._effects.pop(event.effect))

    def _changed(self, event: EffectRecorded, author: str) -> None:
        """Note the author of a change, and warn of an overwrite, since a command cannot be stopped beforehand."""
        for change in worth_naming(event.changes):
            earlier = self._authors.get(change.path, author)
            self._authors[change.path] = author
            if earlier != author and self._seen.get(change.path) != change.before.content:
                text = (
                    f"{author or 'The main agent'} changed {one_line(change.path)} without having read what "
                    f"{earlier or 'the main agent'} wrote there. /undo {event.effect} takes that back."
                )
                self._journal.emit(Notice(text, "warning"))
