"""The records of a file, one at a time. Its form is told by what is in it."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from agent_tui._features.scan.record import Record
from agent_tui._features.scan.tables import SAMPLE_LINES, is_table, table
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import byte_size, count, one_line
from agent_tui._system.encoding import encoding_of_file

_MAX_DOCUMENT_BYTES = 100_000_000
_BETWEEN = re.compile(r"[\s,\ufeff\x1e]*")
_FENCE = re.compile(r"```\w*\s*")
_DOCUMENT_START = re.compile(r'\[\s*(?:[{"]|\]\s*$)|\{\s*\n')
"""A list of records, or an object that goes on over several lines."""
_PREAMBLE = re.compile(r'(?:[ \t]*(?:#|//).*\n|[^\n{}\["]*\n)*+(?=\s*[\[{])')
"""Comments or a title above JSON."""
_OBJECT_START = re.compile(r'\{\s*"')
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PROSE_SUFFIXES = (".txt", ".log", ".md")
_DIGITS_OF_A_FLOAT = 15


def _exact(number: str) -> float | str:
    """A JSON fraction as a float or, where that would lose digits, as it is written."""
    is_kept = len(number) <= _DIGITS_OF_A_FLOAT or Decimal(repr(float(number))) == Decimal(number)
    return float(number) if is_kept else number


_JSON = json.JSONDecoder(strict=False, parse_float=_exact)


def records_of(
    path: Path, header: int | None, notes: list[str], named: str = "", columns: Sequence[str] = ()
) -> Iterator[Record]:
    """Read a file's records. What was assumed about the file is added to `notes`.

    `named` is its encoding. `columns` are names that the user has given, by which a table's header is known.
    """
    with path.open("rb") as file:
        encoding = encoding_of_file(file, named)
        if encoding is None:
            raise ToolError(f"{path.name} is not text. Save it as CSV or JSONL.")
        if encoding.guessed:
            notes.append(f"{path.name} is not UTF-8, and {encoding.name} is only a guess. Name it with --encoding.")
        text = io.TextIOWrapper(file, encoding.name, errors="replace")
        lines = _lines(text, path.name)
        sample = list(islice(lines, SAMPLE_LINES))
        suffix = path.suffix.lower()
        start = "".join(sample)
        preamble = _preamble(start) if suffix in JSON_SUFFIXES else ""
        opening = start.removeprefix(preamble).lstrip()
        whole = chain(sample, lines)
        if _DOCUMENT_START.match(opening) or (suffix == ".json" and _is_one_value(opening)):
            if path.stat().st_size > _MAX_DOCUMENT_BYTES:
                most = byte_size(_MAX_DOCUMENT_BYTES)
                raise ToolError(f"{path.name} is one JSON value of over {most}. Write it as JSONL, a record to a line.")
            above = preamble.split("\n")[:-1]
            _note_left_out(sum(1 for line in above if line.strip()), notes)
            blanked = "\n" * len(above) + "".join(whole).removeprefix(preamble)  # an error keeps its line
            yield from _document(blanked, path.name, notes)
        elif suffix in JSON_SUFFIXES or _OBJECT_START.match(opening):
            yield from _json_lines(whole, notes)
        elif header is not None or suffix not in PROSE_SUFFIXES:
            yield from table(whole, header, notes, columns)
        elif suffix == ".txt" and is_table(sample):  # spreadsheets save tables as .txt too
            notes.append(f"{path.name} is read as a table. If it has no header, say so with --header 0.")
            yield from table(whole, header, notes, columns)
        else:
            for number, line in enumerate(whole, 1):
                if line.strip():
                    yield Record(number, number, number, {"text": line.strip()})


def _preamble(start: str) -> str:
    found = _PREAMBLE.match(start)
    return found[0] if found else ""


def _lines(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    """A file's lines, without Markdown's code fences or the byte order marks that joining files leaves."""
    for number, line in enumerate(iter(lambda: text.readline(_MAX_DOCUMENT_BYTES + 1), ""), 1):
        if len(line) > _MAX_DOCUMENT_BYTES:
            raise ToolError(f"Line {number} of {name} is longer than {byte_size(_MAX_DOCUMENT_BYTES)}.")
        yield "\n" if _FENCE.fullmatch(line) else line.removeprefix("\ufeff")


def record_of(value: Any, line: int, last: int) -> Record:
    """Make a record of a JSON value, or of one that a program gave."""
    if isinstance(value, Mapping):
        return Record.of(line, last, {str(key): each for key, each in value.items()})
    if isinstance(value, str):
        return Record(line, last, None, {"text": value})
    return Record(line, last, fault="it is neither an object nor a string")


def _values(text: str) -> Iterator[Any]:
    """Read JSON values that follow each other."""
    start = _skip(text, 0)
    while start < len(text):
        value, end = _JSON.raw_decode(text, start)
        yield value
        start = _skip(text, end)


def _skip(text: str, at: int) -> int:
    """The place of the next value, past any spaces and separators."""
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _json_lines(lines: Iterator[str], notes: list[str]) -> Iterator[Record]:
    """Read JSON lines. Comments are left out, and so is any text before the first record."""
    begun = False
    skipped = 0
    for number, line in enumerate(lines, 1):
        is_title = not begun and line.strip() and not re.search(r'[{}"]', line)
        if is_title or line.lstrip().startswith(("#", "//")):
            skipped += 1
            continue
        begun = begun or bool(line.strip())
        try:
            yield from (record_of(value, number, number) for value in list(_values(line)))
        except (ValueError, RecursionError):
            yield Record(number, number, fault="it is not valid JSON")
    _note_left_out(skipped, notes)


def _note_left_out(lines: int, notes: list[str]) -> None:
    if lines:
        notes.append(f"Left out as a title or comment: {count(lines, 'line')}.")


def _is_one_value(text: str) -> bool:
    try:
        return _JSON.decode(text) is not None
    except (ValueError, RecursionError):
        return False


def _document(text: str, name: str, notes: list[str]) -> Iterator[Record]:
    """Read JSON that is not one record a line. Its records are numbered in place of lines."""
    try:
        values = list(_values(text))
        if len(values) == 1 and isinstance(values[0], dict):
            values = _unwrapped(values[0], name, notes)
        elif all(isinstance(each, list) for each in values):
            values = list(chain.from_iterable(values))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{name} is not valid JSON: {error}.") from error
    for number, value in enumerate(values, 1):
        yield record_of(value, number, number)


def _unwrapped(whole: dict[str, Any], name: str, notes: list[str]) -> list[Any]:
    """The records of a file that is one object. Judged as a single record, it would count as 0 or 1."""
    if "text" in map(str.lower, whole):
        return [whole]
    members = [each for each in whole.values() if isinstance(each, dict)]
    if len(members) == len(whole) > 1 and set.intersection(*map(set, members)):
        notes.append(f"Each member of {name} is taken for a record.")
        return [{"id": key, **each} for key, each in whole.items()]
    lists = dict(_lists(whole))
    # Lists of objects are likelier to be the records than lists of strings beside them.
    lists = {path: each for path, each in lists.items() if isinstance(each[0], dict)} or lists
    paths = one_line(", ".join(lists), 200)
    if len(lists) > 1:
        raise ToolError(f"{name} holds several lists ({paths}). Save the one to scan in a file of its own.")
    if not lists:
        return [whole]
    notes.append(f"The list under {paths} is taken for the records.")
    [records] = lists.values()
    return records


def _lists(value: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The lists of objects or strings within an object, each with its dotted path."""
    for key, each in value.items():
        if isinstance(each, dict):
            yield from _lists(each, f"{above}{key}.")
        elif isinstance(each, list) and each and isinstance(each[0], dict | str):
            yield above + key, each
