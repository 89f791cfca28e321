"""What a scan found, and what it could not judge."""

from dataclasses import dataclass
from typing import Any

from agent_tui._features.scan.record import Id
from agent_tui._protocol.text import count, one_line

_GO_ON = "Run the same scan again to go on: it judges only what is missing."
_FIX = "Fix or remove the lines that are not readable, and run the same scan again: it judges only what is missing."


@dataclass(frozen=True)
class Missing:
    """Neighbouring records that were not judged, for one reason. Lines that could not be read have no `ids`."""

    lines: tuple[int, int]
    ids: tuple[Id, ...]
    reason: str

    def __str__(self) -> str:
        first, last = self.lines
        where = f"line {first}" if first == last else f"lines {first} to {last}"
        ends = (self.ids[0], self.ids[-1]) if len(self.ids) > 1 else self.ids
        ids = " to ".join(one_line(str(each), 40) for each in ends)
        if ids and not ids.startswith("line "):  # records with no id are called after their lines
            where += f" ({ids})"
        return f"{where}: {self.reason}"


@dataclass(frozen=True)
class Scanned:
    """A scan's result: the `ids` of the matches in the file's order, out of the `records` that were read."""

    ids: tuple[Id, ...]
    records: int
    missing: tuple[Missing, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def incomplete(self) -> bool:
        return bool(self.missing)

    @property
    def count(self) -> int | None:
        """The number of matches. None unless every record was judged."""
        return None if self.incomplete else len(self.ids)

    @property
    def headline(self) -> str:
        found = len(self.ids)
        if not self.incomplete:
            return f"{found:,} of {count(self.records, 'record')} {'matches' if found == 1 else 'match'}."
        unjudged = sum(len(each.ids) for each in self.missing)
        unread = sum(each.lines[1] - each.lines[0] + 1 for each in self.missing if not each.ids)
        gaps = []
        if unjudged:
            gaps.append(f"{unjudged:,} of {count(self.records, 'record')} not judged")
        if unread:
            gaps.append(f"{count(unread, 'line')} not readable")
        return f"Incomplete, so the count is not known: {' and '.join(gaps)}. Matches so far: {found:,}."

    def missing_lines(self, most: int | None = None) -> list[str]:
        """A line for each missing stretch, up to `most`, and one for the rest."""
        lines = [f"Missing {each}" for each in self.missing[:most]]
        if more := len(self.missing) - len(lines):
            lines.append(f"Missing {count(more, 'more stretch', 'more stretches')}.")
        return lines

    def gaps(self, most: int | None = None) -> list[str]:
        """What is missing, and then what to do about it. Nothing for a complete scan."""
        if not self.incomplete:
            return []
        all_readable = all(each.ids for each in self.missing)
        return [*self.missing_lines(most), _GO_ON if all_readable else _FIX]

    def as_json(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "ids": self.ids,
            "incomplete": self.incomplete,
            "records": self.records,
            "missing": [{"lines": each.lines, "ids": each.ids, "reason": each.reason} for each in self.missing],
            "notes": self.notes,
        }
