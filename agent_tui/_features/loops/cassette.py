"""Recorded laps, which stand in for an agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agent_tui._features.loops.programs import LapError
from agent_tui._features.loops.reading import bad, read_json, shaped
from agent_tui._features.loops.scratch import matches
from agent_tui._system.folder import real


class Write(Struct, frozen=True, tag="write_file"):
    path: str
    content: str


class Noop(Struct, frozen=True, tag="noop"):
    pass


class Entry(Struct, frozen=True):
    """Its `changed` is not read: progress is judged from the files."""

    lap: int | Literal["*"]
    agent_output: str = ""
    actions: tuple[Write | Noop, ...] = ()
    agent_claimed_done: bool = False
    tokens: Annotated[int, Meta(ge=0)] = 0


class _File(Struct):
    version: Any
    interactions: Annotated[list[Entry], Meta(min_length=1)]


@dataclass(frozen=True)
class Cassette:
    entries: dict[int | str, Entry]

    @classmethod
    def read(cls, path: Path) -> "Cassette":
        file, entries = shaped(path, read_json(path), _File), dict[int | str, Entry]()
        if file.version != 1:
            raise bad(path, "version", f"is {file.version!r}, and only 1 is known")
        for index, entry in enumerate(file.interactions):
            due = len(entries) + ("*" not in entries)
            if entry.lap in entries or entry.lap not in (due, "*"):
                raise bad(path, f"interactions[{index}].lap", f"is {entry.lap!r}, where lap {due} is due")
            entries[entry.lap] = entry
        return cls(entries)

    def play(self, lap: int, root: Path, forbidden: Sequence[str]) -> Entry:
        if (entry := self.entries.get(lap) or self.entries.get("*")) is None:
            raise LapError(f"the cassette has no entry for lap {lap}")
        for action in entry.actions:
            if isinstance(action, Write):
                if "\0" in action.path or not (path := real(root / action.path)).is_relative_to(root):
                    raise LapError(f"the cassette writes to {action.path}, which is outside the scratch copy")
                if matches(str(path.relative_to(root)), forbidden):
                    raise LapError(f"{action.path} is protected, and the cassette writes to it")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(action.content.encode(errors="replace"))
        return entry
