"""What a scan found, and what it could not judge."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from agent_tui._features.scan.query import Query
from agent_tui._features.scan.record import Id
from agent_tui._protocol.text import count, one_line

_LONGEST_TEXT = 2000
_GO_ON = "Run the same scan again to go on: it judges only what is missing."
_FIX = "Fix or remove the lines that are not readable, and run the same scan again: it judges only what is missing."


@dataclass(frozen=True)
class Missing:
    """Neighbouring records that were not judged, for one reason. Lines that could not be read have no `ids`."""

    lines: tuple[int, int]
    ids: tuple[Id, ...]
    reason: str
    file: str = ""
    """Given only where there are several."""

    def __str__(self) -> str:
        first, last = self.lines
        where = f"line {first}" if first == last else f"lines {first} to {last}"
        ends = (self.ids[0], self.ids[-1]) if len(self.ids) > 1 else self.ids
        ids = " to ".join(one_line(str(each), 40) for each in ends)
        if self.file:
            return f"{where} of {one_line(self.file)}: {self.reason}"
        if ids and not ids.startswith("line "):  # records with no id are called after their lines
            where += f" ({ids})"
        return f"{where}: {self.reason}"

    def as_json(self) -> dict[str, Any]:
        place = {"file": self.file} if self.file else {}
        return {"lines": self.lines, "ids": self.ids, "reason": self.reason, **place}


@dataclass
class Group:
    """The matching records that share the values `key`."""

    key: tuple[str, ...]
    count: int = 0
    sum: Decimal = Decimal()
    unit: str = ""

    @property
    def name(self) -> str:
        return " / ".join(one_line(each, 80) or "(empty)" for each in self.key)

    @property
    def amount(self) -> str:
        return f"{self.sum:f} {self.unit}".rstrip()


@dataclass(frozen=True)
class Match:
    """A matching record, redacted."""

    id: Id
    file: str
    line: int
    fields: dict[str, Any]

    @property
    def text(self) -> str:
        """The values other than the id, on one line."""
        own = str(self.id).removeprefix(f"{self.file}:")
        values = [str(value) for value in self.fields.values() if value not in ("", None)]
        if own in values:
            values.remove(own)
        return " | ".join(values)


@dataclass(frozen=True)
class Scanned:
    """A scan's result: the `ids` of the matches in the file's order, out of the `records` that were read."""

    ids: tuple[Id, ...]
    records: int
    missing: tuple[Missing, ...] = ()
    notes: tuple[str, ...] = ()
    query: Query = field(default_factory=Query)
    groups: tuple[Group, ...] = ()
    whole: Group | None = None
    """The sum of all groups, if there is one."""
    matches: tuple[Match, ...] = ()
    """The first few matches, or with `shows_all` every one."""
    shows_all: bool = False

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
            counted = f"{found:,} of {count(self.records, 'record')} {'matches' if found == 1 else 'match'}"
            if self.query.is_grouped:
                counted += f", in {count(len(self.groups), 'group')}"
            if not self.query.summed:
                return f"{counted}."
            total = self.whole.amount if self.whole else "none overall, as the groups' currencies differ"
            return f"Sum of {one_line(self.query.summed, 80)}: {total}. {counted}."
        unjudged = sum(len(each.ids) for each in self.missing)
        unread = sum(each.lines[1] - each.lines[0] + 1 for each in self.missing if not each.ids)
        gaps = []
        if unjudged:
            gaps.append(f"{unjudged:,} of {count(self.records, 'record')} not judged")
        if unread:
            gaps.append(f"{count(unread, 'line')} not readable")
        figure = "sum" if self.query.summed else "count"
        return f"Incomplete, so the {figure} is not known: {' and '.join(gaps)}. Matches so far: {found:,}."

    def group_lines(self) -> list[str]:
        """A line for each group. None if the scan is incomplete, since any of them could be wrong."""
        if self.incomplete or not self.query.is_grouped:
            return []
        if self.query.summed:
            return [f"{each.name}: {each.amount} ({count(each.count, 'record')})" for each in self.groups]
        return [f"{each.name}: {each.count:,}" for each in self.groups]

    def match_lines(self) -> Iterator[str]:
        """A line for each match, with its text if that was asked for. Groups and sums stand in for the bare ids."""
        if self.shows_all:
            yield from (f"{one_line(str(each.id))}: {one_line(each.text, _LONGEST_TEXT)}" for each in self.matches)
        elif not (self.query.summed or self.query.is_grouped):
            yield from (one_line(str(each)) for each in self.ids)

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
        result = {
            "count": self.count,
            "ids": self.ids,
            "incomplete": self.incomplete,
            "records": self.records,
            "missing": [each.as_json() for each in self.missing],
            "notes": self.notes,
            **self._sum_as_json(None if self.incomplete else self.whole),
        }
        if self.query.is_grouped:
            groups = [{"key": each.key, "count": each.count, **self._sum_as_json(each)} for each in self.groups]
            result["groups"] = None if self.incomplete else groups
        if self.shows_all:
            result["matches"] = [{**vars(each), "text": each.text} for each in self.matches]
        return result

    def _sum_as_json(self, group: Group | None) -> dict[str, Any]:
        """The sum is a string, since most readers of JSON would round a number."""
        if not self.query.summed:
            return {}
        if group is None:
            return {"sum": None, "unit": None}
        return {"sum": f"{group.sum:f}", "unit": group.unit or None}
