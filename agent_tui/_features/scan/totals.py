"""Grouping and summing the records that match."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from agent_tui._features.scan.amounts import Amount, Unreadable, amount_of, mark_of
from agent_tui._features.scan.corpus import Corpus
from agent_tui._features.scan.fields import Row, rows
from agent_tui._features.scan.judge import Detail
from agent_tui._features.scan.query import Mark, Query
from agent_tui._features.scan.result import Group, Missing
from agent_tui._protocol.text import count, one_line

_EXACT = Context(prec=MAX_PREC)
_CURRENCIES = frozenset("USD EUR GBP JPY CNY CHF CAD AUD NZD INR BRL MXN SEK NOK DKK PLN CZK KRW SGD HKD ZAR".split())
_SHIFTED = "its cells do not line up with the header. Put quotes around a value that holds the separator"


class Totals:
    """The groups and sums of a query. A record that cannot be added is `missing`, so that no wrong sum is given."""

    def __init__(self, corpus: Corpus, query: Query, decimal: Mark | None) -> None:
        self._corpus = corpus
        self._query = query
        self._decimal = decimal
        self._groups: dict[tuple[str, ...], Group] = {}
        self._blanks = 0
        self._first_blank = ""
        self._currencies: dict[tuple[tuple[str, ...], str], set[str]] = {}
        """For each group and field, the currency codes that it holds."""
        self.missing: list[Missing] = []
        self.notes: list[str] = []

    def add_all(self, matches: Iterable[Row], details: dict[int, Detail]) -> None:
        """Add the matching records. `details` is what the judge said of them, by their numbers."""
        query = self._query
        marks: dict[str, Mark | None] = {}
        for row in matches:
            if query.summed and row.file not in marks:
                marks[row.file] = self._mark_in(row.file, details)
            try:
                self._add(row, details.get(row.number, Detail()), marks.get(row.file))
            except Unreadable as error:
                self.missing.append(Missing(row.lines, (), str(error), self._corpus.place(row.file)))
        self.notes += self._doubts()

    @property
    def groups(self) -> tuple[Group, ...]:
        """The largest first."""
        return tuple(sorted(self._groups.values(), key=lambda group: (-group.sum, -group.count, group.key)))

    @property
    def whole(self) -> Group | None:
        """All groups as one. None if their amounts are in different units."""
        whole = Group((), unit=self._shared_unit)
        for group in self._groups.values():
            if group.unit not in ("", whole.unit):
                return None
            whole.count += group.count
            whole.sum = _EXACT.add(whole.sum, group.sum)
        return None if self._mixed_fields(across_groups=True) else whole

    @property
    def _shared_unit(self) -> str:
        return next((group.unit for group in self._groups.values() if group.unit), "")

    def _mark_in(self, file: str, details: dict[int, Detail]) -> Mark | None:
        """Find a file's decimal mark. Records that do not match show it too."""
        in_file = rows(self._corpus, "file = ?", file)
        if self._query.sum:
            mark = self._decimal or mark_of(row.get(self._query.sum) for row in in_file)
            self.notes += _rows_of_totals(rows(self._corpus, "file = ?", file), self._query.sum, mark)
            return mark
        return self._decimal or mark_of(details[row.number].amount for row in in_file if row.number in details)

    def _add(self, row: Row, detail: Detail, mark: Mark | None) -> None:
        query = self._query
        if row.overflows and (query.sum or query.group_by):
            raise Unreadable(_SHIFTED)
        key = tuple(_label(row.get(name)) for name in query.group_by)
        if query.categories:
            key += (detail.category,)
        amount = None
        if query.summed:
            written = row.get(query.sum) if query.sum else detail.amount
            amount = amount_of(written, mark, is_named=self._decimal is not None)
        group = self._groups.setdefault(key, Group(key))
        if amount:
            self._add_amount(group, amount, row)
        elif query.summed:
            self._blanks += 1
            self._first_blank = self._first_blank or f"line {row.lines[0]} of {row.file}"
        group.count += 1

    def _add_amount(self, group: Group, amount: Amount, row: Row) -> None:
        if amount.unit and group.unit not in ("", amount.unit):
            raise Unreadable(f"its amount is in {amount.unit}, and cannot be added to those in {group.unit}")
        group.unit = group.unit or amount.unit
        group.sum = _EXACT.add(group.sum, amount.value)
        for name, value in row.fields.items():
            if isinstance(value, str) and value.upper() in _CURRENCIES:
                self._currencies.setdefault((group.key, name), set()).add(value.upper())

    def _mixed_fields(self, *, across_groups: bool) -> list[str]:
        """The fields that name several currencies: within a group, or only from one group to the next."""
        within = {name for (_, name), codes in self._currencies.items() if len(codes) > 1}
        if not across_groups:
            return sorted(within)
        overall: dict[str, set[str]] = {}
        for (_, name), codes in self._currencies.items():
            overall.setdefault(name, set()).update(codes)
        return [name for name, codes in overall.items() if len(codes) > 1 and name not in within]

    def _doubts(self) -> Iterator[str]:
        if self._blanks:
            yield f"Counted, but with no amount to add: {count(self._blanks, 'record')}, first on {self._first_blank}."
        for name in self._mixed_fields(across_groups=False):
            yield f'The sum may mix currencies, as the field "{name}" names several. Group by it to keep them apart.'
        spellings: dict[str, str] = {}
        for name in map(" / ".join, self._groups):
            other = spellings.setdefault(name.casefold(), name)
            if other != name:
                yield f'Groups that differ only in case are kept apart, such as "{one_line(other, 40)}".'
                return


def _label(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(unicodedata.normalize("NFC", text).split())


def _rows_of_totals(in_file: Iterable[Row], field: str, mark: Mark | None) -> Iterator[str]:
    """Point out the first row that looks like a total in any language: it is sparse, and the sum of those above."""
    above = Decimal()
    fewest_filled = 0
    for at, row in enumerate(in_file):
        try:
            amount = amount_of(row.get(field), mark) or Amount(Decimal())
        except Unreadable:
            return
        filled = sum(1 for value in row.fields.values() if value not in ("", None))
        if at > 1 and above and amount.value == above and filled < fewest_filled:
            yield f"Line {row.lines[0]} of {row.file} looks like a row of totals. If it is, remove it: it is a record."
            return
        above = _EXACT.add(above, amount.value)
        fewest_filled = min(fewest_filled or filled, filled)
