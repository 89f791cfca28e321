"""Cassettes: recorded laps, which the runner `stub` replays in place of an agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agent_tui._features.loops.programs import LapError
from agent_tui._features.loops.reading import field_error, read_json, shaped
from agent_tui._features.loops.scratch import matches
from agent_tui._system.folder import real


class Write(Struct, frozen=True, tag="write_file"):
    """An action that writes a file of the scratch copy."""

    path: str
    content: str


class Noop(Struct, frozen=True, tag="noop"):
    """An action that does nothing."""


class Entry(Struct, frozen=True):
    """One recorded lap. The format's `changed` is not read, since progress is judged from the files."""

    lap: int | Literal["*"]
    agent_output: str = ""
    actions: tuple[Write | Noop, ...] = ()
    agent_claimed_done: bool = False
    tokens: Annotated[int, Meta(ge=0)] = 0


class _File(Struct):
    """A cassette as it is written."""

    version: Any
    interactions: Annotated[list[Entry], Meta(min_length=1)]


@dataclass(frozen=True)
class Cassette:
    """The entries of a cassette by their lap. The one for "*" serves every lap that has none."""

    entries: dict[int | str, Entry]

    @classmethod
    def read(cls, path: Path) -> "Cassette":
        """Read a cassette, whose laps have to count from 1 without a gap."""
        file = shaped(path, read_json(path), _File)
        if file.version != 1:
            raise field_error(path, "version", f"is {file.version!r}, and only 1 is known")
        entries: dict[int | str, Entry] = {}
        due = 1
        for index, entry in enumerate(file.interactions):
            if entry.lap in entries or entry.lap not in (due, "*"):
                raise field_error(path, f"interactions[{index}].lap", f"is {entry.lap!r}, where lap {due} is due")
            entries[entry.lap] = entry
            if entry.lap != "*":
                due += 1
        return cls(entries)

    def play(self, lap: int, root: Path, forbidden: Sequence[str]) -> Entry:
        """Carry out a lap's actions in the scratch copy at `root`, and return its entry."""
        entry = self.entries.get(lap) or self.entries.get("*")
        if entry is None:
            raise LapError(f"the cassette has no entry for lap {lap}")
        for action in entry.actions:
            if isinstance(action, Write):
                _write(action, root, forbidden)
        return entry


def _write(action: Write, root: Path, forbidden: Sequence[str]) -> None:
    path = None if "\0" in action.path else real(root / action.path)
    if path is None or not path.is_relative_to(root):
        raise LapError(f"the cassette writes to {action.path}, which is outside the scratch copy")
    if matches(str(path.relative_to(root)), forbidden):
        raise LapError(f"{action.path} is protected, and the cassette writes to it")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(action.content.encode(errors="replace"))
