"""Amounts as people and spreadsheets write them, read as exact decimals."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import regex

from agent_tui._features.scan.query import Mark
from agent_tui._protocol.text import one_line

_BLANKS = frozenset(["", "-", "n/a", "#n/a", "na", "nan", "null", "none"])
_SPELLINGS = {
    "USD": "$ us$ dollar dollars",
    "EUR": "€ euro euros",
    "GBP": "£",
    "INR": "₹",
}
_CODES = {spelling: code for code, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Other words are not taken for units, since k, M or CR would change the value.
_UNIT = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}|%|(?i:usd|eur|gbp|chf|dollars?|euros?|kr|zł|kč|ft|fr|rs|lei|руб|円|元)\.?)"
_AROUND = rf"(?:(?P<sign>[-+()])|(?P<unit>{_UNIT})| )*"
_AMOUNT = regex.compile(rf"{_AROUND}(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?:[.,]-?|(?P<power>[eE][-+]?\d\d?))?{_AROUND}")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2014\u2019", "---'", "\u200b\u200e\u200f")
_MARKS: tuple[Mark, ...] = (".", ",")


def _number(mark: str, thousands: str) -> re.Pattern[str]:
    """Digits with this decimal mark. They may be grouped by threes or, as in India, by twos and a last three."""
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands}' ])(?:(?:\d{{3}}(?P=gap))*|(?:\d\d(?P=gap))*)\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d+))?")


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}


class Unreadable(Exception):
    """A value is no amount, or could be either of two. The message says which, and quotes it."""


class Amount(NamedTuple):
    """An exact value, and its currency or % if it names one."""

    value: Decimal
    unit: str = ""


def amount_of(value: Any, mark: Mark | None = None, *, is_named: bool = False) -> Amount | None:
    """Read an amount, or return None for a blank. Raises `Unreadable`.

    `mark` is the decimal mark, and settles a value such as 1,234. If the user has named it, no other is accepted.
    """
    if value is None or _plain(str(value)).lower() in _BLANKS:
        return None
    if type(value) in (int, float) and Decimal(str(value)).is_finite():
        return Amount(Decimal(str(value)))
    readings = _readings(str(value))
    quoted = f'"{one_line(str(value), 40)}"'
    if not readings:
        raise Unreadable(f"{quoted} is not an amount")
    if mark in readings:
        return readings[mark]
    if is_named:
        raise Unreadable(f'{quoted} is not an amount with the decimal mark "{mark}"')
    first, *others = readings.values()
    if others and others[0] != first:
        either = " or ".join(f"{each.value:f}" for each in readings.values())
        raise Unreadable(f"{quoted} could be {either}. Name the decimal mark with --decimal . or --decimal ,")
    return first


def mark_of(values: Iterable[Any]) -> Mark | None:
    """The decimal mark that a column's values show. None if none shows it, or if they disagree."""
    shown: set[Mark] = set()
    for value in values:
        readings = _readings(value) if isinstance(value, str) else {}
        if len(readings) == 1:
            shown.update(readings)
    return shown.pop() if len(shown) == 1 else None


def _plain(text: str) -> str:
    """Text with plain spaces and signs, and without what keeps a spreadsheet's cell as text: 'x or ="x"."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).strip()
    text = re.sub(r"""^="(.*)"$|^'""", r"\1", text)
    return regex.sub(r"^\p{Sc} *- *$|^- *\p{Sc}$", "", text)  # the accounting format's dash


def _readings(text: str) -> dict[Mark, Amount]:
    """What a text means under each decimal mark with which it is well formed."""
    match = _AMOUNT.fullmatch(_plain(text))
    if not match:
        return {}
    sign = _SIGNS.get("".join(match.captures("sign")))
    spellings = (each.rstrip(".") for each in match.captures("unit"))
    units = {_CODES.get(each.lower(), each.upper()) for each in spellings}
    if sign is None or len(units) > 1:
        return {}
    readings = {}
    for mark in _MARKS:
        if number := _NUMBERS[mark].fullmatch(match["digits"]):
            whole = re.sub(r"\D", "", number["whole"])
            value = Decimal(f"{sign}{whole}.{number['fraction'] or ''}{match['power'] or ''}")
            readings[mark] = Amount(value, "".join(units))
    return readings
