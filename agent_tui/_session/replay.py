"""Exporting a session, scrubbed, and running it through a fresh engine with no model and no effects."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from agent_tui._agent.agent import ModelHandle, build_loop
from agent_tui._agent.hooks import Hooks
from agent_tui._agent.limits import Limits
from agent_tui._config.settings import Settings
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._protocol import events
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.messages import Call, Part, Thinking
from agent_tui._protocol.text import map_strings
from agent_tui._providers.pricing import Facts
from agent_tui._providers.text_tools import TextTools
from agent_tui._session.recorded_turn import RecordedTurn
from agent_tui._session.store import SessionStore
from agent_tui._store.journal import Journal
from agent_tui._system.document import read_text, unify
from agent_tui._tools.secrets import SecretFiles

FORMAT = 1
_REPLAYED_SETTINGS = ("detectors", "max_steps", "context_window", "max_output_tokens")
_MAX_BYTES = 200_000_000


def export(store: SessionStore) -> Iterator[str]:
    """Lines of JSON, without secrets, images, signatures or this machine's paths."""

    def scrubbed(text: str) -> str:
        for path, name in ((store.folder.root, "<folder>"), (Path.home(), "~")):
            if len(path.parts) > 1:
                text = text.replace(str(path), name)
        return store.redactor.output(text)

    store.redactor.learn_environment(os.environ)
    SecretFiles(store.folder.root, store.redactor).learn(())
    yield json.dumps({"agent-tui session": FORMAT})
    for _, _, record in store.journal.read():
        yield json.dumps(map_strings(msgspec.to_builtins(_shareable(record)), scrubbed))


def _shareable(record: events.Record) -> events.Record:
    """A record without its images and signatures."""
    match record:
        case events.TurnStarted() | events.Noted():
            return replace(record, images=())
        case events.Replied():
            return replace(record, parts=tuple(map(_unsigned, record.parts)))
        case events.Delegated():
            return replace(record, record=_shareable(record.record))
    return record


def _unsigned(part: Part) -> Part:
    """A part of a reply without what only its provider can read."""
    if isinstance(part, Thinking):
        return Thinking(part.text, {})
    return replace(part, extra=None) if isinstance(part, Call) else part


@dataclass
class Turn:
    """What happened in a turn, as far as the engine decides it."""

    stop: str = ""
    calls: list[str] = field(default_factory=list)
    detectors: list[str] = field(default_factory=list)


@dataclass
class Replayed:
    """The turns as recorded and as replayed. `skipped` has the numbers of lines that could not be read."""

    recorded: list[Turn]
    turns: list[Turn]
    skipped: list[int]

    @property
    def differences(self) -> list[str]:
        return [
            f"Turn {number}: {name} was {getattr(was, name)!r}, and is now {getattr(now, name)!r}."
            for number, (was, now) in enumerate(zip(self.recorded, self.turns, strict=True), 1)
            for name in ("calls", "detectors", "stop")
            if getattr(was, name) != getattr(now, name)
        ]


def _turns(records: list[events.Record]) -> list[Turn]:
    turns: list[Turn] = []
    for record in records:
        match record:
            case events.TurnStarted():
                turns.append(Turn())
            case events.ToolCalled() if turns:
                turns[-1].calls.append(record.name)
            case events.Nudged() if turns:
                turns[-1].detectors.append(record.detector)
            case events.Done() if turns:
                turns[-1].stop = record.stop
    return turns


def _read(path: Path) -> tuple[list[events.Record], list[int]]:
    try:
        with path.open("rb") as file:
            first, *lines = unify(read_text(file, str(path), _MAX_BYTES)).lstrip().split("\n")
        head = json.loads(first)
        if head["agent-tui session"] > FORMAT:
            raise UsageError(f"{path} was written by a newer agent-tui. Upgrade to replay it.")
    except OSError as error:
        raise UsageError(f"Cannot read the session: {describe(error)}") from error
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a session from `agent-tui export`: its first line does not say so.") from error
    records: list[events.Record] = []
    skipped = []
    for number, line in enumerate(lines, 2):
        try:
            if line.strip():
                records.append(msgspec.convert(json.loads(line), events.Record))
        except (ValueError, RecursionError, msgspec.ValidationError):
            skipped.append(number)
    return records, skipped


async def replay(path: Path, **changes: Any) -> Replayed:
    """Run an exported session through a fresh loop. `changes` are settings that differ from the recorded ones."""
    records, skipped = _read(path)
    settings = Settings()
    journal = Journal(None)
    changes_made = EffectIndex()
    journal.watch(changes_made.apply)
    recording = RecordedTurn(journal)
    loop = build_loop(
        journal,
        ModelHandle("replay", TextTools(recording, native=True, adapts=False), Facts()),
        recording,
        settings=settings,
        limits=Limits(settings),
        changes=changes_made,
        hooks=Hooks(),
        redact=str,
    )
    stepper = loop.stepper
    recording.loop = loop
    loop.between.append(recording.before_step)
    journal.record(events.Configured("replay", "", ()))
    starts = [at for at, record in enumerate(records) if isinstance(record, events.TurnStarted)]
    for at, record in enumerate(records):
        if isinstance(record, events.SettingsChanged):
            recorded_settings = {name: getattr(record, name) for name in _REPLAYED_SETTINGS}
            settings = msgspec.convert(recorded_settings | changes, Settings)
            stepper.compactor.window = settings.context_window
            stepper.compactor.most_output = settings.max_output_tokens
            stepper.guards = settings.detectors
            loop.limits = stepper.limits = Limits(settings)
        elif isinstance(record, events.Configured | events.Rewound | events.Reverted):
            journal.record(record)
        elif isinstance(record, events.TurnStarted):
            recording.load(records[at : next((start for start in starts if start > at), None)])
            if record.command:
                await loop.command_turn(record.text)
            else:
                await loop.turn(record.text, resumed=record.resumed, work=partial(recording.work, record.text))
    seen = [record for _, _, record in journal.read()]
    journal.close()
    recorded = _turns(records)
    turns = _turns(seen)
    for was, now in zip(recorded, turns, strict=True):
        if now.stop == "cancelled":  # it stands for any stop that came from outside the loop
            now.stop = was.stop
    return Replayed(recorded, turns, skipped)
