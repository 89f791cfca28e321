"""The records of a file, one at a time. Its form is told by what is in it."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from agent_tui._features.scan.record import Record
from agent_tui._features.scan.tables import SAMPLE_LINES, names_its_columns, table
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import byte_size, count, one_line
from agent_tui._system.document import sniff

_MAX_DOCUMENT_BYTES = 100_000_000
_BLOCK = 1 << 17
_JSON = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\ufeff\x1e]*")
_FENCE = re.compile(r"```\w*\s*")
_PROSE = (".txt", ".log", ".md")


def records_of(path: Path, header: int | None, notes: list[str]) -> Iterator[Record]:
    """What a reader should know of how the file was taken is added to `notes`."""
    with path.open("rb") as file:
        text = io.TextIOWrapper(file, _encoding(file, path.name), errors="replace")
        lines = ("\n" if _FENCE.fullmatch(line) else line.removeprefix("\ufeff") for line in _bounded(text, path.name))
        sample = list(islice(lines, SAMPLE_LINES))
        opening, suffix, whole = "".join(sample).lstrip(), path.suffix.lower(), chain(sample, lines)
        if re.match(r'\[\s*(?:[{"]|\]\s*$)|\{\s*\n', opening) or (suffix == ".json" and _is_one_value(opening)):
            if path.stat().st_size > _MAX_DOCUMENT_BYTES:
                most = byte_size(_MAX_DOCUMENT_BYTES)
                raise ToolError(f"{path.name} is one JSON value of over {most}. Write it as JSONL, a record to a line.")
            yield from _document("".join(whole), path.name, notes)
        elif suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\{\s*"', opening):
            yield from _json_lines(whole, notes)
        elif suffix in _PROSE and header is None and not (suffix == ".txt" and names_its_columns(sample[:10])):
            numbered = enumerate(whole, 1)
            yield from (Record(at, at, at, {"text": line.strip()}) for at, line in numbered if line.strip())
        else:
            yield from table(whole, header, notes)


def _bounded(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(_MAX_DOCUMENT_BYTES + 1), ""), 1):
        if len(line) > _MAX_DOCUMENT_BYTES:
            raise ToolError(f"Line {number} of {name} is longer than {byte_size(_MAX_DOCUMENT_BYTES)}.")
        yield line


def record_of(value: Any, line: int, last: int) -> Record:
    if isinstance(value, Mapping):
        return Record.of(line, last, {str(key): each for key, each in value.items()})
    if isinstance(value, str):
        return Record(line, last, None, {"text": value})
    return Record(line, last, fault="it is neither an object nor a string")


def _encoding(file: BinaryIO, name: str) -> str:
    """It shows in the first block that is not plain ASCII. Leaves the file after its byte order mark."""
    bom, encoding = sniff(block := file.read(_BLOCK) + file.readline(_BLOCK))
    while encoding == "utf-8" and not bom and block.isascii() and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        if not block.isascii():
            encoding = sniff(block)[1] or encoding
        elif b"\0" in block:
            break
    if encoding is None:
        raise ToolError(f"{name} is not text. Save it as CSV or JSONL.")
    file.seek(len(bom))
    return encoding


def _values(text: str) -> Iterator[Any]:
    """JSON values that follow each other."""
    end = 0
    while (start := _skip(text, end)) < len(text):
        value, end = _JSON.raw_decode(text, start)
        yield value


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _json_lines(lines: Iterator[str], notes: list[str]) -> Iterator[Record]:
    begun, skipped = False, 0
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(("#", "//")) or not (begun or re.search(r'[{}"]', line) or not line.strip()):
            skipped += 1
            continue
        begun = begun or bool(line.strip())
        try:
            yield from (record_of(value, number, number) for value in list(_values(line)))
        except (ValueError, RecursionError):
            yield Record(number, number, fault="it is not valid JSON")
    if skipped:
        notes.append(f"Left out as a title or comment: {count(skipped, 'line')}.")


def _is_one_value(text: str) -> bool:
    try:
        return _JSON.decode(text) is not None
    except (ValueError, RecursionError):
        return False


def _document(text: str, name: str, notes: list[str]) -> Iterator[Record]:
    """JSON that is not one record a line. Its records are numbered in place of lines."""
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
    lists = {path: each for path, each in lists.items() if isinstance(each[0], dict)} or lists
    paths = one_line(", ".join(lists), 200)
    if len(lists) > 1:
        raise ToolError(f"{name} holds several lists ({paths}). Save the one to scan in a file of its own.")
    notes += [f"The list under {paths} is taken for the records."] * bool(lists)
    return next(iter(lists.values()), [whole])


def _lists(value: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, each in value.items():
        if isinstance(each, dict):
            yield from _lists(each, f"{above}{key}.")
        elif isinstance(each, list) and each and isinstance(each[0], dict | str):
            yield above + key, each
