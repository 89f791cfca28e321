"""The queries that front ends and features have in common."""

from collections.abc import Iterator
from itertools import groupby

from agent_tui._agent.meter import Meter
from agent_tui._config.settings import Config
from agent_tui._ledger.effect_index import HUNK_TOOL
from agent_tui._ledger.report import Report
from agent_tui._protocol.events import EffectIntended, Event, Reverted, Reverting
from agent_tui._session.parts import SessionParts
from agent_tui._session.store import StoreView
from agent_tui._tools.jobs import Jobs


class SessionView:
    """What can be read of an open session. `Session` and `FeatureContext` both build on it."""

    def __init__(self, parts: SessionParts) -> None:
        self._parts = parts

    @property
    def config(self) -> Config:
        return self._parts.config

    @property
    def approval(self) -> str:
        """The approval mode, which stays as it was while the session is switched to read-only."""
        return self._parts.policy.mode

    @property
    def meter(self) -> Meter:
        """The tokens and cost of the whole session."""
        return self._parts.main.loop.meter

    @property
    def store(self) -> StoreView:
        """The results and changes so far."""
        return self._parts.store

    @property
    def jobs(self) -> Jobs:
        return self._parts.jobs

    def past(self) -> Iterator[Event]:
        """What has happened so far, as a watcher would have seen it but for the deltas."""
        records = (record for _, _, record in self._parts.store.journal.read() if not isinstance(record, Reverting))
        hunks_taken = set()
        for _, group in groupby(records, lambda record: record.batch if isinstance(record, Reverted) else None):
            undos = []
            for event in group:
                if isinstance(event, Reverted):
                    undos.append(event)
                elif isinstance(event, EffectIntended) and event.tool == HUNK_TOOL:
                    hunks_taken.add(event.effect)
                yield event
            if undos:
                steps = tuple(step for undo in undos for step in undo.steps)
                brought_back = tuple(step.effect for step in steps if step.effect in hunks_taken)
                direction = undos[0].direction
                yield Report(direction, steps, hunks=brought_back if direction == "undo" else ()).event()
