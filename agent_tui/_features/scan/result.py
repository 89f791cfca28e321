"""What a scan found, and what it could not judge."""

from dataclasses import dataclass
from typing import Any

from agent_tui._features.scan.record import Id
from agent_tui._protocol.text import count, one_line

_GO_ON = "Run the same scan again to go on: it judges only what is missing."
_MEND = "Mend or remove the lines that are not readable, and run the same scan again: it judges only what is missing."


@dataclass(frozen=True)
class Missing:
    """Neighbouring records that were not judged, for one reason. Lines that could not be read have no `ids`."""

    lines: tuple[int, int]
    ids: tuple[Id, ...]
    reason: str

    def __str__(self) -> str:
        first, last = self.lines
        ids = " to ".join(one_line(str(each), 40) for each in (*self.ids[:1], *self.ids[1:][-1:]))
        where = f"line {first}" if first == last else f"lines {first} to {last}"
        return f"{where}{f' ({ids})' * (bool(ids) and not ids.startswith('line '))}: {self.reason}"


@dataclass(frozen=True)
class Scanned:
    """`ids` has an entry for each record found to match, in the file's order. `records` were read."""

    ids: tuple[Id, ...]
    records: int
    missing: tuple[Missing, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def incomplete(self) -> bool:
        return bool(self.missing)

    @property
    def count(self) -> int | None:
        """None unless every record was judged."""
        return None if self.incomplete else len(self.ids)

    @property
    def headline(self) -> str:
        found = len(self.ids)
        if not self.incomplete:
            return f"{found:,} of {count(self.records, 'record')} {'matches' if found == 1 else 'match'}."
        unjudged = sum(len(each.ids) for each in self.missing)
        unread = sum(each.lines[1] - each.lines[0] + 1 for each in self.missing if not each.ids)
        gaps = [f"{unjudged:,} of {count(self.records, 'record')} not judged"] * bool(unjudged)
        gaps += [f"{count(unread, 'line')} not readable"] * bool(unread)
        return f"Incomplete, so the count is not known: {' and '.join(gaps)}. Matches so far: {found:,}."

    def gaps(self, most: int | None = None) -> list[str]:
        lines = [f"Missing {each}" for each in self.missing[:most]]
        more = len(self.missing) - len(lines)
        lines += [f"Missing {count(more, 'more stretch', 'more stretches')}."] * bool(more)
        return lines + [_GO_ON if all(each.ids for each in self.missing) else _MEND] * self.incomplete

    def as_json(self) -> dict[str, Any]:
        missing = [{"lines": each.lines, "ids": each.ids, "reason": each.reason} for each in self.missing]
        facts = {"count": self.count, "ids": self.ids, "incomplete": self.incomplete, "records": self.records}
        return {**facts, "missing": missing, "notes": self.notes}
